//! The Python code that waits for a call: its callbacks and its signal handlers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use strands_shell::embed::{self, Command, Host, Value};

use crate::convert::{exception, to_python};
use crate::{Object, callback};

/// Looking for signals takes the GIL, which a busy thread gives up only after 5 ms.
const SIGNAL_INTERVAL_MS: u64 = 50;

pub(crate) struct Caller {
    on_output: Option<Py<PyAny>>,
    on_command: Option<Py<PyAny>>,
    /// The first exception from a callback or a signal handler. It ends the call.
    raised: OnceLock<PyErr>,
    start: Instant,
    signals_due_ms: AtomicU64,
}

impl Caller {
    pub(crate) fn new(on_output: Option<Py<PyAny>>, on_command: Option<Py<PyAny>>) -> Self {
        let (start, signals_due_ms) = (Instant::now(), SIGNAL_INTERVAL_MS.into());
        Self { on_output, on_command, raised: OnceLock::new(), start, signals_due_ms }
    }

    /// Runs signal handlers now and then, which is how Ctrl-C gets through.
    pub(crate) fn has_raised(&self) -> bool {
        let elapsed = self.start.elapsed().as_millis() as u64;
        if elapsed >= self.signals_due_ms.load(Relaxed) {
            self.signals_due_ms.store(elapsed + SIGNAL_INTERVAL_MS, Relaxed);
            self.attempt(|py| py.check_signals());
        }
        self.raised.get().is_some()
    }

    pub(crate) fn conclude<T>(&self, py: Python, result: embed::Result<T>) -> PyResult<T> {
        match self.raised.get() {
            Some(raised) => Err(raised.clone_ref(py)),
            None => result.map_err(|error| exception(py, error)),
        }
    }

    fn attempt(&self, body: impl FnOnce(Python) -> PyResult<()>) {
        if self.raised.get().is_none()
            && let Some(Err(raised)) = Python::try_attach(body)
        {
            self.raised.set(raised).ok();
        }
    }
}

impl Host for Caller {
    fn streams(&self) -> bool {
        self.on_output.is_some()
    }

    fn output(&self, channel: &'static str, bytes: &[u8]) {
        let Some(function) = &self.on_output else { return };
        self.attempt(|py| callback::call(function.bind(py), (channel, PyBytes::new(py, bytes))).map(drop));
    }

    fn command(&self, command: Arc<Command>, call: Value) {
        let Some(function) = &self.on_command else { return };
        let command = Object(embed::Object::Command(command));
        self.attempt(|py| callback::call(function.bind(py), (command, to_python(py, call)?)).map(drop));
    }

    fn is_interrupted(&self) -> bool {
        self.has_raised()
    }
}
