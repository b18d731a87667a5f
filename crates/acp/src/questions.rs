//! Puts a session's questions to the client: may this call run, and what does an MCP server want to know.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::Approval;
use strands_core::text::spelled_out;
use strands_harness::mcp::{Answer, Elicitation, Question};
use strands_harness::permissions::Suggestions;
use strands_harness::{Command, Controller};
use tokio::task::{AbortHandle, JoinSet};

use crate::rpc::Client;

const ALLOW: &str = "allow";

/// Dropping it withdraws those that are open.
pub(crate) struct Questions {
    client: Arc<Client>,
    session_id: String,
    controller: Controller,
    asking: JoinSet<()>,
    approvals: HashMap<u64, AbortHandle>,
}

impl Questions {
    pub(crate) fn new(client: Arc<Client>, session_id: String, controller: Controller) -> Self {
        Self { client, session_id, controller, asking: JoinSet::new(), approvals: HashMap::new() }
    }

    /// Anything but the choice of an option that allows is a denial.
    pub(crate) fn approval(&mut self, id: u64, call: Value, Suggestions { always, .. }: Suggestions) {
        let option = |id: &str, name: &str, kind: &str| json!({"optionId": id, "name": name, "kind": kind});
        let always: Vec<_> =
            always.into_iter().zip(1..).map(|(rules, n)| (format!("always-{n}"), rules)).collect();
        let lasting = always.iter().map(|(id, rules)| {
            option(id, &spelled_out(&format!("Always allow {}", rules.join(", "))), "allow_always")
        });
        let (once, reject) =
            (option(ALLOW, "Allow once", "allow_once"), option("reject", "Deny", "reject_once"));
        let options: Value = [once].into_iter().chain(lasting).chain([reject]).collect();
        let call_id = call["toolCallId"].clone();
        let params = json!({"sessionId": self.session_id, "toolCall": call, "options": options});

        let (client, controller, session_id) =
            (self.client.clone(), self.controller.clone(), self.session_id.clone());
        let asking = self.asking.spawn(async move {
            let answer = client.ask("session/request_permission", params).await.unwrap_or_default();
            let chosen =
                answer["outcome"]["optionId"].as_str().filter(|_| answer["outcome"]["outcome"] == "selected");
            let rules =
                always.into_iter().find(|(id, _)| Some(id.as_str()) == chosen).map(|(_, rules)| rules);
            if rules.is_none() && chosen != Some(ALLOW) {
                return controller
                    .send(Command::Approve { id, approval: Approval::Deny("the user declined".into()) });
            }
            let running =
                json!({"sessionUpdate": "tool_call_update", "toolCallId": call_id, "status": "in_progress"});
            client.update(&session_id, running);
            rules.into_iter().for_each(|rules| controller.send(Command::AlwaysAllow(rules)));
            controller.send(Command::Approve { id, approval: Approval::Allow });
        });
        self.approvals.insert(id, asking);
    }

    pub(crate) fn elicitation(&mut self, elicitation: Arc<Elicitation>) {
        let (mode, message, mut params) = match &elicitation.question {
            Question::Form { message, schema } => ("form", message, json!({"requestedSchema": schema})),
            Question::Visit { message, url } => (
                "url",
                message,
                json!({"url": url.as_str(), "elicitationId": format!("{:016x}", fastrand::u64(..))}),
            ),
        };
        if !self.client.offers(&format!("/elicitation/{mode}")) {
            return elicitation.answer(Answer::Decline);
        }
        params["mode"] = mode.into();
        params["message"] = format!("MCP server `{}` asks: {message}", elicitation.server).into();
        params["sessionId"] = self.session_id.as_str().into();
        let client = self.client.clone();
        self.asking.spawn(async move {
            let answer = client.ask("elicitation/create", params).await.unwrap_or_default();
            elicitation.answer(match answer["action"].as_str() {
                Some("accept") => Answer::Accept(answer["content"].as_object().cloned().unwrap_or_default()),
                Some("decline") => Answer::Decline,
                _ => Answer::Cancel,
            });
        });
    }

    pub(crate) fn withdraw(&mut self, id: u64) {
        self.approvals.remove(&id).iter().for_each(AbortHandle::abort);
    }

    pub(crate) fn withdraw_all(&mut self) {
        (self.asking, self.approvals) = Default::default();
    }
}
