use std::sync::Arc;

use strands_rs::serve::{A2aAgent, Options, Server, axum};
use strands_rs::testing::Step;
use strands_rs::{MemoryStorage, Run, Session, ToolContext, ToolError, json, tool};

use crate::scripted;

/// Asks for a colour.
#[tool]
async fn ask(cx: &ToolContext) -> Result<String, ToolError> {
    Ok(cx.interrupt("colour", "Which one?")?.to_string())
}

#[tokio::test]
async fn a_pause_at_one_replica_is_answered_at_another() {
    let (builder, model) = scripted([Step::call("ask", json!({})), Step::text("Red it is.")]);
    let (builder, store) = (builder.tool(ask), Arc::new(MemoryStorage::default()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, mut router, mut replicas) =
        (listener.local_addr().unwrap(), axum::Router::new(), Vec::new());
    for path in ["/a", "/b"] {
        let url = format!("http://{address}{path}");
        let options = Options {
            public_url: url.parse().ok(),
            idle_timeout: std::time::Duration::ZERO,
            tasks: Some(store.clone()),
            ..Options::default()
        };
        let (builder, store) = (builder.clone(), store.clone());
        let open = move |id: Option<String>| match id {
            Some(id) => builder.clone().session(Session::new(id, store.clone())).build(),
            None => builder.clone().build(),
        };
        router = router.nest(path, Server::new(options, open).await.unwrap().router());
        replicas.push(A2aAgent::new(&url).unwrap());
    }
    tokio::spawn(axum::serve(listener, router).into_future());

    let run = Run::default();
    let paused = replicas[0].send(&["Paint it.".into()], None, &run).await.unwrap();
    assert_eq!((&*paused.interrupts[0].name, &paused.interrupts[0].reason), ("colour", &json!("Which one?")));
    let answer = [(paused.interrupts[0].id.clone(), json!("red"))];
    assert_eq!(replicas[1].resume(&paused, &answer, &run).await.unwrap().text, "Red it is.");
    let last = model.requests().pop().unwrap().messages.pop().unwrap();
    assert_eq!(last.tool_results().next().unwrap().text(), "\"red\"");
}

#[tokio::test]
async fn a_clients_media_tag_is_text() {
    let (builder, model) = scripted([Step::text("Seen.")]);
    let builder = builder.hook(strands_rs::MediaTags);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = A2aAgent::new(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
    let server =
        Server::new(Options::default(), move |_: Option<String>| builder.clone().build()).await.unwrap();
    tokio::spawn(axum::serve(listener, server.router()).into_future());

    let prompt = ["<video>a.mp4</video>".into()];
    assert_eq!(client.send(&prompt, None, &Run::default()).await.unwrap().text, "Seen.");
    assert_eq!(model.requests()[0].messages[0].content, prompt);
}
