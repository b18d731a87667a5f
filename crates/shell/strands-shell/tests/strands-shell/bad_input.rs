//! Runaway input. Each case runs in a process of its own, under caps on memory and processor time.

use std::process::Command;

use serde_json::{Value, json};

const LIMITS: &str = "[limits]\nmax_output = 100_000\nmax_file_size = 4_000_000\nmax_inodes = 500\n";

/// The script must fail with a message that has `limit` in it, and leave a shell that works.
#[track_caller]
fn check(script: &str, limit: &str) {
    let directory = tempfile::tempdir().unwrap();
    let memory = if limit == "max_memory" { 6_000_000 } else { 32_000_000 };
    std::fs::write(directory.path().join("limits.toml"), format!("{LIMITS}max_memory = {memory}")).unwrap();
    let timeout = if limit == "timeout" { 100 } else { 30_000 };
    let call = |arguments| json!({"id": 1, "method": "tools/call", "params": {"name": "shell", "arguments": arguments}});
    let input = format!(
        "{}\n{}\n",
        call(json!({"command": script, "timeout_ms": timeout})),
        call(json!({"command": "echo ok | cat"}))
    );
    let mut capped = Command::new("sh");
    capped.args([
        "-c",
        "ulimit -v 6000000; ulimit -t 60; exec \"$0\" --config limits.toml --mcp",
        crate::BINARY,
    ]);
    let (stdout, stderr, status) = crate::converse(capped.current_dir(&directory), input.as_bytes());
    let script = &script[..script.len().min(100)];
    assert_eq!((status, &*stderr), (Some(0), ""), "{script}");
    let results: Vec<_> =
        stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["result"].take()).collect();
    let message = results[0]["content"][1]["text"].as_str().unwrap();
    assert!(
        message.contains(limit) && results[0]["metadata"]["exit_code"] != 0,
        "{script}: {:.300}",
        message
    );
    assert_eq!(results[1]["content"][0]["text"], "ok\n", "{script}");
}

#[test]
fn endless_work_ends_at_the_timeout() {
    check("while :; do :; done", "timeout");
    check("for ((;;)); do :; done & wait", "timeout");
    check("cat /dev/zero | wc -c", "timeout");
    check("sleep 100", "timeout");
    check("sleep 100 &", "timeout");
    check("trap 'while :; do :; done' EXIT", "timeout");
    check("for i in {1..60}; do declare v$i=v$((i+1))+v$((i+1)); done; echo $((v1))", "timeout");
    check("printf -v x %100000s; [[ $x == *(*(*( )))!( )x ]]", "timeout");
}

#[test]
fn endless_output_ends_at_its_cap() {
    check("yes", "max_output");
    check("yes >&2 || true", "max_output");
    check("yes > f; true", "max_file_size");
    check("for i in {1..1000}; do : > $i; done 2>/dev/null; true", "max_inodes");
}

#[test]
fn endless_growth_ends_at_the_cap_on_memory() {
    check("x=a; while :; do x=$x$x; done", "max_memory");
    check("echo {1..100000000}", "max_memory");
    check(&format!("echo {}", "{a,b}".repeat(70)), "max_memory");
    check("a=(1); while :; do a+=(\"${a[@]}\"); done", "max_memory");
    check("set -- a; while :; do set -- \"$@\" \"$@\"; done", "max_memory");
    check("x=$(yes)", "max_memory");
    check("while :; do declare v$((i++))=; done", "max_memory");
    check("printf -v x %100000s; echo \"${x// /$x}\"", "max_memory");
    check("printf -v x %1000000s; while :; do declare v$((i++))=\"$x\"; done", "max_memory");
    check("printf -v x %1000000s; f() { echo \"$x$(f)\"; }; f", "max_memory");
    for use_of_x in ["[[ $x == $(f) ]]", ": \"$x\"; (f)", "a[$(f)]=$x", "y=${a/$x/$(f)}", "(($x + $(f)))"] {
        check(&format!("printf -v x %1000000s; f() {{ {use_of_x}; }}; f"), "max_memory");
    }
    check("printf %100000000s", "max_memory");
    check("yes | tr -d '\\n' | read x", "max_memory");
    check(&":;".repeat(1_000_000), "max_memory");
}

#[test]
fn endless_nesting_ends_at_a_depth() {
    check("f() { f; }; f", "max_depth");
    check("f() { echo $(f); }; f", "max_depth");
    check("x='eval $x'; eval $x", "max_depth");
    check("echo 'bash s' > s; bash s", "max_depth");
    check("echo '. ./s' > s; . ./s", "max_depth");
    check("x='a[$x]'; echo ${!x} $((x))", "exceeded");
    check("x='${x@P}'; echo ${x@P}", "max_depth");
    check("x=x; echo $((x))", "recursion level exceeded");
    for (open, close) in [("(", ")"), ("( ", " )"), ("echo $(", ")"), ("echo ${a:-", "}"), ("{ ", ";}")] {
        check(&format!("{}:{}", open.repeat(50_000), close.repeat(50_000)), "limit");
    }
}

#[test]
fn endless_processes_end_at_their_caps() {
    check("f() { f | f & }; f", "too many");
    check("f() { f | f; }; f", "too many processes");
    check("f() { f & }; f", "too many processes");
    check("while :; do sleep 9 & done", "max_bg_jobs");
    check(&format!("{}:", ": | ".repeat(100)), "max_pipeline");
    check("while :; do exec {fd}</dev/null; done", "max_fds");
}
