//! The provider `local`, on tiny generated models.

use serde_json::{Value, json};
use strands_testkit::tiny::{END, START, TinyModel};
use strands_testkit::{Response, Server};

use crate::support::{Ran, World, finish};

const MODEL: &str = "local/~/model";

fn run(world: &World, args: &[&str]) -> Ran {
    finish(world.bare().env("HF_HUB_OFFLINE", "1").args(args))
}

/// The names of the tools that the model's template is given.
fn tools_with(config: &Value, flags: &[&str]) -> String {
    let (world, mut model) = (World::new(), TinyModel::scripted(&[]));
    model.template =
        "{# tool_calls <tool_call> #}{{ raise_exception('[' ~ tools | map(attribute='function.name') | join(' ') ~ ']') }}".into();
    model.write(&world.home.join("model"));
    world.config(config);
    let stderr = run(&world, &[&["--model", MODEL, "-p", "Hi"], flags].concat()).stderr;
    stderr.split(['[', ']']).nth(1).unwrap_or(&stderr).to_owned()
}

#[test]
fn a_local_model_calls_a_tool_once_and_answers() {
    let world = World::new();
    // It would read `f` for ever, were it not stopped.
    let call = [START, "<tool_call>"];
    let model = TinyModel::scripted(&[
        &call,
        &["\"", "f\"}"],
        &["\"", "read"],
        &["f\"}", "}"],
        &[START, "Done", END],
    ]);
    model.write(&world.home.join("model"));
    world.write("f", "tangerine");
    let ran = run(&world, &["--model", MODEL, "-p", "Read f"]).ok();
    assert_eq!(ran.stdout, "Done\n");
    let count = |text| ran.stderr.matches(text).count();
    assert_eq!(
        ["note: converting the weights", r#"read({"path":"f"})"#, "tangerine"].map(count),
        [1; 3],
        "{ran:#?}"
    );
    assert!(!world.workspace.join(".agent/memory").exists(), "nothing is queued for learning");
}

#[test]
fn a_small_window_gets_the_basic_tools_and_those_asked_for() {
    assert_eq!(tools_with(&json!({}), &[]), "shell read write edit");
    assert_eq!(tools_with(&json!({}), &["--builtin-tools", "read,web_fetch"]), "read web_fetch");
    assert_eq!(tools_with(&json!({}), &["--builtin-plugins", "todos"]), "shell read write edit todo_write");
    let wide = tools_with(&json!({"models": {MODEL: {"contextWindow": 32_768}}}), &[]);
    assert!(["subagent", "todo_write", "search_memory"].iter().all(|tool| wide.contains(tool)), "{wide}");
}

#[test]
fn failures_name_their_cause() {
    let world = World::new();
    run(&world, &["--model", "local/acme/none", "-p", "Hi"]).failed_with("`acme/none` is not in the cache");
    run(&world, &["--model", "local/./none", "-p", "Hi"]).failed_with("none`: No such file");
    run(&world, &["--model", "local", "--effort", "high", "-p", "Hi"])
        .failed_with("`local` has no effort `high`");
}

#[test]
fn the_doctor_checks_a_local_model_by_its_own_rules() {
    let world = World::new();
    let server = Server::new(|_| Response::new(404, "", ""));
    let mut command = world.bare();
    command.env("OLLAMA_HOST", server.url()).env("LITELLM_BASE_URL", server.url());
    world.config(json!({"profile": {"model": "local"}}));
    let ran = finish(command.arg("doctor")).ok();
    assert!(ran.stdout.contains("local, effort auto"), "{ran:#?}");
}

#[test]
fn listing_models_asks_no_hub() {
    let (world, hub) = (World::new(), Server::new(|_| Response::new(404, "", "")));
    let ran = finish(world.bare().env("HF_ENDPOINT", hub.url()).args(["models", "local"])).ok();
    assert!(ran.stdout.starts_with("local\nlocal/HuggingFaceTB/SmolLM2-1.7B-Instruct\n"), "{ran:#?}");
    assert_eq!((hub.requests().len(), world.home.join(".cache").exists()), (0, false));
}
