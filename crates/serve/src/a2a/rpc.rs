//! The server's methods.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use strands_core::text::clip;
use strands_core::{Message, Start};

use super::task::Task;
use super::tasks::{self, Watched};
use super::wire::{Method, Part, TaskState, Version, id_in, items};
use crate::agentcore::session_id;
use crate::http::{event_stream, header_text, push_event, read_json, status_of, trace_context, with_status};
use crate::server::Shared;
use crate::session::{RESPONSE, check_answers, key_of, parse, read_response, start_of};
use crate::{Fault, new_id};

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const INTERNAL_ERROR: i32 = -32603;
const TASK_NOT_FOUND: i32 = -32001;
const NOT_CANCELABLE: i32 = -32002;
const NO_PUSH: i32 = -32003;
const UNSUPPORTED: i32 = -32004;
const UNKNOWN_VERSION: i32 = -32009;
const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 100;

struct RpcError {
    code: i32,
    message: String,
    status: StatusCode,
}

struct Call<'a> {
    server: &'a Arc<Shared>,
    headers: &'a HeaderMap,
    version: Version,
    id: &'a Value,
    params: &'a Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    page_size: Option<usize>,
    #[serde(default)]
    page_token: String,
    status_timestamp_after: Option<String>,
    #[serde(default)]
    include_artifacts: bool,
}

pub(crate) async fn rpc(State(server): State<Arc<Shared>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let request = match read_json(body, server.options.max_body_bytes).await {
        Ok(Ok(request)) => request,
        Ok(Err(cause)) => return error(PARSE_ERROR, format!("invalid JSON: {cause}")).respond(&Value::Null),
        Err(refused) => return *refused,
    };
    dispatch(&server, &head.headers, &request).await.unwrap_or_else(|error| error.respond(&request["id"]))
}

async fn dispatch(server: &Arc<Shared>, headers: &HeaderMap, request: &Value) -> Result<Response, RpcError> {
    let Some(name) = request["method"].as_str().filter(|_| request["jsonrpc"] == "2.0") else {
        return Err(error(INVALID_REQUEST, "the body must be one JSON-RPC 2.0 request"));
    };
    if let Some(wanted) = header_text(headers, "a2a-version").filter(|wanted| !wanted.is_empty())
        && Version::parse(wanted).is_none()
    {
        return Err(error(UNKNOWN_VERSION, format!("A2A {} is not 0.3 or 1.0", clip(wanted, 20))));
    }
    let (method, version) = Method::parse(name).ok_or_else(|| match name {
        _ if name.contains("ushNotificationConfig") => no_push(),
        _ if name.contains("Extended") => error(UNSUPPORTED, "there is no extended card"),
        _ => error(METHOD_NOT_FOUND, format!("there is no method `{}`", clip(name, 80))),
    })?;
    let call = Call { server, headers, version, id: &request["id"], params: &request["params"] };
    let configuration = &call.params["configuration"];
    let length = configuration.get("historyLength").unwrap_or(&call.params["historyLength"]);
    let history: Option<usize> = parse("`historyLength`", length)?;
    let result = match method {
        Method::Stream => return Ok(call.stream(call.send().await?, history)),
        Method::Subscribe => {
            let watched = call.named_task().await?.here()?;
            let state = watched.now().state;
            if version == Version::V1_0 && !state.is_running() && !state.is_paused() {
                return Err(error(UNSUPPORTED, "the task has ended"));
            }
            return Ok(call.stream(watched, history));
        }
        Method::Send => {
            let watched = call.send().await?;
            let at_once = configuration["returnImmediately"] == true || configuration["blocking"] == false;
            let task = if at_once { watched.now() } else { watched.settled().await };
            version.result("task", task.show(version, history, true))
        }
        Method::Get => call.named_task().await?.now().show(version, history, true),
        Method::Cancel => call.cancel().await?.show(version, history, true),
        Method::List => call.list(history).await?,
    };
    Ok(with_status(StatusCode::OK, success(call.id, result)))
}

impl Call<'_> {
    async fn send(&self) -> Result<Watched, RpcError> {
        let (message, configuration) = (&self.params["message"], &self.params["configuration"]);
        if !configuration[self.version.pick("pushNotificationConfig", "taskPushNotificationConfig")].is_null()
        {
            return Err(no_push());
        }
        let Some(message_id) = id_in(message, "messageId") else {
            return Err(error(INVALID_PARAMS, "`message` needs a `messageId` and `parts`"));
        };
        let (mut start, text) = read_parts(&message["parts"])?;
        let context: Option<&str> = parse("`contextId`", &message["contextId"])?;
        let context = context.filter(|id| !id.is_empty());
        let mut task = match id_in(message, "taskId") {
            Some(id) => self.find(id).await?.now(),
            None => self.task_in(context, &start).await?,
        };
        if context.is_some_and(|context| context != task.context_id) {
            return Err(error(INVALID_PARAMS, "the task belongs to another context"));
        }
        match task.state {
            TaskState::Submitted => {}
            TaskState::InputRequired => start = Start::Answers(answers_in(start, &task)?),
            TaskState::Working => return Err(error(UNSUPPORTED, "the task is still running")),
            _ => return Err(error(UNSUPPORTED, "the task has ended; send its `contextId` alone to go on")),
        }
        task.history.push((message_id.to_owned(), text));
        Ok(tasks::run(self.server, task, Some(start), trace_context(self.headers)).await?)
    }

    /// A new task or, for answers, the context's paused one.
    async fn task_in(&self, context: Option<&str>, start: &Start) -> Result<Task, RpcError> {
        let context = context.or(session_id(self.headers)?).map_or_else(new_id, str::to_owned);
        let key = key_of(&context)?;
        if matches!(start, Start::Input(_)) {
            return Ok(Task::new(&key, &context));
        }
        let paused = self.server.tasks.list(&key).await?.into_iter().find(|task| task.state.is_paused());
        paused.ok_or_else(|| error(INVALID_PARAMS, "no task of this context waits for an answer"))
    }

    async fn cancel(&self) -> Result<Task, RpcError> {
        let watched = self.named_task().await?.here()?;
        let was_running = watched.now().state.is_running();
        watched.cancel.cancel();
        let mut task = watched.settled().await;
        let was_paused = task.state.is_paused();
        if was_paused {
            task = tasks::run(self.server, task, None, None).await?.settled().await;
        }
        if task.state == TaskState::Canceled && (was_running || was_paused) {
            Ok(task)
        } else {
            Err(error(NOT_CANCELABLE, "the task has ended"))
        }
    }

    async fn list(&self, history: Option<usize>) -> Result<Value, RpcError> {
        // All callers are one to us, so a list of everything would hand out the ids of others' sessions.
        let Some(context) = id_in(self.params, "contextId") else {
            return Err(error(INVALID_PARAMS, "tasks are listed only by `contextId`"));
        };
        let listing: Listing = parse("listing", self.params)?;
        let invalid = |field: &str| error(INVALID_PARAMS, format!("invalid `{field}`"));
        let size = listing.page_size.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE);
        let from: usize = match listing.page_token.as_str() {
            "" => 0,
            token => token.parse().map_err(|_| invalid("pageToken"))?,
        };
        let after = listing.status_timestamp_after.map(|time| time.parse::<jiff::Timestamp>()).transpose();
        let after = after.map_err(|_| invalid("statusTimestampAfter"))?.map(|time| format!("{time:.6}"));
        let state = match &self.params["status"] {
            state if state.is_null() || *state == "TASK_STATE_UNSPECIFIED" => None,
            state => Some(TaskState::parse(state).ok_or_else(|| invalid("status"))?),
        };
        let mut tasks = self.server.tasks.list(&key_of(context)?).await?;
        tasks.retain(|task| {
            state.is_none_or(|state| state == task.state)
                && after.as_ref().is_none_or(|after| task.timestamp >= *after)
        });
        let show = |task: &Task| task.show(self.version, history, listing.include_artifacts);
        let page: Value = tasks.iter().skip(from).take(size).map(show).collect();
        let next = Some(from.saturating_add(size)).filter(|&next| next < tasks.len());
        let next = next.map(|next| next.to_string()).unwrap_or_default();
        Ok(json!({"tasks": page, "nextPageToken": next, "pageSize": size, "totalSize": tasks.len()}))
    }

    async fn named_task(&self) -> Result<Watched, RpcError> {
        let id =
            id_in(self.params, "id").ok_or_else(|| error(INVALID_PARAMS, "the task's `id` is missing"))?;
        self.find(id).await
    }

    async fn find(&self, id: &str) -> Result<Watched, RpcError> {
        let found = self.server.tasks.find(id).await?;
        found.ok_or_else(|| error(TASK_NOT_FOUND, format!("there is no task `{}`", clip(id, 120))))
    }

    /// The task as it is, then what is added to its answer, then how it ended.
    fn stream(&self, watched: Watched, history: Option<usize>) -> Response {
        let (version, id, mut receiver) = (self.version, self.id.clone(), watched.task);
        let mut first = Vec::new();
        let (shown, cursor) = {
            let task = receiver.borrow();
            (task.show(version, history, true), Cursor { draft: task.draft, sent: task.answer.len() })
        };
        push_event(&mut first, &success(&id, version.result("task", shown)));
        receiver.mark_changed();
        let rest = stream::unfold(Some((receiver, id, cursor)), move |state| async move {
            let (mut receiver, id, mut cursor) = state?;
            loop {
                let is_abandoned = receiver.changed().await.is_err();
                let (updates, is_running) = {
                    let task = receiver.borrow_and_update();
                    (cursor.advance(&task, version), task.state.is_running() && !is_abandoned)
                };
                let mut bytes = Vec::new();
                updates.into_iter().for_each(|update| push_event(&mut bytes, &success(&id, update)));
                if !is_running || !bytes.is_empty() {
                    return Some((bytes, is_running.then_some((receiver, id, cursor))));
                }
            }
        });
        event_stream(stream::iter([first]).chain(rest))
    }
}

/// How much of a task's answer one client has.
struct Cursor {
    draft: u32,
    sent: usize,
}

impl Cursor {
    fn advance(&mut self, task: &Task, version: Version) -> Vec<Value> {
        let from = if self.draft == task.draft { self.sent } else { 0 };
        let (mut updates, has_ended) = (Vec::new(), !task.state.is_running());
        if task.answer.len() > from || has_ended && self.sent > 0 {
            updates.push(task.artifact_update(version, from));
            *self = Self { draft: task.draft, sent: task.answer.len() };
        }
        if has_ended {
            updates.push(task.status_update(version));
        }
        updates
    }
}

/// Also gives the message in words, for the task's history.
fn read_parts(parts: &Value) -> Result<(Start, String), Fault> {
    let (mut blocks, mut answers, mut words) = (Vec::new(), Vec::new(), Vec::new());
    for part in items(parts) {
        let part = Part::parse(part).ok_or(Fault::Invalid("a part needs text, data or a file".into()))?;
        words.push(part.to_text());
        match part {
            Part::Data(data) if data.get(RESPONSE).is_some() => answers.push(read_response(&data[RESPONSE])?),
            part => blocks.push(part.to_block()?),
        }
    }
    Ok((start_of(blocks, answers)?, words.join("\n")))
}

/// A client that knows nothing of interrupts answers in words, which is clear if only one is open.
fn answers_in(start: Start, task: &Task) -> Result<Vec<(String, Value)>, RpcError> {
    let answers = match (start, &task.interrupts[..]) {
        (Start::Answers(answers), _) => answers,
        (Start::Input(blocks), [only])
            if blocks.iter().all(|it| matches!(it, strands_core::Block::Text(_))) =>
        {
            vec![(only.id.clone(), Message::user(blocks).text().into())]
        }
        _ => return Err(error(INVALID_PARAMS, format!("the task waits for `{RESPONSE}` data parts"))),
    };
    check_answers(&answers, &task.interrupts).map_err(|fault| error(INVALID_PARAMS, fault.to_string()))?;
    Ok(answers)
}

fn success(id: &Value, result: Value) -> Value {
    Value::from_iter([("jsonrpc", "2.0".into()), ("id", id.clone()), ("result", result)])
}

fn error(code: i32, message: impl Into<String>) -> RpcError {
    RpcError { code, message: message.into(), status: StatusCode::OK }
}

fn no_push() -> RpcError {
    error(NO_PUSH, "push notifications are not supported")
}

impl RpcError {
    fn respond(self, id: &Value) -> Response {
        let error = json!({"code": self.code, "message": self.message});
        with_status(self.status, json!({"jsonrpc": "2.0", "id": id, "error": error}))
    }
}

impl From<Fault> for RpcError {
    /// Overload shows in the HTTP status too, which is what balancers and retry policies read.
    fn from(fault: Fault) -> Self {
        let (code, status) = match fault {
            Fault::Invalid(_) => (INVALID_PARAMS, StatusCode::OK),
            Fault::Conflict(_) => (UNSUPPORTED, StatusCode::OK),
            Fault::Failed(_) => (INTERNAL_ERROR, StatusCode::OK),
            Fault::Full | Fault::Draining => (INTERNAL_ERROR, status_of(&fault)),
        };
        Self { code, message: fault.to_string(), status }
    }
}
