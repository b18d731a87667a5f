//! The Node addon: [`strands_shell::embed`] for JavaScript.
//!
//! Outcomes are arrays: `["done", value]` or `["error", error]`. A function that takes a listener works on
//! another thread, and returns only whether it could start.

mod convert;
mod listener;

use std::sync::Arc;

use convert::Js;
use listener::{Callback, Listener, outcome};
use napi::bindgen_prelude::External;
use napi_derive::napi;
use strands_shell::Output;
use strands_shell::embed::{self, Handle, Job, Object, Style, Value};

/// Without a listener it works on this thread, which is right when no host file is read.
#[napi(catch_unwind)]
pub fn open(options: Js, listener: Option<Callback>) -> Js {
    let open =
        move || Handle::open(&options.0, Style::Camel).map(|shell| Value::Object(Object::Shell(shell)));
    outcome(match listener.map(Listener::new) {
        None => open(),
        Some(listener) => embed::spawn(move || listener.finish(open())).map(|()| Value::Null),
    })
}

/// Without a listener it works on this thread, which is only for methods that never wait.
#[napi(catch_unwind)]
pub fn call(object: &External<Object>, method: String, arguments: Vec<Js>, listener: Option<Callback>) -> Js {
    let (target, arguments): (Object, Vec<_>) =
        ((**object).clone(), arguments.into_iter().map(|it| it.0).collect());
    let call = move || target.call(&method, &arguments, &|| false);
    let Some(listener) = listener.map(Listener::new) else { return outcome(call()) };
    let work = move || listener.finish(call());
    let started = if let Object::Shell(shell) = &**object { shell.submit(work) } else { embed::spawn(work) };
    outcome(started.map(|()| Value::Null))
}

/// Gives the job, to cancel it by.
#[napi(catch_unwind)]
pub fn run(
    shell: &External<Object>,
    command: Js,
    stdin: Js,
    timeout: Js,
    as_bytes: bool,
    streams: bool,
    listener: Callback,
) -> napi::Result<Js> {
    let Object::Shell(shell) = &**shell else { return Err(napi::Error::from_reason("not a shell")) };
    Ok(outcome(Job::new(shell, &command.0, &stdin.0, &timeout.0).and_then(|job| {
        let (listener, started) = (Arc::new(Listener::new(listener).streaming(streams)), job.clone());
        shell.submit(move || {
            listener.finish(started.run(listener.clone()).map(|it| describe(it, as_bytes)))
        })?;
        Ok(Value::Object(Object::Job(job)))
    })))
}

/// The `strands-shell` command.
#[napi(catch_unwind)]
pub fn command_line(arguments: Vec<String>) -> u32 {
    strands_shell::cli::main(arguments.into_iter().map(Into::into)).into()
}

fn describe(output: Output, as_bytes: bool) -> Value {
    let stream = |bytes: Vec<u8>| if as_bytes { Value::Bytes(bytes.into()) } else { Value::text(bytes) };
    let status = Value::Integer(output.status.into());
    let mut fields =
        vec![("status", status), ("stdout", stream(output.stdout)), ("stderr", stream(output.stderr))];
    fields.extend(
        output.limit.map(|it| ("limit", Value::Text(Style::Camel.name(embed::limit_name(it)).into()))),
    );
    Value::Record(fields)
}
