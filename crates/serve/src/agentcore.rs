//! The contract of the Bedrock AgentCore runtime: `POST /invocations` and `GET /ping`.

use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use futures_util::stream;
use serde_json::{Value, json};
use strands_core::{Block, CancellationToken, Event, Start, lock};
use tokio::sync::Notify;

use crate::http::{
    EVENT_STREAM, SESSION_HEADER, event_stream, header_text, push_event, read_json, refusal, status_of,
    trace_context, with_status,
};
use crate::server::Shared;
use crate::session::{RESPONSE, key_of, parse, read_response, show_interrupts, start_of};
use crate::{Ending, Fault, Turn, a2a};

/// A client that is this far behind has its turn cancelled.
const MAX_UNREAD_BYTES: usize = 4 << 20;

/// The events that a client has yet to read.
#[derive(Default)]
struct Outbox {
    unread: Mutex<Unread>,
    news: Notify,
}

#[derive(Default)]
struct Unread {
    bytes: Vec<u8>,
    has_overflowed: bool,
}

pub(crate) async fn ping(State(server): State<Arc<Shared>>) -> Response {
    let (is_busy, since) = server.pool.activity();
    let (code, status) = match (server.pool.is_draining(), is_busy) {
        (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "Draining"),
        (_, true) => (StatusCode::OK, "HealthyBusy"),
        _ => (StatusCode::OK, "Healthy"),
    };
    let since = since.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    with_status(code, json!({"status": status, "time_of_last_update": since}))
}

pub(crate) async fn invocations(State(server): State<Arc<Shared>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let payload = match read_json(body, server.options.max_body_bytes).await {
        Ok(Ok(payload)) => payload,
        Ok(Err(error)) => {
            let body = json!({"error": "Invalid JSON", "details": error.to_string()});
            return with_status(StatusCode::BAD_REQUEST, body);
        }
        Err(refused) => return *refused,
    };
    let answered = invoke(&server, &head.headers, payload).await;
    answered.unwrap_or_else(|fault| refusal(status_of(&fault), &fault.to_string()))
}

/// The session that the runtime's header names.
pub(crate) fn session_id(headers: &HeaderMap) -> Result<Option<&str>, Fault> {
    match header_text(headers, SESSION_HEADER) {
        None if headers.contains_key(SESSION_HEADER) => {
            Err(Fault::Invalid("the session id is not UTF-8".into()))
        }
        id => Ok(id),
    }
}

async fn invoke(server: &Arc<Shared>, headers: &HeaderMap, payload: Value) -> Result<Response, Fault> {
    let key = session_id(headers)?.map(key_of).transpose()?;
    let streams = parse::<Option<bool>>("`stream`", &payload["stream"])?
        .unwrap_or_else(|| header_text(headers, "accept").is_some_and(|types| types.contains(EVENT_STREAM)));
    let (start, trace) = (read_prompt(payload)?, trace_context(headers));
    let cancel = server.pool.halt.child_token();
    // Nobody else can fetch the answer, so the turn ends when its client goes.
    let guard = cancel.clone().drop_guard();
    if !streams {
        let ended = a2a::submit(server, key, Turn { start, events: Arc::new(|_| {}), cancel, trace }).await?;
        return Ok(with_status(StatusCode::OK, result(ended.await?)));
    }

    let outbox = Arc::new(Outbox::default());
    let (writer, stop) = (outbox.clone(), cancel.clone());
    let events = Arc::new(move |event: Event| writer.push(&event, &stop));
    let ended = a2a::submit(server, key, Turn { start, events, cancel, trace }).await?;
    Ok(event_stream(stream::unfold(Some((outbox, ended, guard)), |state| async move {
        let (outbox, mut ended, guard) = state?;
        loop {
            let ending = tokio::select! {
                biased;
                ending = &mut ended => Some(ending),
                () = outbox.news.notified() => None,
            };
            let (mut bytes, has_overflowed) = outbox.take();
            match ending {
                None if bytes.is_empty() => continue,
                None => return Some((bytes, Some((outbox, ended, guard)))),
                Some(_) if has_overflowed => {
                    let fault = Fault::Failed("the turn was cancelled: its events were not read".into());
                    push_event(&mut bytes, &failure(&fault));
                }
                Some(Ok(ending)) => push_event(&mut bytes, &result(ending)),
                Some(Err(fault)) => push_event(&mut bytes, &failure(&fault)),
            }
            return Some((bytes, None));
        }
    })))
}

fn read_prompt(payload: Value) -> Result<Start, Fault> {
    let (mut blocks, mut answers) = (Vec::new(), Vec::new());
    match payload.get("prompt").unwrap_or(&payload["input"]["prompt"]) {
        Value::String(text) => blocks.push(Block::Text(text.clone())),
        Value::Array(items) => {
            for item in items {
                if let Some(response) = item.get(RESPONSE) {
                    answers.push(read_response(response)?);
                } else if ["text", "image", "document"].iter().any(|kind| item.get(kind).is_some()) {
                    blocks.push(parse("block", item)?);
                } else {
                    let cause = format!("a block must be `text`, `image`, `document` or `{RESPONSE}`");
                    return Err(Fault::Invalid(cause));
                }
            }
        }
        _ => return Err(Fault::Invalid("the body needs a `prompt`: text, or a list of blocks".into())),
    }
    start_of(blocks, answers)
}

fn result(Ending { text, stop_reason, interrupts, spend }: Ending) -> Value {
    let mut body = json!({"type": "result", "result": text, "stopReason": stop_reason, "usage": spend.usage});
    if let Some(cost) = spend.cost {
        body["cost"] = cost.into();
    }
    if !interrupts.is_empty() {
        body["interrupts"] = show_interrupts(&interrupts);
    }
    body
}

fn failure(fault: &Fault) -> Value {
    let (kind, cause) = (status_of(fault).canonical_reason(), fault.to_string());
    json!({"type": "error", "error": cause, "error_type": kind, "message": cause})
}

impl Outbox {
    fn push(&self, event: &Event, cancel: &CancellationToken) {
        // The other events tell of the server's own workings, such as its paths and reminders.
        if !matches!(
            event,
            Event::TextDelta { .. }
                | Event::ReasoningDelta { .. }
                | Event::ReplyDiscarded
                | Event::ToolStarted { .. }
                | Event::ToolFinished { .. }
        ) {
            return;
        }
        let mut unread = lock(&self.unread);
        unread.has_overflowed |= unread.bytes.len() > MAX_UNREAD_BYTES;
        if unread.has_overflowed {
            drop(unread);
            return cancel.cancel();
        }
        push_event(&mut unread.bytes, event);
        self.news.notify_one();
    }

    fn take(&self) -> (Vec<u8>, bool) {
        let mut unread = lock(&self.unread);
        (std::mem::take(&mut unread.bytes), unread.has_overflowed)
    }
}
