//! The servo driver and the rules for real motion, on the emulated bus.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use strands_core::async_trait;
use strands_robots::{Caller, Consent, Question, Robot, Safety, Scene};

use crate::emulator::{Bus, Emulator};
use crate::support::{Rig, Says, assert_near, connect, latched, until};

const STOPPED: &str = "stopped before the end; the robot holds its position";

/// It would end at 3026, long after any test.
pub(crate) fn slow_motion() -> Value {
    json!({ "action": "joints", "targets": { "shoulder_pan": 1.5 }, "seconds": 100 })
}

pub(crate) async fn under_way(emulator: &Emulator) {
    until(|| emulator.bus().positions()[0] > 2048).await;
}

fn writes(emulator: &Emulator) -> Vec<Vec<u8>> {
    emulator.bus().packets.iter().filter(|packet| packet[4] == 0x83).cloned().collect()
}

#[test]
fn the_vendors_sdk_works_the_emulator_and_sends_the_drivers_bytes() {
    let python = Path::new(env!("CARGO_MANIFEST_DIR")).join(".mujoco/bin/python");
    if !Command::new(&python)
        .args(["-c", "import scservo_sdk"])
        .output()
        .is_ok_and(|run| run.status.success())
    {
        return eprintln!("notice: Feetech's SDK is absent, so this is skipped; .ci/labs installs it");
    }
    let (ours, theirs) = (Emulator::start(), Emulator::start());
    let mut arm = connect(&ours, &Emulator::calibration().to_string()).unwrap();
    arm.read().unwrap();
    arm.command(&[0.5, -0.5, 0.0, 1.0, -1.0, 0.25], 2.0).unwrap();
    ours.bus().servos[0].set_word(58, 0x8000 | 652);
    assert_near(&json!(arm.read().unwrap()[0].velocity), &[-1.0], 0.001);

    {
        let servos = &mut theirs.bus().servos;
        servos[0].set_word(58, 0x8000 | 652);
        servos[3].errors = 4;
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/robots/vendor_sdk.py");
    let run = Command::new(python).arg(script).arg(&theirs.port).output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    let packets = ours.bus().packets.clone();
    assert_eq!(theirs.bus().packets[..packets.len()], packets);
}

#[tokio::test]
async fn a_motion_is_streamed_in_small_steps_with_the_torque_on_last() {
    let (rig, emulator) = Rig::real();
    let action =
        json!({ "action": "joints", "targets": { "shoulder_pan": 0.5, "gripper": -0.25 }, "seconds": 0.25 });
    let state = rig.act(action).await.unwrap();
    assert_near(&state["joints"]["shoulder_pan"]["position"], &[0.5], 0.001);
    assert_eq!(emulator.bus().positions(), [2374, 2048, 2048, 2048, 2048, 1885]);
    let writes = writes(&emulator);
    assert_eq!(writes.iter().map(|packet| packet[5]).take(3).collect::<Vec<_>>(), [41, 40, 41]);
    let goals = writes
        .iter()
        .filter(|packet| packet[5] == 41)
        .map(|packet| u16::from_le_bytes([packet[9], packet[10]]));
    let goals: Vec<_> = std::iter::once(2048).chain(goals).collect();
    // 2 rad/s for 20 ms is 26 ticks.
    assert!(goals.windows(2).all(|pair| (1..=26).contains(&(pair[1] - pair[0]))), "{goals:?}");
}

#[tokio::test]
async fn nothing_is_written_without_approval_or_past_a_limit() {
    let (rig, emulator) = Rig::real();
    let error = rig.act_as(&Says(Consent::Nobody), slow_motion()).await.unwrap_err();
    assert_eq!(error, "refused: real motion needs a person's approval, and there is nobody to ask");
    let error = rig.act_as(&Says(Consent::Declined), slow_motion()).await.unwrap_err();
    assert_eq!(error, "refused: the person did not approve this motion");
    for (target, seconds) in [(1.9, 10.0), (1.7, 10.0), (1.0, 0.1)] {
        let action = json!({ "action": "joints", "targets": { "elbow_flex": target }, "seconds": seconds });
        assert!(rig.act(action).await.unwrap_err().starts_with("refused: "));
    }
    assert_eq!(
        rig.act(json!({ "action": "reset" })).await.unwrap_err(),
        "refused: only a simulation can do this"
    );
    for action in ["state", "stop", "emergency_stop"] {
        rig.act_as(&Says(Consent::Nobody), json!({ "action": action })).await.unwrap();
    }
    assert_eq!(writes(&emulator), Vec::<Vec<u8>>::new());
}

#[tokio::test]
async fn stop_ends_a_running_motion_and_nothing_follows_it() {
    let (rig, emulator) = Rig::real();
    let stop = async {
        under_way(&emulator).await;
        let busy = rig.act(slow_motion()).await.unwrap_err();
        assert_eq!(busy, "refused: another action is running; wait for it, or stop it");
        rig.act(json!({ "action": "state" })).await.unwrap();
        rig.act_as(&Says(Consent::Nobody), json!({ "action": "stop" })).await.unwrap();
        emulator.bus().positions()
    };
    let (moved, at_stop) = tokio::join!(rig.act(slow_motion()), stop);
    assert_eq!((moved, emulator.bus().positions()), (Err(STOPPED.into()), at_stop));
    rig.act(json!({ "action": "gripper", "opening": 0.51 })).await.unwrap();
}

/// Says yes and then falls silent, or never answers at all.
struct Absent {
    approves: bool,
}

#[async_trait]
impl Caller for Absent {
    async fn approve(&self, _: &Question) -> Consent {
        if self.approves { Consent::Given } else { std::future::pending().await }
    }

    async fn is_present(&self) -> bool {
        std::future::pending().await
    }
}

#[tokio::test]
async fn stop_withdraws_an_open_question() {
    let (rig, _emulator) = Rig::real();
    let asking = rig.act_as(&Absent { approves: false }, slow_motion());
    let (moved, _) = tokio::join!(biased; asking, rig.act(json!({ "action": "stop" })));
    assert_eq!(moved, Err(STOPPED.into()));
}

#[tokio::test]
async fn a_caller_that_goes_quiet_latches_the_stop() {
    let emulator = Emulator::start();
    let arm = connect(&emulator, &Emulator::calibration().to_string()).unwrap();
    let rig = Rig::new(arm, |settings| settings.watchdog = Duration::from_millis(100));
    let expected = Err(latched("the controlling process went quiet"));
    assert_eq!(rig.act_as(&Absent { approves: true }, slow_motion()).await, expected);
    assert_eq!(rig.act(slow_motion()).await, expected);
}

#[tokio::test]
async fn an_operator_stops_a_motion_from_outside() {
    let (rig, emulator) = Rig::real();
    let press = async {
        under_way(&emulator).await;
        Safety::open(rig.directory.path()).unwrap().latch("the button").unwrap();
    };
    assert_eq!(tokio::join!(rig.act(slow_motion()), press).0, Err(latched("the button")));
}

#[tokio::test]
async fn a_fault_refuses_a_motion_and_during_one_latches_the_stop() {
    type Fault = fn(&mut Bus);
    let faults: [(Fault, &str); 4] = [
        (|bus| bus.servos[2].silent = true, "servo 3 did not answer on `PORT`, in 3 attempts"),
        (|bus| bus.servos[1].garbled = 1000, "servo 2 answered with a bad checksum on `PORT`, in 3 attempts"),
        (|bus| bus.servos[3].errors = 4 | 32, "`wrist_flex` reports overheating and overload"),
        (|bus| bus.servos[5].errors = 64, "`gripper` reports error 0x40"),
    ];
    for (fault, reason) in faults {
        let (rig, emulator) = Rig::real();
        fault(&mut emulator.bus());
        let error = rig.act(slow_motion()).await.unwrap_err();
        assert_eq!(
            error.trim_start_matches("refused: "),
            reason.replace("PORT", emulator.port.to_str().unwrap())
        );
        assert!(writes(&emulator).is_empty());

        let (rig, emulator) = Rig::real();
        let strike = async {
            under_way(&emulator).await;
            fault(&mut emulator.bus());
        };
        let reason = reason.replace("PORT", emulator.port.to_str().unwrap());
        assert_eq!(tokio::join!(rig.act(slow_motion()), strike).0, Err(latched(&reason)));
        assert_eq!(rig.runtime.safety().latched(), Some(reason));
    }
}

#[tokio::test]
async fn a_blocked_joint_stops_pushing_and_a_blocked_gripper_keeps_its_grip() {
    let (rig, emulator) = Rig::real();
    emulator.bus().servos.iter_mut().for_each(|servo| servo.blocked = true);
    rig.act(json!({ "action": "joints", "targets": { "gripper": -0.5 } })).await.unwrap();
    let error = rig.act(json!({ "action": "joints", "targets": { "shoulder_pan": 1 } })).await;
    assert_eq!(error, Err(latched("`shoulder_pan` is blocked, 0.36 from its target")));
    let joints = &rig.act(json!({ "action": "state" })).await.unwrap()["joints"];
    assert_near(&json!([joints["shoulder_pan"]["target"], joints["gripper"]["target"]]), &[0.0, -0.5], 0.001);
}

#[tokio::test]
async fn noise_and_one_bad_checksum_are_survived() {
    let (rig, emulator) = Rig::real();
    emulator.bus().noise = vec![0xFF, 0xFF, 1, 22, 0, 0xFF];
    emulator.bus().servos[4].garbled = 1;
    rig.act(json!({ "action": "joints", "targets": { "wrist_roll": 0.1 }, "seconds": 0.1 })).await.unwrap();
    assert_eq!(emulator.bus().positions()[4], 2113);
}

#[tokio::test]
async fn a_scene_gives_a_real_arm_move_to() {
    let emulator = Emulator::start();
    for (servo, position) in [(1, 2178), (2, 2961), (3, 3052)] {
        emulator.bus().servos[servo].set_word(56, position);
    }
    let arm = connect(&emulator, &Emulator::calibration().to_string()).unwrap();
    let rig = Rig::new(arm.with_scene(&Scene::default()).unwrap(), |_| ());
    let state = rig.act(json!({ "action": "move_to", "position": [0.2, 0.05, 0.1] })).await.unwrap();
    assert_near(&state["tip"]["position"], &[0.2, 0.05, 0.1], 0.001);
    // atan(0.05 / 0.2) is 160 ticks.
    assert_eq!(emulator.bus().positions()[0], 2048 + 160);
}

#[test]
fn the_calibration_must_be_valid_and_this_arms() {
    let emulator = Emulator::start();
    let with = |key: &str, value: i32| {
        let mut calibration = Emulator::calibration();
        calibration["elbow_flex"][key] = value.into();
        connect(&emulator, &format!("\u{feff}{calibration:#}").replace('\n', "\r\n"))
    };
    let invalid = "refused: `FILE` is not a valid calibration: `elbow_flex` needs";
    assert_eq!(with("id", 1).err(), Some(format!("{invalid} an id of its own, up to 252")));
    assert_eq!(with("range_max", 5000).err(), Some(format!("{invalid} range_min < range_max <= 4095")));
    let other = "refused: servo 3 has the homing offset -100, and the calibration says 7; calibrate again";
    assert_eq!(with("homing_offset", 7).err().unwrap(), other);
    emulator.bus().servos[0].registers[33] = 1;
    assert_eq!(with("id", 3).err().unwrap(), "refused: servo 1 is not in position mode");
    emulator.bus().servos[0].registers[33] = 0;

    let mut reversed = with("drive_mode", 1).unwrap();
    assert!(with("id", 3).err().unwrap().ends_with("another program is using it"));
    reversed.command(&[0.1; 6], 1.0).and_then(|()| reversed.read()).unwrap();
    assert_eq!(emulator.bus().positions()[1..3], [2113, 1983]);
}
