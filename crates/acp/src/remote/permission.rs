//! What the agent asks of us: may this call run, and, from a bridge, `strands_config`.

use serde_json::{Value, json};
use strands_core::{Access, Approval, ApprovalRequest, Event, FileChange, ToolUse};
use strands_harness::Update;
use strands_harness::permissions::Suggestions;

use super::Review;
use super::events::call_text;
use super::session::Session;

/// A request that waits for a person.
pub(super) struct Question {
    id: u64,
    request_id: Value,
    subject: Subject,
}

enum Subject {
    /// With the options that the agent offered.
    Call(Value),
    Reload(Review),
}

impl Session {
    pub(super) fn ask_permission(&mut self, request_id: Value, mut params: Value) {
        let (call, preview) = self.translator.asked_about(&params["toolCall"]);
        self.show_events();
        let reason = Some(call_text(&params["toolCall"])).filter(|text| !text.is_empty());
        let reason = reason.unwrap_or_else(|| "the agent asks".into());
        self.ask(request_id, Subject::Call(params["options"].take()), call, preview, reason);
    }

    /// The source is the configuration, so the agent edits that and has it loaded again.
    pub(super) fn configure(&mut self, request_id: Value, input: Value) {
        let Some(bridge) = self.remote.bridge.clone() else { return };
        let answer = match input["action"].as_str() {
            Some("inspect") => {
                json!({"target": {"source": bridge.source().map(|path| path.display().to_string())}})
            }
            Some("apply") => match bridge.review(&self.info.setup) {
                Ok(review) => {
                    let call = ToolUse::new("", "strands_config", input);
                    let reason = format!("this loads the agent's code again. {}", review.description);
                    return self.ask(request_id, Subject::Reload(review), call, None, reason);
                }
                Err(error) => json!({"error": error.message}),
            },
            _ => json!({"error": "the actions are inspect and apply; to change this agent, edit its source"}),
        };
        self.respond(&request_id, answer);
    }

    /// Settles a question. With no `approval`, the turn was cancelled.
    pub(super) fn settle(&mut self, id: u64, approval: Option<Approval>) {
        let Some(question) = self.questions.extract_if(.., |question| question.id == id).next() else {
            return;
        };
        let answer = match (question.subject, approval) {
            (Subject::Call(options), approval) => {
                // A yes to one call must never become a lasting grant, nor a no a lasting ban.
                let kind =
                    approval.map(|it| if it == Approval::Allow { "allow_once" } else { "reject_once" });
                let mut options = options.as_array().into_iter().flatten();
                match kind.and_then(|kind| options.find(|option| option["kind"] == kind)) {
                    Some(option) => {
                        json!({"outcome": {"outcome": "selected", "optionId": option["optionId"]}})
                    }
                    None => json!({"outcome": {"outcome": "cancelled"}}),
                }
            }
            (Subject::Reload(review), Some(Approval::Allow)) => match (review.accept)() {
                Ok(()) => {
                    self.reload = true;
                    json!({"status": "the source will be loaded when this turn ends"})
                }
                Err(error) => json!({"error": error.message}),
            },
            (Subject::Reload(_), Some(Approval::Deny(reason))) => json!({ "error": reason }),
            (Subject::Reload(_), None) => json!({"error": "the turn was cancelled"}),
        };
        self.respond(&question.request_id, answer);
    }

    /// Takes back the question with this request id, or else all.
    pub(super) fn withdraw(&mut self, request_id: Option<&Value>) {
        let chosen = self.questions.iter().filter(|it| request_id.is_none_or(|id| *id == it.request_id));
        for id in chosen.map(|question| question.id).collect::<Vec<_>>() {
            self.settle(id, None);
            self.relay.send(Update::ApprovalWithdrawn { id });
        }
    }

    fn ask(
        &mut self,
        request_id: Value,
        subject: Subject,
        call: ToolUse,
        preview: Option<FileChange>,
        reason: String,
    ) {
        self.asked += 1;
        let id = self.asked;
        self.questions.push(Question { id, request_id, subject });
        if self.cancelled {
            return self.settle(id, None);
        }
        if self.allows_all() {
            return self.settle(id, Some(Approval::Allow));
        }
        if !self.info.setup.options.can_ask {
            let text = format!("`{}` needs approval and there is nobody to ask, so it was denied", call.name);
            self.relay.send(Update::Event(Event::Warning { text }));
            return self.settle(id, Some(Approval::Deny("nobody can be asked".into())));
        }
        let reasons = vec![("agent".into(), reason)];
        let request = Box::new(ApprovalRequest { call, access: Access::External, preview, reasons });
        self.relay.send(Update::ApprovalRequested { id, request, suggestions: Suggestions::default() });
    }
}
