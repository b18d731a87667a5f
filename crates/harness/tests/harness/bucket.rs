//! Sessions and memory in a bucket. Each `World` is another machine.

use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::{Event, Storage};
use strands_harness::checkpoints::Timeline;
use strands_harness::commands::Input;
use strands_harness::memory::Store;
use strands_harness::session::catalog;
use strands_harness::{Command, Controller, SandboxMode, Setup, Update};
use strands_storage::S3Storage;
use strands_testkit::{FakeS3, ScriptedModel, Step};

use crate::support::{Chat, World, results, texts};

fn setup_with(world: &World, s3: &FakeS3, model: &Arc<ScriptedModel>, profile: Value) -> Setup {
    let mut setup = world.setup(model.clone(), profile);
    let usual = setup.host.env.iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
    setup.host.env = usual.chain(s3.variables()).collect();
    setup
}

fn setup(world: &World, s3: &FakeS3, model: &Arc<ScriptedModel>) -> Setup {
    setup_with(world, s3, model, json!({"session": {"dir": "s3://bucket/chats", "id": "s"}}))
}

fn agreeable() -> Arc<ScriptedModel> {
    ScriptedModel::from_fn(200_000, |_| Step::text("ok"))
}

fn last_texts(model: &ScriptedModel) -> Vec<String> {
    texts(model.requests().last().expect("a request"))
}

async fn command(chat: &mut Chat, line: &str) {
    chat.controller.send(Command::Input(Input::new(line)));
    chat.until(|update| match update {
        Update::Failed(error) => panic!("{error}"),
        other => matches!(other, Update::Responded(_)).then_some(()),
    })
    .await;
}

#[tokio::test]
async fn two_processes_take_turns_and_leave_nothing_on_disk() {
    let (world, s3, model) = (World::new(), FakeS3::default(), agreeable());
    let mut chats =
        [Chat::start(setup(&world, &s3, &model)).await, Chat::start(setup(&world, &s3, &model)).await];
    for (index, prompt) in [(0, "a"), (1, "b"), (0, "c"), (0, "d")] {
        s3.lose_answers(1);
        assert_eq!(chats[index].turn(prompt).await.answer(), Ok("ok"));
    }
    assert_eq!(last_texts(&model), ["a", "ok", "b", "ok", "c", "ok", "d"]);
    for chat in chats {
        chat.close().await;
    }
    assert_eq!(world.dir("workspace").read_dir().unwrap().count(), 0);
    let copies = world.dir("home/.strands/buckets").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(copies.read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_running_turn_is_not_pushed_aside() {
    let (here, there, s3, model) = (World::new(), World::new(), FakeS3::default(), agreeable());
    let mut slow = Chat::start(setup(&here, &s3, &ScriptedModel::new([Step::Hang("half")]))).await;
    slow.prompt("one");
    slow.until_event(|event| matches!(event, Event::TextDelta { .. })).await;
    let mut other = Chat::start(setup(&there, &s3, &model)).await;
    assert!(other.turn("refused").await.answer().unwrap_err().is_conflict());
    assert!(Timeline::open(&setup(&there, &s3, &model)).is_err_and(|error| error.is_conflict()));
    slow.close().await;
    other.turn("two").await;
    assert_eq!(last_texts(&model), ["one", "half", "two"]);
}

#[tokio::test]
async fn a_call_that_cannot_be_stored_does_not_run() {
    let (world, s3) = (World::new(), Arc::new(FakeS3::default()));
    let refusing = s3.clone();
    let model = ScriptedModel::from_fn(200_000, move |request| {
        if texts(request).len() > 1 {
            return Step::text("ok");
        }
        refusing.refuse_writes(true);
        Step::call("shell", json!({"command": "touch ran"}))
    });
    let mut chat = Chat::start(setup(&world, &s3, &model)).await;
    let error = chat.turn("one").await.outcome.unwrap_err();
    assert_eq!(
        error.message,
        "cannot save the session: no access to the bucket `bucket` (AccessDenied: No.)"
    );
    assert!(error.hint.unwrap().contains("s3:PutObject") && !world.dir("workspace").join("ran").exists());
    s3.refuse_writes(false);
    assert_eq!(chat.turn("two").await.answer(), Ok("ok"));
    assert_eq!(
        (last_texts(&model), results(&model.requests()[1]).len()),
        (vec!["one".into(), "two".into()], 0)
    );
}

#[tokio::test]
async fn sessions_are_listed_continued_forked_and_deleted() {
    let (here, there, s3, model) = (World::new(), World::new(), FakeS3::default(), agreeable());
    let mut first = Chat::start(setup(&here, &s3, &model)).await;
    first.turn("one").await;
    command(&mut first, "/fork").await;
    command(&mut first, "/rename the copy").await;
    first.turn("only in the copy").await;

    let mut latest = setup_with(&there, &s3, &model, json!({"session": {"dir": "s3://bucket/chats/"}}));
    let titles: Vec<_> = catalog(&latest).unwrap().iter().map(|entry| entry.title().to_owned()).collect();
    assert_eq!(titles, ["the copy", "one"]);
    latest.options.continue_latest = true;
    let mut second = Chat::start(latest).await;
    second.turn("two").await;
    assert_eq!(last_texts(&model), ["one", "ok", "only in the copy", "ok", "two"]);

    command(&mut second, "/session clear").await;
    assert!(
        s3.keys().iter().all(|key| key.starts_with("chats/s/") || key == "chats/.index/s"),
        "{:?}",
        s3.keys()
    );
    first.turn("anew").await;
    assert_eq!(last_texts(&model), ["anew"]);
}

#[tokio::test]
async fn offloaded_results_and_unapplied_changes_reach_another_machine() {
    let (s3, script) = (FakeS3::default(), "echo kept > note; seq 20000");
    let first = ScriptedModel::new([Step::call("shell", json!({"command": script})), Step::text("ok")]);
    let run = async |model: &Arc<ScriptedModel>| {
        let world = World::new();
        let mut setup = setup(&world, &s3, model);
        setup.options.sandbox = SandboxMode::Shell;
        assert_eq!(Chat::start(setup).await.turn("go").await.answer(), Ok("ok"));
        results(model.requests().last().unwrap())
    };
    run(&first).await;
    let reference = s3.keys().iter().find_map(|key| key.strip_prefix("chats/s/stash/")).unwrap().to_owned();
    let calls = [
        ("shell", json!({"command": "cat note"})),
        ("retrieve_context", json!({"reference": reference, "pattern": "^19999$"})),
    ];
    let results = run(&ScriptedModel::new([Step::calls(calls), Step::text("ok")])).await;
    assert!(results[1].contains("kept") && results[2].contains("19998"), "{:?}", &results[1..]);
}

#[tokio::test]
async fn a_journal_with_a_gap_and_a_missing_bucket_are_refused() {
    let (world, s3, model) = (World::new(), FakeS3::default(), agreeable());
    Chat::start(setup(&world, &s3, &model)).await.turn("one").await;
    let storage = S3Storage::new("s3://bucket", s3.variables().into_iter().collect()).unwrap();
    storage.delete("chats/s/journal/0000000001.jsonl").await.unwrap();
    let elsewhere = setup_with(&world, &s3, &model, json!({"session": {"dir": "s3://other", "id": "s"}}));
    let expected = [
        "cannot open the session `s3://bucket/chats/s`: its `journal/0000000001.jsonl` is missing or damaged",
        "cannot open the session `s3://other/s`: there is no bucket `other`",
    ];
    for (setup, message) in [setup(&world, &s3, &model), elsewhere].into_iter().zip(expected) {
        assert_eq!(Controller::start(setup).await.unwrap_err().message, message);
    }
}

#[tokio::test]
async fn what_one_machine_learns_another_finds_and_can_forget() {
    let model =
        ScriptedModel::from_fn(200_000, |request| match request.system.starts_with("Extract facts") {
            true => Step::text(r#"[{"content": "Cats purr."}]"#),
            false => Step::text("ok"),
        });
    let (worlds, s3) = ([World::new(), World::new()], FakeS3::default());
    let setups = worlds
        .each_ref()
        .map(|world| setup_with(world, &s3, &model, json!({"memory": {"dir": "s3://bucket/m"}})));
    let mut chat = Chat::start(setups[0].clone()).await;
    for _ in 0..5 {
        chat.turn("go").await;
    }
    while s3.keys() != ["m/cats-purr.md"] {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    let [here, there] = setups.each_ref().map(|setup| Store::new(setup).unwrap());
    for store in [&here, &there] {
        assert_eq!(store.search("cats", 5).unwrap()[0].0.content, "Cats purr.");
    }
    there.forget(&["cats-purr".into()]).unwrap();
    assert_eq!((here.list().unwrap(), s3.keys()), (vec![], vec![]));
}
