//! Puts the gate's questions to a person, and withdraws those that a later answer settles.

use std::sync::Arc;

use strands_core::{Approval, ApprovalRequest, Approver, async_trait};

use super::Suggestions;
use super::judge::{self, Judge, Verdict};
use super::rule::{Rule, Side};
use super::suggest::candidates;
use crate::link::Link;

pub(super) struct Asker {
    pub(super) judge: Arc<Judge>,
    pub(super) link: Arc<Link>,
}

#[async_trait]
impl Approver for Asker {
    async fn approve(&self, request: ApprovalRequest) -> Approval {
        let (judge, tool, access) = (&self.judge, request.call.name.clone(), request.access.clone());
        let verdict = |more: &[Arc<Rule>]| judge.verdict(&tool, &access, more);
        // Allow rules do not silence a review.
        let rules_suffice = request.reasons.iter().all(|(policy, _)| policy == judge::NAME);
        let settles = |rules: &Vec<String>| {
            rules_suffice
                && Rule::parse_all(rules, Side::Allow).is_ok_and(|rules| verdict(&rules) == Verdict::Pass)
        };
        let suggestions = Suggestions {
            always: candidates(judge, &tool, &access).into_iter().filter(settles).collect(),
            stop_asking: matches!(verdict(&[]), Verdict::Pass | Verdict::Ask(_)),
        };
        let is_settled = || (rules_suffice || judge.grants.stopped_asking()) && verdict(&[]) == Verdict::Pass;
        tokio::select! {
            biased;
            approval = self.link.ask(request, suggestions) => approval,
            () = judge.grants.until(is_settled) => Approval::Allow,
        }
    }
}
