//! The three questions: may this call run, may this project's servers, and what an MCP server wants to know.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Map, Value};
use strands_core::text::spelled_out;
use strands_core::{Access, Approval, ApprovalRequest};
use strands_harness::mcp::{self, Answer, Elicitation, Field, Project};
use strands_harness::permissions::Suggestions;
use strands_harness::{Command, Setup, self_config};

use super::App;
use crate::diff::Diff;
use crate::look::Look;
use crate::panel::{Choice, Input, Panel, Question, Topic};
use crate::row::{Break, Row, hang, paragraph};

impl App {
    pub(super) fn ask_for_approval(
        &mut self,
        chat: usize,
        id: u64,
        request: ApprovalRequest,
        suggestions: Suggestions,
    ) {
        let answer = move |app: &mut App, approval| {
            app.chats[chat].send(Command::Approve { id, approval });
            app.chats[chat].withdraw(id);
        };
        let granting = move |app: &mut App, grant, note: &str| {
            app.chats[chat].note(note);
            app.chats[chat].send(grant);
            answer(app, Approval::Allow);
        };
        let deny = move |app: &mut App, reason: &str| {
            let colon = if reason.is_empty() { "" } else { ": " };
            answer(app, Approval::Deny(format!("the user declined{colon}{reason}")));
        };
        let mut choices = vec![Choice::new('y', "Allow once", move |app| answer(app, Approval::Allow))];
        choices.extend(suggestions.always.into_iter().zip('1'..='9').map(|(rules, key)| {
            let named = spelled_out(&rules.join(", "));
            let note = format!("From now on, {named} is allowed. To revoke that, type /permissions");
            let grant = move |app: &mut App| granting(app, Command::AlwaysAllow(rules.clone()), &note);
            Choice::new(key, format!("Always allow {named}"), grant).lasting()
        }));
        if suggestions.stop_asking {
            let note = "Asking is off for this run. To be asked again, type /approve off";
            let grant = move |app: &mut App| granting(app, Command::StopAsking(true), note);
            choices.push(Choice::new('a', "Allow, and stop asking in this run", grant).lasting());
        }
        choices.push(Choice::new('n', "Deny", move |app| deny(app, "")));
        choices.push(Choice::new('r', "Deny, and say why", move |app| {
            app.panels.push(Panel::Input(Input::new("Deny", "What should the agent do instead?", deny)));
        }));

        let (name, is_reshaping) = (spelled_out(&request.call.name), request.call.name == self_config::TOOL);
        let diff = request.preview.as_ref().map(|change| match is_reshaping {
            true => Diff::of_input(change.path.clone(), change.before.as_deref(), &change.after),
            false => Diff::new(change),
        });
        let title = match (&request.access, &diff) {
            _ if is_reshaping => "Let the agent change its own configuration?".into(),
            (Access::Command { unconfined: true, .. }, _) => "Run this command OUTSIDE the sandbox?".into(),
            (Access::Command { .. }, _) => "Run this command?".into(),
            (_, Some(diff)) => format!("{} this file?", if diff.is_new { "Create" } else { "Change" }),
            _ => format!("Allow {name}?"),
        };
        self.chats[chat].transcript.with_call(&request.call.id, |call| call.set_waiting(true));
        let (topic, is_diff) = (Topic::Approval { id, tool_use_id: request.call.id.clone() }, diff.is_some());
        let body = move |columns, look: &Look| describe(&request, diff.as_ref(), columns, look);
        // The end of a command is where a trick would hide. A change to a file can be rewound.
        self.ask(chat, Question::new(topic, title, choices, body).must_be_read(!is_diff || is_reshaping));
    }

    /// The session starts once this is answered.
    pub(super) fn ask_for_trust(&mut self, project: Project, setup: Setup) {
        let (servers, setup) = (spelled_out(&project.describe()), Rc::new(setup));
        let go_on = move |app: &mut App| {
            app.chats[0].questions.pop_front();
            app.start(Setup::clone(&setup));
        };
        let (trusting, refusing) = (go_on.clone(), go_on);
        let trust = move |app: &mut App| {
            project.trust().unwrap_or_else(|error| app.chats[0].report(&error));
            trusting(app);
        };
        let choices = vec![
            Choice::new('y', "Trust these exact files", trust).lasting(),
            Choice::new('n', "Go on without them", refusing),
        ];
        let body = move |columns, look: &Look| {
            let warning = "They run outside the sandbox and can be given your variables.";
            [paragraph(warning, look.theme.muted, columns), verbatim(&servers, columns, look)].concat()
        };
        self.ask(0, Question::new(Topic::Trust, "Start this project's MCP servers?".into(), choices, body));
    }

    pub(super) fn ask_for_server(&mut self, chat: usize, elicitation: Arc<Elicitation>) {
        let (text, yes) = match &elicitation.question {
            mcp::Question::Visit { message, url } => (format!("{message}\n{url}"), "I will open it"),
            mcp::Question::Form { message, .. } if elicitation.fields().is_empty() => {
                (message.clone(), "Agree")
            }
            mcp::Question::Form { message, .. } => (message.clone(), "Answer"),
        };
        let (accepted, declined) = (elicitation.clone(), elicitation.clone());
        let choices = vec![
            Choice::new('y', yes, move |app| {
                app.fill_in(accepted.clone(), accepted.fields(), Map::new(), "")
            }),
            Choice::new('n', "Decline", move |_| declined.answer(Answer::Decline)),
        ];
        let title = format!("MCP server {} asks", spelled_out(&elicitation.server));
        let body = move |columns, look: &Look| paragraph(&spelled_out(&text), look.theme.text, columns);
        self.ask(chat, Question::new(Topic::Elicitation(elicitation), title, choices, body));
    }

    /// Asks for the first of `blanks`, and with none left, answers.
    fn fill_in(
        &mut self,
        elicitation: Arc<Elicitation>,
        blanks: Vec<Field>,
        values: Map<String, Value>,
        problem: &str,
    ) {
        let Some(field) = blanks.first().cloned() else { return elicitation.answer(Answer::Accept(values)) };
        let (title, explanation) =
            (elicitation.server.clone(), spelled_out(&format!("{}\n{problem}", field.describe())));
        let dismissed = elicitation.clone();
        let input = Input::new(title, explanation, move |app, typed| match field.parse(typed) {
            Err(problem) => app.fill_in(elicitation.clone(), blanks.clone(), values.clone(), &problem),
            Ok(value) => {
                let values = values.clone().into_iter().chain(value.map(|value| (field.name.clone(), value)));
                app.fill_in(elicitation.clone(), blanks[1..].to_vec(), values.collect(), "");
            }
        });
        self.panels.push(Panel::Input(input.on_cancel(move |_| dismissed.answer(Answer::Cancel))));
    }

    fn ask(&mut self, chat: usize, mut question: Question) {
        if chat == self.shown && self.chats[chat].questions.is_empty() && !self.composer.is_empty() {
            question.wait_for_quiet(self.last_key);
        }
        self.chats[chat].questions.push_back(question);
        self.call_attention();
    }
}

/// The whole of what would happen, with nothing hidden, and why it needs asking.
fn describe(request: &ApprovalRequest, diff: Option<&Diff>, columns: usize, look: &Look) -> Vec<Row> {
    let theme = &look.theme;
    let what = match (&request.access, diff) {
        (_, Some(diff)) => {
            [diff.title(look).wrap(columns, Break::Anywhere), diff.rows(None, columns, look)].concat()
        }
        (Access::Command { script, .. }, _) => {
            let script = spelled_out(script);
            let lines = look.highlighter.rows("sh", &script.lines().collect::<Vec<_>>(), theme);
            let rows =
                lines.into_iter().flat_map(|line| line.wrap(columns.saturating_sub(2), Break::Anywhere));
            hang(&Row::new("$ ", theme.muted), rows.collect())
        }
        _ => verbatim(&spelled_out(&format!("{:#}", request.call.input)), columns, look),
    };
    let reasons = request.reasons.iter();
    let why = reasons.flat_map(|(_, reason)| paragraph(&spelled_out(reason), theme.muted, columns)).collect();
    // What a change of configuration means must not be scrolled out of sight by its diff.
    if diff.is_some() && request.access == Access::External { [why, what] } else { [what, why] }.concat()
}

fn verbatim(text: &str, columns: usize, look: &Look) -> Vec<Row> {
    text.lines().flat_map(|line| Row::new(line, look.theme.text).wrap(columns, Break::Anywhere)).collect()
}
