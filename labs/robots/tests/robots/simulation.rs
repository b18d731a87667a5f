//! Scenes, objects, pictures and inverse kinematics.

use serde_json::{Value, json};
use strands_core::text::error_chain;
use strands_robots::{Scene, Simulation};

use crate::support::{Rig, assert_near};

fn load(xml: &str) -> Result<(Rig, tempfile::NamedTempFile), String> {
    let file = tempfile::Builder::new().suffix(".xml").tempfile().unwrap();
    std::fs::write(&file, xml).unwrap();
    let simulation = Simulation::new(Scene { path: Some(file.path().into()), tip: None });
    Ok((Rig::new(simulation.map_err(|error| error_chain(&error))?, |_| ()), file))
}

/// How many pixels are clearly of this channel's colour, and their mean row.
fn patch(png: Value, channel: usize) -> (usize, usize) {
    let png: Vec<u8> = serde_json::from_value(png).unwrap();
    let mut pixels = vec![0; 640 * 480 * 3];
    png::Decoder::new(std::io::Cursor::new(png)).read_info().unwrap().next_frame(&mut pixels).unwrap();
    let vivid = |pixel: &[u8]| (1..3).all(|other| pixel[channel] / 2 > pixel[(channel + other) % 3].max(20));
    let rows: Vec<_> =
        pixels.chunks(3).enumerate().filter(|(_, p)| vivid(p)).map(|(at, _)| at / 640).collect();
    (rows.len(), rows.iter().sum::<usize>() / rows.len().max(1))
}

#[tokio::test]
async fn move_to_reaches_points_across_the_workspace() {
    let rig = Rig::simulated();
    for (position, direction) in [
        ([0.26, 0.0, 0.05], Some([0.0, 0.0, -1.0])),
        ([0.12, 0.12, 0.03], Some([0.0, 0.0, -1.0])),
        ([0.2, -0.1, 0.2], None),
        ([0.35, 0.0, 0.2], Some([1.0, 0.0, 0.0])),
    ] {
        let state = rig
            .act(json!({ "action": "move_to", "position": position, "direction": direction }))
            .await
            .unwrap();
        assert_near(&state["tip"]["position"], &position, 0.002);
        direction.inspect(|direction| assert_near(&state["tip"]["direction"], direction, 0.02));
    }
}

#[tokio::test]
async fn objects_are_added_moved_and_reset() {
    let rig = Rig::simulated();
    let start = rig.act(json!({ "action": "objects" })).await.unwrap();
    let before = rig.act(json!({ "action": "joints", "targets": { "shoulder_pan": 0.5 } })).await.unwrap();
    let ball = json!({ "action": "add_object", "name": "ball", "shape": "sphere", "size": 0.04, "position": [0.4, 0, 0.3] });
    rig.act(ball.clone()).await.unwrap();
    assert_eq!(rig.act(ball).await.unwrap_err(), "refused: the name `ball` is taken");
    assert_eq!(rig.act(json!({ "action": "step", "seconds": 0 })).await.unwrap(), before);

    rig.act(json!({ "action": "move_object", "name": "cube", "position": [0.3, 0.2, 0.1] })).await.unwrap();
    rig.act(json!({ "action": "step", "seconds": 2 })).await.unwrap();
    let objects = &rig.act(json!({ "action": "objects" })).await.unwrap()["objects"];
    assert_near(&objects["ball"]["position"], &[0.4, 0.0, 0.02], 0.001);
    assert_near(&objects["cube"]["position"], &[0.3, 0.2, 0.015], 0.001);
    let contacts = &rig.act(json!({ "action": "contacts" })).await.unwrap()["contacts"];
    assert_eq!(contacts[1]["between"], json!(["cube", "floor"]));
    assert_near(&contacts[1]["force"], &[0.03 * 9.81], 0.001);

    assert_eq!(rig.act(json!({ "action": "reset" })).await.unwrap(), start);
}

#[tokio::test]
async fn a_picture_shows_the_world_as_it_is_and_upright() {
    let rig = Rig::simulated();
    let mut rows = Vec::new();
    for height in [0.015, 0.2] {
        rig.act(json!({ "action": "move_object", "name": "cube", "position": [0.3, -0.1, height] }))
            .await
            .unwrap();
        let (count, row) = patch(rig.act(json!({ "action": "camera" })).await.unwrap(), 0);
        assert!(count > 500, "{count} red pixels");
        rows.push(row);
    }
    assert!(rows[1] + 100 < rows[0], "{rows:?}");
    let error = rig.act(json!({ "action": "camera", "camera": "side" })).await.unwrap_err();
    assert_eq!(error, "refused: there is no camera `side`; there are: front, top");
}

#[tokio::test]
async fn any_scene_loads_and_its_position_actuators_are_its_joints() {
    let xml = r#"<mujoco><option gravity="0 0 0"/><worldbody><light pos="0 0 3"/>
        <body><joint name="lift" type="slide" damping="50"/><geom size="0.1" rgba="0 0 1 1"/>
          <body pos="0 0 0.5"><joint name="spin"/><geom size="0.1"/></body></body></worldbody>
        <actuator><motor joint="spin"/><position joint="lift" gear="2" kp="500" ctrlrange="-1 1"/></actuator></mujoco>"#;
    let (rig, _file) = load(&format!("\u{feff}{}", xml.replace('\n', "\r\n"))).unwrap();
    let state = rig.act(json!({ "action": "state" })).await.unwrap();
    let lift = json!({ "position": 0.0, "velocity": 0.0, "target": 0.0, "range": [-0.5, 0.5] });
    assert_eq!(state["joints"], json!({ "lift": lift }));
    rig.act(json!({ "action": "joints", "targets": { "lift": 0.25 } })).await.unwrap();
    let state = rig.act(json!({ "action": "step", "seconds": 3 })).await.unwrap();
    assert_near(&state["joints"]["lift"]["position"], &[0.25], 0.005);
    assert!(patch(rig.act(json!({ "action": "camera" })).await.unwrap(), 2).0 > 500);
    let error = rig.act(json!({ "action": "move_to", "position": [0, 0, 1] })).await.unwrap_err();
    assert_eq!(error, "refused: `move_to` needs a scene with a site for the tip");
    let error = rig.act(json!({ "action": "gripper", "opening": 1 })).await.unwrap_err();
    assert_eq!(error, "refused: there is no joint `gripper`; there are: lift");
}

#[test]
fn a_bad_scene_is_an_error_that_names_the_cause() {
    let error = load("<mujoco><worldbody><gem/></worldbody></mujoco>").err().unwrap();
    assert!(error.starts_with("cannot load `") && error.contains("gem"), "{error}");
    let error = load(r#"<mujoco><option timestep="0"/></mujoco>"#).err().unwrap();
    assert!(error.contains("timestep"), "{error}");
    let error = Simulation::new(Scene { path: Some("/no/scene.xml".into()), tip: None }).err().unwrap();
    assert_eq!(error_chain(&error), "cannot use `/no/scene.xml`: No such file or directory (os error 2)");
    let error = Simulation::new(Scene { path: None, tip: Some("hand".into()) }).err().unwrap();
    assert_eq!(error.to_string(), "refused: there is no site `hand`; there are: tip");
}

fn hinge(name: &str, actuators: &str) -> String {
    format!(
        r#"<mujoco><worldbody><body><joint name="{name}" damping="1"/><geom size="0.1"/></body></worldbody>
        <actuator>{actuators}</actuator></mujoco>"#
    )
}

#[tokio::test]
async fn actuators_that_share_a_joint_pull_together() {
    let actuators = r#"<position joint="a" kp="50" ctrlrange="-1 2"/><position joint="a" kp="50" gear="2" ctrlrange="-4 2"/>"#;
    let (rig, _file) = load(&hinge("a", actuators)).unwrap();
    rig.act(json!({ "action": "joints", "targets": { "a": 0.5 } })).await.unwrap();
    let joint = &rig.act(json!({ "action": "state" })).await.unwrap()["joints"]["a"];
    assert_near(&joint["position"], &[0.5], 0.001);
    assert_eq!((&joint["target"], &joint["range"]), (&json!(0.5), &json!([-1.0, 1.0])));
}

#[tokio::test]
async fn a_scene_whose_joints_were_edited_is_not_taken_for_the_old_one() {
    let (rig, file) = load(&hinge("a", r#"<position joint="a"/>"#)).unwrap();
    std::fs::write(&file, hinge("b", r#"<position joint="b"/>"#)).unwrap();
    let ball = json!({ "action": "add_object", "name": "ball", "shape": "sphere", "size": 0.04, "position": [1, 0, 0] });
    assert_eq!(rig.act(ball).await.unwrap_err(), "refused: the scene's file has changed; reset first");
    let error = rig.act(json!({ "action": "reset" })).await.unwrap_err();
    assert_eq!(error, "refused: the robot's joints have changed in the scene's file; restart the server");
    rig.act(json!({ "action": "joints", "targets": { "a": 0.1 } })).await.unwrap();
}
