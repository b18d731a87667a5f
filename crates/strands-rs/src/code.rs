//! Code mode: the model's Python runs in a worker, which is a second process of the same program.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use strands_core::Tool;
use strands_tools::CodeOptions;

use crate::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(900);
pub(crate) const HINT: &str = "call `strands_rs::enable_code_mode()` first thing in `main`";

static ENABLED: AtomicBool = AtomicBool::new(false);

/// Lets this program serve as its own worker for code mode. Call it first thing in `main`.
///
/// In a worker it never returns, so the rest of `main` does not run a second time.
pub fn enable_code_mode() {
    strands_tools::run_code_worker_if_asked();
    ENABLED.store(true, Ordering::Relaxed);
}

pub(crate) fn is_enabled() -> bool {
    ENABLED.load(Ordering::Relaxed)
}

pub(crate) fn tool() -> Result<impl Tool + 'static> {
    if !is_enabled() {
        return Err(Error::invalid("code mode needs this program as its worker", HINT));
    }
    let worker = std::env::current_exe().map_err(|error| Error::Invalid {
        message: format!("cannot find this program: {error}"),
        hint: None,
    })?;
    Ok(strands_tools::programmatic_tool_caller(CodeOptions {
        allowed_tools: None,
        timeout: Some(TIMEOUT),
        worker,
    }))
}
