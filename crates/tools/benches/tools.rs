//! What each tool costs on small and large inputs: `cargo bench -p strands-tools`.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use divan::Bencher;
use serde_json::{Value, json};
use strands_core::{Agent, Env, Run, Tool, ToolStatus};
use strands_http::Client;
use strands_http::guard::Guard;
use strands_sandbox::{HostSandbox, Mode, Policy};
use strands_testkit::{Response, ScriptedModel, Server};
use strands_tools::CodeOptions;

const FILE_BYTES: [usize; 2] = [5_000, 50_000_000];
const LINE: &str = "    let value = compute(first, second) + 1; // ok\n";
const ARTICLE: &str = "<div class='section body'><h2 id=a>Heading</h2><p>Some <b>bold</b> text with a \
    <a href='../other.html#part'>link</a> and <code>code</code> in it &amp; more.</p><ul><li>One<li>Two</ul>\
    <table><tr><th>A<th>B<tr><td>1<td>2</table><pre><span class=k>fn</span> main() {}</pre></div>\n";

fn main() {
    strands_tools::run_code_worker_if_asked();
    divan::main();
}

#[divan::bench(args = FILE_BYTES, sample_count = 10)]
fn read(bencher: Bencher, bytes: usize) {
    time(bencher, strands_tools::read(true), &source(bytes), |_| json!({ "path": "f" }));
}

#[divan::bench(sample_count = 10)]
fn read_one_line_of_50_mb(bencher: Bencher) {
    time(bencher, strands_tools::read(true), &"x".repeat(50_000_000), |_| json!({ "path": "f" }));
}

#[divan::bench(args = FILE_BYTES, sample_count = 5)]
fn write(bencher: Bencher, bytes: usize) {
    let content = source(bytes);
    time(bencher, strands_tools::write(), &content, |_| json!({ "path": "f", "content": content }));
}

#[divan::bench(args = FILE_BYTES, sample_count = 5)]
fn edit(bencher: Bencher, bytes: usize) {
    time(bencher, strands_tools::edit(), &source(bytes), next_version);
}

#[divan::bench(args = FILE_BYTES, sample_count = 5)]
fn edit_crlf(bencher: Bencher, bytes: usize) {
    time(bencher, strands_tools::edit(), &source(bytes).replace('\n', "\r\n"), next_version);
}

/// An edit that fails, and so looks for the nearest match.
#[divan::bench(args = FILE_BYTES, sample_count = 5)]
fn edit_miss(bencher: Bencher, bytes: usize) {
    let input = |_| json!({ "path": "f", "old_str": LINE.replace("first", "frist"), "new_str": "" });
    time_to(ToolStatus::Error, bencher, strands_tools::edit(), &source(bytes), input);
}

/// A write that must give each line the ending that it had.
#[divan::bench(args = FILE_BYTES, sample_count = 3)]
fn write_crlf(bencher: Bencher, bytes: usize) {
    let content = source(bytes);
    let input = |round| json!({ "path": "f", "content": format!("{round}\n{content}{round}\n") });
    time(bencher, strands_tools::write(), &content.replace('\n', "\r\n"), input);
}

#[divan::bench(args = FILE_BYTES, sample_count = 10)]
fn shell_cat(bencher: Bencher, bytes: usize) {
    time(bencher, strands_tools::shell(None, None), &source(bytes), |_| json!({ "command": "cat f" }));
}

#[divan::bench(args = [50_000, 5_000_000], sample_count = 10)]
fn fetch_article(bencher: Bencher, bytes: usize) {
    fetch(bencher, ARTICLE.repeat(bytes / ARTICLE.len()));
}

/// Five megabytes of one piece of markup.
#[divan::bench(args = ["<div>", "<b>", "<ul><li>x", "<table><tr><th>x", "<i></a>", " a<p", "<base href=a/>"], sample_count = 3)]
fn fetch_nested(bencher: Bencher, piece: &str) {
    fetch(bencher, piece.repeat(5_000_000 / piece.len()));
}

/// A script that reads a small file this many times, one call after another.
#[divan::bench(args = [0, 1_000], sample_count = 10)]
fn code_calls(bencher: Bencher, calls: usize) {
    code(bencher, &format!("for _ in range({calls}):\n    await read(path='f')"));
}

#[divan::bench(sample_count = 10)]
fn code_gathers_1000_calls(bencher: Bencher) {
    code(bencher, "import asyncio\nawait asyncio.gather(*[read(path='f') for _ in range(1000)])");
}

#[divan::bench(sample_count = 3)]
fn code_prints_a_million_lines(bencher: Bencher) {
    code(bencher, "for n in range(1_000_000):\n    print(n)");
}

fn source(bytes: usize) -> String {
    LINE.repeat(bytes / LINE.len()) + "version 0;\n"
}

fn next_version(round: usize) -> Value {
    json!({ "path": "f", "old_str": format!("version {round};"), "new_str": format!("version {};", round + 1) })
}

fn fetch(bencher: Bencher, html: String) {
    let server = Server::new(move |_| Response::new(200, "text/html", html.as_bytes()));
    let guard = Guard::from(Client::new(Env::default())).allow(&server.url().parse().unwrap());
    let tool = strands_tools::web_fetch(guard, ScriptedModel::new([]));
    // A new URL each time, to miss the cache.
    time(bencher, tool, "", |round| json!({ "url": format!("{}/{round}", server.url()) }));
}

fn code(bencher: Bencher, code: &str) {
    let options =
        CodeOptions { allowed_tools: None, timeout: None, worker: std::env::current_exe().unwrap() };
    time(bencher, strands_tools::programmatic_tool_caller(options), LINE, |_| json!({ "code": code }));
}

fn time(bencher: Bencher, tool: impl Tool, file: &str, input: impl Fn(usize) -> Value) {
    time_to(ToolStatus::Success, bencher, tool, file, input);
}

/// Times calls of `tool` that end in `status`, in a workspace that holds the file `f`.
fn time_to(
    status: ToolStatus,
    bencher: Bencher,
    tool: impl Tool,
    file: &str,
    input: impl Fn(usize) -> Value,
) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let workspace = tempfile::tempdir().unwrap();
    fs::write(workspace.path().join("f"), file).unwrap();
    let mut policy = Policy::new(Mode::Off, workspace.path());
    policy.env = std::env::vars_os().collect();
    let agent = Agent::builder(ScriptedModel::new([])).tool(strands_tools::read(true));
    let agent = agent.sandbox(Arc::new(HostSandbox::new(policy).unwrap())).build();
    let (cx, round) = (agent.tool_context("call", &Run::default()), AtomicUsize::new(0));
    bencher.with_inputs(|| input(round.fetch_add(1, Ordering::Relaxed))).bench_local_values(|input| {
        let output = runtime.block_on(tool.call(cx.clone(), input));
        assert_eq!(output.as_ref().map_or(ToolStatus::Error, |output| output.status), status, "{output:?}");
    });
}
