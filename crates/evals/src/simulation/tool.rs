//! Tools whose results are fixed, or made up by a model.

use std::collections::VecDeque;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strands_core::{Block, Output, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, ToolUse, async_trait};
use tokio::sync::Mutex;

use crate::{Context, Error, Result};

const BRIEF: &str = "You stand in for the service behind a tool. You are given, as JSON, the tool, the state that \
    things began in, the latest calls with their results, and a new call. Make up the result that the real service \
    would give. It must agree with that state and with the earlier calls, and fit `output_schema` if there is one.";
const REMEMBERED_CALLS: usize = 20;

/// A tool that does nothing real. It replaces a built-in or MCP tool of the same name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SimulatedTool {
    /// What the agent calls it.
    pub name: String,
    /// What the agent is told about it.
    pub description: String,
    /// The JSON Schema of its input. The default is any object.
    pub input_schema: Option<Value>,
    /// What every call returns. With this, no model is asked.
    pub result: Option<Value>,
    /// The JSON Schema of its results.
    pub output_schema: Option<Value>,
    /// What the world is like before any call. All of a case's tools share it.
    pub initial_state: Option<Value>,
    /// The model that makes up results, if not the usual one.
    pub model: Option<String>,
}

/// What the simulated tools of one case share.
pub(crate) struct World {
    cx: Context,
    initial_state: Vec<Value>,
    /// Held while a result is made up, so that parallel calls agree with each other.
    calls: Mutex<Result<VecDeque<Value>>>,
}

struct StandIn {
    spec: ToolSpec,
    tool: SimulatedTool,
    world: Arc<World>,
}

#[derive(Deserialize, JsonSchema)]
struct Simulated {
    /// The result, as JSON text
    result: String,
}

impl SimulatedTool {
    pub(crate) fn check(&self) -> Result<()> {
        if !ToolUse::is_legal_name(&self.name) {
            return Err(Error::new("a name has 1 to 64 letters, digits, `_` and `-`"));
        }
        if self.input_schema.as_ref().is_some_and(|schema| schema["type"] != "object") {
            return Err(Error::new("`input_schema` must have the type `object`"));
        }
        match (&self.result, &self.output_schema) {
            (Some(result), Some(schema)) => conforms(result, schema, "result").map_err(Error::new),
            _ => Ok(()),
        }
    }
}

impl World {
    pub(crate) fn new(tools: &[SimulatedTool], cx: &Context) -> Arc<Self> {
        let initial_state = tools.iter().filter_map(|tool| tool.initial_state.clone()).collect();
        Arc::new(Self { cx: cx.clone(), initial_state, calls: Mutex::new(Ok(VecDeque::new())) })
    }

    pub(crate) fn tool(self: &Arc<Self>, tool: &SimulatedTool) -> Arc<dyn Tool> {
        let input_schema =
            tool.input_schema.clone().unwrap_or_else(|| json!({"type": "object", "properties": {}})).into();
        let spec = ToolSpec { name: tool.name.clone(), description: tool.description.clone(), input_schema };
        Arc::new(StandIn { spec, tool: tool.clone(), world: self.clone() })
    }

    /// Fails if a result could not be made up. That is no fault of the agent's, so the run must not be scored.
    pub(crate) async fn check(&self) -> Result<()> {
        self.calls.lock().await.as_ref().map(drop).map_err(Clone::clone)
    }
}

impl StandIn {
    async fn invent(&self, input: &Value, calls: &VecDeque<Value>) -> Result<Value> {
        let Self { tool, world, .. } = self;
        let material = json!({
            "tool": {"name": tool.name, "description": tool.description, "output_schema": tool.output_schema},
            "initial_state": world.initial_state,
            "latest_calls": calls,
            "new_call": input,
        });
        let read =
            |Simulated { result }: &Simulated| serde_json::from_str(result).unwrap_or_else(|_| json!(result));
        let schema = tool.output_schema.clone().unwrap_or_default();
        let form = Output::new().validate(move |answer| conforms(&read(answer), &schema, "result"));
        Ok(read(
            &world
                .cx
                .ask(tool.model.as_deref(), BRIEF, vec![Block::Text(material.to_string())], form)
                .await?,
        ))
    }
}

#[async_trait]
impl Tool for StandIn {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, _: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        conforms(&input, &self.spec.input_schema, "input").map_err(ToolError)?;
        let mut shared = self.world.calls.lock().await;
        let calls = shared.as_mut().map_err(|error| error.clone())?;
        let result = match self.tool.result.clone() {
            Some(result) => result,
            None => match self.invent(&input, calls).await {
                Ok(result) => result,
                Err(error) => {
                    *shared = Err(error.clone().within(format!("the simulated tool `{}`", self.spec.name)));
                    return Err(error.into());
                }
            },
        };
        calls.push_back(json!({"tool": self.spec.name, "input": input, "result": result}));
        calls.drain(..calls.len().saturating_sub(REMEMBERED_CALLS));
        Ok(if let Value::String(text) = result { text.into() } else { result.into() })
    }
}

/// Checks `type`, `enum`, `required`, `properties` and `items`.
fn conforms(value: &Value, schema: &Value, path: &str) -> Result<(), String> {
    let is = |kind: &Value| match kind.as_str().unwrap_or_default() {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "number" => value.is_number(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        "boolean" => value.is_boolean(),
        "null" => value.is_null(),
        _ => true,
    };
    let (kinds, list) = (&schema["type"], |keyword: &str| schema[keyword].as_array());
    if !list("type").map_or(is(kinds), |kinds| kinds.iter().any(is)) {
        return Err(format!("`{path}` must have the type {kinds}"));
    }
    if list("enum").is_some_and(|values| !values.contains(value)) {
        return Err(format!("`{path}` must be one of {}", schema["enum"]));
    }
    if let Some(fields) = value.as_object() {
        let mut required = list("required").into_iter().flatten().filter_map(Value::as_str);
        if let Some(name) = required.find(|name| !fields.contains_key(*name)) {
            return Err(format!("`{path}.{name}` is missing"));
        }
        for (name, field) in fields {
            conforms(field, &schema["properties"][name], &format!("{path}.{name}"))?;
        }
    }
    let mut items = value.as_array().into_iter().flatten().enumerate();
    items.try_for_each(|(index, item)| conforms(item, &schema["items"], &format!("{path}[{index}]")))
}
