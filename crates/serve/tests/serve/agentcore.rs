use serde_json::json;
use strands_serve::Options;

use crate::{Events, World, answer, parrot, write};

#[tokio::test]
async fn a_prompt_is_answered_as_json_or_as_events() {
    let world = World::new();
    let served = world.serve(parrot(), Options::default()).await;
    let result = json!({"type": "result", "result": "Hi", "stopReason": "endTurn", "usage": {}});
    for body in [r#"{"prompt": "Hi"}"#, "\u{feff}{\"input\": {\"prompt\": [{\"text\": \"Hi\"}]}}\r\n"] {
        assert_eq!(answer(served.post("/invocations", body)).await, (200, result.clone()));
    }
    let events = Events::of(served.prompt("s", "Hi")).await.rest().await;
    assert_eq!(events, [json!({"type": "textDelta", "text": "Hi"}), result]);
}

#[tokio::test]
async fn faults_have_their_statuses() {
    let world = World::new();
    let served = world.serve(parrot(), Options::default()).await;
    let call = json!({"prompt": [{"toolUse": {"toolUseId": "a", "name": "shell", "input": {}}}]}).to_string();
    for (body, status, error) in [
        ("{", 400, "Invalid JSON"),
        ("[]", 400, "the body needs a `prompt`: text, or a list of blocks"),
        (r#"{"prompt": " "}"#, 400, "the prompt is empty"),
        (call.as_str(), 400, "a block must be `text`, `image`, `document` or `interruptResponse`"),
        (r#"{"prompt": "fail"}"#, 500, "no such model"),
    ] {
        let (actual, reply) = answer(served.post("/invocations", body)).await;
        assert_eq!((actual, &reply["error"]), (status, &json!(error)), "{body}");
    }
    let last = Events::of(served.prompt("s", "fail")).await.rest().await.pop().unwrap();
    assert_eq!((&last["type"], &last["error"]), (&json!("error"), &json!("no such model")));
}

#[tokio::test]
async fn a_call_that_needs_approval_pauses_until_it_is_answered() {
    let world = World::new();
    let served = world.serve(parrot(), Options::default()).await;
    for (response, outcome) in [("no", "Error"), ("yes", "Success")] {
        let (_, paused) = answer(served.prompt("s", write("a.txt", "x"))).await;
        let interrupt = &paused["interrupts"][0];
        assert_eq!(
            (&paused["stopReason"], &interrupt["reason"]["tool"]),
            (&json!("interrupt"), &json!("write"))
        );
        let answering = |id| json!([{"interruptResponse": {"interruptId": id, "response": response}}]);
        assert_eq!(answer(served.prompt("s", "Something else")).await.0, 409);
        assert_eq!(answer(served.prompt("s", answering(json!("other")))).await.0, 409);
        let (_, done) = answer(served.prompt("s", answering(interrupt["interruptId"].clone()))).await;
        assert!(done["result"].as_str().unwrap().starts_with(outcome), "{done}");
    }
}

#[tokio::test]
async fn replicas_that_share_a_store_take_turns_on_a_session() {
    let world = World::new();
    let options = Options { idle_timeout: std::time::Duration::ZERO, ..Options::default() };
    let replicas = [world.serve(parrot(), options.clone()).await, world.serve(parrot(), options).await];
    for (replica, prompt, expected) in [(0, "a", "a"), (1, "b", "a+b"), (0, "c", "a+b+c")] {
        assert_eq!(answer(replicas[replica].prompt("s", prompt)).await.1["result"], expected);
    }
}

#[tokio::test]
async fn a_session_that_another_server_holds_is_a_conflict_until_it_lets_go() {
    let world = World::new();
    let (holder, other) =
        (world.serve(parrot(), Options::default()).await, world.serve(parrot(), Options::default()).await);
    answer(holder.prompt("s", "a")).await;
    let refusal = json!({"error": "session `s` is in use by another process"});
    assert_eq!(answer(other.prompt("s", "b")).await, (409, refusal));
    holder.stop().await;
    assert_eq!(answer(other.prompt("s", "b")).await.1["result"], "a+b");
}

#[tokio::test]
async fn a_session_that_was_closed_for_room_goes_on() {
    let world = World::new();
    let served = world.serve(parrot(), Options { max_idle_sessions: 1, ..Options::default() }).await;
    for (session, expected) in [("a", "x"), ("b", "x"), ("a", "x+x"), ("b", "x+x")] {
        assert_eq!(answer(served.prompt(session, "x")).await.1["result"], expected);
    }
}
