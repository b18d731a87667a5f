//! JSON-RPC 2.0 in both directions.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use strands_core::lock;
use strands_harness::Error;
use strands_harness::config::document;
use tokio::sync::oneshot;

use crate::lines::Output;

pub(crate) const PARSE_ERROR: i32 = -32700;
pub(crate) const INVALID_REQUEST: i32 = -32600;
pub(crate) const METHOD_NOT_FOUND: i32 = -32601;
pub(crate) const INVALID_PARAMS: i32 = -32602;
pub(crate) const INTERNAL_ERROR: i32 = -32603;
pub(crate) const CANCELLED: i32 = -32800;
pub(crate) const NOT_FOUND: i32 = -32002;

/// The error of a response.
pub(crate) struct Fault {
    code: i32,
    error: Error,
}

/// The other side of the connection.
pub(crate) struct Client {
    output: Output,
    /// As `initialize` gave them.
    pub(crate) capabilities: OnceLock<Value>,
    pub(crate) warn: fn(&str),
    waiting: Mutex<HashMap<u64, oneshot::Sender<Option<Value>>>>,
    next_id: AtomicU64,
}

impl Fault {
    pub(crate) fn new(code: i32, message: impl Display) -> Self {
        Self { code, error: Error::new(message) }
    }

    pub(crate) fn invalid(error: Error) -> Self {
        Self { code: INVALID_PARAMS, error }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { code: INTERNAL_ERROR, error }
    }
}

/// Reads a request's parameters, naming the field that does not fit.
pub(crate) fn parse<T: DeserializeOwned>(params: &Value) -> Result<T, Fault> {
    document::parse(params).map_err(|cause| Fault::new(INVALID_PARAMS, cause.trim_start_matches(".: ")))
}

/// `object` without its null members, which stand for what is unknown.
pub(crate) fn known(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
    object
}

impl Client {
    pub(crate) fn new(output: Output, warn: fn(&str)) -> Self {
        Self {
            output,
            capabilities: OnceLock::new(),
            warn,
            waiting: Mutex::default(),
            next_id: AtomicU64::new(1),
        }
    }

    /// Whether it offers the capability at this JSON pointer.
    pub(crate) fn offers(&self, capability: &str) -> bool {
        let value = self.capabilities.get().and_then(|all| all.pointer(capability));
        value.is_some_and(|value| value == true || value.is_object())
    }

    pub(crate) fn respond(&self, id: &Value, outcome: Result<Value, Fault>) {
        let (key, body) = match outcome {
            Ok(result) => ("result", result),
            Err(Fault { code, error: Error { message, hint } }) => {
                let data = hint.map(|hint| json!({"hint": hint}));
                ("error", known(json!({"code": code, "message": message, "data": data})))
            }
        };
        self.output.send(&json!({"jsonrpc": "2.0", "id": id, key: body}));
    }

    pub(crate) fn update(&self, session_id: &str, update: Value) {
        let mut message =
            json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": session_id}});
        message["params"]["update"] = update;
        self.output.send(&message);
    }

    /// The result, or `None` if the client answers with an error. Dropping the future withdraws the request.
    pub(crate) async fn ask(&self, method: &str, params: Value) -> Option<Value> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, answer) = oneshot::channel();
        lock(&self.waiting).insert(id, sender);
        let _open = OpenRequest { client: self, id };
        self.output.send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        answer.await.ok().flatten()
    }

    /// Takes a response. One that nothing waits for is dropped.
    pub(crate) fn answered(&self, mut response: Value) {
        if let Some(waiting) = response["id"].as_u64().and_then(|id| lock(&self.waiting).remove(&id)) {
            let _ = waiting.send(response.get_mut("result").map(Value::take));
        }
    }
}

struct OpenRequest<'a> {
    client: &'a Client,
    id: u64,
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        if lock(&self.client.waiting).remove(&self.id).is_some() {
            let params = json!({"requestId": self.id});
            self.client
                .output
                .send(&json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": params}));
        }
    }
}
