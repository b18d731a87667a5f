use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::Storage;
use strands_serve::Options;
use strands_storage::MemoryStorage;

use crate::{Events, World, answer, parrot, write};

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
    assert_eq!(answer(future).await.1["error"]["code"], -32009);
    assert_eq!(answer(served.post("/", "{")).await.1["error"]["code"], -32700);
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

#[tokio::test]
async fn a_paused_task_goes_on_with_an_answer_to_invocations() {
    let world = World::new();
    let tasks = Some(Arc::new(MemoryStorage::default()) as _);
    let options = Options { tasks, tasks_are_shared: true, ..Options::default() };
    let (served, elsewhere) = (world.serve(parrot(), options.clone()).await, World::new());
    let other = elsewhere.serve(parrot(), options).await;
    let sent = served.rpc("message/send", message(&write("a.txt", "x"), json!({"contextId": "c"}))).await;
    let paused = &sent["result"];
    let id = &paused["status"]["message"]["parts"][1]["data"]["interrupts"][0]["interruptId"];
    let yes = |id: &Value| json!([{"interruptResponse": {"interruptId": id, "response": "yes"}}]);
    let get = async || served.rpc("tasks/get", json!({"id": paused["id"]})).await["result"].take();

    for refused in [served.prompt("c", yes(&json!("wrong"))), other.prompt("c", yes(id))] {
        assert_eq!((answer(refused).await.0, &get().await), (409, paused));
    }
    let result = Events::of(served.prompt("c", yes(id))).await.rest().await.pop().unwrap();
    let task = get().await;
    assert_eq!((&result["stopReason"], &task["status"]["state"]), (&json!("endTurn"), &json!("completed")));
    assert_eq!(task["artifacts"][0]["parts"][0]["text"], result["result"]);
}

#[tokio::test]
async fn a_running_task_is_known_to_other_replicas_and_fails_when_its_own_falls_silent() {
    let (world, store) = (World::new(), Arc::new(MemoryStorage::default()));
    let options = Options { tasks: Some(store.clone()), tasks_are_shared: true, ..Options::default() };
    let (first, second) =
        (world.serve(parrot(), options.clone()).await, world.serve(parrot(), options).await);
    let mut params = message("hang", Value::Null);
    params["configuration"] = json!({"blocking": false});
    let task = json!({"id": first.rpc("message/send", params).await["result"]["id"]});
    let state = async || second.rpc("tasks/get", task.clone()).await["result"]["status"]["state"].take();
    assert_eq!(state().await, "working");
    for method in ["tasks/cancel", "tasks/resubscribe"] {
        let refusal = second.rpc(method, task.clone()).await["error"]["message"].take();
        assert_eq!(refusal, "the task runs at another replica; this one can only get it");
    }

    let place = store.list("tasks/").await.unwrap().remove(0);
    let mut running: Value = serde_json::from_slice(&store.read(&place).await.unwrap().unwrap()).unwrap();
    first.rpc("tasks/cancel", task.clone()).await;
    assert_eq!(state().await, "canceled");
    running["timestamp"] = (jiff::Timestamp::now() - std::time::Duration::from_secs(31)).to_string().into();
    store.write(&place, running.to_string().into()).await.unwrap();
    assert_eq!(state().await, "failed");
}
