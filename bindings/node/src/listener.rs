//! The JavaScript function that hears about one call, in order, on the event loop.

use std::sync::Arc;

use napi::Status;
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode, UnknownReturnValue};
use strands_shell::embed::{self, Command, Host, Object, Value};

use crate::convert::Js;

/// It keeps the process alive until it is dropped. A run waits while 64 events are unheard.
pub type Callback = ThreadsafeFunction<Js, UnknownReturnValue, Js, Status, false, false, 64>;

pub(crate) struct Listener {
    callback: Callback,
    streams: bool,
}

pub(crate) fn outcome(result: embed::Result<Value>) -> Js {
    Js(Value::List(match result {
        Ok(value) => vec!["done".into(), value],
        Err(error) => vec!["error".into(), error.into()],
    }))
}

impl Listener {
    pub(crate) fn new(callback: Callback) -> Self {
        Self { callback, streams: false }
    }

    pub(crate) fn streaming(self, streams: bool) -> Self {
        Self { streams, ..self }
    }

    pub(crate) fn finish(&self, result: embed::Result<Value>) {
        self.send(outcome(result));
    }

    /// It fails only once Node is shutting down, when nobody is left to tell.
    fn send(&self, event: Js) {
        self.callback.call(event, ThreadsafeFunctionCallMode::Blocking);
    }
}

impl Host for Listener {
    fn streams(&self) -> bool {
        self.streams
    }

    fn output(&self, channel: &'static str, bytes: &[u8]) {
        self.send(Js(Value::List(vec![
            "output".into(),
            channel.into(),
            Value::Bytes(bytes.to_vec().into()),
        ])));
    }

    fn command(&self, command: Arc<Command>, call: Value) {
        self.send(Js(Value::List(vec!["command".into(), Value::Object(Object::Command(command)), call])));
    }

    /// A worker thread that is terminated takes its runs with it.
    fn is_interrupted(&self) -> bool {
        self.callback.aborted()
    }
}
