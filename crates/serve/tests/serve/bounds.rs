//! Limits, draining, and clients that misbehave.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use strands_core::{BoxError, Event, Spend, Start, StopReason, async_trait};
use strands_serve::{Description, Ending, Fault, Options, Server, Session, Turn};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::{Events, Served, World, answer, parrot};

/// Given `flood`, it talks until it is cancelled. Given `wait`, it waits for the gate.
struct Talker(Arc<Notify>);

#[async_trait]
impl Session for Talker {
    fn describe(&self) -> Description {
        Description::default()
    }

    async fn turn(&mut self, Turn { start, events, cancel, .. }: Turn) -> Result<Ending, Fault> {
        while start == Start::Input(vec!["flood".into()]) && !cancel.is_cancelled() {
            events(Event::TextDelta { text: "x".repeat(64 << 10) });
            tokio::task::yield_now().await;
        }
        if start == Start::Input(vec!["wait".into()]) {
            self.0.notified().await;
        }
        assert_ne!(start, Start::Input(vec!["panic".into()]));
        Ok(Ending {
            text: "Done".into(),
            stop_reason: StopReason::EndTurn,
            interrupts: Vec::new(),
            spend: Spend::default(),
        })
    }

    async fn dismiss(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}

async fn talker() -> (Served, Arc<Notify>) {
    let gate = Arc::new(Notify::new());
    let shared = gate.clone();
    let open = move |_| std::future::ready(Ok::<_, BoxError>(Talker(shared.clone())));
    (Served::of(Server::new(Options::default(), open).await.unwrap()).await, gate)
}

#[tokio::test]
async fn a_large_body_and_a_turn_too_many_are_refused() {
    let world = World::new();
    let served =
        world.serve(parrot(), Options { max_body_bytes: 200, max_concurrent: 1, ..Options::default() }).await;
    assert_eq!(answer(served.prompt("a", "x".repeat(200))).await.0, 413);
    let _held = Events::of(served.prompt("a", "hang")).await;
    assert_eq!(answer(served.get("/ping")).await.1["status"], "HealthyBusy");
    assert_eq!(answer(served.prompt("a", "x")).await.0, 409);
    assert_eq!(answer(served.prompt("b", "x")).await.0, 429);
    let message = json!({"message": {"messageId": "m", "parts": [{"text": "x"}]}});
    assert_eq!(answer(served.request("SendMessage", message)).await.0, 429);
}

#[tokio::test]
async fn a_client_that_sends_its_whole_body_before_it_reads_hears_why_it_was_refused() {
    let ((served, _), body) = (talker().await, vec![b' '; 16 << 20]);
    for (host, status) in [("localhost", 413), ("other.example", 403)] {
        let head =
            format!("POST /invocations HTTP/1.1\r\nhost: {host}\r\ncontent-length: {}\r\n\r\n", body.len());
        let (mut socket, mut reply) = (TcpStream::connect(served.address).await.unwrap(), String::new());
        socket.write_all(head.as_bytes()).await.unwrap();
        socket.write_all(&body).await.unwrap();
        socket.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{reply}");
    }
}

#[tokio::test]
async fn a_client_that_vanishes_frees_its_place_and_its_session() {
    let world = World::new();
    let served = world.serve(parrot(), Options { max_concurrent: 1, ..Options::default() }).await;
    for streams in [true, false] {
        let body = json!({"prompt": "hang", "stream": streams}).to_string();
        let head = format!("POST /invocations HTTP/1.1\r\nhost: localhost\r\n{}: a\r\n", crate::SESSION);
        let mut socket = TcpStream::connect(served.address).await.unwrap();
        socket
            .write_all(format!("{head}content-length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .await
            .unwrap();
        served.until_status("HealthyBusy").await;
        drop(socket);
        served.until_status("Healthy").await;
        assert_eq!(answer(served.prompt("a", "x")).await.0, 200);
    }
}

#[tokio::test]
async fn slow_clients_and_panics_harm_no_other() {
    let (served, _) = talker().await;
    let mut stalled = Vec::new();
    for start in
        ["POST /invoc", "POST /invocations HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{"]
    {
        let mut socket = TcpStream::connect(served.address).await.unwrap();
        socket.write_all(start.as_bytes()).await.unwrap();
        stalled.push(socket);
    }
    let unread = Events::of(served.prompt("slow", "flood")).await;
    assert_eq!(answer(served.prompt("a", "panic")).await, (500, json!({"error": "the agent panicked"})));
    assert_eq!(answer(served.prompt("a", "x")).await.1["result"], "Done");
    served.until_status("Healthy").await;
    let last = unread.rest().await.pop().unwrap();
    assert_eq!(last["error"], "the turn was cancelled: its events were not read");
}

#[tokio::test]
async fn a_drain_refuses_new_turns_and_lets_running_ones_end() {
    let (served, gate) = talker().await;
    let running = Events::of(served.prompt("a", "wait")).await;
    served.stop.cancel();
    served.until_status("Draining").await;
    assert_eq!(answer(served.prompt("b", "x")).await.0, 503);
    gate.notify_one();
    assert_eq!(running.rest().await[0]["result"], "Done");
    served.stop().await;
}

#[tokio::test]
async fn a_turn_that_outlasts_the_drain_is_cancelled_and_saved() {
    let world = World::new();
    let served = world.serve(parrot(), Options { drain_timeout: Duration::ZERO, ..Options::default() }).await;
    let mut running = Events::of(served.prompt("a", "hang")).await;
    running.next().await.unwrap();
    served.stop().await;
    assert_eq!(running.rest().await[0]["stopReason"], "cancelled");
    let served = world.serve(parrot(), Options::default()).await;
    assert_eq!(answer(served.prompt("a", "x")).await.1["result"], "hang+x");
}
