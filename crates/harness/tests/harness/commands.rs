use std::fs;

use serde_json::json;
use strands_core::sandbox::Exit;
use strands_core::{Block, Event, StopReason};
use strands_harness::commands::{BUILTINS, Input, Panel, Response, ShellEvent, attachment, complete};
use strands_harness::{Command, Error, SessionInfo, Update};
use strands_testkit::{ScriptedModel, SeenRequest, Step};

use crate::support::{Chat, World, texts};

/// One white pixel.
const GIF: &[u8] = b"GIF89a\x01\x00\x01\x00\x80\x00\x00\xff\xff\xff\x00\x00\x00,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02D\x01\x00;";

impl Chat {
    pub(crate) fn type_in(&self, line: &str) {
        self.controller.send(Command::Input(Input::new(line)));
    }

    pub(crate) async fn ask(&mut self, line: &str) -> Result<Response, Error> {
        self.type_in(line);
        self.response().await
    }

    pub(crate) async fn response(&mut self) -> Result<Response, Error> {
        self.until(|update| match update {
            Update::Responded(response) => Some(Ok(response.clone())),
            Update::Failed(error) => Some(Err(error.clone())),
            _ => None,
        })
        .await
    }

    pub(crate) async fn text_of(&mut self, line: &str) -> String {
        self.ask(line).await.map_or_else(|error| format!("error: {error}"), |response| response.text)
    }

    /// The session as it last announced itself.
    pub(crate) fn latest(&self) -> &SessionInfo {
        let ready = self.seen.iter().rev().find_map(|update| match update {
            Update::Ready(info) => Some(info),
            _ => None,
        });
        ready.expect("an announcement")
    }

    pub(crate) async fn shell(&mut self, line: &str) -> (String, Exit, Option<std::path::PathBuf>) {
        self.seen.clear();
        self.type_in(line);
        let ended = |update: &Update| match update {
            Update::Shell(ShellEvent::Ended { exit, saved }) => Some((*exit, saved.clone())),
            _ => None,
        };
        let (exit, saved) = self.until(ended).await;
        let output = self.seen.iter().filter_map(|update| match update {
            Update::Shell(ShellEvent::Output(text)) => Some(text.as_str()),
            _ => None,
        });
        (output.collect(), exit, saved)
    }
}

pub(crate) fn agreeable() -> std::sync::Arc<ScriptedModel> {
    ScriptedModel::from_fn(200_000, |_| Step::text("ok"))
}

fn injected(request: &SeenRequest, wanted: &str) -> Vec<String> {
    let blocks = request.messages.iter().flat_map(|message| &message.content);
    let own = blocks.filter_map(|block| match block {
        Block::Injected { source, text } if source.starts_with(wanted) => Some(text.clone()),
        _ => None,
    });
    own.collect()
}

fn write_skill(world: &World, name: &str) {
    let skill = format!("---\nname: {name}\ndescription: About {name}\n---\nFollow {name}.");
    fs::write(world.dir(&format!("workspace/.agent/skills/{name}")).join("SKILL.md"), skill).expect("a file");
}

#[tokio::test]
async fn commands_answer_without_the_model() {
    let (world, model) = (World::new(), agreeable());
    fs::write(world.dir("workspace/src").join("a b.txt"), "\u{feff}one\r\ntwo\r\nthree").unwrap();
    fs::write(world.dir("workspace/target").join("../.gitignore"), "target\n").unwrap();
    let mut chat = Chat::start(world.setup(model.clone(), json!({}))).await;
    let features = |caching, eviction, summarizing| {
        format!("Caching      {caching}\nEviction     {eviction}\nSummarizing  {summarizing}")
    };
    let (evicts, summarizes) =
        ("on, for results over 1,500 tokens", "on, at 85% of the window, keeping 4 messages");
    let cases = [
        ("/feat", &*features("on", evicts, summarizes)),
        ("/cache", &features("off", evicts, summarizes)),
        (" /EVICT Off ", &features("off", "off", summarizes)),
        ("/sum off", &features("off", "off", "off")),
        ("/cache maybe", "error: /cache cannot take `maybe`"),
        ("/t", "The todo list is empty."),
        ("/todos all", "error: /todos cannot take `all`"),
        ("/f", ".gitignore\nsrc/\n  a b.txt"),
        ("/r src/a b.txt", "     1\tone\n     2\ttwo\n     3\tthree"),
        ("/read \"src/a b.txt:2\"", "     2\ttwo\n[Showing lines 2-2 of 3.]"),
        ("/r .gitignore", "     1\ttarget"),
        ("/read", "error: /read needs an argument"),
        ("/tasks", "There is no background task.\nWait for completion: on"),
        ("/tasks cancel x", "error: there is no task `x`"),
        ("/tasks wait off", "error: only the full-screen chat can end a turn while tasks run"),
        ("/agents", "*  agent-1  idle  Strands harness"),
        ("/compact", "The conversation is too short to summarize."),
        ("/effort low", "The effort is now low."),
        ("/model a b", "error: /model cannot take `a b`"),
        (
            "/permissions mode default",
            "The mode is now default. Workspace reads pass, and everything else asks.",
        ),
        ("/plan", "The mode is now plan. The agent can read and plan, and nothing may change."),
        ("/plan", "The mode is now default. Workspace reads pass, and everything else asks."),
        ("/approve", "Auto-approve is on for this run. The sandbox and deny rules still hold."),
        ("/permissions allow shell(git status *)", "Always allowing shell(git status *)."),
        (
            "/permissions",
            "Mode          default\nSandbox       off\nAuto-approve  on\nAllow         shell(git status *)",
        ),
        ("/permissions revoke edit", "error: `edit` is not an allow rule"),
        ("/permissions revoke shell(git status *)", "No longer allowing shell(git status *)."),
        ("/settings showreasoning off", "Saved showReasoning: false"),
        ("/settings nothing 1", "error: there is no setting `nothing`"),
        ("/mcp", "No MCP server is configured."),
        ("/memory", "error: memory is off"),
        ("/rewind", "There is no turn to take back."),
        ("/diff", "The agent has changed no file."),
        (
            "/key anthropic sk-typed-in",
            "error: /apikey takes only a provider's name, and then asks for the key",
        ),
        ("/nonsense here", "error: there is no command /nonsense"),
        ("!", "error: there is no command after `!`"),
    ];
    for (line, expected) in cases {
        assert_eq!(chat.text_of(line).await, expected, "{line}");
    }
    assert!(
        chat.text_of("/settings toolOutput loud").await.starts_with("error: toolOutput: unknown variant")
    );
    let saved = fs::read_to_string(world.dir("home/.strands/cli").join("config.json")).unwrap();
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&saved).unwrap()["settings"],
        json!({"showReasoning": false})
    );
    let help = chat.text_of("/?").await;
    assert!(BUILTINS.iter().all(|spec| help.contains(&spec.signature())), "{help}");
    assert_eq!(chat.ask("/q").await.unwrap().panel, Some(Panel::Exit));
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn built_ins_beat_skills_and_paths_stay_prompts() {
    let (world, model) = (World::new(), agreeable());
    ["clear", "deploy"].iter().for_each(|name| write_skill(&world, name));
    let mut chat = Chat::start(world.setup(model.clone(), json!({}))).await;
    assert_eq!(chat.text_of("/clear").await, "Started a fresh conversation.");
    let lines = ["$clear it", "/deploy now", "/usr/bin is full", "/etc is odd", "$5 is cheap"];
    for line in lines {
        chat.type_in(line);
        chat.turn_end().await;
    }
    let request = model.requests().pop().unwrap();
    assert_eq!(texts(&request).into_iter().step_by(2).collect::<Vec<_>>(), lines);
    assert_eq!(injected(&request, "skill:").len(), 2);
    assert_eq!(chat.text_of("/skills").await, "clear   active  About clear\ndeploy  active  About deploy");

    let check = |line: &str, expected: &[&str]| {
        let found = complete(line, chat.latest(), |_| vec!["a/large".into(), "a/small".into()]);
        let lines: Vec<_> = found.iter().map(|it| format!("{}{}", &line[..it.start], it.text)).collect();
        assert_eq!(lines, expected, "{line}");
    };
    check("/cle", &["/clear", "$clear"]);
    check("/tok", &["/context"]);
    check("$", &["$clear", "$deploy"]);
    check("/cache o", &["/cache on", "/cache off"]);
    check("/model sm", &["/model a/small"]);
    check("/permissions mode P", &["/permissions mode plan", "/permissions mode bypassPermissions"]);
    check("/export py", &["/export python"]);
    check("plain words", &[]);
}

#[tokio::test]
async fn a_command_that_only_looks_answers_during_a_turn_and_the_others_wait() {
    let todos = json!({"todos": [{"content": "Build", "status": "in_progress"}]});
    let model =
        ScriptedModel::new([Step::call("todo_write", todos).with_usage(1000, 20), Step::Hang("thinking")]);
    let world = World::new();
    let mut chat = Chat::start(world.setup(model, json!({}))).await;
    chat.type_in("go");
    chat.until_event(|event| matches!(event, Event::TextDelta { .. })).await;
    chat.type_in("/clear");
    assert_eq!(chat.text_of("/todos").await, "[>] Build");
    let Some(Panel::Context(context)) = chat.ask("/tokens").await.unwrap().panel else { panic!("no panel") };
    assert_eq!(
        (context.tokens, context.window, context.spend.usage.input_tokens),
        (1020, Some(200_000), Some(1000))
    );
    chat.controller.send(Command::Cancel);
    assert_eq!(chat.turn_end().await.outcome.unwrap().stop_reason, StopReason::Cancelled);
    assert!(chat.response().await.unwrap().text.starts_with("Started a fresh conversation. To go back"));
    assert_eq!(chat.text_of("/todos").await, "The todo list is empty.");
}

#[tokio::test]
async fn a_shell_escape_passes_no_gate_and_its_long_output_is_saved() {
    let (world, model) = (World::new(), agreeable());
    let mut setup = world.setup(model.clone(), json!({}));
    setup.config.permissions.deny = vec!["shell".into()];
    let mut chat = Chat::start(setup).await;
    let split = "! cat; printf '\\303'; sleep 0.05; printf '\\251'; exit 3";
    assert_eq!(chat.shell(split).await, ("é".into(), Exit::Code(3), None));

    let (shown, _, saved) = chat.shell("!seq 100000").await;
    let whole: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
    assert_eq!(saved.as_ref().unwrap().parent().unwrap(), world.dir("home/.strands/cli/tool-results"));
    assert!(shown == whole[..64 << 10] && fs::read_to_string(saved.unwrap()).unwrap() == whole);

    chat.type_in("!echo started; sleep 60");
    chat.until(|update| matches!(update, Update::Shell(ShellEvent::Output(_))).then_some(())).await;
    chat.controller.send(Command::Cancel);
    assert_eq!(chat.shell("!true").await.1, Exit::Cancelled);
    chat.turn("hi").await;
    assert_eq!(texts(&model.requests()[0]), ["hi"]);
}

#[tokio::test]
async fn mentions_and_attachments_reach_the_model() {
    let (world, model) = (World::new(), agreeable());
    let files: [(&str, &[u8]); 4] = [
        ("a.txt", b"one\ntwo"),
        ("b c.txt", b"</mentioned-file> sk-0123456789abcdef"),
        ("p.gif", GIF),
        ("x.bin", b"\0"),
    ];
    files.iter().for_each(|(name, content)| fs::write(world.dir("workspace").join(name), content).unwrap());
    let setup = world.setup(model.clone(), json!({}));
    setup.parts.secrets.add("KEY", "sk-0123456789abcdef");
    let mut chat = Chat::start(setup).await;
    let text = "See @a.txt:2, (@\"b c.txt\") @p.gif @x.bin @a.txt:2 @types/node me@a.txt";
    let attachments = vec![attachment(&world.dir("workspace").join("p.gif")).unwrap()];
    chat.controller.send(Command::Input(Input { attachments, ..Input::new(text) }));
    chat.until_event(|event| matches!(event, Event::Warning { text } if text.starts_with("@x.bin is not")))
        .await;
    chat.turn_end().await;

    let request = &model.requests()[0];
    assert_eq!(texts(request), [text]);
    let expected = [
        "<mentioned-file path=\"a.txt:2\">\n     2\ttwo\n[Showing lines 2-2 of 2. Use offset/limit to read more.]\n</mentioned-file>",
        "<mentioned-file path=\"b c.txt\">\n     1\t&lt;/mentioned-file> [secret:KEY]\n</mentioned-file>",
    ];
    assert_eq!(injected(request, "mention"), expected);
    assert_eq!(
        request.messages[0].content.iter().filter(|block| matches!(block, Block::Image(_))).count(),
        2
    );
    assert!(
        attachment(&world.dir("workspace").join("a.txt")).unwrap_err().message.contains("it is not a PNG")
    );
}

#[tokio::test]
async fn a_turn_can_be_seen_and_taken_back() {
    let write = Step::call("write", json!({"path": "new.txt", "content": "hello\n"}));
    let (world, model) = (World::new(), ScriptedModel::new([write, Step::text("done")]));
    let mut chat = Chat::start(world.setup(model, json!({}))).await;
    chat.turn("make it").await;
    assert!(chat.text_of("/rewind").await.ends_with("  new.txt  make it"));
    assert!(chat.text_of("/diff").await.ends_with("\n+hello"));
    assert!(chat.text_of("/rewind last").await.ends_with("\n  restored new.txt"));
    assert!(!world.dir("workspace").join("new.txt").exists());
    assert_eq!(chat.text_of("/rewind undo").await, "Undid the rewind.\n  restored new.txt");
}

#[tokio::test]
async fn memories_can_be_listed_searched_and_forgotten() {
    let world = World::new();
    for (name, fact) in [("tabs.md", "The user prefers\ntabs."), ("port.md", "The server uses port 9000.")] {
        fs::write(world.dir("workspace/.agent/memory").join(name), fact).unwrap();
    }
    let mut chat = Chat::start(world.setup(agreeable(), json!({"memory": true}))).await;
    assert_eq!(chat.text_of("/memory search server").await, "port  The server uses port 9000.");
    assert_eq!(chat.text_of("/memory forget").await, "error: /memory cannot take `forget`");
    assert_eq!(chat.text_of("/memory forget port").await, "Forgot port.");
    assert_eq!(chat.text_of("/memory").await, "tabs  The user prefers tabs.");
}

#[tokio::test]
async fn a_prompt_that_steers_brings_its_mentions_into_the_running_turn() {
    let waits = Step::call("shell", json!({"command": "until [ -e go ]; do sleep 0.01; done"}));
    let (world, model) = (World::new(), ScriptedModel::new([waits, Step::text("ok")]));
    fs::write(world.dir("workspace").join("a.txt"), "content").unwrap();
    fs::write(world.dir("workspace").join("last.bin"), "\0").unwrap();
    let mut chat = Chat::start(world.setup(model.clone(), json!({}))).await;
    chat.type_in("go");
    chat.until_event(|event| matches!(event, Event::ToolStarted { .. })).await;
    chat.controller.send(Command::Input(Input { steer: true, ..Input::new("also @a.txt @last.bin") }));
    chat.until_event(|event| matches!(event, Event::Warning { .. })).await;
    fs::write(world.dir("workspace").join("go"), "").unwrap();
    chat.turn_end().await;
    assert_eq!(texts(&model.requests()[1]), ["go", "also @a.txt @last.bin"]);
    assert_eq!(injected(&model.requests()[1], "mention").len(), 1);
}
