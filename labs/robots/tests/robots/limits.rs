//! Refusals, the emergency stop and the audit log.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use strands_robots::{Action, Consent, RobotError, Runtime, Safety, Scene, Settings, Simulation, Targets};

use crate::support::{Rig, Says, latched};

#[tokio::test]
async fn a_command_past_a_limit_is_refused_with_nothing_moved() {
    let rig =
        Rig::new(Simulation::new(Scene::default()).unwrap(), |settings| settings.limits.max_tip_speed = 0.2);
    let before = rig.act(json!({ "action": "state" })).await;
    let joints = |targets: Value, seconds: Option<f64>| json!({ "action": "joints", "targets": targets, "seconds": seconds });
    for (action, refusal) in [
        (
            joints(json!({ "elbow_flex": 1.5, "wrist_flex": 1.95 }), None),
            "the target of `wrist_flex` is 1.95, outside -1.9 to 1.9",
        ),
        (
            joints(json!({ "wrist_roll": 1.7 }), None),
            "`wrist_roll` would move by 1.7, and the step limit is 1.6; go in stages",
        ),
        (
            joints(json!({ "wrist_roll": 1 }), Some(0.4)),
            "`wrist_roll` would move at 2.5 a second, and the speed limit is 2; this takes at least 0.5 s",
        ),
        (joints(json!({ "shoulder_pan": 1 }), Some(0.6)), "the tip would move at 0.31"),
        (joints(json!({ "wrist_roll": 1 }), Some(0.0)), "`seconds` is 0, outside 0.001 to 600"),
        (joints(json!({ "wrist_roll": 1 }), Some(-1.0)), "`seconds` is -1, outside 0.001 to 600"),
        (joints(json!({ "knee": 0 }), None), "there is no joint `knee`; there are: shoulder_pan, "),
        (json!({ "action": "gripper", "opening": 1.1 }), "`opening` is 1.1, outside 0 to 1"),
        (json!({ "action": "move_to", "position": [1, 0, 0.1] }), "the tip cannot get there from here"),
        (
            json!({ "action": "move_to", "position": [0.2, 0, 0.1], "direction": [0, 0, 0] }),
            "`direction` is zero",
        ),
        (json!({ "action": "step", "seconds": 1e300 }), "`seconds` is 1e300, outside 0 to 600"),
        (json!({ "action": "step", "seconds": 601 }), "`seconds` is 601, outside 0 to 600"),
        (
            json!({ "action": "move_object", "name": "pad", "position": [0, 0, 0] }),
            "there is no loose object `pad`; there are: cube",
        ),
        (json!({ "action": "run_policy", "policy": "act" }), "there is no policy `act`; there are: none"),
    ] {
        let error = rig.act(action).await.unwrap_err();
        assert!(error.starts_with(&format!("refused: {refusal}")), "{error}");
        assert_eq!(rig.act(json!({ "action": "state" })).await, before);
    }
}

#[tokio::test]
async fn numbers_that_are_not_finite_are_refused_with_nothing_moved() {
    let (real, emulator) = Rig::real();
    for rig in [Rig::simulated(), real] {
        let before = rig.act(json!({ "action": "state" })).await;
        for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
            let roll = |target| Targets::from([("wrist_roll".into(), target)]);
            for action in [
                Action::Joints { targets: roll(bad), seconds: None },
                Action::Joints { targets: roll(0.1), seconds: Some(bad) },
                Action::Gripper { opening: bad, seconds: None },
                Action::MoveTo { position: [0.2, bad, 0.1], direction: None, seconds: None },
                Action::MoveTo { position: [0.2, 0.0, 0.1], direction: Some([bad, 0.0, 1.0]), seconds: None },
                Action::Step { seconds: bad },
                Action::MoveObject { name: "cube".into(), position: [bad; 3] },
            ] {
                let result = rig.runtime.act(action.clone(), &Says(Consent::Given)).await;
                assert!(matches!(result, Err(RobotError::Refused(_))), "{action:?}: {result:?}");
            }
        }
        assert_eq!(rig.act(json!({ "action": "state" })).await, before);
    }
    assert!(emulator.bus().packets.iter().all(|packet| packet[4] == 0x82));
}

#[tokio::test]
async fn the_emergency_stop_outlasts_every_action_and_a_restart() {
    let mut rig = Rig::simulated();
    let motion = json!({ "action": "gripper", "opening": 0 });
    rig.act(json!({ "action": "emergency_stop" })).await.unwrap();
    rig.act(json!({ "action": "stop" })).await.unwrap();
    let restarted =
        Runtime::new(Simulation::new(Scene::default()).unwrap(), Settings::new(rig.directory.path()));
    rig.runtime = restarted.unwrap();
    for action in [json!({ "action": "reset" }), json!({ "action": "step", "seconds": 1 }), motion.clone()] {
        assert_eq!(rig.act(action).await, Err(latched("the agent asked for it")));
    }
    assert_eq!(
        rig.act(json!({ "action": "state" })).await.unwrap()["emergency_stop"],
        "the agent asked for it"
    );
    rig.runtime.safety().resume().unwrap();
    rig.act(motion.clone()).await.unwrap();

    std::fs::write(rig.directory.path().join("emergency-stop.json"), "{\"vers").unwrap();
    assert_eq!(rig.act(motion).await, Err(latched("no reason is on record")));
}

#[tokio::test]
async fn the_audit_log_is_private_versioned_and_only_grows() {
    let (rig, emulator) = Rig::real();
    let (small, large) =
        (json!({ "action": "gripper", "opening": 0.51 }), json!({ "action": "gripper", "opening": 2.0 }));
    rig.act(small.clone()).await.unwrap();
    rig.act(large.clone()).await.unwrap_err();
    let mut log = rig.log();
    for record in log.iter_mut().map(|record| record.as_object_mut().unwrap()) {
        assert_eq!(
            (record.remove("version"), record.remove("pid")),
            (Some(json!(1)), Some(json!(std::process::id())))
        );
        assert!(record.remove("time").unwrap().is_f64());
    }
    let robot = format!("the real arm on `{}`", emulator.port.display());
    let expected = [
        json!({ "event": "requested", "request": 0, "robot": robot, "action": small }),
        json!({ "event": "approved", "request": 0 }),
        json!({ "event": "done", "request": 0, "reason": null }),
        json!({ "event": "requested", "request": 1, "robot": robot, "action": large }),
        json!({ "event": "refused", "request": 1, "reason": "refused: `opening` is 2, outside 0 to 1" }),
    ];
    assert_eq!(log, expected);
    let mode = || rig.log_path().metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(), 0o600);

    let torn = std::fs::read_to_string(rig.log_path()).unwrap() + "{\"version\":1,\"ti";
    std::fs::write(rig.log_path(), &torn).unwrap();
    std::fs::set_permissions(rig.log_path(), PermissionsExt::from_mode(0o644)).unwrap();
    Safety::open(rig.directory.path()).unwrap().latch("a test").unwrap();
    let text = std::fs::read_to_string(rig.log_path()).unwrap();
    let added: Value = serde_json::from_str(text.strip_prefix(&(torn + "\n")).unwrap()).unwrap();
    assert_eq!((&added["event"], mode()), (&json!("latched"), 0o600));
}
