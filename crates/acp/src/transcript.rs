//! Shows a conversation to the client as `session/update` notifications.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::text::{clip, spelled_out};
use strands_core::{
    Access, ApprovalRequest, Block, Event, FileChange, Message, ResultBlock, Role, ToolResult, ToolStatus,
    ToolUse,
};
use strands_harness::TurnReport;
use strands_harness::background::{TaskInfo, TaskStatus};
use strands_harness::plugins::todos::{self, Todo};

use crate::content::{self, fenced};
use crate::rpc::{Client, known};

const TITLE_CHARS: usize = 120;
/// Each update replaces the last, so a running command shows only this much of its end.
const LIVE_BYTES: usize = 2 << 10;
const KINDS: [(&[&str], &str); 6] = [
    (&["read"], "read"),
    (&["write", "edit"], "edit"),
    (&["delete", "remove"], "delete"),
    (&["search"], "search"),
    (&["fetch"], "fetch"),
    (&["bash", "shell", "execute"], "execute"),
];

pub(crate) struct Transcript {
    client: Arc<Client>,
    session_id: String,
    workspace: PathBuf,
    /// Calls that have started and not ended.
    open: Vec<OpenCall>,
    /// `Some` during a turn.
    turn: Option<Turn>,
    /// The plan that the client has.
    todos: Vec<Todo>,
}

struct OpenCall {
    /// The call's own id, after those of the calls that it is inside.
    id: String,
    call: ToolUse,
    output: String,
    /// Its result is only a task's id, and the task's end is the call's.
    is_task: bool,
}

#[derive(Default)]
struct Turn {
    has_text: bool,
    reply_has_text: bool,
    context: Option<(u64, u64)>,
}

impl Transcript {
    pub(crate) fn new(client: Arc<Client>, session_id: String, workspace: PathBuf) -> Self {
        Self { client, session_id, workspace, open: Vec::new(), turn: None, todos: Vec::new() }
    }

    pub(crate) fn is_in_turn(&self) -> bool {
        self.turn.is_some()
    }

    pub(crate) fn begin_turn(&mut self) {
        self.turn = Some(Turn::default());
    }

    pub(crate) fn end_turn(&mut self, report: &TurnReport) {
        let turn = self.turn.take().unwrap_or_default();
        for open in std::mem::take(&mut self.open) {
            self.send("tool_call_update", json!({"toolCallId": open.id, "status": "failed"}));
        }
        // A hook can end a turn with words that no model streamed.
        if let Ok(outcome) = &report.outcome
            && !turn.has_text
            && !outcome.text.is_empty()
        {
            self.say(&outcome.text);
        }
        if let Some((used, size)) = turn.context {
            let cost = report.session_spend.cost.map(|amount| json!({"amount": amount, "currency": "USD"}));
            self.send("usage_update", json!({"used": used, "size": size, "cost": cost}));
        }
    }

    pub(crate) fn say(&self, text: &str) {
        self.send("agent_message_chunk", json!({"content": content::text(text)}));
    }

    pub(crate) fn plan(&mut self, todos: &[Todo]) {
        if self.todos != todos {
            let entry =
                |todo: &Todo| json!({"content": todo.content, "priority": "medium", "status": todo.status});
            self.send("plan", json!({"entries": todos.iter().map(entry).collect::<Value>()}));
            self.todos = todos.to_vec();
        }
    }

    pub(crate) fn show(&mut self, event: &Event) {
        let mut idle = Turn::default();
        let turn = self.turn.as_mut().unwrap_or(&mut idle);
        match event {
            Event::ModelCallStarted => turn.reply_has_text = false,
            Event::TextDelta { text } => {
                (turn.has_text, turn.reply_has_text) = (true, true);
                self.say(text);
            }
            Event::ReasoningDelta { text } => {
                self.send("agent_thought_chunk", json!({"content": content::text(text)}))
            }
            // The protocol cannot take text back.
            Event::ReplyDiscarded if turn.reply_has_text => self.say("\n\n[That reply was discarded.]\n\n"),
            Event::ContextUsed { tokens, window } => turn.context = Some((*tokens, *window)),
            Event::StateChanged { key, value } if key == todos::STATE_KEY => self.plan(&Todo::list(value)),
            _ => self.show_work("", event),
        }
    }

    /// What the main agent and those inside its calls have in common. `outer` starts their calls' ids.
    fn show_work(&mut self, outer: &str, event: &Event) {
        match event {
            Event::ToolStarted { call } => {
                let id = format!("{outer}{}", call.id);
                self.send("tool_call", self.describe(&id, call, "in_progress"));
                self.open.push(OpenCall { id, call: call.clone(), output: String::new(), is_task: false });
            }
            Event::ToolOutput { tool_use_id, text } => {
                let id = format!("{outer}{tool_use_id}");
                let Some(OpenCall { output, .. }) = self.open.iter_mut().find(|open| open.id == id) else {
                    return;
                };
                output.push_str(text);
                output.drain(..output.floor_char_boundary(output.len().saturating_sub(LIVE_BYTES)));
                let content = [shown(content::text(&fenced("", output)))];
                self.send("tool_call_update", json!({"toolCallId": id, "content": content}));
            }
            Event::ToolFinished { result, change } => {
                let id = format!("{outer}{}", result.id);
                if self.open.extract_if(.., |open| open.id == id && !open.is_task).count() > 0 {
                    self.send("tool_call_update", finished(&id, result, change.as_deref()));
                }
            }
            Event::Nested { tool_use_id, event } => self.show_work(&format!("{outer}{tool_use_id}/"), event),
            Event::Retrying { attempt, max_attempts, delay_ms, reason } => {
                self.notice(
                    "warning",
                    &format!("{reason}; attempt {attempt} of {max_attempts} in {delay_ms} ms"),
                );
            }
            Event::Stalled { seconds } => {
                self.notice("warning", &format!("the model has been silent for {seconds} s"))
            }
            Event::Warning { text } => self.notice("warning", text),
            Event::Notice { text } => self.notice("info", text),
            Event::MessageAdded { message } if outer.is_empty() => self.show_task_result(message),
            _ => {}
        }
    }

    pub(crate) fn task(&mut self, task: &TaskInfo) {
        let Some(index) = self.open.iter().position(|open| open.id == task.tool_use_id) else { return };
        let status = match task.status {
            TaskStatus::Queued | TaskStatus::Working => return self.open[index].is_task = true,
            TaskStatus::Completed => "completed",
            TaskStatus::Failed | TaskStatus::Cancelled => "failed",
        };
        let id = self.open.remove(index).id;
        self.send("tool_call_update", json!({"toolCallId": id, "status": status}));
    }

    /// A task's result joins the history after a description of the task, and belongs to the call that began it.
    fn show_task_result(&self, message: &Message) {
        for result in message.tool_results() {
            if let [ResultBlock::Json(head), rest @ ..] = result.content.as_slice()
                && let Ok(task) = serde_json::from_value::<TaskInfo>(head.clone())
                && !rest.is_empty()
            {
                let content = result_content(&ToolResult { content: rest.to_vec(), ..result.clone() });
                self.send("tool_call_update", json!({"toolCallId": task.tool_use_id, "content": content}));
            }
        }
    }

    /// The call that a permission request is about, with the whole of what would run.
    pub(crate) fn describe_request(&self, request: &ApprovalRequest) -> Value {
        let open = self.open.iter().rev().find(|open| open.call == request.call);
        let open = open.or_else(|| self.open.iter().rev().find(|open| open.call.id == request.call.id));
        let mut call =
            self.describe(open.map_or(&request.call.id, |open| &open.id), &request.call, "pending");
        let text = |text: String| shown(content::text(&spelled_out(&text)));
        let what = match (&request.preview, &request.access) {
            (Some(change), _) => diff(change),
            (_, Access::Command { script, .. }) => text(fenced("sh", script)),
            _ => text(fenced("json", &format!("{:#}", request.call.input))),
        };
        let reasons = request.reasons.iter().map(|(_, reason)| text(format!("Asked because {reason}")));
        call["content"] = [what].into_iter().chain(reasons).collect();
        call
    }

    pub(crate) fn replay(&self, messages: &[Arc<Message>]) {
        let mut unanswered = Vec::new();
        for (number, message) in messages.iter().enumerate() {
            let speaker =
                if message.role == Role::User { "user_message_chunk" } else { "agent_message_chunk" };
            let chunk = |kind, content| {
                self.send(kind, json!({"content": content, "messageId": format!("m{number}")}))
            };
            for block in &message.content {
                match block {
                    Block::Text(text) => chunk(speaker, content::text(text)),
                    Block::Image(image) => chunk(speaker, content::image(image)),
                    Block::Document(document) => {
                        chunk(speaker, content::text(&format!("[{}]", document.name)))
                    }
                    Block::Reasoning(reasoning) if !reasoning.text.is_empty() => {
                        chunk("agent_thought_chunk", content::text(&reasoning.text));
                    }
                    Block::ToolUse(call) => {
                        self.send("tool_call", self.describe(&call.id, call, "in_progress"));
                        unanswered.push(&call.id);
                    }
                    Block::ToolResult(result) => {
                        self.send("tool_call_update", finished(&result.id, result, None));
                        unanswered.retain(|id| **id != result.id);
                    }
                    _ => {}
                }
            }
        }
        unanswered
            .into_iter()
            .for_each(|id| self.send("tool_call_update", json!({"toolCallId": id, "status": "failed"})));
    }

    fn describe(&self, id: &str, call: &ToolUse, status: &str) -> Value {
        let name = call.name.to_lowercase();
        let kind = match KINDS.iter().find(|(parts, _)| parts.iter().any(|part| name.contains(part))) {
            _ if name == "todo_write" => "think",
            Some((_, kind)) => kind,
            None => "other",
        };
        let subject =
            ["command", "path", "url", "query", "task"].iter().find_map(|key| call.input[key].as_str());
        let title =
            match subject.map(|subject| spelled_out(&clip(subject.trim(), TITLE_CHARS)).replace('\n', " ")) {
                Some(subject) => format!("{}: {subject}", call.name),
                None => call.name.clone(),
            };
        let path = call.input["path"].as_str().filter(|_| matches!(name.as_str(), "read" | "write" | "edit"));
        let line = call.input["offset"].as_u64().and_then(|line| u32::try_from(line).ok());
        let locations = path.map(|path| [location(&self.workspace.join(path), line)]);
        known(json!({
            "toolCallId": id, "title": title, "name": call.name, "kind": kind, "status": status,
            "rawInput": call.input, "locations": locations,
        }))
    }

    fn notice(&self, severity: &str, text: &str) {
        match self.client.offers("/session/notices") {
            true => self.send("notice", json!({"severity": severity, "title": text})),
            false => (self.client.warn)(text),
        }
    }

    fn send(&self, kind: &str, fields: Value) {
        let mut update = known(fields);
        update["sessionUpdate"] = kind.into();
        self.client.update(&self.session_id, update);
    }
}

fn finished(id: &str, result: &ToolResult, change: Option<&FileChange>) -> Value {
    let failed = result.status == ToolStatus::Error;
    json!({
        "toolCallId": id,
        "status": if failed { "failed" } else { "completed" },
        "content": change.map_or_else(|| result_content(result), |change| vec![diff(change)]),
        "locations": change.map(|change| [location(&change.path, Some(first_changed_line(change)))]),
        "rawOutput": failed.then(|| json!({"error": result.text()})),
    })
}

/// Text is fenced, since clients draw it as Markdown.
fn result_content(result: &ToolResult) -> Vec<Value> {
    let (mut text, exit_code) = result.display_text();
    text.extend(exit_code.filter(|&code| code != 0).map(|code| format!("\n(exit status {code})")));
    let text = (!text.trim().is_empty()).then(|| content::text(&fenced("", text.trim_start_matches('\n'))));
    let images = result.content.iter().filter_map(|block| match block {
        ResultBlock::Image(image) => Some(content::image(image)),
        _ => None,
    });
    text.into_iter().chain(images).map(shown).collect()
}

fn shown(content: Value) -> Value {
    json!({"type": "content", "content": content})
}

fn diff(change: &FileChange) -> Value {
    json!({"type": "diff", "path": change.path.to_string_lossy(), "oldText": change.before, "newText": change.after})
}

fn location(path: &Path, line: Option<u32>) -> Value {
    known(json!({"path": path.components().collect::<PathBuf>().to_string_lossy(), "line": line}))
}

/// From 1.
fn first_changed_line(change: &FileChange) -> u32 {
    let before = change.before.as_deref().unwrap_or_default().lines();
    let same = before.zip(change.after.lines()).take_while(|(old, new)| old == new).count();
    u32::try_from(same + 1).unwrap_or(u32::MAX)
}
