//! Scripts in a real worker, which is the `strands` binary, calling tools that the test supplies.

#![allow(clippy::unwrap_used)]

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use strands_core::hook::{BeforeToolCall, HookResult};
use strands_core::{
    Agent, AgentBuilder, Event, Hook, Run, ToolContext, ToolError, ToolStatus, async_trait, lock, tool,
};
use strands_testkit::ScriptedModel;
use strands_tools::{CodeOptions, programmatic_tool_caller};

fn options() -> CodeOptions {
    CodeOptions { allowed_tools: None, timeout: None, worker: env!("CARGO_BIN_EXE_strands").into() }
}

fn agent(options: CodeOptions) -> AgentBuilder {
    Agent::builder(ScriptedModel::new([]))
        .tool(programmatic_tool_caller(options))
        .tool(tool("echo", "", async |_, input: Value| Ok(input)))
        .tool(tool("as-text", "", async |_, input: Value| Ok(input["text"].as_str().unwrap().to_owned())))
        .tool(tool("fail", "", async |_, _: Value| Err::<String, _>(ToolError::new("it broke"))))
        .tool(tool("hang", "", async |_, _: Value| std::future::pending::<Result<String, _>>().await))
}

async fn run_in(agent: AgentBuilder, run: &Run, code: &str) -> (ToolStatus, String) {
    let cx = agent.build().tool_context("call", run);
    let result = cx.call_tool("programmatic_tool_caller", json!({ "code": code })).await;
    (result.status, result.text())
}

async fn check(code: &str, printed: &str) {
    let result = run_in(agent(options()), &Run::default(), code).await;
    assert_eq!(result, (ToolStatus::Success, printed.to_owned()), "{code}");
}

async fn check_failure(code: &str, ending: &str) -> String {
    let (status, text) = run_in(agent(options()), &Run::default(), code).await;
    assert!(status == ToolStatus::Error && text.ends_with(ending), "{code}\n{text}");
    text
}

#[tokio::test]
async fn only_printed_text_comes_back() {
    check("print('é漢🙂', 1, sep='-')\n2 + 2", "é漢🙂-1\n").await;
    check("await echo(a=1)", "(no output)").await;
    check("\u{feff}if True:\r\n    print(1)\r\n", "1\n").await;
    check("import asyncio, json, re, math, collections, itertools\nprint(math.floor(1.5))", "1\n").await;
}

#[tokio::test]
async fn values_cross_as_json() {
    let printed = "{'a': [1, 2.5, None, True], 'b': {'1': ['x']}, 'c': 18446744073709551615}\n";
    check("print(await echo(a=[1, 2.5, None, True], b={1: ('x',)}, c=2**64 - 1))", printed).await;
    check("print((await as_text(text='{\"a\": 1}'))['a'], await as_text(text='[1 of 2]'))", "1 [1 of 2]\n")
        .await;
    check("f = echo\nasync def g():\n    return await f(n=1)\nprint(await g())", "{'n': 1}\n").await;
    check("print(len((await echo(a='x' * 3_000_000))['a']))", "3000000\n").await;
}

#[tokio::test]
async fn a_call_that_json_cannot_hold_is_a_type_error() {
    check_failure("await echo(1)", "TypeError: echo() takes keyword arguments only").await;
    check_failure("await echo(a=b'x')", "TypeError: echo() cannot take a value of type bytes").await;
    check_failure("await echo(a=float('nan'))", "TypeError: echo() cannot take nan or inf").await;
    check_failure("await echo(a=echo())", "TypeError: echo() cannot take a call that lacks `await`").await;
    let deep = "a = []\nfor _ in range(150):\n    a = [a]\nawait echo(a=a)";
    check_failure(deep, "TypeError: echo() cannot take a value nested over 100 deep").await;
}

#[tokio::test]
async fn a_failure_can_be_caught_and_otherwise_follows_the_output() {
    check("try:\n    await fail()\nexcept RuntimeError as e:\n    print(e)", "fail: Error: it broke\n").await;
    let text = check_failure("print('so far')\nawait fail()", "RuntimeError: fail: Error: it broke").await;
    assert!(text.starts_with("so far\nTraceback") && text.contains("line 2"), "{text}");
    assert!(check_failure("def (", "").await.contains("SyntaxError"));
    check("fail()\nprint('end')", "end\n[A call that was not awaited failed. fail: Error: it broke]\n").await;
}

#[tokio::test]
async fn calls_can_be_awaited_in_any_order() {
    check("a, b = echo(n=1), echo(n=2)\nprint(await b, await a)", "{'n': 2} {'n': 1}\n").await;
    let gather =
        "import asyncio\ntry:\n    await asyncio.gather(fail(), echo())\nexcept RuntimeError:\n    pass\n";
    check(&format!("{gather}print(await echo(n=3))"), "{'n': 3}\n").await;
    check_failure("import asyncio\nawait asyncio.gather(hang(), fail())", "fail: Error: it broke").await;
}

#[tokio::test]
async fn ten_calls_run_at_once() {
    let (running, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let (barrier, seen) = (Arc::new(tokio::sync::Barrier::new(10)), most.clone());
    let meet = move |_: ToolContext, input: Value| {
        let (barrier, running, most) = (barrier.clone(), running.clone(), most.clone());
        async move {
            most.fetch_max(running.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            barrier.wait().await;
            running.fetch_sub(1, Ordering::SeqCst);
            Ok(input["n"].clone())
        }
    };
    let code =
        "import asyncio\nprint(await asyncio.gather(*[meet(n=n) for n in range(50)]) == list(range(50)))";
    let (_, text) = run_in(agent(options()).tool(tool("meet", "", meet)), &Run::default(), code).await;
    assert_eq!((text.as_str(), seen.load(Ordering::SeqCst)), ("True\n", 10));
}

#[tokio::test]
async fn a_script_reaches_only_its_tools() {
    check_failure("open('f')", "PermissionError: `open` is not available here; use a tool").await;
    check_failure("import os\nos.getenv('HOME')", "`os.getenv` is not available here; use a tool").await;
    check_failure("import subprocess", "No module named 'subprocess'").await;
    check_failure("await programmatic_tool_caller(code='')", "'programmatic_tool_caller' is not defined")
        .await;
    let narrow = agent(CodeOptions { allowed_tools: Some(vec!["as-text".into()]), ..options() });
    let (_, text) = run_in(narrow, &Run::default(), "print(await as_text(text='a'))\nawait echo()").await;
    assert!(text.starts_with("a\n") && text.ends_with("NameError: name 'echo' is not defined"), "{text}");
}

#[tokio::test]
async fn every_call_passes_the_agents_hooks() {
    struct NoEcho;

    #[async_trait]
    impl Hook for NoEcho {
        async fn before_tool_call(&self, _: &ToolContext, event: &mut BeforeToolCall) -> HookResult {
            event.cancel = (event.call.name == "echo").then(|| "Denied.".into());
            Ok(())
        }
    }

    let (_, text) = run_in(agent(options()).hook(NoEcho), &Run::default(), "await echo()").await;
    assert!(text.ends_with("RuntimeError: echo: Denied."), "{text}");
}

#[tokio::test]
async fn the_description_is_right_about_what_the_interpreter_lacks() {
    for code in [
        "def f():\n    yield 1",
        "match 1:\n    case 1: pass",
        "a = 1\ndel a",
        "class A: pass\nclass B(A): pass",
    ] {
        assert!(check_failure(code, "").await.contains("NotImplementedError"), "{code}");
    }
}

#[tokio::test]
async fn the_limit_on_calls_cannot_be_caught() {
    let code = "n = 0\nwhile True:\n    try:\n        await echo()\n        n += 1\n    except Exception:\n        pass\n    if n >= 1000:\n        print(n)";
    let text = check_failure(code, "RuntimeError: a script may make at most 1000 tool calls").await;
    assert!(text.starts_with("1000\nTraceback"), "{text}");
}

#[tokio::test]
async fn running_out_of_memory_or_stack_ends_only_the_script() {
    let grow = "print('so far')\na = []\nfor n in range(2_000):\n    a.append(str(n) + 'x' * 1_000_000)";
    assert_eq!(check_failure(grow, "").await, "so far\nMemoryError: the script needed over 256 MiB");
    assert!(check_failure("'x' * 10**9", "").await.contains("MemoryError"));
    check("a = ['x' * 1_000_000 + str(n) for n in range(200)]\nprint(len(a))", "200\n").await;
    check_failure("def f():\n    f()\nf()", "RecursionError: maximum recursion depth exceeded").await;
    check_failure(&format!("{}1{}", "(".repeat(50_000), ")".repeat(50_000)), "").await;
}

#[tokio::test]
async fn a_flood_keeps_its_start_and_end() {
    let (_, text) = run_in(agent(options()), &Run::default(), "print('a', '漢' * 1_000_000, 'z')").await;
    let kept = "漢".repeat(33_332);
    assert_eq!(text, format!("a {kept}\n[... 2800008 bytes omitted ...]\n{kept} z\n"));
}

#[tokio::test]
async fn the_time_limit_ends_a_loop_or_a_call_but_not_the_turn() {
    for code in ["while True:\n    pass", "await hang()"] {
        let (run, hasty) =
            (Run::default(), CodeOptions { timeout: Some(Duration::from_millis(200)), ..options() });
        let result = run_in(agent(hasty), &run, code).await;
        assert_eq!(result, (ToolStatus::Error, "Timed out after 0.2 seconds.".into()));
        assert!(!run.cancel.is_cancelled());
    }
}

#[tokio::test]
async fn a_cancel_returns_the_output_and_finishes_every_call() {
    let events = Arc::<Mutex<Vec<String>>>::default();
    let sink = events.clone();
    let run = Run::new(move |mut event| {
        while let Event::Nested { event: inner, .. } = event {
            event = *inner;
        }
        lock(&sink).extend(match event {
            Event::ToolOutput { text, .. } => Some(text),
            Event::ToolFinished { result, .. } => Some(result.text()),
            _ => None,
        });
    });
    let cancel = run.cancel.clone();
    let stop = move |_, _: Value| {
        cancel.cancel();
        std::future::pending::<Result<String, _>>()
    };
    run_in(agent(options()).tool(tool("stop", "", stop)), &run, "print('so far')\nawait stop()").await;
    let inner = "Cancelled while it ran. It may have had effects.";
    assert_eq!(*lock(&events), ["so far\n", inner, "so far\nCancelled while it ran."]);
}

#[tokio::test]
async fn a_worker_that_cannot_serve_is_reported() {
    for (worker, start) in [
        ("/no/such", "Error: cannot start the worker `/no/such`: "),
        ("/usr/bin/true", "The worker ended early"),
    ] {
        let (_, text) =
            run_in(agent(CodeOptions { worker: worker.into(), ..options() }), &Run::default(), "").await;
        assert!(text.starts_with(start), "{text}");
    }
}
