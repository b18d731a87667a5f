use serde_json::json;
use strands_testkit::{Response, Server};

use crate::plain::chat;
use crate::support::{World, say, texts, wait_until};
use crate::terminal::Terminal;

fn enter<'a>(terminal: &'a mut Terminal, line: &str) -> &'a mut Terminal {
    terminal.expect("you > ").press(&format!("{line}\r")).expect("\n")
}

#[test]
fn commands_work_in_plain_mode() {
    let models = Response::json(200, &json!({"data": [{"id": "other"}, {"id": "test"}]}));
    let (world, model) = (World::new(), Server::scripted([models, say("hello")]));
    let mut terminal = chat(&world, &model, &["--session-id", "s", "--sandbox", "read-only"]);
    for line in
        ["/model", "/model litellm/other", "/nope", "!touch ~/made; printf '\\033[2Jhi'; exit 2", "hi", "/q"]
    {
        enter(&mut terminal, line);
    }
    assert_eq!(terminal.status(), Some(0));
    let expected = "\
you > /model
   litellm/other
*  litellm/test

you > /model litellm/other
The model is now litellm/other.

you > /nope
you > !touch ~/made; printf '\\033[2Jhi'; exit 2
[2Jhi
(exit status 2)

you > hi
agent > hello
15 tokens  (10 in / 5 out)

you > /q
";
    assert_eq!(world.read(world.home.join("transcript")).split_once('\n').unwrap().1, expected);
    assert!(
        terminal.output().contains("error: there is no command /nope") && world.home.join("made").exists()
    );
    assert_eq!(model.requests()[1].json()["model"], "other");
}

#[test]
fn ctrl_c_cancels_a_shell_escape_and_the_chat_goes_on() {
    let (world, model) = (World::new(), Server::scripted([]));
    let mut terminal = chat(&world, &model, &[]);
    enter(&mut terminal, "!touch started; sleep 60");
    wait_until("the command starts", || world.workspace.join("started").exists());
    assert_eq!(enter(terminal.press("\x03"), "/exit").status(), Some(0));
    assert!(world.read(world.home.join("transcript")).contains("[cancelled]"));
}

#[test]
fn an_entered_key_is_used_and_never_shown_or_saved() {
    const KEY: &str = "sk-entered-0123456789";
    let (world, model) = (World::new(), Server::scripted([say("ok")]));
    let mut terminal = chat(&world, &model, &["--session-id", "s"]);
    enter(&mut terminal, "/apikey litellm").expect("key (not shown) > ").press(&format!("{KEY}\r"));
    enter(&mut terminal, "!echo \"[$LITELLM_API_KEY]\"");
    enter(&mut terminal, "hi");
    assert_eq!(enter(&mut terminal, "exit").status(), Some(0));
    assert_eq!(model.requests()[0].header("authorization"), Some(&*format!("Bearer {KEY}")));
    let written = [
        terminal.output(),
        world.read(world.home.join("transcript")),
        world.read(".agent/sessions/s/journal.jsonl"),
    ];
    assert!(written.iter().all(|text| !text.contains(KEY)), "{written:#?}");
}

#[test]
fn in_print_mode_a_request_is_only_a_request() {
    let (world, model) = (World::new(), Server::new(|_| say("ok")));
    world.write("notes.txt", "private");
    for request in ["!touch made", "/clear", "@notes.txt"] {
        world.run(&model, &["-p", request]).ok();
        assert_eq!(texts(model.requests().last().unwrap(), "user"), [request]);
    }
    assert!(!world.workspace.join("made").exists());
}
