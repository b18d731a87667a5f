//! What a robot can be asked to do, and the tool schema that says so.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use strands_core::ToolSpec;

/// Positions by joint name. A joint that is left out keeps its target.
pub type Targets = BTreeMap<String, f64>;

/// One request. Units are radians, metres and seconds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    /// Joints with their ranges, the tip, the limits and the emergency stop. Call it first.
    State {},
    /// Move joints to targets.
    Joints {
        /// Positions by joint name. Other joints stay.
        targets: Targets,
        /// How long it takes. A motion defaults to a safe pace.
        seconds: Option<f64>,
    },
    /// Move the tip to a position. The path is an arc: go above a thing, then down.
    MoveTo {
        /// x, y, z in the world, with z up.
        position: [f64; 3],
        /// Where the gripper points: 0, 0, -1 is down.
        direction: Option<[f64; 3]>,
        /// How long it takes.
        seconds: Option<f64>,
    },
    /// Open or close the gripper.
    Gripper {
        /// From 0, closed, to 1, open.
        opening: f64,
        /// How long it takes.
        seconds: Option<f64>,
    },
    /// Let one of the policies that `state` lists drive the joints.
    RunPolicy {
        /// The policy's name.
        policy: String,
        /// What the policy is to do.
        instruction: Option<String>,
        /// Targets a second. The default is 50.
        rate: Option<f64>,
        /// The longest that it runs.
        seconds: Option<f64>,
        /// One of the cameras that `state` lists.
        camera: Option<String>,
    },
    /// End the running action and hold still.
    Stop,
    /// Stop, and refuse all motion until a person clears it.
    EmergencyStop,
    /// Let simulated time pass.
    Step {
        /// How much.
        seconds: f64,
    },
    /// Return the simulation to its start.
    Reset {},
    /// List the simulation's objects and where they are.
    Objects {},
    /// Add a loose object to the simulation.
    AddObject {
        /// The object's name.
        name: String,
        /// The object's shape.
        shape: Shape,
        /// The object's width and height.
        size: f64,
        /// Its centre.
        position: [f64; 3],
    },
    /// Put a loose object somewhere else in the simulation, without the arm.
    MoveObject {
        /// Its name.
        name: String,
        /// Its centre.
        position: [f64; 3],
    },
    /// List what touches what in the simulation, with the force in newtons.
    Contacts {},
    /// Take a picture of the simulation.
    Camera {
        /// Which camera. The default is the scene's first.
        camera: Option<String>,
    },
}

/// The shape of an added object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)] // A comment on a variant would turn the schema's plain list into a union.
pub enum Shape {
    Box,
    Sphere,
    Cylinder,
}

const NEED_SIMULATION: [&str; 7] =
    ["step", "reset", "objects", "add_object", "move_object", "contacts", "camera"];

/// Providers want one object rather than a union, so the variants' fields are merged, and the description
/// says which belong to which action. It leaves out the actions that are offered `elsewhere`.
pub(crate) fn spec(real: bool, elsewhere: &[&str]) -> ToolSpec {
    let mut spec = ToolSpec::of::<Action>("robot", "");
    let kind =
        if real { "a real robot, whose every motion a person must approve" } else { "a simulated robot" };
    spec.description = format!(
        "Control {kind}. Units are radians, metres and seconds. Make one call at a time. A request past a \
         limit is refused, with nothing moved. Actions:"
    );
    let (mut names, mut properties) = (Vec::new(), Map::from_iter([("action".into(), Value::Null)]));
    for variant in spec.input_schema["oneOf"].as_array().into_iter().flatten() {
        let name = variant["properties"]["action"]["const"].as_str().unwrap_or_default();
        if elsewhere.contains(&name) || (real && NEED_SIMULATION.contains(&name)) {
            continue;
        }
        let fields = variant["properties"].as_object().into_iter().flatten();
        let mut signature = Vec::new();
        for (field, schema) in fields.filter(|(field, _)| *field != "action") {
            properties.entry(field).or_insert_with(|| schema.clone());
            let required = variant["required"].as_array().is_some_and(|all| all.contains(&json!(field)));
            signature.push(format!("{field}{}", if required { "" } else { "?" }));
        }
        let purpose = variant["description"].as_str().unwrap_or_default();
        spec.description += &format!("\n{name}({}): {purpose}", signature.join(", "));
        names.push(json!(name));
    }
    properties["action"] = json!({ "type": "string", "enum": names });
    spec.input_schema = json!({ "type": "object", "properties": properties, "required": ["action"] }).into();
    spec
}
