use std::sync::Mutex;

use rustix::process::{Pid, test_kill_process};
use strands_core::{Event, async_trait, lock};
use strands_mcp::{Answer, Elicitor, Program, Question};
use strands_testkit::{Step, events_run};
use tempfile::TempDir;

use super::*;

/// Makes the server ask `$request` and then say "done".
const ASK: &str = r#"send "\"id\":\"q\",$request"; read -r answer; printf %s "$answer" >answer; say done"#;

fn script(on_call: &str, prologue: &str) -> (ServerConfig, TempDir) {
    let (dir, tools) = (TempDir::new().unwrap(), r#"[{"name":"t","inputSchema":{"type":"object"}}]"#);
    let args = ["-c", include_str!("server.sh"), "server", tools, on_call, prologue].map(String::from).into();
    let env = [("CONFIGURED".into(), "yes".into())].into();
    let program = Program { command: "sh".into(), args, env, cwd: dir.path().into() };
    (ServerConfig::new("s", Transport::Stdio(program)), dir)
}

fn read(dir: &TempDir, name: &str) -> String {
    std::fs::read_to_string(dir.path().join(name)).unwrap_or_default()
}

fn is_running(pid: &str) -> bool {
    // An orphan stays a zombie where nothing reaps it, as in many containers.
    let zombie = std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    !zombie && test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_ok()
}

/// What this side answers when the server asks `request` during a call.
async fn answer(request: Value, host: Host, model: Option<Arc<ScriptedModel>>) -> Value {
    let fields = request.to_string();
    let (mut config, dir) = script(ASK, &format!("request='{}'", &fields[1..fields.len() - 1]));
    config.sampling = model.is_some();
    let agent = Agent::builder(model.unwrap_or_else(|| ScriptedModel::new([]))).build();
    let server = Server::connect(config, host).await.unwrap();
    assert_eq!(call_in(&agent, &Run::default(), &server, "s_t", json!({})).await, said("done"));
    let mut answer: Value = serde_json::from_str(&read(&dir, "answer")).unwrap();
    answer.get("result").cloned().unwrap_or_else(|| answer["error"]["code"].take())
}

#[tokio::test]
async fn a_server_gets_its_own_variables_and_no_provider_keys() {
    let (config, _dir) = script(r#"say "$CONFIGURED ${ANTHROPIC_API_KEY-unset}""#, "");
    assert_eq!(call(&connect(config).await, "s_t", json!({})).await, said("yes unset"));
}

#[tokio::test]
async fn banners_and_a_flood_on_stderr_are_passed_over() {
    let (config, _dir) = script("echo '{broken'; say ok", "echo Welcome; yes | head -n 200000 >&2");
    assert_eq!(call(&connect(config).await, "s_t", json!({})).await, said("ok"));
}

#[tokio::test]
async fn a_missing_program_is_named() {
    let (mut config, dir) = script("", "");
    let Transport::Stdio(program) = &mut config.transport else { panic!() };
    program.command = "no-such-server".into();
    let cause = format!(
        "cannot run `no-such-server` in {}: No such file or directory (os error 2)",
        dir.path().display()
    );
    assert_eq!(connect_error(config, host()).await, format!("MCP server `s` cannot be started: {cause}"));
}

#[tokio::test]
async fn a_server_that_dies_at_start_is_quoted() {
    let (config, _dir) = script("", "echo 'TOKEN is not set' >&2; exit 3");
    let expected =
        "MCP server `s` closed the connection: exit status: 3; its stderr ends with: TOKEN is not set";
    assert_eq!(connect_error(config, host()).await, expected);
}

#[tokio::test]
async fn a_server_that_never_answers_is_given_up_and_ended() {
    let (mut config, dir) = script("", "echo $$ >pid; exec sleep 600");
    config.startup_timeout = Duration::from_millis(100);
    assert_eq!(connect_error(config, host()).await, "MCP server `s` did not answer within 100ms");
    assert!(!read(&dir, "pid").lines().any(is_running));
}

#[tokio::test]
async fn a_call_fails_when_its_server_exits_and_the_next_one_restarts_it() {
    let (config, _dir) = script("[ -e crashed ] || { : >crashed; sleep 600 & exit 7; }; say back", "");
    let server = connect(config).await;
    let failed = call(&server, "s_t", json!({})).await;
    assert_eq!(failed, Err("MCP server `s` closed the connection: exit status: 7".into()));
    assert!(!server.is_connected());
    assert_eq!(call(&server, "s_t", json!({})).await, said("back"));
}

#[tokio::test]
async fn an_unanswered_call_times_out_and_is_cancelled() {
    let (config, dir) = script("", "");
    let server = connect(config).await;
    tokio::time::pause();
    assert_eq!(
        call(&server, "s_t", json!({})).await,
        Err("MCP server `s` did not answer within 300s".into())
    );
    tokio::time::resume();
    until(|| read(&dir, "received").contains("notifications/cancelled")).await;
}

#[tokio::test]
async fn a_dropped_call_is_cancelled() {
    let (config, dir) = script("", "");
    let server = connect(config).await;
    tokio::select! {
        outcome = call(&server, "s_t", json!({})) => panic!("{outcome:?}"),
        () = until(|| read(&dir, "received").contains("tools/call")) => {}
    }
    until(|| read(&dir, "received").contains(r#""notifications/cancelled","params":{"requestId":2}"#)).await;
}

#[tokio::test]
async fn an_endless_line_is_refused() {
    let (config, _dir) = script("head -c 70000000 /dev/zero", "");
    let refused = call(&connect(config).await, "s_t", json!({})).await;
    assert_eq!(refused, Err("MCP server `s` sent more than 64 MiB at once".into()));
}

#[tokio::test]
async fn shutdown_fails_calls_and_ends_a_group_that_ignores_signals() {
    let (config, dir) = script("sleep 600 & printf '%s\\n' $$ $! >pids; wait", "trap '' TERM");
    let server = connect(config).await;
    let (outcome, ()) = tokio::join!(call(&server, "s_t", json!({})), async {
        until(|| read(&dir, "pids").lines().count() == 2).await;
        server.shutdown().await;
    });
    assert_eq!(outcome, Err("MCP server `s` closed the connection: it was shut down".into()));
    until(|| !read(&dir, "pids").lines().any(is_running)).await;
}

#[tokio::test]
async fn dropping_a_server_ends_it() {
    let (config, dir) = script("", "sleep 600 & printf '%s\\n' $$ $! >pids");
    drop(connect(config).await);
    until(|| !read(&dir, "pids").lines().any(is_running)).await;
}

#[tokio::test]
async fn progress_is_shown_for_its_own_call_only() {
    let on_call = r#"token=${line#*\"progressToken\":}; token=${token%%\}*}
        for t in 999 "$token"; do
            send "\"method\":\"notifications/progress\",\"params\":{\"progressToken\":$t,\"progress\":1,\"total\":2,\"message\":\"half\"}"
        done
        send '"id":"q","method":"ping"'; read -r _; say ok"#;
    let ((config, _dir), (run, events)) = (script(on_call, ""), events_run());
    let agent = Agent::builder(ScriptedModel::new([])).build();
    assert_eq!(call_in(&agent, &run, &connect(config).await, "s_t", json!({})).await, said("ok"));
    assert_eq!(*lock(&events), [Event::ToolOutput { tool_use_id: "call".into(), text: "1/2 half\n".into() }]);
}

#[tokio::test]
async fn an_announced_change_is_fetched_once() {
    let on_call = r#"tools='[{"name":"new","inputSchema":{}}]'
        send '"method":"notifications/tools/list_changed"'; send '"id":"q","method":"ping"'; read -r _; say ok"#;
    let (config, _dir) = script(on_call, "");
    let server = connect(config).await;
    assert_eq!(server.refresh().await, Ok(false));
    call(&server, "s_t", json!({})).await.unwrap();
    assert_eq!([server.refresh().await, server.refresh().await], [Ok(true), Ok(false)]);
    assert_eq!(names(&[server]), ["s_new"]);
}

#[tokio::test]
async fn pings_and_roots_are_answered() {
    assert_eq!(answer(json!({"method": "ping"}), host(), None).await, json!({}));
    let host = Host { roots: vec!["/my work".into()], ..host() };
    let roots = answer(json!({"method": "roots/list"}), host, None).await;
    assert_eq!(roots, json!({"roots": [{"uri": "file:///my%20work"}]}));
}

#[tokio::test]
async fn sampling_is_refused_unless_configured_and_keeps_to_its_limit() {
    let messages = json!([{"role": "user", "content": {"type": "text", "text": "Count"}}]);
    let params = json!({"messages": messages, "systemPrompt": "Be brief", "maxTokens": 2});
    let request = json!({"method": "sampling/createMessage", "params": params});
    assert_eq!(answer(request.clone(), host(), None).await, -32601);

    let model = ScriptedModel::new([Step::text("one two three")]);
    let sampled = answer(request, host(), Some(model.clone())).await;
    assert_eq!(
        (&sampled["content"]["text"], &sampled["stopReason"]),
        (&json!("one two "), &json!("maxTokens"))
    );
    let seen = &model.requests()[0];
    assert_eq!(
        (seen.system.as_str(), seen.messages.len(), seen.messages[0].text()),
        ("Be brief", 1, "Count".into())
    );
}

/// Accepts everything, and gives a name.
#[derive(Default)]
pub(crate) struct Person(Mutex<Vec<Question>>);

#[async_trait]
impl Elicitor for Person {
    async fn elicit(&self, _: &str, question: Question) -> Answer {
        lock(&self.0).push(question);
        Answer::Accept([("name".to_owned(), json!("Ada"))].into_iter().collect())
    }
}

#[tokio::test]
async fn questions_reach_the_user_only_where_there_is_one() {
    let fields = json!({"name": {"type": "string"}, "age": {"type": "integer", "default": 36}});
    let schema = json!({"type": "object", "properties": fields});
    let form =
        json!({"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": schema}});
    let visit = |url| json!({"method": "elicitation/create", "params": {"mode": "url", "message": "Go", "url": url, "elicitationId": "1"}});
    assert_eq!(answer(form.clone(), host(), None).await, -32601);

    let person = Arc::new(Person::default());
    let host = Host { elicitor: Some(person.clone()), ..host() };
    let filled = json!({"action": "accept", "content": {"name": "Ada", "age": 36}});
    assert_eq!(answer(form, host.clone(), None).await, filled);
    assert_eq!(answer(visit("https://example.com/"), host.clone(), None).await, json!({"action": "accept"}));
    assert_eq!(answer(visit("file:///notes"), host, None).await, -32602);
    let page = Question::Visit { message: "Go".into(), url: "https://example.com/".parse().unwrap() };
    assert_eq!(*lock(&person.0), [Question::Form { message: "Who?".into(), schema }, page]);
}
