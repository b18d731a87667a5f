use serde_json::{Value, json};
use strands_core::{Env, Tool};
use strands_http::Client;
use strands_testkit::ScriptedModel;
use strands_tools::{
    CodeOptions, SearchEngine, edit, programmatic_tool_caller, read, shell, web_fetch, web_search, write,
};

/// Every request carries them.
#[test]
fn the_seven_specs_fit_their_budget() {
    let client = Client::new(Env::default());
    let tools: [&dyn Tool; 7] = [
        &shell(None, Some("No network.".into())),
        &read(true),
        &write(),
        &edit(),
        &web_fetch(client.clone(), ScriptedModel::new([])),
        &web_search(SearchEngine::Exa, client, &Env::default()).unwrap(),
        &programmatic_tool_caller(CodeOptions {
            allowed_tools: None,
            timeout: None,
            worker: "unused".into(),
        }),
    ];
    let specs = tools.map(Tool::spec).map(
        |spec| json!({ "name": spec.name, "description": spec.description, "parameters": spec.input_schema }),
    );
    let text = Value::from(specs.to_vec()).to_string();
    assert!(text.len() <= 2_600, "{} bytes: {text}", text.len());
}
