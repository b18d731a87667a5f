//! The tool, in the agent loop.

use serde_json::{Value, json};
use strands_core::{Access, Agent, Block, Message, ResultBlock, Run, Start, Tool};
use strands_robots::RobotTool;
use strands_testkit::{ScriptedModel, Step};

use crate::support::{Rig, assert_near};

fn last_result(message: &Message) -> Option<ResultBlock> {
    message.content.iter().find_map(|block| match block {
        Block::ToolResult(result) => Some(result.content[0].clone()),
        _ => None,
    })
}

fn prompt() -> Vec<Block> {
    vec![Block::Text("Go.".into())]
}

#[tokio::test]
async fn an_agent_picks_up_the_cube_and_puts_it_on_the_pad() {
    let rig = Rig::simulated();
    let mut script: Option<std::vec::IntoIter<Value>> = None;
    let model = ScriptedModel::from_fn(200_000, move |request| {
        let Some(result) = last_result(request.messages.last().unwrap()) else {
            return Step::call("robot", json!({ "action": "objects" }));
        };
        let plan = || {
            let ResultBlock::Json(seen) = &result else { panic!("{result:?}") };
            let go = |name: &str, height: f64| {
                let at = &seen["objects"][name]["position"];
                json!({ "action": "move_to", "position": [at[0], at[1], height], "direction": [0, 0, -1] })
            };
            let grip = |opening: f64| json!({ "action": "gripper", "opening": opening });
            let look = |action: &str| json!({ "action": action });
            let pick = [go("cube", 0.07), go("cube", 0.016), grip(0.0), go("cube", 0.1), look("contacts")];
            let place = [look("objects"), go("pad", 0.1), go("pad", 0.017), grip(1.0), go("pad", 0.1)];
            [&pick[..], &place, &[look("camera")]].concat().into_iter()
        };
        script.get_or_insert_with(plan).next().map_or(Step::text("Done."), |input| Step::call("robot", input))
    });
    let mut agent = Agent::builder(model.clone()).tool(RobotTool::new(rig.runtime.clone())).build();
    agent.invoke(prompt(), &Run::new(drop)).await.unwrap();

    let results: Vec<_> =
        model.requests().pop().unwrap().messages.iter().filter_map(|m| last_result(m)).collect();
    let [ResultBlock::Json(touching), ResultBlock::Json(lifted)] = &results[5..7] else {
        panic!("{results:?}")
    };
    let pairs: Value =
        touching["contacts"].as_array().unwrap().iter().map(|c| c["between"].clone()).collect();
    assert_eq!(pairs, json!([["cube", "left_finger"], ["cube", "right_finger"]]));
    assert_near(&lifted["objects"]["cube"]["position"], &[0.23, -0.05, 0.1], 0.005);
    assert!(matches!(&results[11], ResultBlock::Image(image) if image.source.base64.starts_with("iVBOR")));

    rig.act(json!({ "action": "step", "seconds": 2 })).await.unwrap();
    let objects = rig.act(json!({ "action": "objects" })).await.unwrap();
    assert_near(&objects["objects"]["cube"]["position"], &[0.18, 0.13, 0.015], 0.004);
}

#[tokio::test]
async fn a_real_motion_pauses_for_a_yes() {
    // The answer, whether a stop comes before it, and where the first servo ends.
    for (answer, stop, position) in [
        (None, false, 2048),
        (Some("no"), false, 2048),
        (Some("yes"), true, 2048),
        (Some("yes"), false, 2113),
    ] {
        let (rig, emulator) = Rig::real();
        let input = json!({ "action": "joints", "targets": { "shoulder_pan": 0.1 } });
        let model = ScriptedModel::new([Step::call("robot", input), Step::text("Done.")]);
        let mut agent = Agent::builder(model).tool(RobotTool::new(rig.runtime.clone())).build();
        let mut run = Run::new(drop);
        run.can_pause = answer.is_some();
        agent.invoke(prompt(), &run).await.unwrap();
        assert_eq!(emulator.bus().positions()[0], 2048);
        if stop {
            rig.act(json!({ "action": "stop" })).await.unwrap();
        }
        if let Some(answer) = answer {
            let question = agent.interrupts().pop().unwrap();
            let motion = r#"{"action":"joints","targets":{"shoulder_pan":0.1}}"#;
            let port = emulator.port.display();
            assert_eq!(question.reason, format!("Move the real arm on `{port}`?\n{motion}\nIt takes 0.5 s."));
            agent.start(Start::Answers(vec![(question.id, answer.into())]), &run).await.unwrap();
        }
        assert_eq!((emulator.bus().positions()[0], agent.interrupts().len()), (position, stop.into()));
    }
}

#[test]
fn the_schema_is_one_object_and_offers_what_the_robot_can_do() {
    let (rig, _emulator) = Rig::real();
    let tool = RobotTool::new(rig.runtime);
    let schema = &tool.spec().input_schema;
    let actions = ["state", "joints", "move_to", "gripper", "run_policy", "stop", "emergency_stop"];
    assert_eq!(
        (&schema["type"], &schema["properties"]["action"]["enum"]),
        (&json!("object"), &json!(actions))
    );
    assert!(tool.spec().description.contains("\nmove_to(position, direction?, seconds?): Move the tip"));
    let access = |action| tool.access(&json!({ "action": action }));
    assert_eq!(
        ["stop", "emergency_stop", "joints"].map(access),
        [Access::Internal, Access::Internal, Access::External]
    );
}
