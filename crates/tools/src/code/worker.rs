//! The process that runs a script.
//!
//! The interpreter has no way to reach files, the network or the environment. It has a process of its own
//! because running out of memory or stack aborts, and so that it can be stopped at any moment.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{mem, process, thread};

use monty::{FunctionCall, MontyRun, ResolveFutures, RunProgress};
use monty_types::{
    CompileOptions, ExcType, ExtFunctionResult, MontyException, MontyObject, PrintWriter,
    PrintWriterCallback, ResourceLimits, ResourceTracker,
};
use rustix::process::{Resource, Rlimit};
use serde_json::Value;

use super::protocol::{Answer, COMPUTE_SECONDS, Job, MAX_CALLS, MEMORY_BYTES, Report, WORKER_ARGUMENT, line};
use super::values::{to_input, to_python};

/// Printed text is sent in pieces of about this size.
const PRINT_BYTES: usize = 32 * 1024;
const READER_STACK_BYTES: usize = 1 << 20;

type Progress = Result<RunProgress, MontyException>;

/// Serves [`programmatic_tool_caller`](crate::programmatic_tool_caller) and exits, if this process was
/// started for that. Otherwise it returns at once. Call it first in `main`.
pub fn run_code_worker_if_asked() {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == WORKER_ARGUMENT) {
        let outcome = serve().unwrap_or_else(|error| Err(format!("The worker could not start: {error}")));
        send(&Report::Finished(outcome));
        process::exit(0);
    }
}

fn serve() -> io::Result<Result<(), String>> {
    limit_process()?;
    let mut first = String::new();
    io::stdin().read_line(&mut first)?;
    let Job { code, functions } = serde_json::from_str(&first)?;

    let (sender, answers) = mpsc::channel();
    thread::Builder::new().stack_size(READER_STACK_BYTES).spawn(move || {
        let lines = io::stdin().lines().map_while(Result::ok);
        lines.map_while(|line| serde_json::from_str(&line).ok()).for_each(|answer| _ = sender.send(answer));
        // The agent has gone, however it ended, and nobody wants the result.
        process::exit(1);
    })?;

    let mut script = Script {
        functions,
        answers,
        printer: Printer::default(),
        calls: 0,
        uncollected: BTreeMap::new(),
        arrived: HashMap::new(),
    };
    let outcome = script.run(code);
    script.printer.flush();
    Ok(outcome.map_err(|exception| exception.to_string()))
}

/// Backs the interpreter's own limits, which it checks only between operations.
fn limit_process() -> io::Result<()> {
    let lower = |resource, limit: u64| {
        let Rlimit { current, maximum } = rustix::process::getrlimit(resource);
        let current = Some(limit.min(current.unwrap_or(u64::MAX)));
        rustix::process::setrlimit(resource, Rlimit { current, maximum })
    };
    lower(Resource::Core, 0)?;
    lower(Resource::Cpu, COMPUTE_SECONDS + 5)?;
    if cfg!(target_os = "linux") {
        lower(Resource::Data, MEMORY_BYTES as u64)?;
    } else {
        thread::Builder::new().spawn(watch_memory)?;
    }
    Ok(())
}

/// macOS enforces no limit on memory, so there the worker watches its own.
fn watch_memory() {
    loop {
        // SAFETY: `rusage` is plain numbers, and the call only fills it.
        let peak_bytes = unsafe {
            let mut usage = mem::zeroed::<libc::rusage>();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage.ru_maxrss
        };
        if peak_bytes as usize > MEMORY_BYTES {
            let _ = writeln!(io::stderr(), "memory allocation passed the limit");
            process::abort();
        }
        thread::sleep(Duration::from_millis(10));
    }
}

fn send(report: &Report) {
    if io::stdout().write_all(&line(report)).is_err() {
        process::exit(1);
    }
}

struct Script {
    functions: BTreeMap<String, String>,
    answers: Receiver<Answer>,
    printer: Printer,
    calls: usize,
    /// The function of each call whose result the script has not been given.
    uncollected: BTreeMap<u32, String>,
    /// Results that came before the script asked for them.
    arrived: HashMap<u32, Result<Value, String>>,
}

impl Script {
    fn run(&mut self, code: String) -> Result<(), MontyException> {
        let limits = ResourceLimits::default()
            .max_duration(Duration::from_secs(COMPUTE_SECONDS))
            .max_memory(MEMORY_BYTES);
        let program = MontyRun::new(code, "script.py", Vec::new(), CompileOptions::default())?;
        let mut progress = program.start(Vec::new(), ResourceTracker::new(limits), self.print());
        loop {
            progress = match progress? {
                RunProgress::FunctionCall(call) => self.start_call(call),
                RunProgress::ResolveFutures(waiting) => self.resolve(waiting),
                RunProgress::NameLookup(lookup) => {
                    let name = self.functions.contains_key(&lookup.name).then(|| lookup.name.clone());
                    lookup.resume(
                        name.map(|name| MontyObject::Function { name, docstring: None }),
                        self.print(),
                    )
                }
                RunProgress::OsCall(call) => {
                    let why = format!("`{}` is not available here; use a tool", call.function_call.name());
                    call.resume(MontyException::new(ExcType::PermissionError, Some(why)), self.print())
                }
                RunProgress::Complete(_) => return self.finish_calls(),
            };
        }
    }

    /// Sends a call to the agent, which starts it at once. The script goes on until it awaits the result.
    fn start_call(&mut self, mut call: FunctionCall) -> Progress {
        let name = mem::take(&mut call.function_name);
        let Some(tool) = self.functions.get(&name).cloned() else {
            return call.resume(ExtFunctionResult::NotFound(name), self.print());
        };
        let input = if call.args.is_empty() {
            to_input(mem::take(&mut call.kwargs)).map_err(|what| format!("{name}() cannot take {what}"))
        } else {
            Err(format!("{name}() takes keyword arguments only"))
        };
        match input {
            Err(why) => call.resume(MontyException::new(ExcType::TypeError, Some(why)), self.print()),
            Ok(_) if self.calls == MAX_CALLS => {
                let why = format!("a script may make at most {MAX_CALLS} tool calls");
                call.abort(MontyException::runtime_error(why), self.print())
            }
            Ok(input) => {
                self.printer.flush();
                send(&Report::Call { id: call.call_id, tool, input });
                self.calls += 1;
                self.uncollected.insert(call.call_id, name);
                call.resume_pending(self.print())
            }
        }
    }

    fn resolve(&mut self, waiting: ResolveFutures) -> Progress {
        let ready = |script: &Self| {
            waiting.pending_call_ids().iter().copied().find(|id| script.arrived.contains_key(id))
        };
        let id = loop {
            match ready(self) {
                Some(id) => break id,
                None if self.arrived.len() < self.uncollected.len() => self.receive(),
                None => {
                    return waiting
                        .abort(MontyException::runtime_error("nothing can wake the script"), self.print());
                }
            }
        };
        let result = match self.collect(id) {
            Ok(value) => to_python(value).into(),
            Err(why) => MontyException::runtime_error(why).into(),
        };
        waiting.resume(vec![(id, result)], self.print())
    }

    /// Lets the calls that nothing awaited run to their end, and shows those that failed.
    fn finish_calls(&mut self) -> Result<(), MontyException> {
        while let Some(&id) = self.uncollected.keys().next() {
            if let Err(why) = self.collect(id) {
                self.printer.stdout_write(format!("[A call that was not awaited failed. {why}]\n").into())?;
            }
        }
        Ok(())
    }

    fn collect(&mut self, id: u32) -> Result<Value, String> {
        loop {
            if let Some(result) = self.arrived.remove(&id) {
                let name = self.uncollected.remove(&id).unwrap_or_default();
                return result.map_err(|why| format!("{name}: {why}"));
            }
            self.receive();
        }
    }

    fn receive(&mut self) {
        self.printer.flush();
        let Ok(Answer { id, result }) = self.answers.recv() else { process::exit(1) };
        self.arrived.insert(id, result);
    }

    fn print(&mut self) -> PrintWriter<'_> {
        PrintWriter::Callback(&mut self.printer)
    }
}

/// Gathers what the script prints.
#[derive(Default)]
struct Printer(String);

impl Printer {
    fn flush(&mut self) {
        if !self.0.is_empty() {
            send(&Report::Printed(mem::take(&mut self.0)));
        }
    }
}

impl PrintWriterCallback for Printer {
    fn stdout_write(&mut self, output: Cow<'_, str>) -> Result<(), MontyException> {
        let mut rest = &*output;
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(PRINT_BYTES));
            self.0 += piece;
            if self.0.len() >= PRINT_BYTES {
                self.flush();
            }
        }
        Ok(())
    }

    fn stdout_push(&mut self, end: char) -> Result<(), MontyException> {
        self.stdout_write(Cow::Borrowed(end.encode_utf8(&mut [0; 4])))
    }

    fn poll_flush(&mut self) -> Result<(), MontyException> {
        self.flush();
        Ok(())
    }
}
