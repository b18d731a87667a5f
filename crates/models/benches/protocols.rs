//! Each protocol over a loopback connection: events decoded in a second, and the cost of one more step.
#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../tests/models/support.rs"]
mod support;
#[allow(dead_code)]
#[path = "../tests/models/wire.rs"]
mod wire;

use std::io::{BufRead, BufReader, Read, Write, copy, sink};
use std::net::TcpListener;
use std::sync::Arc;

use divan::Bencher;
use divan::counter::ItemsCount;
use serde_json::json;
use strands_core::{Block, Message, ModelRequest, RequestCache, ToolResult, ToolUse};
use strands_models::ModelSettings;
use wire::{Script, Wire};

const EVENTS: usize = 50_000;

fn main() {
    divan::main();
}

#[divan::bench(args = Wire::ALL, sample_count = 20)]
fn decode(bencher: Bencher<'_, '_>, wire: Wire) {
    let text = (0..EVENTS).map(|n| format!("word{n}{}", if n % 10 == 0 { "\n" } else { " " })).collect();
    exchange(bencher.counter(ItemsCount::new(EVENTS)), wire, &Script { text, ..Script::default() }, 0);
}

/// A request after `STEPS` calls that each gave 1 KB, and a short reply.
#[divan::bench(args = Wire::ALL, consts = [10, 1000], sample_count = 50, sample_size = 1)]
fn step<const STEPS: usize>(bencher: Bencher<'_, '_>, wire: Wire) {
    exchange(bencher, wire, &Script::saying("Done."), STEPS);
}

fn exchange(bencher: Bencher<'_, '_>, wire: Wire, script: &Script, steps: usize) {
    let url = serve(wire.events(script).concat());
    let mut variables = support::variables(&url);
    variables.extend([
        ("AWS_BEARER_TOKEN_BEDROCK", ""),
        ("AWS_ACCESS_KEY_ID", "id"),
        ("AWS_SECRET_ACCESS_KEY", "key"),
    ]);
    let settings = ModelSettings { caching: true, ..ModelSettings::default() };
    let model = support::providers_with(&variables, json!({})).connect(wire.model(), &settings).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();

    let call = Message::assistant(vec![Block::ToolUse(ToolUse::new("call", "read", json!({"x": "a"})))]);
    let result = Message::user(vec![Block::ToolResult(ToolResult::error("call", "word ".repeat(200)))]);
    let (step, tools) = ([call, result].map(Arc::new), [support::spec("read")]);
    let mut messages = vec![Arc::new(Message::user(vec!["Go.".into()]))];
    messages.extend(step.iter().cycle().take(2 * steps).cloned());
    let mut cache = RequestCache::default();
    let mut next = || {
        messages.extend(step.clone());
        let request =
            ModelRequest { system: "Be brief.", tools: &tools, messages: &messages, cache: &mut cache };
        runtime.block_on(model.stream(request, &|_| {})).unwrap()
    };
    assert_eq!(support::text(&next()), script.text.concat());
    bencher.bench_local(next);
}

/// A server that keeps nothing of a request, so that its own work is small.
fn serve(reply: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let respond = |body: &[u8]| {
        [format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
    };
    let (reply, shown) = (respond(&reply), respond(b"{}"));
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        client.set_nodelay(true).unwrap();
        let mut reader = BufReader::with_capacity(1 << 16, client.try_clone().unwrap());
        loop {
            let head: Vec<_> =
                reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let Some(length) = length else { return };
            copy(&mut reader.by_ref().take(length), &mut sink()).unwrap();
            client.write_all(if head[0].contains("/api/show") { &shown } else { &reply }).unwrap();
        }
    });
    url
}
