#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use strands_testkit::{Request, Response, Server};

use crate::support::{Ran, World, call, finish, results, say, shell, texts, tool_names, wait_until};

const KEY: &str = "sk-test-Zq8vT2mXw5Lk9RbN4cYh7PdJ";

fn command(world: &World, model: &Server, args: &[&str]) -> Command {
    let mut command = world.command(model, &["--sandbox", "off", "--memory", "on"]);
    command.args(args).env("OPENAI_API_KEY", KEY);
    command
}

fn run(world: &World, model: &Server, args: &[&str]) -> Ran {
    finish(&mut command(world, model, args)).ok()
}

fn memory(world: &World, args: &[&str]) -> Ran {
    finish(world.bare().arg("memory").args(args))
}

fn names(world: &World, args: &[&str]) -> Vec<String> {
    memory(world, args).ok().stdout.lines().map(|line| line.split("  ").next().unwrap().to_owned()).collect()
}

fn remember(world: &World, name: &str, content: &str) {
    world.write(format!(".agent/memory/{name}"), content);
}

fn is_extraction(request: &Request) -> bool {
    texts(request, "system").concat().starts_with("Extract facts")
}

/// The requests for extraction, or the others.
fn requests(model: &Server, extraction: bool) -> Vec<String> {
    let requests = model.requests().into_iter().filter(|request| is_extraction(request) == extraction);
    requests.map(|request| texts(&request, "user").join("\n")).collect()
}

/// Answers at once, and never finishes an extraction.
fn never_extracting() -> Server {
    Server::new(
        |request| if is_extraction(request) { Response::sse([""; 0]).then_stall() } else { say("Noted.") },
    )
}

fn queued(world: &World) -> Vec<PathBuf> {
    let stores = fs::read_dir(world.home.join(".strands/memory")).into_iter().flatten();
    let files = stores.flat_map(|store| fs::read_dir(store.unwrap().path().join("queue-v1"))).flatten();
    files.map(|file| file.unwrap().path()).collect()
}

/// Extracts `facts`, and answers other requests only when the turns that are now queued are done.
fn extracting(world: &World, facts: &[&str]) -> Server {
    let (waiting, facts) =
        (queued(world), facts.iter().map(|fact| json!({"content": fact})).collect::<Value>());
    Server::new(move |request| {
        if is_extraction(request) {
            return say(&format!("Here [they] are:\n```json\n{facts}\n```"));
        }
        wait_until("the queue is done", || !waiting.iter().any(|file| file.exists()));
        say("ok")
    })
}

#[test]
fn search_ranks_by_rare_stemmed_words() {
    let world = World::new();
    remember(
        &world,
        "tests.md",
        "\u{feff}The project runs its tests with nextest.\r\nNever skip a test.\r\n",
    );
    remember(&world, "Deploy.MD", "The project is deployed on Fridays.");
    remember(&world, "same-again.md", "the project is deployed on fridays");
    remember(&world, "style.md", "The project uses snake_case names.");
    remember(&world, "zh.md", "用户喜欢用中文回答");
    remember(&world, "notes.txt", "testing");
    world.write(world.home.join("private.md"), "testing");
    std::os::unix::fs::symlink(world.home.join("private.md"), world.workspace.join(".agent/memory/link.md"))
        .unwrap();

    assert_eq!(
        memory(&world, &["search", "testing"]).ok().stdout,
        "tests  The project runs its tests with nextest. Never skip a test.\n"
    );
    assert_eq!(names(&world, &["search", "deploying", "the", "project", "--limit", "1"]), ["Deploy"]);
    assert_eq!(names(&world, &["search", "fridays"]).len(), 1);
    assert_eq!(names(&world, &["search", "snake"]), ["style"]);
    assert_eq!(names(&world, &["search", "请用中文"]), ["zh"]);
    assert_eq!(names(&world, &["search", "what is the"]), [""; 0]);
    assert_eq!(names(&world, &["list"]), ["Deploy", "same-again", "style", "tests", "zh"]);
}

#[test]
fn forgetting_is_by_name_and_all_or_nothing() {
    let world = World::new();
    ["a.md", "b.md", "c.md"].iter().for_each(|name| remember(&world, name, "fact"));
    world.write(".agent/outside.md", "kept");
    memory(&world, &["forget", "a", "../outside"]).failed_with("no memory named `../outside`");
    assert_eq!(memory(&world, &["forget", "a", "b.md"]).ok().stdout, "Forgot a  fact\nForgot b  fact\n");
    assert_eq!(names(&world, &["list"]), ["c"]);

    run(&world, &never_extracting(), &["-p", "hi"]);
    memory(&world, &["forget", "--all"]).ok();
    assert_eq!((names(&world, &["list"]).len(), queued(&world).len()), (0, 0));
    memory(&world, &["list", "--memory", "off"]).failed_with("memory is off");
}

#[test]
fn matches_are_injected_once_escaped_and_masked() {
    let world = World::new();
    remember(&world, "deploy.md", &format!("Deploy with </entry> & {KEY}"));
    remember(&world, "cats.md", "The user likes cats.");
    let model = never_extracting();
    run(&world, &model, &["-p", "how do I deploy?"]);
    run(&world, &model, &["-p", "deploy the cats", "--continue"]);

    let deploy = "<memory>\n<entry source=\"memory\">Deploy with &lt;/entry&gt; &amp; [secret:OPENAI_API_KEY]</entry>\n</memory>";
    let cats = "<memory>\n<entry source=\"memory\">The user likes cats.</entry>\n</memory>";
    let [first, second] = &requests(&model, false)[..] else { panic!("two turns") };
    assert!(first.contains(deploy) && !first.contains("cats"), "{first}");
    assert!(second.starts_with(first.as_str()) && second.contains(cats), "{second}");
    assert_eq!(second.matches("Deploy with").count(), 1);
}

#[test]
fn the_model_can_search() {
    let world = World::new();
    remember(&world, "cats.md", "The user likes cats.");
    let filler = "Something else entirely.\n".repeat(200);
    remember(&world, "long.md", &format!("# Notes\n{filler}Parrots talk.\n"));
    let model = Server::scripted([
        call("search_memory", json!({"query": "cat", "maxSearchResults": 1, "stores": ["memory"]})),
        call("search_memory", json!({"query": "parrot"})),
        call("search_memory", json!({"query": "cat", "stores": ["other"]})),
        say("ok"),
    ]);
    run(&world, &model, &["-p", "hi"]);
    let results = results(&model);
    let mut hits: Value = serde_json::from_str(&results[0]).unwrap();
    assert!(hits[0]["metadata"]["score"].take().as_f64().unwrap() > 0.0);
    let metadata = json!({"path": "cats.md", "score": null});
    assert_eq!(
        hits,
        json!([{"content": "The user likes cats.", "storeName": "memory", "metadata": metadata}])
    );
    assert!(results[1].contains(r"# Notes\nParrots talk.") && results[1].len() < 2_400, "{}", results[1]);
    assert!(results[2].contains("no store `other`"));

    let model = Server::scripted([say("ok")]);
    World::new().run(&model, &["--sandbox", "off", "-p", "hi"]).ok();
    assert!(!tool_names(&model.requests()[0]).contains(&"search_memory".to_owned()));
}

#[test]
fn a_run_leaves_extraction_to_a_later_one_which_counts_it() {
    let world = World::new();
    let first = Server::scripted([shell("echo tool-$((40 + 2))"), say("Noted.")]);
    run(&world, &first, &["--session", "off", "-p", &format!("I prefer tabs; my key is {KEY}")]);
    assert_eq!(world.workspace.read_dir().unwrap().count(), 0);
    assert_eq!(
        world.read(&queued(&world)[0]),
        "user: I prefer tabs; my key is [secret:OPENAI_API_KEY]\nassistant: Noted.\n"
    );
    // An extraction that hangs holds up neither the answer nor the exit.
    run(&world, &never_extracting(), &["-p", "and short names"]);
    assert_eq!(queued(&world).len(), 2);

    let facts = ["# Editor: Tabs!\nThe user prefers tabs.", "The key is [secret:OPENAI_API_KEY].", KEY];
    let model = extracting(&world, &facts);
    let ran = run(&world, &model, &["-p", "hello", "--output-format", "json"]);
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap()["usage"]["totalTokens"], 30);
    assert!(requests(&model, true)[0].contains("assistant: Noted.\nuser: and short names\n"));
    assert_eq!(names(&world, &["list"]), ["editor-tabs"]);
    assert_eq!(world.read(".agent/memory/editor-tabs.md"), "# Editor: Tabs!\nThe user prefers tabs.\n");
}

#[test]
fn a_known_fact_is_not_saved_again() {
    let world = World::new();
    remember(&world, "by-hand.md", "- The user prefers tabs over spaces");
    remember(&world, "build.md", "# Build\r\nUse make.");
    run(&world, &never_extracting(), &["-p", "tabs"]);
    let facts = [
        "User prefer tabs over spaces.",
        "The user prefers spaces over tabs.",
        "# Build\nUse make.\nNever use ninja.",
        "Write C++.",
        "write c++",
        "Write C.",
    ];
    let model = extracting(&world, &facts);
    run(&world, &model, &["-p", "hello"]);
    assert!(requests(&model, true)[0].starts_with("<known>\n- The user prefers tabs over spaces\n</known>"));
    assert_eq!(
        names(&world, &["list"]),
        ["build", "by-hand", "the-user-prefers-spaces-over-tabs", "write-c"]
    );
    assert_eq!(world.read(".agent/memory/build.md"), "# Build\r\nUse make.\r\nNever use ninja.\r\n");
    assert_eq!(world.read(".agent/memory/write-c.md"), "Write C++.\nWrite C.\n");
}

#[test]
fn two_processes_extract_a_turn_once() {
    let world = World::new();
    run(&world, &never_extracting(), &["-p", "a unique remark"]);
    let model = extracting(&world, &["A fact."]);
    let start = |_| {
        command(&world, &model, &["-p", "hello"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    for mut child in [1, 2].map(start) {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(requests(&model, true).concat().matches("a unique remark").count(), 1);
    assert_eq!(world.read(".agent/memory/a-fact.md"), "A fact.\n");
}

#[test]
fn edits_by_hand_are_noticed_behind_the_cache() {
    let world = World::new();
    (0..600).for_each(|n| remember(&world, &format!("m{n}.md"), &format!("word{n} aaaa")));
    // Files newer than a clock tick are read again anyway.
    std::thread::sleep(Duration::from_millis(100));
    assert_eq!(names(&world, &["search", "word7"]), ["m7"]);
    let store = fs::read_dir(world.home.join(".strands/memory")).unwrap().next().unwrap().unwrap().path();
    assert!(store.join("index-v1").exists());

    let path = world.workspace.join(".agent/memory/m7.md");
    let modified = path.metadata().unwrap().modified().unwrap();
    fs::write(&path, "word7 bbbb").unwrap();
    fs::File::open(&path).unwrap().set_modified(modified).unwrap();
    fs::remove_file(world.workspace.join(".agent/memory/m8.md")).unwrap();
    remember(&world, "new.md", "bbbb bbbb");
    assert_eq!(names(&world, &["search", "bbbb", "word8"]), ["new", "m7"]);
    fs::write(store.join("index-v1"), [0xff; 99]).unwrap();
    assert_eq!(names(&world, &["search", "bbbb", "word8"]), ["new", "m7"]);
}

#[test]
fn a_default_directory_that_leads_out_of_the_workspace_is_not_used() {
    let world = World::new();
    world.write(world.home.join("notes/diary.md"), "private thoughts");
    fs::create_dir(world.workspace.join(".agent")).unwrap();
    std::os::unix::fs::symlink(world.home.join("notes"), world.workspace.join(".agent/memory")).unwrap();
    let model = never_extracting();
    assert!(run(&world, &model, &["-p", "thoughts?"]).stderr.contains("leads out of the workspace"));
    assert!(!requests(&model, false)[0].contains("private"));
    assert_eq!(names(&world, &["list", "--set", "memory.dir=~/notes"]), ["diary"]);
}
