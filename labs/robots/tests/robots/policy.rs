//! Policies in other processes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use strands_core::{BoxError, async_trait};
use strands_robots::{Observation, Policy, ProcessPolicy, Robot, Scene, Simulation, Targets};

use crate::emulator::Emulator;
use crate::support::{Rig, assert_near, connect, latched, until};

fn rig(robot: impl Robot + 'static, policy: Arc<dyn Policy>) -> Rig {
    Rig::new(robot, |settings| {
        settings.watchdog = Duration::from_secs(2);
        settings.policies.insert("test".into(), policy);
    })
}

fn simulated(script: &str) -> Rig {
    rig(Simulation::new(Scene::default()).unwrap(), Arc::new(ProcessPolicy::new(script)))
}

fn run() -> Value {
    json!({ "action": "run_policy", "policy": "test" })
}

/// Turns the wrist by 0.01 a step, and offers more steps than are taken.
#[derive(Default)]
struct Turn(Mutex<Vec<Observation>>);

#[async_trait]
impl Policy for Turn {
    async fn actions(&self, seen: &Observation) -> Result<Vec<Targets>, BoxError> {
        self.0.lock().unwrap().push(seen.clone());
        Ok((1..=20).map(|ahead| [("wrist_roll".into(), (seen.step + ahead) as f64 / 100.0)].into()).collect())
    }
}

#[tokio::test]
async fn a_policy_runs_at_its_rate_and_is_asked_every_eight_steps() {
    let policy = Arc::new(Turn::default());
    let rig = rig(Simulation::new(Scene::default()).unwrap(), policy.clone());
    let action = json!({ "action": "run_policy", "policy": "test", "instruction": "Turn.", "rate": 30, "seconds": 0.6, "camera": "top" });
    let state = rig.act(action).await.unwrap();
    assert_eq!(state["policy"], json!({ "steps": 18, "seconds": 0.6, "finished": false }));
    // With 0.2 s to settle.
    assert_eq!(state["time"], 0.8);
    assert_near(&state["joints"]["wrist_roll"]["position"], &[0.18], 0.002);
    let seen = policy.0.lock().unwrap();
    assert_eq!(seen.iter().map(|seen| seen.step).collect::<Vec<_>>(), [0, 8, 16]);
    assert_near(&json!(seen[2].joints["wrist_roll"]), &[0.16], 0.02);
    assert!(seen[0].instruction == "Turn." && seen[0].image.as_ref().unwrap().starts_with("iVBOR"));
}

#[tokio::test]
async fn a_process_is_kept_between_runs_and_can_finish() {
    let turn = |to| {
        format!(r#"read l; echo '{{"actions":[{{"wrist_roll":{to}}}]}}'; read l; echo '{{"actions":[]}}';"#)
    };
    let rig = simulated(&(turn(0.03) + &turn(0.06)));
    for target in [0.03, 0.06] {
        let state = rig.act(run()).await.unwrap();
        assert_eq!(state["policy"], json!({ "steps": 1, "seconds": 0.02, "finished": true }));
        assert_eq!(state["joints"]["wrist_roll"]["target"], target);
    }
}

#[tokio::test]
async fn a_bad_answer_moves_nothing() {
    let next = "refused: the policy's next targets, after 0 were applied:";
    for (script, error) in [
        (
            r#"echo '{"actions":[{"wrist_roll":0.01},{"wrist_roll":1}]}'"#,
            format!("{next} `wrist_roll` would move at 49.5"),
        ),
        (r#"echo '{"actions":[{"gripper":0.04}]}'"#, format!("{next} the target of `gripper` is 0.04")),
        (
            r#"echo '{"actions":[{"wrist_roll":NaN}]}'"#,
            "refused: the policy failed: its answer is not valid".into(),
        ),
        (
            "head -c 2000000 /dev/zero 2>&-",
            "refused: the policy failed: its answer is longer than 1 MiB".into(),
        ),
        ("exit 1", "refused: the policy failed: its process ended without an answer".into()),
    ] {
        let rig = simulated(&format!("read line; {script}"));
        let actual = rig.act(run()).await.unwrap_err();
        assert!(actual.starts_with(&error), "{actual}");
        let state = rig.act(json!({ "action": "state" })).await.unwrap();
        assert_eq!((&state["time"], &state["joints"]["wrist_roll"]["target"]), (&json!(0.0), &json!(0.0)));
    }
}

#[tokio::test]
async fn stop_does_not_wait_for_a_policy() {
    let asked = tempfile::NamedTempFile::new().unwrap();
    let rig = simulated(&format!("read line; echo yes >{}; read line", asked.path().display()));
    let stop = async {
        until(|| asked.path().metadata().unwrap().len() > 0).await;
        rig.act(json!({ "action": "stop" })).await.unwrap();
    };
    assert!(tokio::join!(rig.act(run()), stop).0.unwrap_err().starts_with("stopped"));
}

#[tokio::test]
async fn a_policy_that_goes_quiet_latches_a_real_arm() {
    let emulator = Emulator::start();
    let policy = ProcessPolicy::new(r#"read l; echo '{"actions":[{"wrist_roll":0.02}]}'; read l; read l"#);
    let rig = rig(connect(&emulator, &Emulator::calibration().to_string()).unwrap(), Arc::new(policy));
    assert_eq!(rig.act(run()).await, Err(latched("the policy went quiet for 2 s")));
    assert_eq!(emulator.bus().positions()[4], 2061);
}

#[tokio::test]
async fn a_policy_that_breaks_a_limit_under_way_latches_a_real_arm() {
    let emulator = Emulator::start();
    let policy =
        ProcessPolicy::new(r#"for to in 0.02 9; do read l; echo '{"actions":[{"wrist_roll":'$to'}]}'; done"#);
    let rig = rig(connect(&emulator, &Emulator::calibration().to_string()).unwrap(), Arc::new(policy));
    let reason = "the policy's next targets, after 1 were applied: the target of `wrist_roll` is 9, outside -1.8408 to 1.8408";
    assert_eq!(rig.act(run()).await, Err(latched(reason)));
    assert_eq!(emulator.bus().positions()[4], 2061);
}
