//! Actions that take time. They run on a thread of their own, so a stalled caller cannot stall the checks.
//!
//! Invariant: each command is sent under the robot's lock, after a look at the stop token and the latch. So
//! once `stop` has had that lock, no command of an earlier action follows.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::json;
use strands_core::{CancellationToken, MediaSource, lock};
use tokio::runtime::Handle;

use super::limits::{Glide, MAX_SECONDS, find_joint, targets_of};
use super::{Report, Shared, simulation};
use crate::error::{Result, rounded, within};
use crate::{Action, JointState, Observation, Policy, Robot, RobotError, Targets};

/// How many of a policy's targets are applied before it is asked again.
const CHUNK: usize = 8;
/// How long a policy may take while no real motion waits for it, as when it loads its weights.
const POLICY_PATIENCE: Duration = Duration::from_secs(60);
/// How far a real joint may fall behind its target, in radians, before it counts as blocked.
const MAX_LAG: f64 = 0.35;
/// Time after a motion for the joints to arrive, so that the state that is reported is the lasting one.
const SETTLE: f64 = 0.2;
/// How much simulated time passes between two looks at the stop token while nothing is commanded.
const STRIDE: f64 = 0.5;

/// An action that has passed every check that can be made before it starts.
pub(super) enum Plan {
    Glide(Glide),
    Wait(f64),
    Policy(PolicyRun),
}

pub(super) struct PolicyRun {
    policy: Arc<dyn Policy>,
    instruction: String,
    rate: f64,
    seconds: f64,
    camera: Option<String>,
}

pub(super) struct Motion {
    pub(super) shared: Arc<Shared>,
    pub(super) stop: CancellationToken,
    /// When the caller last showed that it is there.
    pub(super) heard: Arc<Mutex<Instant>>,
    /// When the last command was due.
    pub(super) due: Instant,
}

impl Shared {
    pub(super) fn plan(&self, action: &Action) -> Result<Plan> {
        self.check_latch()?;
        let robot = &mut **lock(&self.robot);
        let states = robot.read()?;
        self.check_faults(&states).map_err(RobotError::Refused)?;
        let from = targets_of(&states);
        let (targets, seconds) = match action {
            Action::Joints { targets, seconds } => (targets.clone(), seconds),
            Action::Gripper { opening, seconds } => {
                let joint =
                    &self.joints[self.gripper.map_or_else(|| find_joint(&self.joints, "gripper"), Ok)?];
                let ([closed, open], part) = (joint.range, within("`opening`", *opening, 0.0, 1.0)?);
                (Targets::from([(joint.name.clone(), closed * (1.0 - part) + open * part)]), seconds)
            }
            Action::MoveTo { position, direction, seconds } => {
                let unknown =
                    || RobotError::Refused("`move_to` needs a scene with a site for the tip".into());
                let to = robot.kinematics().ok_or_else(unknown)?.solve(
                    &from,
                    self.gripper,
                    *position,
                    *direction,
                )?;
                let moved = (0..to.len()).filter(|&joint| to[joint] != from[joint]);
                (moved.map(|joint| (self.joints[joint].name.clone(), to[joint])).collect(), seconds)
            }
            Action::Step { seconds } => {
                simulation(robot)?;
                return Ok(Plan::Wait(within("`seconds`", *seconds, 0.0, MAX_SECONDS)?));
            }
            Action::RunPolicy { policy, instruction, rate, seconds, camera } => {
                let policies = &self.settings.policies;
                let unknown = || RobotError::unknown("policy", policy, policies.keys().map(String::as_str));
                if camera.is_some() {
                    simulation(robot)?;
                }
                return Ok(Plan::Policy(PolicyRun {
                    policy: policies.get(policy).ok_or_else(unknown)?.clone(),
                    instruction: instruction.clone().unwrap_or_default(),
                    rate: within("`rate`", rate.unwrap_or(50.0), 1.0, 200.0)?,
                    seconds: within("`seconds`", seconds.unwrap_or(30.0), 0.0, MAX_SECONDS)?,
                    camera: camera.clone(),
                }));
            }
            _ => unreachable!("only actions that take time are planned"),
        };
        self.settings.limits.glide(robot, from, &targets, *seconds).map(Plan::Glide)
    }

    /// Makes each joint's position its target. The gripper keeps its own, or it would drop what it holds.
    pub(super) fn hold(&self) -> Result<()> {
        let mut robot = lock(&self.robot);
        let states = robot.read()?;
        let keep = |(joint, state): (usize, &JointState)| {
            if Some(joint) == self.gripper { state.target } else { state.position }
        };
        let targets: Vec<_> = states.iter().enumerate().map(keep).collect();
        // A command would put the torque on in an arm that is limp, and nobody has approved that.
        if targets == targets_of(&states) {
            return Ok(());
        }
        robot.command(&targets, self.settings.limits.max_speed)
    }

    pub(super) fn check_latch(&self) -> Result<()> {
        self.safety.latched().map_or(Ok(()), |reason| Err(RobotError::Latched(reason)))
    }

    fn check_faults(&self, states: &[JointState]) -> std::result::Result<(), String> {
        let mut joints = self.joints.iter().zip(states);
        let fault = joints.find_map(|(joint, state)| Some((&joint.name, state.fault.as_ref()?)));
        fault.map_or(Ok(()), |(name, fault)| Err(format!("`{name}` reports {fault}")))
    }
}

impl Motion {
    /// Whatever ends a motion early, the robot is left holding. A real robot's fault latches the stop.
    pub(super) fn run(mut self, action: &Action) -> Result<Report> {
        let shared = self.shared.clone();
        let _moving = shared.real.then(|| shared.safety.begin_motion()).transpose()?;
        // Planned again, since the robot may have been moved while a person thought it over.
        let plan = shared.plan(action)?;
        self.due = Instant::now();
        let ran = match plan {
            Plan::Glide(glide) => self.glide(&glide).and_then(|()| self.wait(SETTLE)).map(|()| None),
            Plan::Wait(seconds) => self.wait(seconds).map(|()| None),
            Plan::Policy(run) => self.run_policy(&run).map(Some),
        };
        let error = match ran {
            Ok(policy) => {
                let mut state = shared.state()?;
                policy.into_iter().for_each(|policy| state["policy"] = policy);
                return Ok(Report::Json(state));
            }
            Err(error) => error,
        };
        match (error, shared.hold()) {
            (error @ (RobotError::Fault(_) | RobotError::File { .. }), _) | (_, Err(error))
                if shared.real =>
            {
                let reason = strands_core::text::error_chain(&error);
                // Even if the disk fails, the latch holds in this process.
                drop(shared.safety.latch(&reason));
                Err(RobotError::Latched(reason))
            }
            (error, _) => Err(error),
        }
    }

    fn glide(&mut self, glide: &Glide) -> Result<()> {
        for (targets, seconds) in glide.ticks() {
            self.checked_robot()?.command(&targets, self.shared.settings.limits.max_speed)?;
            self.pass(seconds)?;
        }
        Ok(())
    }

    fn wait(&mut self, seconds: f64) -> Result<()> {
        let count = (seconds / if self.shared.real { SETTLE / 10.0 } else { STRIDE }).ceil();
        for _ in 0..count as u32 {
            drop(self.checked_robot()?);
            self.pass(seconds / count)?;
        }
        Ok(())
    }

    fn pass(&mut self, seconds: f64) -> Result<()> {
        if !self.shared.real {
            return simulation(&mut **lock(&self.shared.robot))?.advance(seconds);
        }
        // Lost time is never made up, as that would break the speed limit.
        let (now, period) = (Instant::now(), Duration::from_secs_f64(seconds));
        self.due = if now > self.due + period / 2 { now } else { self.due } + period;
        std::thread::sleep(self.due - now);
        Ok(())
    }

    /// The robot, if it may be commanded now.
    fn checked_robot(&self) -> Result<MutexGuard<'_, Box<dyn Robot>>> {
        let shared = &*self.shared;
        let mut robot = lock(&shared.robot);
        if shared.real {
            let states = robot.read()?;
            shared.check_faults(&states).map_err(RobotError::Fault)?;
            for (joint, state) in
                states.iter().enumerate().filter(|(joint, _)| Some(*joint) != shared.gripper)
            {
                let lag = (state.target - state.position).abs();
                if lag > MAX_LAG {
                    let name = &shared.joints[joint].name;
                    return Err(RobotError::Fault(format!("`{name}` is blocked, {lag:.2} from its target")));
                }
            }
            if lock(&self.heard).elapsed() > shared.settings.watchdog {
                return Err(RobotError::Fault("the controlling process went quiet".into()));
            }
        }
        shared.check_latch()?;
        if self.stop.is_cancelled() { Err(RobotError::Stopped) } else { Ok(robot) }
    }

    fn run_policy(&mut self, run: &PolicyRun) -> Result<serde_json::Value> {
        let (steps, mut step) = ((run.seconds * run.rate).round() as usize, 0);
        while step < steps {
            let chunk = self.query(run, step)?;
            if chunk.is_empty() {
                break;
            }
            // The whole chunk is checked before any of it runs.
            let mut glides: Vec<Glide> = Vec::new();
            let mut robot = self.checked_robot()?;
            let mut from = targets_of(&robot.read()?);
            for targets in chunk.iter().take(CHUNK.min(steps - step)) {
                let glide =
                    self.shared.settings.limits.glide(&mut **robot, from, targets, Some(1.0 / run.rate));
                let glide = glide.map_err(|error| match error {
                    RobotError::Refused(why) => policy_failure(
                        step,
                        format!("the policy's next targets, after {step} were applied: {why}"),
                    ),
                    other => other,
                })?;
                from = glide.to.clone();
                glides.push(glide);
            }
            drop(robot);
            glides.iter().try_for_each(|glide| self.glide(glide))?;
            step += glides.len();
        }
        self.wait(SETTLE)?;
        Ok(json!({ "steps": step, "seconds": rounded(step as f64 / run.rate), "finished": step < steps }))
    }

    fn query(&self, run: &PolicyRun, step: usize) -> Result<Vec<Targets>> {
        let mut robot = self.checked_robot()?;
        let names = self.shared.joints.iter().map(|joint| joint.name.clone());
        let joints = names.zip(robot.read()?).map(|(name, state)| (name, state.position)).collect();
        let picture = |camera| simulation(&mut **robot)?.picture(Some(camera));
        let image = run.camera.as_deref().map(picture).transpose()?.map(|png| MediaSource::new(&png).base64);
        let objects = robot.simulation().map(crate::Simulation::objects);
        drop(robot);
        let instruction = run.instruction.clone();
        let observation = Observation { instruction, step, rate: run.rate, joints, objects, image };

        let patience =
            if self.shared.real && step > 0 { self.shared.settings.watchdog } else { POLICY_PATIENCE };
        let answer = async { tokio::time::timeout(patience, run.policy.actions(&observation)).await };
        let problem = match Handle::current().block_on(self.stop.run_until_cancelled(answer)) {
            None => return Err(RobotError::Stopped),
            Some(Ok(Ok(chunk))) => return Ok(chunk),
            Some(Ok(Err(error))) => format!("the policy failed: {error}"),
            Some(Err(_)) => format!("the policy went quiet for {} s", patience.as_secs_f64()),
        };
        Err(policy_failure(step, problem))
    }
}

/// A refusal promises that nothing moved, so once a policy has begun its failure is a fault.
fn policy_failure(step: usize, problem: String) -> RobotError {
    if step == 0 { RobotError::Refused(problem) } else { RobotError::Fault(problem) }
}
