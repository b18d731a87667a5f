//! Starts OpenTelemetry, if the variables ask for it.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use regex::{NoExpand, Regex};
use strands_core::text::printable;
use strands_harness::secrets::Secrets;
use strands_harness::{Error, Result, Setup};
use strands_telemetry::{Options, Telemetry};

use crate::console;

const REDACT: &str = "STRANDS_TELEMETRY_REDACT";

/// Sends what is left when it is dropped.
pub(crate) struct Exporting(Option<Telemetry>);

/// Call it while the process has one thread.
pub(crate) fn start(setup: &mut Setup, is_full_screen: bool) -> Result<Option<Exporting>> {
    let env = &setup.host.env;
    if ["OTEL_TRACES_EXPORTER", "OTEL_METRICS_EXPORTER"].iter().all(|name| env.get(name).is_none()) {
        return Ok(None);
    }
    // The SDK reads the process's variables, and these may come from a file.
    for (name, value) in env.iter().filter(|(name, _)| name.starts_with("OTEL_")) {
        if name.contains(['=', '\0']) || value.contains('\0') {
            return Err(Error::new(format!("{name} holds a character that a variable cannot")));
        }
        // SAFETY: the process has no other thread yet.
        unsafe { std::env::set_var(name, value) };
    }
    let pattern = env.get(REDACT).map(Regex::new).transpose();
    let pattern =
        pattern.map_err(|error| Error::new(format!("{REDACT} is not a regular expression: {error}")))?;
    let secrets = Secrets::new(setup);
    let redact = move |text: &str| match (&pattern, secrets.mask(text)) {
        (Some(pattern), masked) => pattern.replace_all(&masked, NoExpand("[REDACTED]")).into_owned(),
        (None, masked) => masked.into_owned(),
    };
    let can_write = !(is_full_screen && io::stderr().is_terminal());
    let options = Options {
        redact: Some(Arc::new(redact)),
        console: can_write.then_some(|line| drop(writeln!(io::stderr().lock(), "{}", printable(line)))),
        warn: can_write.then_some(console::warn),
    };
    let telemetry = Telemetry::start(env, options).map_err(Error::new)?;
    setup.parts.tracer = telemetry.as_ref().map(Telemetry::tracer);
    if telemetry.is_some() && setup.parts.backend.is_some() {
        setup.options.warnings.push("an agent that runs in another program is not traced by this one".into());
    }
    Ok(Some(Exporting(telemetry)))
}

impl Drop for Exporting {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(Telemetry::shutdown) {
            console::warn(&error.to_string());
        }
    }
}
