use std::fs::File;

use rustix::process::Signal;
use strands_testkit::Server;

use crate::support::{World, results, say, shell, wait_until};
use crate::terminal::Terminal;

/// Plain mode, with its transcript in the home directory.
pub(crate) fn chat(world: &World, model: &Server, args: &[&str]) -> Terminal {
    let transcript = File::create(world.home.join("transcript")).expect("a new file");
    Terminal::start(world.command(model, args), Some(transcript))
}

#[test]
fn the_first_request_is_answered_and_then_the_chat_goes_on() {
    let (world, model) = (World::new(), Server::scripted([say("one"), shell("cat; echo hi"), say("two")]));
    let mut terminal = chat(&world, &model, &["first", "--session-id", "s"]);
    terminal.expect("you > ").press("\r").expect("\n").expect("you > ").press("second\r");
    terminal.expect("\n").expect("you > ").press("QUIT\r");
    assert_eq!(terminal.status(), Some(0));
    let expected = "\
Strands harness on litellm/test, session s. Type exit to leave.
you > first
agent > one
15 tokens  (10 in / 5 out)

you > second
⚙ shell({\"command\":\"cat; echo hi\"})
↳ hi
agent > two
30 tokens  (20 in / 10 out)

";
    assert_eq!(world.read(world.home.join("transcript")), expected);
}

#[test]
fn ctrl_c_cancels_a_turn_and_ctrl_d_leaves() {
    let (world, model) = (World::new(), Server::scripted([shell("touch started; sleep 60"), say("ok")]));
    let mut terminal = chat(&world, &model, &["go"]);
    wait_until("the command starts", || world.workspace.join("started").exists());
    terminal.press("\x03").expect("you > ").press("again\r").expect("\n").expect("you > ").press("\x04");
    assert_eq!(terminal.status(), Some(0));
    assert!(results(&model)[0].contains("Cancelled"));
}

#[test]
fn a_signal_at_the_prompt_restores_the_terminal() {
    for (signal, status) in [(Signal::TERM, 143), (Signal::HUP, 129)] {
        let (world, model) = (World::new(), Server::scripted([]));
        let mut terminal = chat(&world, &model, &[]);
        terminal.expect("you > ").signal(signal);
        assert_eq!(terminal.status(), Some(status));
    }
}

#[test]
fn print_mode_on_a_terminal_shows_output_while_a_command_runs() {
    let model = Server::scripted([
        shell("echo early | tr a-z A-Z; until [ -e go ]; do sleep 0.01; done"),
        say("done"),
    ]);
    let world = World::new();
    let mut terminal = Terminal::start(world.command(&model, &["-p", "go"]), None);
    terminal.expect("EARLY");
    world.write("go", "");
    assert_eq!(terminal.expect("agent > ").expect("done").status(), Some(0));
}
