use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use strands_rs::testing::{Step, call};
use strands_rs::*;
use strands_testkit::{Response, Server};

use crate::{add, results, scripted};

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unit {
    Celsius,
    Kelvin,
}

/// Gives the weather.
///
/// # Arguments
///
/// * `city` - Where,
///   by name.
#[tool(name = "get-weather")]
fn weather(
    city: &str,
    /// How to say it.
    unit: Option<Unit>,
    #[serde(default)] days: &[u8],
    r#type: bool,
) -> Value {
    json!([city, unit, days, r#type])
}

#[derive(Default)]
struct Counter(AtomicU32);

#[tool]
impl Counter {
    /// Counts on.
    #[tool]
    fn bump(&self, by: u32) -> u32 {
        self.0.fetch_add(by, Ordering::Relaxed) + by
    }

    #[tool(description = "Notes the count.", internal)]
    async fn note(&self, cx: ToolContext) {
        cx.state.set("count", self.count().into());
    }

    fn count(&self) -> u32 {
        self.0.load(Ordering::Relaxed)
    }
}

#[tokio::test]
async fn the_schema_comes_from_types_and_doc_comments() {
    let properties = json!({
        "city": {"type": "string", "description": "Where, by name."},
        "unit": {"type": "string", "enum": ["celsius", "kelvin"], "description": "How to say it."},
        "days": {"type": "array", "items": {"type": "integer", "maximum": 255}},
        "type": {"type": "boolean"},
    });
    let input_schema =
        json!({"type": "object", "properties": properties, "required": ["city", "type"]}).into();
    let spec =
        ToolSpec { name: "get-weather".into(), description: "Gives the weather.".into(), input_schema };
    assert_eq!(*weather().spec(), spec);

    let result = call(weather(), json!({"city": "Oslo", "unit": "kelvin", "type": true})).await;
    assert_eq!(result.content, [ResultBlock::Json(json!(["Oslo", "kelvin", [], true]))]);
    let result = call(weather(), json!({"city": 1})).await;
    assert_eq!(
        result.text(),
        "Error: Validation failed for input parameters: city: invalid type: integer `1`, expected a string"
    );
}

#[tokio::test]
async fn a_tool_may_return_an_error_or_an_output_of_its_own() {
    /// Parses.
    #[tool]
    fn parse(text: String) -> Result<ToolOutput, ToolError> {
        Ok(ToolOutput::new(vec![ResultBlock::Json(text.parse::<u8>()?.into())]))
    }
    assert_eq!(call(parse(), json!({"text": "7"})).await.content, [ResultBlock::Json(json!(7))]);
    let failed = call(parse(), json!({"text": "x"})).await;
    assert_eq!((failed.status, &*failed.text()), (ToolStatus::Error, "Error: invalid digit found in string"));
}

#[tokio::test]
async fn methods_share_their_value() {
    let counter = Arc::new(Counter::default());
    let (agent, _) =
        scripted([Step::call("bump", json!({"by": 2})), Step::call("note", json!({})), Step::text("ok")]);
    let mut agent = agent.tool(counter.clone()).build().await.unwrap();
    agent.invoke("go").await.unwrap();
    assert_eq!(results(&agent), ["2", "(no output)"]);
    assert_eq!(agent.call_tool("bump", json!({"by": 1})).await.text(), "3");
    assert_eq!((counter.count(), agent.state().get("count"), agent.messages().len()), (3, json!(2), 6));
}

struct Faulty(Mutex<mpsc::Receiver<()>>);

#[tool]
impl Faulty {
    /// Panics.
    #[tool]
    fn crash() {
        panic!("on purpose");
    }

    /// Blocks its thread until the test ends.
    #[tool]
    fn block(&self) {
        let _ = self.0.lock().unwrap().recv();
    }

    /// Never returns.
    #[tool]
    async fn hang(&self) {
        std::future::pending().await
    }
}

#[tokio::test]
async fn tools_that_panic_or_hang_give_errors_and_the_agent_goes_on() {
    let (_release, held) = mpsc::channel();
    let faulty = Arc::new(Faulty(held.into()));
    let calls = |names: &[&str]| Step::calls(names.iter().map(|name| (*name, json!({}))));

    let (agent, _) = scripted([calls(&["block", "hang"]), Step::text("ok")]);
    let mut agent = agent.tool(faulty.clone()).tool_timeout(Duration::from_millis(5)).build().await.unwrap();
    assert_eq!(agent.invoke("go").await.unwrap().text, "ok");
    assert_eq!(results(&agent), ["Error: the tool did not return within 5ms. It may have had effects."; 2]);

    let (agent, _) = scripted([calls(&["crash"]), calls(&["hang"]), Step::text("ok")]);
    let mut agent = agent.tool(faulty).state("kept", 1).build().await.unwrap();
    let mut stream = agent.stream("go");
    while let Some(event) = stream.next().await {
        if matches!(event, Event::ToolStarted { call } if call.name == "hang") {
            stream.cancel();
        }
    }
    assert_eq!(stream.finish().await.unwrap().stop_reason, StopReason::Cancelled);
    assert_eq!(
        results(&agent),
        ["Error: the tool `crash` crashed", "Cancelled while it ran. It may have had effects."]
    );
    assert_eq!((&*agent.invoke("again").await.unwrap().text, agent.state().get("kept")), ("ok", json!(1)));
}

#[tokio::test]
async fn clashing_and_illegal_names_are_refused() {
    let refusal = async |agent: AgentBuilder| agent.build().await.unwrap_err().to_string();
    let (agent, _) = scripted([]);
    assert_eq!(refusal(agent.clone().tool(add).tool(add)).await, "two tools are named `add`");
    let spaced = tool_fn("a b", "Echoes.", async |_, input: Value| Ok(input));
    assert_eq!(refusal(agent.clone().tool(spaced)).await, "providers refuse the tool name `a b`");
    assert_eq!(refusal(agent.code_mode()).await, "code mode needs this program as its worker");
}

#[tokio::test]
async fn an_mcp_server_adds_its_tools() {
    let server = Server::new(|request| {
        let message = if request.method == "POST" { request.json() } else { Value::Null };
        let tools = ["echo", "echo_all"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
        let about = json!({"name": "test", "version": "1"});
        let result = match message["method"].as_str() {
            None => return Response::new(405, "text/plain", ""),
            _ if message["id"].is_null() => return Response::new(202, "text/plain", ""),
            Some("initialize") => {
                json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about})
            }
            Some("tools/list") => json!({"tools": tools}),
            Some("tools/call") => json!({"content": [{"type": "text", "text": request.header("x-key")}]}),
            Some(_) => {
                let error = json!({"code": -32601, "message": "unknown"});
                return Response::json(200, &json!({"jsonrpc": "2.0", "id": message["id"], "error": error}));
            }
        };
        Response::json(200, &json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
    });
    let mcp = McpServer::http(server.url()).header("x-key", "k").prefix("far");
    let (agent, _) = scripted([Step::call("far_echo", json!({})), Step::text("ok")]);
    let misspelt = agent.clone().mcp(mcp.clone().only(["ecko"])).build().await.unwrap_err();
    assert_eq!(misspelt.to_string(), "the MCP server `127.0.0.1` has no tool `ecko`");

    let mut agent = agent.mcp(mcp.only(["echo"])).build().await.unwrap();
    agent.invoke("go").await.unwrap();
    assert_eq!((agent.tools().len(), results(&agent)), (1, vec!["k".to_owned()]));
}

#[tokio::test]
async fn an_mcp_program_gets_its_variables() {
    let directory = tempfile::tempdir().unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../mcp/tests/mcp/server.sh");
    let tools =
        json!(["greet", "other"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}})));
    let mcp = McpServer::stdio("sh", [script, &tools.to_string(), "say $WORD"]).dir(directory.path());
    let agent = scripted([]).0.mcp(mcp.env("WORD", "hello").except(["other"])).build().await.unwrap();
    assert_eq!((agent.tools().len(), &*agent.call_tool("greet", json!({})).await.text()), (1, "hello"));
}

#[tokio::test]
async fn a_configuration_picks_among_the_offered_tools() {
    let offered = || [add.into_tools(), weather.into_tools()].concat();
    let config =
        AgentConfig::from_json("\u{feff}{\r\n\"name\": \"sum\", \"prompt\": \"Add.\", \"tools\": [\"add\"]}");
    let (_, model) = scripted([Step::text("ok")]);
    let mut agent = config.unwrap().builder(offered()).unwrap().model(model.clone()).build().await.unwrap();
    agent.invoke("go").await.unwrap();
    let request = &model.requests()[0];
    assert_eq!(
        (agent.name(), &*request.system, &request.tools[..]),
        ("sum", "Add.", &[add().spec().clone()][..])
    );

    let refusal =
        |text| AgentConfig::from_json(text).and_then(|config| config.builder(offered())).err().unwrap();
    assert!(refusal(r#"{"promt": ""}"#).to_string().contains("unknown field `promt`"));
    assert!(refusal("[]").to_string().contains("expected a map"));
    assert_eq!(refusal(r#"{"tools": ["sub"]}"#).hint(), Some("the program offers [add, get-weather]"));
}

#[tokio::test]
async fn an_optional_parameter_can_borrow_and_a_method_can_be_conditional() {
    struct Finder;

    #[strands_rs::tool]
    impl Finder {
        /// Finds.
        #[tool]
        fn find(&self, word: Option<&str>, pages: Option<&[u8]>, limit: Option<&u8>) -> String {
            format!("{word:?} {pages:?} {limit:?}")
        }

        /// Is not compiled.
        #[cfg(not(test))]
        #[tool]
        fn absent(&self) {}
    }
    let agent = crate::scripted([]).0.tool(Finder).build().await.unwrap();
    assert_eq!(agent.tools().len(), 1);
    let found = agent.call_tool("find", json!({"word": "a", "pages": [1]})).await;
    assert_eq!(found.text(), r#"Some("a") Some([1]) None"#);
}
