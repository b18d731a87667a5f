//! The built-in tools as a model meets them, with every default of the program.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};
use strands_core::lock;
use strands_testkit::{Response, Server};

use crate::support::{World, call, calls, finish, results, say, shell};

const PATIENCE: Duration = Duration::from_secs(60);

/// The results of the calls in `reply`.
#[track_caller]
fn results_of(world: &World, args: &[&str], reply: Response) -> Vec<String> {
    let model = Server::scripted([reply, say("Done.")]);
    world.run(&model, &[args, &["-p", "go"]].concat()).ok();
    results(&model)
}

fn code(script: &str) -> Response {
    call("programmatic_tool_caller", json!({"code": script}))
}

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit", json!({"path": path, "old_str": old, "new_str": new}))
}

fn printed(output: &str) -> String {
    json!({"output": output, "error": "", "exit_code": 0}).to_string()
}

/// Makes a pipe named `alive`, and signals when a process has opened it and when none holds it any longer.
fn lifeline(world: &World) -> Receiver<()> {
    let (path, (signal, signals)) = (world.workspace.join("alive"), mpsc::channel());
    finish(Command::new("mkfifo").arg(&path)).ok();
    std::thread::spawn(move || {
        let mut pipe = fs::File::open(path).expect("the pipe opens");
        let _ = signal.send(());
        pipe.read_to_end(&mut Vec::new()).expect("the pipe ends");
        signal.send(())
    });
    signals
}

#[test]
fn characters_that_a_command_splits_arrive_whole() {
    let command = r"for b in 303 251 346 274 242 360 237 231 202; do printf \\$b; sleep 0.01; done";
    assert_eq!(results_of(&World::new(), &[], shell(command)), [printed("é漢🙂")]);
}

#[test]
fn a_background_child_does_not_hold_up_the_result() {
    assert_eq!(results_of(&World::new(), &[], shell("sleep 600 & echo ok")), [printed("ok\n")]);
}

#[test]
fn a_timeout_ends_the_whole_pipeline_before_the_next_step() {
    let world = World::new();
    let signals = Mutex::new(lifeline(&world));
    let command = "exec 3>alive; trap '' TERM; echo started; sleep 600 | cat";
    let model = Server::new(move |request| {
        if !request.json().to_string().contains("Timed out") {
            return call("shell", json!({"command": command, "timeout": 2}));
        }
        let ended = (0..2).all(|_| lock(&signals).recv_timeout(PATIENCE).is_ok());
        say(if ended { "Ended." } else { "Still running." })
    });
    assert_eq!(world.run(&model, &["-p", "go"]).ok().stdout, "Ended.\n");
    let result =
        json!({"output": "started\n", "error": "", "exit_code": 124, "note": "Timed out after 2 seconds."});
    assert_eq!(results(&model), [format!("Error: {result}")]);
}

#[test]
fn a_command_gets_no_input_and_no_terminal() {
    let model = Server::scripted([shell("cat; (: </dev/tty) 2>/dev/null || echo none"), say("Done.")]);
    let world = World::new();
    let (mut input, mut typed) = std::io::pipe().expect("a pipe");
    typed.write_all(b"typed").expect("it has room");
    finish(world.command(&model, &["-p", "go"]).stdin(input.try_clone().expect("a second handle"))).ok();
    drop(typed);
    let mut left = String::new();
    input.read_to_string(&mut left).expect("the pipe ends");
    assert_eq!((results(&model), left.as_str()), (vec![printed("none\n")], "typed"));
}

#[test]
fn a_flood_is_cut_between_characters_and_says_so() {
    let world = World::new();
    world.write("line", "漢".repeat(17_000_000));
    let reply = calls([("shell", json!({"command": "cat line"})), ("read", json!({"path": "line"}))]);
    let results = results_of(&world, &["--context-manager", "off"], reply);
    for (result, note) in results.iter().zip([" bytes omitted ...]", " [line cut after "]) {
        assert!(result.len() < 101_000 && result.contains(note) && !result.contains('\u{fffd}'), "{note}");
    }
    assert_eq!(results.len(), 2);
}

#[test]
fn a_bad_image_is_an_error_and_the_turn_goes_on() {
    let world = World::new();
    world.write("a.png", "<html>");
    world.write(
        "b.png",
        [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &[0, 0, 0x23, 0x28, 0, 0, 0, 1], &[0; 9]].concat(),
    );
    let reply = calls(["a.png", "b.png"].map(|path| ("read", json!({"path": path}))));
    assert_eq!(
        results_of(&world, &["--set", "builtinTools.read.media=true"], reply),
        [
            "Error: cannot read `a.png`: its content is not png; look with the shell",
            "Error: cannot read `b.png`: the png image is 9000x1 pixels, over 8000; make a smaller copy",
        ]
    );
}

#[test]
fn an_edit_keeps_line_endings_mode_and_links() {
    let world = World::new();
    world.write("f", "\u{feff}a\r\nb\r\n");
    let [file, link] = ["f", "link"].map(|name| world.workspace.join(name));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o751)).expect("a new mode");
    symlink("f", &link).expect("a new link");
    assert_eq!(results_of(&world, &[], calls([edit("link", "a\nb", "a\nx\nb")])), ["Edited link."]);
    let mode = fs::metadata(file).expect("it exists").permissions().mode() & 0o777;
    assert_eq!((world.read("f").as_str(), mode, link.is_symlink()), ("\u{feff}a\r\nx\r\nb\r\n", 0o751, true));
}

#[test]
fn a_refused_edit_says_why_and_changes_nothing() {
    let world = World::new();
    world.write("f", "a\na\n");
    let reasons = [
        "`old_str` is empty; to create a file, use `write`",
        "`old_str` was not found; read the file again",
        "`old_str` occurs 2 times, first on lines 1 and 2; include more around it",
    ];
    let results = results_of(&world, &[], calls(["", "absent", "a"].map(|old| edit("f", old, "b"))));
    assert_eq!(results, reasons.map(|why| format!("Error: cannot edit `f`: {why}")));
    assert_eq!(world.read("f"), "a\na\n");
}

#[test]
fn changes_to_one_file_land_in_call_order() {
    let world = World::new();
    let write = ("write", json!({"path": "new/f", "content": "one"}));
    let reply = calls([write, edit("./new/f", "one", "two"), edit("new/f", "two", "three")]);
    results_of(&world, &[], reply);
    assert_eq!(world.read("new/f"), "three");
}

#[test]
fn web_fetch_does_not_reach_this_machine() {
    let site = Server::scripted([]);
    let results = results_of(&World::new(), &[], call("fetch_url", json!({"url": site.url()})));
    assert_eq!(results, [format!("Error: cannot fetch {}: 127.0.0.1 is not a public address", site.url())]);
    assert_eq!(site.requests().len(), 0);
}

#[test]
fn web_search_goes_to_the_chosen_engine_or_names_its_key() {
    let engine = Server::scripted([Response::json(200, &json!({"results": [{"title": "T", "url": "u"}]}))]);
    let model = Server::scripted([call("web_search", json!({"query": "q"})), say("Done.")]);
    let world = World::new();
    let mut command = world.command(&model, &["--set", "builtinTools.web_search=tavily", "-p", "go"]);
    finish(command.env("STRANDS_WEB_SEARCH_URL", engine.url())).failed_with("TAVILY_API_KEY");
    finish(command.env("TAVILY_API_KEY", "tvly-test")).ok();
    assert_eq!(results(&model), ["Sources:\n1. T — u"]);
}

#[test]
fn a_script_uses_the_tools_and_only_its_output_joins_the_history() {
    let world = World::new();
    let script = "import asyncio\n\
        await asyncio.gather(*[write(path=f'd/{n}', content='x' * n) for n in range(20)])\n\
        await edit(path='d/1', old_str='x', new_str='one')\n\
        total = await shell(command='cat d/* | wc -c')\n\
        print(int(total['output']), (await read(path='d/1')).split()[1])";
    assert_eq!(results_of(&world, &[], code(script)), ["192 one\n"]);
}

#[test]
fn a_denied_tool_is_denied_to_a_script_too() {
    let world = World::new();
    world.config(json!({"permissions": {"deny": ["write"]}}));
    let script = "try:\n    await write(path='f', content='x')\nexcept RuntimeError as e:\n    print(e)";
    let results = results_of(&world, &[], code(script));
    assert!(results[0].starts_with("write: DENIED: the user's rule `write`"), "{results:?}");
    assert!(!world.workspace.join("f").exists());
}

#[test]
fn the_options_of_code_mode_take_effect() {
    let options = r#"builtinTools.programmatic_tool_caller={"allowedTools":["read"],"timeout":null}"#;
    let results = results_of(&World::new(), &["--set", options], code("await shell(command=':')"));
    assert!(results[0].ends_with("NameError: name 'shell' is not defined"), "{results:?}");
    let options = "builtinTools.programmatic_tool_caller.timeout=0.2";
    let results = results_of(&World::new(), &["--set", options], code("await shell(command='sleep 600')"));
    assert_eq!(results, ["Error: Timed out after 0.2 seconds."]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_worker_has_no_environment_and_dies_with_the_agent() {
    let world = World::new();
    let signals = lifeline(&world);
    let model = Server::scripted([code("shell(command='sleep 600 >alive')\nwhile True:\n    pass")]);
    let mut command = world.command(&model, &["-p", "go"]);
    let mut agent = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("the program starts");
    signals.recv_timeout(PATIENCE).expect("the script's command starts");

    let about = |pid: &str, file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let children = about(&agent.id().to_string(), &format!("task/{}/children", agent.id()));
    let is_worker = |pid: &&str| about(pid, "cmdline").contains("code-worker");
    let worker = children.split_whitespace().find(is_worker);
    let environment = worker.map(|pid| fs::read(format!("/proc/{pid}/environ")).ok());
    agent.kill().and_then(|()| agent.wait()).expect("the agent can be killed");

    assert_eq!(environment, Some(Some(Vec::new())));
    crate::support::wait_until("the worker has gone", || !worker.iter().any(is_worker));
    signals.recv_timeout(PATIENCE).expect("the script's command ends");
}
