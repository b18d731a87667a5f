//! The shell as an MCP server: one JSON-RPC message a line, answered in order, on the calling thread.

use std::fmt::Write as _;
use std::io::{self, BufRead, Write};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::path;

use crate::inbox::{Inbox, Message};
use crate::{Limit, Run, Shell};

const IMAGES: [(&str, &str); 8] = [
    ("bmp", "image/bmp"),
    ("gif", "image/gif"),
    ("ico", "image/x-icon"),
    ("jpeg", "image/jpeg"),
    ("jpg", "image/jpeg"),
    ("png", "image/png"),
    ("svg", "image/svg+xml"),
    ("webp", "image/webp"),
];
const BINARIES: [(&str, &str); 8] = [
    ("gz", "application/gzip"),
    ("mp3", "audio/mpeg"),
    ("mp4", "video/mp4"),
    ("pdf", "application/pdf"),
    ("tar", "application/x-tar"),
    ("wasm", "application/wasm"),
    ("wav", "audio/wav"),
    ("zip", "application/zip"),
];

/// A tool's arguments. An error is the text that the model sees.
struct Arguments<'a>(&'a Map<String, Value>);

/// Serves until the input ends. A request that the client cancels is stopped, and not answered.
pub fn serve(shell: &mut Shell, input: impl BufRead + Send, output: impl Write) -> io::Result<()> {
    // A message is held twice, as text and parsed.
    let most = (shell.config().limits.max_memory / 2).max(1 << 20) as u64;
    let (inbox, canceller) = (Inbox::new(input, most), shell.canceller());
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || inbox.watch(&canceller))?;
        let served = catch_unwind(AssertUnwindSafe(|| answer_all(shell, &inbox, output)));
        inbox.close();
        served.unwrap_or_else(|panic| resume_unwind(panic))
    })
}

fn answer_all(shell: &mut Shell, inbox: &Inbox<impl BufRead>, mut output: impl Write) -> io::Result<()> {
    loop {
        let reply = match inbox.next() {
            Message::End(end) => return end,
            Message::TooLong => Some(failure(&Value::Null, -32600, &Limit::Memory.to_string())),
            Message::Json(request) => answer(shell, &request),
        };
        if inbox.finish()
            && let Some(reply) = reply
        {
            let mut text = serde_json::to_vec(&reply)?;
            text.push(b'\n');
            output.write_all(&text).and_then(|()| output.flush())?;
        }
    }
}

fn answer(shell: &mut Shell, request: &Value) -> Option<Value> {
    let (id, params) = (request.get("id")?, &request["params"]);
    let mut reply = json!({"jsonrpc": "2.0", "id": id});
    reply["result"] = match request["method"].as_str()? {
        "initialize" => json!({
            "protocolVersion": "2024-11-05",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "strands-shell", "version": env!("CARGO_PKG_VERSION")},
        }),
        "ping" => json!({}),
        "tools/list" => json!({"tools": tools(shell)}),
        "tools/call" => {
            let none = Map::new();
            let arguments = Arguments(params["arguments"].as_object().unwrap_or(&none));
            call(shell, params["name"].as_str().unwrap_or_default(), &arguments)
                .unwrap_or_else(|message| json!({"content": [text(message)], "isError": true}))
        }
        other => return Some(failure(id, -32601, &format!("method not found: {other}"))),
    };
    Some(reply)
}

fn failure(id: &Value, code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

fn tools(shell: &Shell) -> Value {
    let tool = |name: &str, description: &str, required: &[&str], properties: Value| {
        let schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        json!({"name": name, "description": description, "inputSchema": schema})
    };
    let field = |kind: &str, description: &str| json!({"type": kind, "description": description});
    let bound: Vec<_> = shell.config().binds.iter().map(|bind| show(&bind.destination)).collect();
    let description = format!(
        "Run a bash script in a sandbox, and get its stdout, stderr and exit code. Files, variables, functions and \
         the directory persist between calls. Host paths are bound at: {}. Besides bash's builtins, only these \
         commands exist: {}.",
        if bound.is_empty() { "(none)".into() } else { bound.join(", ") },
        shell.commands().join(" "),
    );
    let timeout = format!(
        "Time limit in milliseconds. The default and the most is {}.",
        shell.config().limits.timeout.as_millis()
    );
    let file = field("string", "Path in the sandbox.");
    json!([
        tool(
            "shell",
            &description,
            &["command"],
            json!({"command": field("string", "The script."), "timeout_ms": field("number", &timeout)})
        ),
        tool(
            "read_file",
            "Read a file: text with line numbers, an image, or other bytes as a resource.",
            &["file_path"],
            json!({
                "file_path": file,
                "offset": field("number", "First line to return, from 1."),
                "limit": field("number", "How many lines to return. The default is 2000."),
            })
        ),
        tool(
            "write_file",
            "Create or replace a file. Its directory must exist.",
            &["file_path", "content"],
            json!({
                "file_path": file,
                "content": field("string", "The whole new content."),
            })
        ),
        tool(
            "list_dir",
            "List a directory: `dir` or `file`, a tab and the name.",
            &["dir_path"],
            json!({"dir_path": file})
        ),
    ])
}

fn call(shell: &mut Shell, name: &str, arguments: &Arguments) -> Result<Value, String> {
    let known: &[&str] = match name {
        "shell" => &["command", "timeout_ms"],
        "read_file" => &["file_path", "offset", "limit"],
        "write_file" => &["file_path", "content"],
        "list_dir" => &["dir_path"],
        _ => return Err(format!("unknown tool: {name}")),
    };
    if let Some(unknown) = arguments.0.keys().find(|key| !known.contains(&key.as_str())) {
        return Err(format!("unknown parameter: {unknown}; expected {}", known.join(", ")));
    }
    let block = match name {
        "shell" => {
            let most = shell.config().limits.timeout;
            let asked = arguments
                .number("timeout_ms")?
                .filter(|&it| it > 0)
                .map(|it| Duration::from_millis(it as u64));
            let output = shell
                .run(Run::new(arguments.string("command")?).timeout(asked.map_or(most, |it| it.min(most))));
            // Clients need not show the model `metadata`, so the status is text too.
            let blocks =
                [output.stdout_text(), output.stderr_text(), format!("exit code: {}", output.status).into()];
            let mut result = json!({"content": [], "metadata": {"exit_code": output.status}});
            result["content"] = blocks.into_iter().map(text).collect();
            return Ok(result);
        }
        "read_file" => read_file(shell, arguments)?,
        "write_file" => {
            let (path, content) = (arguments.string("file_path")?, arguments.string("content")?);
            shell
                .fs()
                .write(path.as_bytes(), content.to_owned())
                .map_err(|error| format!("failed to create {path}: {error}"))?;
            text(format!("Wrote {} bytes to {path}", content.len()))
        }
        _ => {
            let path = arguments.string("dir_path")?;
            let entries =
                shell.list_files(path).map_err(|error| format!("failed to list {path}: {error}"))?;
            text(
                entries
                    .iter()
                    .map(|it| format!("{}\t{}\n", if it.is_dir { "dir" } else { "file" }, show(&it.name)))
                    .collect::<String>(),
            )
        }
    };
    Ok(json!({"content": [block]}))
}

fn read_file(shell: &Shell, arguments: &Arguments) -> Result<Value, String> {
    let name = arguments.string("file_path")?;
    let node =
        shell.fs().lookup(name.as_bytes()).map_err(|error| format!("failed to open {name}: {error}"))?;
    let content = node.read(shell.fs()).map_err(|error| format!("failed to read {name}: {error}"))?;
    let check = |size: usize| match shell.config().limits.max_output {
        most @ 1.. if size > most => Err(format!("failed to read {name}: {}", Limit::Output)),
        _ => Ok(()),
    };
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let kind = |table: &[(&str, &'static str)]| {
        table.iter().find(|it| it.0.eq_ignore_ascii_case(extension)).map(|it| it.1)
    };
    let encoded = || check(content.len()).map(|()| BASE64_STANDARD.encode(&content));
    if let Some(kind) = kind(&IMAGES) {
        return Ok(json!({"type": "image", "data": encoded()?, "mimeType": kind}));
    }
    let Ok(whole) = str::from_utf8(&content) else {
        let escape = |&it: &u8| {
            if it.is_ascii_alphanumeric() || b"/.-_~".contains(&it) {
                char::from(it).into()
            } else {
                format!("%{it:02X}")
            }
        };
        let uri: String = path::normalize(&shell.fs().cwd(), name.as_bytes()).iter().map(escape).collect();
        let kind = kind(&BINARIES).unwrap_or("application/octet-stream");
        return Ok(
            json!({"type": "resource", "resource": {"uri": format!("file://{uri}"), "mimeType": kind, "blob": encoded()?}}),
        );
    };
    let (skipped, limit) = (
        arguments.number("offset")?.unwrap_or(1).saturating_sub(1),
        arguments.number("limit")?.unwrap_or(2000),
    );
    let (mut listing, total) = (String::new(), whole.lines().count());
    for (number, line) in (1_usize..).zip(whole.lines()).skip(skipped).take(limit) {
        check(listing.len() + line.len())?;
        writeln!(listing, "{number:6}\t{line}").ok();
    }
    if let more @ 1.. = total.saturating_sub(skipped.saturating_add(limit)) {
        writeln!(listing, "\n... ({more} more lines, {total} total)").ok();
    }
    Ok(text(listing))
}

fn text(text: impl Into<String>) -> Value {
    let mut block = json!({"type": "text"});
    block["text"] = text.into().into();
    block
}

impl Arguments<'_> {
    fn string(&self, name: &str) -> Result<&str, String> {
        match self.0.get(name) {
            None | Some(Value::Null) => Err(format!("missing required parameter: {name}")),
            Some(value) => value.as_str().ok_or_else(|| format!("parameter {name} must be a string")),
        }
    }

    fn number(&self, name: &str) -> Result<Option<usize>, String> {
        let Some(value) = self.0.get(name).filter(|value| !value.is_null()) else { return Ok(None) };
        let number =
            value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| *number >= 0.0);
        number
            .map(|number| Some(number.ceil() as usize))
            .ok_or_else(|| format!("parameter {name} must be a number, 0 or more"))
    }
}
