//! Setup, from an empty home. Ollama and LiteLLM are always pointed at servers of the test's own.

use std::process::Command;

use serde_json::{Value, json};
use strands_testkit::{Response, Server};

use crate::chat_support::{DOWN, ESC, READY};
use crate::support::{World, finish, say, shell, texts, tool_names};
use crate::terminal::Terminal;

const KEY: &str = "sk-proxy-0123456789abcdefghij";
const CLEAR: &str = "\x15";

/// A home with no configuration, a proxy with two models, and an Ollama that is down.
struct Newcomer {
    world: World,
    proxy: Server,
    ollama: Server,
}

impl Newcomer {
    fn new() -> Self {
        Self::with(Server::new(|request| match request.path.ends_with("/models") {
            true => Response::json(200, &json!({"data": [{"id": "large"}, {"id": "small"}]})),
            false => say("Hello from the proxy."),
        }))
    }

    fn with(proxy: Server) -> Self {
        let mut world = World::new();
        world.workspace = world.home.join("project");
        std::fs::create_dir(&world.workspace).expect("a new directory");
        Self { world, proxy, ollama: Server::new(|_| Response::json(404, &json!({"error": "not here"}))) }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.world.bare();
        command.env("LITELLM_BASE_URL", self.proxy.url()).env("OLLAMA_HOST", self.ollama.url());
        command.args(["--memory", "off"]).args(args);
        command
    }

    fn launch(&self, args: &[&str]) -> Terminal {
        Terminal::sized(self.command(args), None, (80, 24))
    }

    fn file(&self) -> String {
        self.world.read(self.world.home.join(".strands/cli/config.json"))
    }

    fn saved(&self) -> Value {
        serde_json::from_str(&self.file()).expect("JSON")
    }
}

impl Terminal {
    /// Narrows a list to an item, chooses it, and widens the list again.
    fn pick(&mut self, words: &str) -> &mut Self {
        self.enter(words).press(CLEAR)
    }

    /// Opens an item's field, and replaces its text.
    fn fill(&mut self, words: &str, text: &str) -> &mut Self {
        self.enter(words).shows("enter confirm").press(CLEAR).enter(text).hides("enter confirm").press(CLEAR)
    }
}

#[test]
fn four_enters_lead_from_an_empty_home_to_an_answer() {
    let user = Newcomer::new();
    let mut chat = user.launch(&["Hi"]);
    chat.matches("wizard");
    assert_eq!(user.proxy.requests().len() + user.ollama.requests().len(), 0);
    chat.press("\r")
        .shows("2 models")
        .shows("[x] litellm")
        .shows("[ ] ollama")
        .shows("OPENAI_API_KEY is not set");
    chat.hides("looking").press("\r").shows("▸ litellm/large").press("\r").matches("wizard-tools");
    chat.press("\r").shows("Hello from the proxy.");
    let expected = json!({
        "version": 1,
        "profile": {"model": "litellm/large"},
        "providers": {"enabled": ["litellm"]},
        "onboarding": {"version": 1},
    });
    assert_eq!(user.saved(), expected);
    assert_eq!(chat.shows(READY).press("\x04").status(), Some(0));

    let probes = user.ollama.requests().len();
    user.launch(&[]).shows("○ ready · large");
    assert_eq!(user.ollama.requests().len(), probes);
}

#[test]
fn customize_saves_every_step_and_the_agent_has_it() {
    let user = Newcomer::new();
    let mut chat = user.launch(&[]);
    chat.shows("Quickstart")
        .enter("custom")
        .shows("2 models")
        .press("\r")
        .shows("litellm/small")
        .enter("small");
    chat.shows("3 of 6").fill("name", "Scout").fill("instructions", "Be brief.").enter("continue");
    chat.shows("4 of 6").pick("deselect").pick("read files").pick("web_search").shows("goes to Exa");
    chat.pick("skills from").pick("remember").enter("continue");
    chat.shows("5 of 6").pick("window").pick("caching").fill("session folder", "talks");
    chat.fill("memory folder", "notes").fill("skill folders", "a, b").enter("continue");
    chat.shows("6 of 6")
        .pick("asked")
        .enter("interventions")
        .enter("nonsense")
        .shows("is not an intervention");
    chat.press(CLEAR).fill("interventions", "ask").enter("save").shows("○ ready · small").shows("auto mode");
    let off = ["shell", "write", "edit", "web_fetch", "programmatic_tool_caller", "subagent"];
    let tools: Value =
        off.map(|name| (name, json!(false))).into_iter().chain([("web_search", json!("exa"))]).collect();
    let profile = json!({
        "model": "litellm/small", "name": "Scout", "instructions": "Be brief.", "builtinTools": tools,
        "builtinPlugins": [], "contextManager": "agentic", "caching": false, "session": {"dir": "talks"},
        "memory": {"dir": "notes"}, "skills": ["a", "b"], "interventions": ["ask"],
    });
    assert_eq!(
        (&user.saved()["profile"], &user.saved()["permissions"]),
        (&profile, &json!({"mode": "auto"}))
    );

    chat.enter("Hi").shows("Hello from the proxy.");
    let request = user.proxy.requests().pop().unwrap();
    let has = |name: &str| tool_names(&request).iter().any(|tool| tool == name);
    assert!(
        has("read")
            && has("web_search")
            && !has("shell")
            && texts(&request, "system")[0].contains("Be brief.")
    );
}

#[test]
fn the_shell_sandbox_is_saved_and_holds_the_first_turns_changes_back() {
    let user = Newcomer::with(Server::new(|request| match request.path.ends_with("/models") {
        true => Response::json(200, &json!({"data": [{"id": "large"}]})),
        false if texts(request, "tool").is_empty() => shell("whoami > note"),
        false => say("Written."),
    }));
    let mut chat = user.launch(&["--permission-mode", "auto", "Go"]);
    chat.shows("Quickstart")
        .enter("custom")
        .shows("1 model")
        .press("\r")
        .shows("▸ litellm/large")
        .press("\r");
    for step in 3..6 {
        chat.shows(&format!("{step} of 6")).enter("continue");
    }
    chat.shows("6 of 6")
        .pick("commands may")
        .shows("read-only")
        .pick("commands may")
        .shows("until you /apply");
    chat.enter("save").shows("Written.").shows(READY);
    assert_eq!(user.saved()["permissions"], json!({"sandbox": "shell"}));
    assert!(!user.world.workspace.join("note").exists());
    chat.enter("/apply").shows("Applied the changes");
    assert_eq!(user.world.read("note"), "lash\n");
}

#[test]
fn saving_keeps_comments_unknown_keys_and_what_another_process_wrote() {
    let user = Newcomer::new();
    let file = |model: &str, more: &str| {
        format!(
            "{{\n  // mine\n  \"mine\": \"${{URL}}\",{more}\n  \"onboarding\": {{\"version\": 1}},\n  \
             \"providers\": {{\"enabled\": [\"litellm\"]}},\n  \"profile\": {{\n    /* why */ \"model\": \
             \"litellm/{model}\", // cheap\n    \"future\": 1\n  }}\n}}\n"
        )
    };
    user.world.config(file("large", ""));
    let mut chat = user.launch(&["--name", "Temporary"]);
    chat.shows("· large ·").enter("/setup").shows("Quickstart").press("\r").shows("2 models").press("\r");
    chat.shows("litellm/small").press(DOWN).press("\r").shows("Save for the next launch");
    user.world.config(file("large", " \"later\": true,"));
    chat.press("\r").shows("It applies from the next launch").shows("· large ·");
    assert_eq!(user.file(), file("small", " \"later\": true,"));
}

#[test]
fn toml_keeps_its_comments_and_a_null_that_is_set_stays_set() {
    let user = Newcomer::new();
    let path = user.world.home.join(".strands/cli.toml");
    user.world.write(
        &path,
        "__strands_null_paths = [[\"profile\", \"model\"]]\n\n# mine\n[profile]\nname = \"A\" # why\n",
    );
    let mut chat = user.launch(&["--setup"]);
    chat.shows("Quickstart").press("\r").shows("2 models").press("\r").shows("▸ litellm/large").press("\r");
    chat.shows("Save and start").press("\r").shows("○ ready · large");
    assert!(
        user.world.read(&path).contains("# mine\n[profile]\nname = \"A\" # why\nmodel = \"litellm/large\"\n")
    );
    user.launch(&[]).shows("○ ready · large");
}

#[test]
fn recheck_reads_the_env_file_again_and_names_it() {
    let user = Newcomer::new();
    let anthropic = Server::new(|_| Response::json(200, &json!({"data": [{"id": "claude-x"}]})));
    let base = format!("ANTHROPIC_BASE_URL={}\n", anthropic.url());
    user.world.write("keys.env", &base);
    let mut chat = user.launch(&["--env-file", "keys.env"]);
    chat.shows("Quickstart").press("\r").shows("ANTHROPIC_API_KEY is not set").hides("looking");
    assert!(anthropic.requests().is_empty());
    user.world.write("keys.env", format!("{base}ANTHROPIC_API_KEY={KEY}\n"));
    chat.pick("recheck").shows("ANTHROPIC_API_KEY in keys.env").shows("[x] anthropic");
    assert_eq!(anthropic.requests()[0].header("x-api-key"), Some(KEY));
}

#[test]
fn a_typed_key_is_used_and_never_saved_or_shown() {
    let user = Newcomer::with(Server::new(|request| match request.header("authorization") {
        None => Response::json(401, &json!({"error": {"message": "who are you"}})),
        Some(_) if request.path.ends_with("/models") => {
            Response::json(200, &json!({"data": [{"id": "large"}]}))
        }
        Some(_) => say("Welcome."),
    }));
    let mut chat = user.launch(&["Hi"]);
    chat.shows("Quickstart")
        .press("\r")
        .shows("No provider was found")
        .press("\r")
        .shows("▸ local")
        .press(ESC);
    chat.shows("1 of 3")
        .enter("servers and")
        .enter("openai")
        .enter("https://me:hunter2hunter2@example.invalid");
    chat.shows("secrets are never saved").press(ESC).shows("1 of 3").press(CLEAR);
    chat.enter("enter a key")
        .enter("litellm")
        .shows("saved nowhere")
        .enter(KEY)
        .press(CLEAR)
        .shows("1 model");
    chat.enter("continue").shows("▸ litellm/large").press("\r").shows("Save and start").press("\r");
    chat.shows("Welcome.").shows("LITELLM_API_KEY is not saved");
    assert!(!user.file().contains(KEY) && !user.file().contains("hunter2") && !chat.output().contains(KEY));
}

#[test]
fn a_model_without_its_key_is_refused_and_a_failed_start_returns_to_setup() {
    let user = Newcomer::new();
    let mut chat = user.launch(&["--interventions", "missing.cedar"]);
    chat.shows("Quickstart").press("\r").shows("2 models").press("\r").enter("another").enter("openai/gpt-5");
    chat.shows("needs a key").press(CLEAR).enter("large").shows("Save and start").press("\r");
    assert_eq!(chat.shows("missing.cedar").shows("Customize").press("\x03").status(), Some(130));
}

#[test]
fn skipping_is_remembered_and_ctrl_c_writes_nothing() {
    let user = Newcomer::new();
    let launch = || {
        let mut command = user.command(&[]);
        command.env("OPENAI_API_KEY", KEY).env("OPENAI_BASE_URL", user.proxy.url());
        Terminal::sized(command, None, (80, 24))
    };
    assert_eq!(launch().shows("Quickstart").press("\x03").status(), Some(130));
    assert!(!user.world.home.join(".strands/cli/config.json").exists());
    launch().shows("Quickstart").press(ESC).shows(READY);
    assert_eq!(user.saved(), json!({"version": 1, "onboarding": {"version": 1}}));
    launch().shows(READY);
    // With no credentials left, there is nothing to start but setup.
    user.launch(&[]).shows("Quickstart");
    assert!(user.proxy.requests().is_empty() && user.ollama.requests().is_empty());
}

const PROJECT: &str = "from strands_harness import create_harness\n\n# mine\nagent = create_harness(name=\"Imported\", model=\"litellm/small\")\n";

#[test]
fn an_import_is_checked_saved_and_started_and_can_be_exported_and_removed() {
    let user = Newcomer::new();
    user.world.write("mine/agent.py", PROJECT);
    let mut chat = user.launch(&["--setup", "Hi"]);
    chat.shows("Import").enter("import").enter("absent").shows("project/absent").enter("").enter("mine");
    chat.shows("Imported v").shows("Hello from the proxy.").shows("○ ready · small");
    assert_eq!(user.saved()["agentProject"], json!(user.world.workspace.join("mine")));
    chat.enter("/setup").shows("is imported").enter("export").enter("python").shows(".zip");
    assert!(user.world.workspace.join("imported-python.zip").exists());
    chat.press(CLEAR).enter("remove").shows("next launch");
    assert_eq!(user.saved().get("agentProject"), None);
}

#[test]
fn an_imported_agent_changes_its_source_and_not_the_configuration() {
    use crate::support::call;
    let update = json!({"action": "update", "profile": {"instructions": "Be brief."}});
    let apply = json!({"action": "apply", "revision": 1});
    let user = Newcomer::with(Server::scripted([
        call("strands_config", update),
        call("strands_config", apply),
        say("Done."),
    ]));
    user.world.write("mine/agent.py", PROJECT);
    let mut chat = user.launch(&["--agent", "mine", "Go"]);
    chat.shows("press a key").shows("mine/agent.py").press("y").shows("in force, and saved");
    let source = user.world.read("mine/agent.py");
    assert!(source.contains("# mine") && source.contains(r#"instructions="Be brief.""#), "{source}");
    assert!(!user.world.home.join(".strands/cli/config.json").exists());
}

#[test]
fn an_import_that_has_gone_or_is_not_trusted_can_be_removed() {
    let user = Newcomer::new();
    user.world.write("code/agent.py", "open('ran', 'w')\n");
    let import =
        |name| user.world.config(json!({"agentProject": name, "profile": {"model": "litellm/large"}}));
    for name in ["gone", "code"] {
        import(name);
        user.launch(&["--setup"]).shows("Remove import").enter("remove").shows("○ ready · large");
        assert_eq!(user.saved().get("agentProject"), None);
    }
    import("gone");
    assert!(
        finish(&mut user.command(&["-p", "Hi"])).stderr.contains("remove the import in `strands --setup`")
    );
    import("code");
    user.launch(&["--setup"]).shows("Remove import").press(ESC).shows("This agent is Python code");
    assert!(!user.world.workspace.join("ran").exists());
}

#[test]
fn the_path_of_a_dropped_folder_is_imported() {
    let user = Newcomer::new();
    user.world.write("my agent/agent.py", PROJECT);
    user.launch(&["--setup"]).shows("Import").enter("import").enter(r"my\ agent ").shows("○ ready · small");
}

#[test]
fn an_embedding_model_is_not_offered_first_and_doctor_fails_a_model_that_ollama_lacks() {
    let tags = json!({"models": [{"name": "nomic-embed-text:latest"}, {"name": "qwen3:8b"}]});
    let user = Newcomer { ollama: Server::new(move |_| Response::json(200, &tags)), ..Newcomer::new() };
    user.launch(&[])
        .shows("Quickstart")
        .press("\r")
        .shows("[x] ollama")
        .press("\r")
        .shows("▸ ollama/qwen3:8b");
    let ran = finish(&mut user.command(&["-m", "ollama/absent", "doctor"])).failed_with("1 of");
    assert!(ran.stdout.contains("ollama pull absent"), "{}", ran.stdout);
}

#[test]
fn with_nothing_found_the_embedded_model_is_chosen() {
    let user = Newcomer::with(Server::new(|_| Response::json(404, &json!({}))));
    let mut command = user.command(&[]);
    command.env("HF_ENDPOINT", user.proxy.url()).env("HF_HUB_OFFLINE", "1");
    let mut chat = Terminal::sized(command, None, (80, 24));
    chat.shows("Quickstart")
        .press("\r")
        .shows("No provider was found")
        .press("\r")
        .shows("▸ local")
        .press("\r");
    chat.shows("fewer tools").press("\r").shows(READY);
    assert_eq!(user.saved()["profile"], json!({"model": "local"}));
}

#[test]
fn setup_needs_a_terminal() {
    finish(&mut Newcomer::new().command(&["--setup"])).failed_with("--setup needs a terminal");
}

#[test]
fn doctor_names_what_works_and_what_does_not() {
    let user = Newcomer::new();
    let ran = finish(user.command(&["-m", "litellm/large", "doctor"]).env("LITELLM_API_KEY", KEY)).ok();
    let line = |report: &str, subject: &str| {
        let mut lines = report.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        lines.find(|words| words[1] == subject).unwrap().join(" ")
    };
    assert_eq!(line(&ran.stdout, "model"), "ok model litellm/large, effort auto");
    assert_eq!(line(&ran.stdout, "litellm"), format!("ok litellm {}; models: 2", user.proxy.url()));
    assert_eq!(line(&ran.stdout, "openai"), "- openai OPENAI_API_KEY is not set");
    assert!(line(&ran.stdout, "ollama").starts_with("warn") && !ran.stdout.contains(KEY));
    assert!(
        line(&ran.stdout, "sandbox").contains("workspace")
            || line(&ran.stdout, "sandbox").contains("cannot confine")
    );

    let servers = json!({"gone": {"command": "/no/such/program"}});
    user.world.config(json!({"profile": {"mcpServers": servers}, "permissions": {"deny": ["shell("]}}));
    let ran = finish(&mut user.command(&["doctor"])).failed_with("3 of");
    for subject in ["model", "permissions", "mcp"] {
        assert!(line(&ran.stdout, subject).starts_with("FAIL"), "{}", ran.stdout);
    }
    assert!(!user.world.workspace.join(".agent").exists());

    user.world.config(json!({"profile": {"agentConfig": {"decisionModel": {}}}}));
    let ran = finish(&mut user.command(&["doctor"])).failed_with("2 of");
    assert!(line(&ran.stdout, "permissions").contains("needs an `endpoint`"), "{}", ran.stdout);
}

#[test]
fn an_aws_profile_is_found_and_used_to_list_models() {
    let user = Newcomer::new();
    let models = json!({"modelSummaries": [{"modelId": "amazon.nova"}], "data": [{"id": "openai.gpt"}]});
    let aws = Server::new(move |_| Response::json(200, &models));
    user.world.write(
        "aws",
        "[profile work]\nregion = eu-west-1\naws_access_key_id = AKIDWORK\naws_secret_access_key = b\n",
    );
    user.world.write("aws.env", "AWS_PROFILE=work\nAWS_CONFIG_FILE=aws\n");
    let mut command = user.command(&["--env-file", "aws.env"]);
    command.env("AWS_ENDPOINT_URL", aws.url()).env("AWS_BEDROCK_BASE_URL", aws.url());
    let mut chat = Terminal::sized(command, None, (80, 24));
    chat.shows("Quickstart")
        .press("\r")
        .shows("[x] bedrock         AWS profile work, eu-west-1")
        .hides("looking");
    chat.press("\r").shows("▸ bedrock/amazon.nova").shows("bedrock-mantle/openai.gpt");
    assert!(
        aws.requests().iter().any(|request| request.header("authorization").unwrap().contains("AKIDWORK"))
    );
}

#[test]
fn completions_and_the_manual_need_no_configuration() {
    let world = World::new();
    world.config("{broken");
    for shell in ["bash", "zsh", "fish"] {
        let script = finish(world.bare().args(["completions", shell])).ok().stdout;
        assert!(script.contains("permission-mode") && script.contains("doctor"), "{shell}");
    }
    let page = finish(world.bare().arg("man")).ok().stdout;
    assert!(
        [".TH strands 1", r"\-\-setup", "strands mcp login", ".SH FILES"]
            .iter()
            .all(|part| page.contains(part)),
        "{page}"
    );
}

#[test]
fn help_and_update_are_not_requests() {
    let world = World::new();
    assert!(finish(world.bare().args(["help", "mcp"])).ok().stdout.contains("strands mcp"));
    finish(world.bare().arg("update")).failed_with("does not update itself");
}

#[test]
fn a_listing_may_lose_its_reader() {
    for args in [&["completions", "bash"][..], &["man"]] {
        let (world, (reader, writer)) = (World::new(), std::io::pipe().unwrap());
        drop(reader);
        let ran = world.bare().args(args).stdout(writer).output().unwrap();
        assert_eq!((ran.status.code(), &*ran.stderr), (Some(0), &b""[..]));
    }
}
