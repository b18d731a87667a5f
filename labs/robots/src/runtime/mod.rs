//! The one way from an action to a robot.
//!
//! Invariant: an action is in the audit log before it has any effect. Only a stop goes on if the log fails.

mod limits;
mod motion;
mod safety;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use strands_core::text::{clip, error_chain, spelled_out};
use strands_core::{CancellationToken, ToolSpec, async_trait, lock, parse_input};
use tokio::task::spawn_blocking;

pub use self::limits::Limits;
use self::limits::find_joint;
use self::motion::{Motion, Plan};
pub use self::safety::Safety;
use crate::error::{Result, rounded};
use crate::{Action, Joint, Policy, Robot, RobotError, Simulation};

const MAX_LOGGED_CHARS: usize = 2000;

/// A robot behind its limits, approval, emergency stop and audit log. Clones share it.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

/// What the operator decides, and no action can change.
#[derive(Clone)]
pub struct Settings {
    /// Where the audit log and the emergency stop are kept.
    pub directory: PathBuf,
    /// What no motion may exceed.
    pub limits: Limits,
    /// How long the caller or a policy may be quiet during a real motion before the emergency stop latches.
    pub watchdog: Duration,
    /// The gripper's joint, whose lowest position is closed. The default is `gripper`.
    pub gripper: Option<String>,
    /// The policies that can be run, by name.
    pub policies: BTreeMap<String, Arc<dyn Policy>>,
}

/// Whoever asks for an action.
#[async_trait]
pub trait Caller: Send + Sync {
    /// Asks a person whether a real robot may move. Dropping the future withdraws the question.
    async fn approve(&self, question: &Question) -> Consent;

    /// Called again and again during a real motion. Not returning in time, or `false`, latches the stop.
    async fn is_present(&self) -> bool {
        true
    }
}

/// A real motion that waits for a person.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Question {
    /// What to show.
    pub text: String,
    /// How many stops there have been. An answer that is kept for later counts only while this is the same.
    pub stops: u64,
}

/// What came of asking.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    /// A person said yes.
    Given,
    /// A person said no, or dismissed the question.
    Declined,
    /// There is nobody to ask.
    Nobody,
    /// The action will be asked for again when there is an answer.
    Pending,
}

/// What an action gives.
#[derive(Debug, Clone, PartialEq)]
pub enum Report {
    /// Data.
    Json(Value),
    /// A picture, as a PNG file.
    Png(Vec<u8>),
}

struct Shared {
    robot: Mutex<Box<dyn Robot>>,
    name: String,
    real: bool,
    joints: Vec<Joint>,
    gripper: Option<usize>,
    settings: Settings,
    safety: Safety,
    /// The parent of each action's token. A stop cancels it and puts a new one in its place.
    stop: Mutex<CancellationToken>,
    stops: AtomicU64,
    requests: AtomicU64,
    /// Held by the one action that may change anything.
    turn: Arc<tokio::sync::Mutex<()>>,
}

/// Logs how a request ended, also when its future is dropped.
struct Outcome<'a> {
    safety: &'a Safety,
    request: u64,
    event: &'static str,
    reason: Option<String>,
}

impl Drop for Outcome<'_> {
    fn drop(&mut self) {
        // What happened must reach the caller even if the log has just failed. That refuses the next action.
        drop(self.safety.record(self.event, json!({ "request": self.request, "reason": self.reason })));
    }
}

impl Settings {
    /// The default limits, a watchdog of one second, and no policies.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        let (limits, watchdog) = (Limits::default(), Duration::from_secs(1));
        Self { directory: directory.into(), limits, watchdog, gripper: None, policies: BTreeMap::new() }
    }
}

impl Runtime {
    /// Takes charge of a robot, without moving it.
    pub fn new(mut robot: impl Robot + 'static, settings: Settings) -> Result<Self> {
        settings.limits.validate()?;
        let joints = robot.joints().to_vec();
        let gripper = match &settings.gripper {
            Some(name) => Some(find_joint(&joints, name)?),
            None => find_joint(&joints, "gripper").ok(),
        };
        Ok(Self(Arc::new(Shared {
            name: robot.name(),
            real: robot.simulation().is_none(),
            robot: Mutex::new(Box::new(robot)),
            joints,
            gripper,
            safety: Safety::open(&settings.directory)?,
            settings,
            stop: Mutex::default(),
            stops: AtomicU64::new(0),
            requests: AtomicU64::new(0),
            turn: Arc::default(),
        })))
    }

    /// The operator's hold on the emergency stop.
    pub fn safety(&self) -> &Safety {
        &self.0.safety
    }

    /// Does an action. Dropping the future stops it, as [`Action::Stop`] would.
    pub async fn act(&self, action: Action, caller: &dyn Caller) -> Result<Report> {
        let request = self.0.requests.fetch_add(1, Ordering::Relaxed);
        let mut fields = json!(action);
        fields.as_object_mut().expect("an action is an object").retain(|_, value| !value.is_null());
        let requested = json!({ "request": request, "robot": self.0.name, "action": fields });
        let is_stop = matches!(action, Action::Stop | Action::EmergencyStop);
        self.0
            .safety
            .record("requested", requested)
            .or_else(|error| if is_stop { Ok(()) } else { Err(error) })?;
        let mut outcome = Outcome { safety: &self.0.safety, request, event: "cancelled", reason: None };
        let result = if is_stop {
            self.stop(action == Action::EmergencyStop).await
        } else {
            self.perform(action, request, &fields, caller).await
        };
        outcome.event = match &result {
            Ok(_) => "done",
            Err(RobotError::Refused(_)) => "refused",
            Err(RobotError::Pending) => "pending",
            Err(RobotError::Stopped | RobotError::Latched(_)) => "stopped",
            Err(RobotError::Fault(_) | RobotError::File { .. }) => "failed",
        };
        outcome.reason = result.as_ref().err().map(|error| error_chain(error));
        result
    }

    /// Does the action that a model asked for.
    pub(crate) async fn act_on(&self, input: &Value, caller: &dyn Caller) -> Result<Report> {
        match parse_input(input) {
            Ok(action) => self.act(action, caller).await,
            Err(error) => {
                let (input, reason) = (input.to_string(), clip(&error.0, MAX_LOGGED_CHARS));
                let details = json!({ "input": clip(&input, MAX_LOGGED_CHARS), "reason": reason });
                self.0.safety.record("refused", details)?;
                Err(RobotError::Refused(reason.into()))
            }
        }
    }

    pub(crate) fn spec(&self, elsewhere: &[&str]) -> ToolSpec {
        crate::action::spec(self.0.real, elsewhere)
    }

    async fn stop(&self, latch: bool) -> Result<Report> {
        self.0.stops.fetch_add(1, Ordering::SeqCst);
        std::mem::take(&mut *lock(&self.0.stop)).cancel();
        // Before any wait, so that it holds even if this future is dropped.
        let latched = if latch { self.0.safety.latch("the agent asked for it") } else { Ok(()) };
        self.blocking(move |shared| {
            shared.hold().and(latched)?;
            shared.state().map(Report::Json)
        })
        .await
    }

    async fn perform(
        &self,
        action: Action,
        request: u64,
        fields: &Value,
        caller: &dyn Caller,
    ) -> Result<Report> {
        if let Action::State {} | Action::Objects {} | Action::Contacts {} | Action::Camera { .. } = action {
            return self.blocking(move |shared| shared.at_once(action)).await;
        }
        // Queued motions would run in an order that nobody chose, and after a stop that was meant for all.
        let busy = |_| RobotError::Refused("another action is running; wait for it, or stop it".into());
        let turn = self.0.turn.clone().try_lock_owned().map_err(busy)?;
        if let Action::Reset {} | Action::AddObject { .. } | Action::MoveObject { .. } = action {
            self.0.check_latch()?;
            return self.blocking(move |shared| shared.at_once(action)).await;
        }

        let stop = lock(&self.0.stop).child_token();
        let _stop_if_dropped = stop.clone().drop_guard();
        if self.0.real {
            let approval = self.seek_approval(action.clone(), fields, caller);
            stop.run_until_cancelled(approval).await.ok_or(RobotError::Stopped)??;
            self.0.safety.record("approved", json!({ "request": request }))?;
        }
        let heard = Arc::new(Mutex::new(Instant::now()));
        let motion = Motion { shared: self.0.clone(), stop, heard: heard.clone(), due: Instant::now() };
        let running = self.blocking(move |_| {
            let _turn = turn;
            motion.run(&action)
        });
        tokio::select! {
            biased;
            result = running => result,
            () = self.listen(caller, &heard), if self.0.real => unreachable!("listening never ends"),
        }
    }

    /// A person is asked only about a motion that keeps the limits.
    async fn seek_approval(&self, action: Action, fields: &Value, caller: &dyn Caller) -> Result<()> {
        let extent = match self.blocking(move |shared| shared.plan(&action)).await? {
            Plan::Glide(glide) => format!("It takes {:.1} s.", glide.seconds),
            _ => "The policy may move every joint, within the limits.".into(),
        };
        let text = spelled_out(&format!("Move {}?\n{fields}\n{extent}", self.0.name));
        let refusal =
            match caller.approve(&Question { text, stops: self.0.stops.load(Ordering::SeqCst) }).await {
                Consent::Given => return Ok(()),
                Consent::Pending => return Err(RobotError::Pending),
                Consent::Declined => "the person did not approve this motion",
                Consent::Nobody => "real motion needs a person's approval, and there is nobody to ask",
            };
        Err(RobotError::Refused(refusal.into()))
    }

    /// Feeds the watchdog for as long as the caller answers.
    async fn listen(&self, caller: &dyn Caller, heard: &Mutex<Instant>) {
        while caller.is_present().await {
            *lock(heard) = Instant::now();
            tokio::time::sleep((self.0.settings.watchdog / 10).min(Duration::from_millis(100))).await;
        }
        // The motion sees the latch at its next tick. Even if the disk fails, it holds in this process.
        drop(self.0.safety.latch("the controlling process went away"));
        std::future::pending().await
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        spawn_blocking(move || work(&shared)).await.map_err(|error| RobotError::Fault(error.to_string()))?
    }
}

impl Shared {
    /// Does an action that takes no time on the robot's clock.
    fn at_once(&self, action: Action) -> Result<Report> {
        if action == (Action::State {}) {
            return self.description().map(Report::Json);
        }
        let mut robot = lock(&self.robot);
        let world = simulation(&mut **robot)?;
        match action {
            Action::Camera { camera } => return world.picture(camera.as_deref()).map(Report::Png),
            Action::Contacts {} => return Ok(Report::Json(json!({ "contacts": world.contacts() }))),
            Action::Reset {} => world.reset()?,
            Action::AddObject { name, shape, size, position } => {
                world.add_object(&name, shape, size, position)?
            }
            Action::MoveObject { name, position } => world.move_object(&name, position)?,
            _ => {}
        }
        Ok(Report::Json(json!({ "objects": world.objects() })))
    }

    /// What changes as the robot moves.
    fn state(&self) -> Result<Value> {
        let mut robot = lock(&self.robot);
        let states = robot.read()?;
        let mut state = json!({ "joints": {} });
        for (joint, now) in self.joints.iter().zip(&states) {
            let (position, velocity) = (rounded(now.position), rounded(now.velocity));
            state["joints"][&joint.name] =
                json!({ "position": position, "velocity": velocity, "target": rounded(now.target) });
            if let Some(fault) = &now.fault {
                state["joints"][&joint.name]["fault"] = json!(fault);
            }
        }
        if let Some(kinematics) = robot.kinematics() {
            let (position, direction) =
                kinematics.tip(&states.iter().map(|now| now.position).collect::<Vec<_>>());
            state["tip"] = json!({ "position": position.map(rounded), "direction": direction.map(rounded) });
        }
        if let Some(world) = robot.simulation() {
            state["time"] = json!(rounded(world.time()));
        }
        state["emergency_stop"] = json!(self.safety.latched());
        Ok(state)
    }

    /// The state, and what does not change.
    fn description(&self) -> Result<Value> {
        let mut state = self.state()?;
        for joint in &self.joints {
            state["joints"][&joint.name]["range"] = json!(joint.range.map(rounded));
        }
        state["real"] = json!(self.real);
        state["limits"] = json!(self.settings.limits);
        state["policies"] = self.settings.policies.keys().map(String::as_str).collect();
        state["cameras"] =
            json!(lock(&self.robot).simulation().map(|world| world.cameras()).unwrap_or_default());
        Ok(state)
    }
}

fn simulation(robot: &mut dyn Robot) -> Result<&mut Simulation> {
    robot.simulation().ok_or_else(|| RobotError::Refused("only a simulation can do this".into()))
}
