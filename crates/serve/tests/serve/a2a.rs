use serde_json::{Value, json};
use strands_serve::Options;

use crate::{Events, World, parrot, write};

fn message(text: &str, ids: Value) -> Value {
    let mut message = json!({"messageId": "m", "role": "ROLE_USER", "parts": [{"text": text}]});
    message.as_object_mut().unwrap().extend(ids.as_object().cloned().unwrap_or_default());
    json!({"message": message})
}

#[tokio::test]
async fn each_version_is_answered_in_its_own_spelling() {
    let world = World::new();
    let served = world.serve(parrot(), Options::default()).await;
    let old = &served.rpc("message/send", message("a", json!({"contextId": "C"}))).await["result"];
    assert_eq!((&old["kind"], &old["status"]["state"]), (&json!("task"), &json!("completed")));
    assert_eq!(old["artifacts"][0]["parts"], json!([{"text": "a", "kind": "text"}]));
    let new = &served.rpc("SendMessage", message("b", json!({"contextId": "C"}))).await["result"]["task"];
    assert_eq!((&new["kind"], &new["status"]["state"]), (&Value::Null, &json!("TASK_STATE_COMPLETED")));
    assert_eq!(new["artifacts"][0]["parts"], json!([{"text": "a+b"}]));

    served.stop().await;
    let served = world.serve(parrot(), Options::default()).await;
    assert_eq!(&served.rpc("GetTask", json!({"id": new["id"]})).await["result"], new);
    let page = &served.rpc("ListTasks", json!({"contextId": "C", "pageSize": 1})).await["result"];
    assert_eq!((&page["tasks"][0]["id"], &page["totalSize"]), (&new["id"], &json!(2)));
}

#[tokio::test]
async fn errors_have_their_codes() {
    let world = World::new();
    let served = world.serve(parrot(), Options::default()).await;
    let done = served.rpc("SendMessage", message("a", Value::Null)).await["result"]["task"]["id"].take();
    for (method, params, code) in [
        ("Dance", json!({}), -32601),
        ("SendMessage", json!(7), -32602),
        ("SendMessage", message(" ", Value::Null), -32602),
        ("SendMessage", message("a", json!({"taskId": done})), -32004),
        ("GetTask", json!({"id": "../a.b"}), -32001),
        ("CancelTask", json!({"id": done}), -32002),
        ("ListTasks", json!({}), -32602),
        ("tasks/pushNotificationConfig/set", json!({}), -32003),
    ] {
        assert_eq!(served.rpc(method, params.clone()).await["error"]["code"], code, "{method} {params}");
    }
    let future = served.request("GetTask", json!({"id": done})).header("A2A-Version", "2.0");
    assert_eq!(crate::answer(future).await.1["error"]["code"], -32009);
    assert_eq!(crate::answer(served.post("/", "{")).await.1["error"]["code"], -32700);
}

#[tokio::test]
async fn a_task_outlives_its_client_and_can_be_watched_and_cancelled() {
    let world = World::new();
    let served = world.serve(parrot(), Options::default()).await;
    let mut first = Events::of(served.request("message/stream", message("hang", Value::Null))).await;
    let mut event = first.next().await.unwrap();
    let task = json!({"id": event["result"]["id"]});
    while !event.to_string().contains("So far") {
        event = first.next().await.unwrap();
    }
    drop(first);

    let mut second = Events::of(served.request("tasks/resubscribe", task.clone())).await;
    assert_eq!(second.next().await.unwrap()["result"]["artifacts"][0]["parts"][0]["text"], "So far");
    assert_eq!(served.rpc("tasks/cancel", task).await["result"]["status"]["state"], "canceled");
    let last = &second.rest().await.pop().unwrap()["result"];
    assert_eq!((&last["status"]["state"], &last["final"]), (&json!("canceled"), &json!(true)));
}

#[tokio::test]
async fn a_paused_task_takes_an_answer_in_words_or_a_cancel() {
    let world = World::new();
    let served = world.serve(parrot(), Options::default()).await;
    let pause = async || {
        let sent = served.rpc("message/send", message(&write("a.txt", "x"), json!({"contextId": "c"}))).await;
        assert_eq!(sent["result"]["status"]["state"], "input-required", "{sent}");
        sent["result"]["id"].clone()
    };
    let cancelled = served.rpc("tasks/cancel", json!({"id": pause().await})).await;
    assert_eq!(cancelled["result"]["status"]["state"], "canceled");
    let done = served.rpc("message/send", message("Yes", json!({"taskId": pause().await}))).await;
    assert!(
        done["result"]["artifacts"][0]["parts"][0]["text"].as_str().unwrap().starts_with("Success"),
        "{done}"
    );
}
