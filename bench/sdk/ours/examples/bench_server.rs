//! A Chat Completions server on loopback that is much faster than any client. Arguments: steps, agents.
//!
//! It asks for one record after another until a request holds `steps` of them, and then streams an answer. It
//! answers nobody until every agent has asked, so that all of them really run at once. It prints its port,
//! and its measurements when its input ends.

#![allow(clippy::print_stdout)]

use std::error::Error;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use memchr::memmem;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::watch;

const ANSWER_PIECES: usize = 20;

struct Script {
    /// By the number of records in the request.
    replies: Vec<Vec<u8>>,
    agents: usize,
    arrived: watch::Sender<usize>,
    /// When each request had arrived and when its reply was ready.
    exchanges: Mutex<Vec<(Instant, Instant)>>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let numbers = std::env::args().skip(1).map(|text| text.parse()).collect::<Result<Vec<usize>, _>>()?;
    let [steps, agents] = numbers[..] else { return Err("expected steps and agents".into()) };
    let replies = (0..=steps).map(|step| reply(step, steps)).collect();
    let script =
        Arc::new(Script { replies, agents, arrived: watch::Sender::new(0), exchanges: Mutex::default() });
    let socket = TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let listener = socket.listen(4096)?;
    println!("{}", listener.local_addr()?.port());
    let shared = script.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(serve(client, shared.clone()));
        }
    });
    tokio::io::stdin().read_to_end(&mut Vec::new()).await?;

    let exchanges = script.exchanges.lock().expect("nothing panics under it");
    let gaps: Vec<_> = exchanges.windows(2).map(|pair| (pair[1].0 - pair[0].1).as_secs_f64()).collect();
    let span = exchanges.first().zip(exchanges.last()).map(|(first, last)| (last.1 - first.1).as_secs_f64());
    println!("{}", json!({"requests": exchanges.len(), "span": span, "gaps": gaps}));
    Ok(())
}

async fn serve(mut client: TcpStream, script: Arc<Script>) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut request = Vec::with_capacity(16 << 10);
    while client.read_buf(&mut request).await? > 0 {
        let Some(head) = memmem::find(&request, b"\r\n\r\n") else { continue };
        let headers = String::from_utf8_lossy(&request[..head]).to_ascii_lowercase();
        let length = headers
            .lines()
            .find_map(|line| line.strip_prefix("content-length:")?.trim().parse::<usize>().ok());
        let length = head + 4 + length.ok_or(io::ErrorKind::InvalidData)?;
        request.reserve(length.saturating_sub(request.len()));
        while request.len() < length {
            if client.read_buf(&mut request).await? == 0 {
                return Ok(());
            }
        }
        let received = Instant::now();
        let records = memmem::find_iter(&request, b"\"record ").count();
        if records == 0 {
            script.arrived.send_if_modified(|count| {
                *count += 1;
                *count == script.agents
            });
            let _ = script.arrived.subscribe().wait_for(|count| *count >= script.agents).await;
        }
        script.exchanges.lock().expect("nothing panics under it").push((received, Instant::now()));
        client.write_all(script.replies.get(records).ok_or(io::ErrorKind::InvalidData)?).await?;
        request.clear();
    }
    Ok(())
}

fn reply(step: usize, steps: usize) -> Vec<u8> {
    let call = |call: Value| json!({"tool_calls": [call]});
    let arguments = |text: String| call(json!({"index": 0, "function": {"arguments": text}}));
    let (deltas, reason) = if step < steps {
        let function = json!({"name": "lookup", "arguments": ""});
        let start = call(
            json!({"index": 0, "id": format!("call_{step:020}"), "type": "function", "function": function}),
        );
        (vec![start, arguments("{\"key\":".into()), arguments(format!("{step}}}"))], "tool_calls")
    } else {
        (vec![json!({"content": "done."}); ANSWER_PIECES], "stop")
    };
    let event = |choices: Value, usage: Value| {
        let chunk = json!({
            "id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "bench",
            "choices": choices, "usage": usage,
        });
        format!("data: {chunk}\n\n")
    };
    let choice = |delta, reason: Option<&str>| {
        event(json!([{"index": 0, "delta": delta, "finish_reason": reason}]), Value::Null)
    };
    let mut body: String =
        [json!({"role": "assistant"})].into_iter().chain(deltas).map(|delta| choice(delta, None)).collect();
    body += &choice(json!({}), Some(reason));
    body += &event(json!([]), json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}));
    body += "data: [DONE]\n\n";
    format!(
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .into()
}
