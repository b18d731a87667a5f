//! The answers that last: "always", and "stop asking".

use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::{Approval, Block, Event};
use strands_harness::config::Config;
use strands_harness::permissions::{Granted, PermissionMode, Suggestions};
use strands_harness::{Command, SandboxMode, Setup, Update};
use strands_testkit::{ScriptedModel, Step};

use crate::support::{Chat, World, results};

fn asking(world: &World, model: Arc<ScriptedModel>, profile: Value) -> Setup {
    let mut setup = world.setup(model, profile);
    (setup.options.permission_mode, setup.options.can_ask) = (PermissionMode::Default, true);
    setup
}

fn shell(command: &str) -> (&'static str, Value) {
    ("shell", json!({"command": command}))
}

/// The next question, or `None` if the turn ends first.
async fn question(chat: &mut Chat) -> Option<(u64, Suggestions)> {
    let pick = |update: &Update| match update {
        Update::ApprovalRequested { id, suggestions, .. } => Some(Some((*id, suggestions.clone()))),
        Update::TurnEnded(_) => Some(None),
        _ => None,
    };
    chat.until(pick).await
}

async fn decline(chat: &mut Chat, id: u64) {
    chat.controller.send(Command::Approve { id, approval: Approval::Deny("no".into()) });
    chat.turn_end().await;
}

fn last_granted(chat: &Chat) -> &Granted {
    chat.seen
        .iter()
        .rev()
        .find_map(|update| if let Update::Granted(granted) = update { Some(granted) } else { None })
        .expect("a report of the grants")
}

#[tokio::test]
async fn the_narrowest_rule_is_suggested_first() {
    let world = World::new();
    let notes = format!("read({}/*)", world.dir("home").display());
    let table = [
        (shell("git status -s"), json!([["shell(git status *)"], ["shell"]])),
        (
            shell("pwd && ls *.rs | wc -l; npm run lint -- x"),
            json!([["shell(ls *)", "shell(npm run lint *)", "shell(wc *)"], ["shell"]]),
        ),
        (shell("git -C x status"), json!([["shell(git -C x status)"], ["shell"]])),
        (shell("tool -e \"it's *\""), json!([[r"shell(tool -e 'it'\''s *')"], ["shell"]])),
        (shell("ls > x"), json!([["shell"]])),
        (
            ("shell", json!({"command": "git fetch", "outside_sandbox": true})),
            json!([["outside_sandbox(git fetch)"]]),
        ),
        (("write", json!({"path": "a", "content": ""})), json!([["write"]])),
        (("read", json!({"path": "../home/a"})), json!([[notes], ["read"]])),
        (("web_fetch", json!({"url": "https://a.test/b"})), json!([["web_fetch(a.test/*)"], ["web_fetch"]])),
    ];
    for (call, expected) in table {
        let leaves = call.1["outside_sandbox"] == true;
        let mut setup = asking(&world, ScriptedModel::new([Step::calls([call])]), json!({}));
        setup.config.permissions.allow = vec!["shell(pwd)".into()];
        setup.options.sandbox = if leaves { SandboxMode::Workspace } else { SandboxMode::Off };
        let mut chat = Chat::start(setup).await;
        chat.prompt("go");
        let (_, suggestions) = question(&mut chat).await.unwrap();
        assert_eq!((json!(suggestions.always), suggestions.stop_asking), (expected, !leaves));
        chat.close().await;
    }
}

#[tokio::test]
async fn always_settles_open_questions_is_saved_survives_reconfiguration_and_can_be_revoked() {
    let echo = || Step::calls([shell("echo c")]);
    let steps = [
        Step::calls([shell("echo a"), shell("echo b")]),
        Step::text("1"),
        echo(),
        Step::text("2"),
        echo(),
        Step::text("3"),
    ];
    let (world, model) = (World::new(), ScriptedModel::new(steps));
    let setup = asking(&world, model.clone(), json!({}));
    let mut chat = Chat::start(setup.clone()).await;
    chat.prompt("go");
    let (_, suggestions) = question(&mut chat).await.unwrap();
    question(&mut chat).await.unwrap();
    chat.controller.send(Command::AlwaysAllow(suggestions.always[0].clone()));
    assert_eq!(question(&mut chat).await, None);
    assert_eq!(
        chat.seen.iter().filter(|update| matches!(update, Update::ApprovalWithdrawn { .. })).count(),
        2
    );
    assert!(results(&model.requests()[1]).iter().all(|result| result.contains("\"exit_code\":0")));
    let saved = || Config::load(&world.dir("home")).unwrap().permissions.allow;
    assert_eq!(saved(), ["shell(echo *)"]);

    chat.controller.send(Command::Reconfigure(Box::new(setup)));
    chat.prompt("again");
    assert_eq!(question(&mut chat).await, None);
    assert_eq!(last_granted(&chat), &Granted { allow: saved(), stop_asking: false });

    chat.controller.send(Command::Revoke("shell(echo *)".into()));
    chat.prompt("once more");
    let (id, _) = question(&mut chat).await.unwrap();
    decline(&mut chat, id).await;
    assert!(saved().is_empty() && last_granted(&chat).allow.is_empty());
}

#[tokio::test]
async fn a_rule_that_cannot_be_saved_holds_for_the_run_and_a_bad_one_is_refused() {
    let (world, model) =
        (World::new(), ScriptedModel::new([Step::calls([shell("true")]), Step::text("done")]));
    let (file, broken) =
        (world.dir("home/.strands/cli").join("config.json"), r#"{"permissions": {"allow": 1}}"#);
    std::fs::write(&file, broken).unwrap();
    let mut chat = Chat::start(asking(&world, model, json!({}))).await;
    chat.controller.send(Command::AlwaysAllow(vec!["shell(".into()]));
    chat.until(|update| {
        matches!(update, Update::Failed(error) if error.message.contains("`shell(`")).then_some(())
    })
    .await;
    chat.controller.send(Command::AlwaysAllow(vec!["shell".into()]));
    chat.until_event(|event| matches!(event, Event::Warning { text } if text.ends_with("for this run only")))
        .await;
    chat.prompt("go");
    assert_eq!(question(&mut chat).await, None);
    assert_eq!(std::fs::read_to_string(file).unwrap(), broken);
}

#[tokio::test]
async fn stop_asking_lasts_for_the_run_and_never_opens_the_sandbox() {
    let write = |path| Step::call("write", json!({"path": path, "content": ""}));
    let leave = Step::call("shell", json!({"command": "true", "outside_sandbox": true}));
    let steps = [
        write("a"),
        Step::text("1"),
        write("b"),
        write("denied"),
        leave,
        Step::text("2"),
        write("c"),
        Step::text("3"),
    ];
    let world = World::new();
    let mut setup = asking(&world, ScriptedModel::new(steps), json!({"interventions": "ask"}));
    (setup.options.sandbox, setup.config.permissions.deny) =
        (SandboxMode::Workspace, vec!["write(denied)".into()]);
    let mut chat = Chat::start(setup.clone()).await;
    chat.prompt("go");
    // No rule could silence `ask`, so none is offered.
    assert_eq!(question(&mut chat).await.unwrap().1, Suggestions { always: Vec::new(), stop_asking: true });
    chat.controller.send(Command::StopAsking(true));
    assert_eq!(question(&mut chat).await, None);

    chat.controller.send(Command::Reconfigure(Box::new(setup)));
    chat.prompt("again");
    let (id, suggestions) = question(&mut chat).await.unwrap();
    assert!(!suggestions.stop_asking);
    decline(&mut chat, id).await;

    chat.controller.send(Command::StopAsking(false));
    chat.prompt("once more");
    let (id, _) = question(&mut chat).await.unwrap();
    decline(&mut chat, id).await;
    assert_eq!(
        ["a", "b", "denied", "c"].map(|name| world.dir("workspace").join(name).exists()),
        [true, true, false, false]
    );
    assert!(!Config::path(&world.dir("home")).exists());
}

#[tokio::test]
async fn the_model_hears_when_planning_starts_and_ends_and_its_prompt_stays() {
    let (world, model) = (World::new(), ScriptedModel::new(["1", "2", "3", "4"].map(Step::text)));
    let mut setup = world.setup(model.clone(), json!({}));
    let mut chat = Chat::start(setup.clone()).await;
    for mode in [PermissionMode::Auto, PermissionMode::Plan, PermissionMode::Auto, PermissionMode::Auto] {
        setup.options.permission_mode = mode;
        chat.controller.send(Command::Reconfigure(Box::new(setup.clone())));
        chat.turn("go").await;
    }
    let requests = model.requests();
    let told =
        requests[3].messages.iter().flat_map(|message| &message.content).filter_map(|block| match block {
            Block::Injected { source, text } if source == "planning" => text.split(':').next(),
            _ => None,
        });
    assert_eq!(told.collect::<Vec<_>>(), ["Plan mode is on", "Plan mode is off"]);
    assert!(requests.iter().all(|request| request.system == requests[0].system));
}
