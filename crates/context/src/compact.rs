//! Rewrites the history so that it takes less room.
//!
//! Each rewrite is one [`Change::Replace`], made once the summary and the stash entry exist. So one that
//! fails or is cancelled leaves the history as it was.

use std::io;
use std::sync::Arc;

use strands_core::text::estimate_tokens;
use strands_core::{
    Agent, AgentError, Block, Change, Event, Message, Role, Run, State, ToolResult, ToolSpec,
};

use crate::offload::{Offloader, Part, text_tokens};
use crate::pins::Pins;
use crate::plan::{self, MessageType};
use crate::policy::usable;
use crate::summary::{self, Transcript};
use crate::{Keep, READ_IN_ORDER, SKILLS_TOOL};

/// No tokenizer is further than this from our estimate.
const MAX_ESTIMATE_ERROR: u64 = 3;
/// A result of this size is no larger than the note that would replace it.
const MIN_RESULT_TOKENS: u64 = 50;
const FRESH_RESULTS: usize = 5;

/// A history before and after older messages were removed from it.
pub struct Compacted<'a> {
    /// The history as it was.
    pub before: &'a [Arc<Message>],
    /// What is left of it.
    pub after: &'a [Arc<Message>],
    /// The conversation's values.
    pub state: &'a State,
}

/// Which messages to remove, and how.
#[derive(Clone, Copy)]
pub(crate) struct Removal {
    pub(crate) summarize: bool,
    pub(crate) keep: Keep,
    pub(crate) kind: MessageType,
    /// Whether more goes than `keep` says if the rest would crowd the window.
    pub(crate) must_fit: bool,
}

/// A window in the units of our estimates, which a provider's count may exceed.
#[derive(Clone, Copy)]
pub(crate) struct Space {
    window: u64,
    /// What the history may take beside the system prompt, the tools and a reply.
    room: u64,
}

impl Removal {
    pub(crate) fn new(summarize: bool, keep: Keep) -> Self {
        Self { summarize, keep, kind: MessageType::All, must_fit: true }
    }
}

impl Space {
    pub(crate) fn new(agent: &Agent, window: u64) -> Self {
        let fixed = prompt_tokens(agent);
        let estimated = (fixed + history_tokens(agent)).max(1);
        let counted = agent.context_tokens().clamp(estimated, estimated * MAX_ESTIMATE_ERROR);
        let window = window.saturating_mul(estimated) / counted;
        Self { window, room: usable(window).saturating_sub(fixed) }
    }

    /// The space to aim for after the provider refused the present request as too large.
    pub(crate) fn after_overflow(agent: &Agent, window: u64) -> Self {
        let least = 2 * prompt_tokens(agent) + 2_048;
        Self::new(agent, (agent.context_tokens() / 3 * 2).max(least).min(window))
    }
}

impl Offloader {
    /// Replaces older messages by a summary or a note. Returns how many: none if the run was cancelled.
    pub(crate) async fn remove_messages(
        &self,
        agent: &mut Agent,
        run: &Run,
        removal: Removal,
        space: Space,
    ) -> Result<usize, AgentError> {
        let (before, state) = (agent.conversation().messages(), agent.conversation().state());
        let room = if removal.must_fit { space.room } else { u64::MAX };
        let goes = plan::removals(before, &Pins::load(state, &self.mask), removal.keep, removal.kind, room);
        let count = goes.iter().filter(|&&goes| goes).count();
        if count == 0 {
            return Ok(0);
        }
        let older = || before.iter().zip(&goes);
        // Prompts that stay are in it too, since they say what the rest was for.
        let told = older().filter(|(message, goes)| **goes || plan::is_prompt(message));
        let transcript = Transcript::new(told.map(|(message, _)| message));
        let mut note = if removal.summarize {
            run.emit(Event::Notice { text: format!("summarizing {count} older messages to make room") });
            let Some(notes) = transcript.summarize(&**agent.model(), run, space.window).await? else {
                return Ok(0);
            };
            format!(
                "[Summarized: {count} earlier messages. These are your notes on the conversation up to here, including any messages above. Go on from where they end.]\n{notes}"
            )
        } else {
            run.emit(Event::Notice { text: format!("dropping {count} older messages to make room") });
            format!("[Dropped: {count} earlier messages, to make room.]")
        };
        note += &self.keep("history", &transcript.text()).await.map_err(cannot_stash)?;

        let mut after: Vec<_> =
            older().filter(|(_, goes)| !**goes).map(|(message, _)| message.clone()).collect();
        let place = if after.first().is_some_and(|first| first.role == Role::User) { after.len() } else { 0 };
        after.extend_from_slice(&before[goes.len()..]);
        let mut content = vec![Block::injected(summary::SOURCE, note)];
        content.extend(
            self.reminders.iter().flat_map(|remind| remind(&Compacted { before, after: &after, state })),
        );
        after.insert(place, Arc::new(Message::user(content)));
        replace_history(agent, run, after).await?;
        Ok(count)
    }

    /// Cuts the largest tool results if the history does not fit, and says whether it did.
    pub(crate) async fn fit_results(
        &self,
        agent: &mut Agent,
        run: &Run,
        space: Space,
    ) -> Result<bool, AgentError> {
        let total = history_tokens(agent);
        if total <= space.room {
            return Ok(false);
        }
        let messages = agent.conversation().messages();
        let mut sizes: Vec<_> =
            messages.iter().flat_map(|message| message.tool_results()).map(text_tokens).collect();
        sizes.sort_unstable();
        // Small results stay whole, and the rest share what is left.
        let mut left = (space.room / 4 * 3).saturating_sub(total - sizes.iter().sum::<u64>());
        let share = sizes.iter().enumerate().find_map(|(index, &size)| {
            let share = left / (sizes.len() - index) as u64;
            left = left.saturating_sub(size);
            (size > share).then_some(share.max(MIN_RESULT_TOKENS))
        });
        let Some(share) = share else { return Ok(false) };
        let cut = |tool: &str, result: &ToolResult| {
            let part = if READ_IN_ORDER.contains(&tool) { Part::Start } else { Part::Ends };
            (text_tokens(result) > share + MIN_RESULT_TOKENS).then_some(Cut::To(share, part))
        };
        self.cut_results(agent, run, messages.len(), cut).await
    }

    /// Replaces the results of all but the newest rounds of calls by notes.
    pub(crate) async fn drop_stale_results(&self, agent: &mut Agent, run: &Run) -> Result<bool, AgentError> {
        let messages = agent.conversation().messages();
        let mut rounds =
            (0..messages.len()).rev().filter(|&index| messages[index].tool_results().next().is_some());
        let Some(end) = rounds.nth(FRESH_RESULTS - 1) else { return Ok(false) };
        let cut = |tool: &str, result: &ToolResult| {
            let tokens: u64 = result.content.iter().map(|block| block.estimate_tokens()).sum();
            (tool != SKILLS_TOOL && tokens > MIN_RESULT_TOKENS).then_some(Cut::Whole)
        };
        self.cut_results(agent, run, end, cut).await
    }

    /// Cuts the unpinned results before `end` as `choose` says, given each with the name of its tool.
    async fn cut_results(
        &self,
        agent: &mut Agent,
        run: &Run,
        end: usize,
        choose: impl Fn(&str, &ToolResult) -> Option<Cut>,
    ) -> Result<bool, AgentError> {
        let (before, state) = (agent.conversation().messages(), agent.conversation().state());
        let (pins, mut after) = (Pins::load(state, &self.mask), before.to_vec());
        for index in (1..end).filter(|&index| !pins.holds(&before[index])) {
            for (place, (call, result)) in
                before[index - 1].tool_uses().zip(before[index].tool_results()).enumerate()
            {
                let shorter = match choose(&call.name, result) {
                    Some(Cut::To(tokens, part)) => self.shorten(result, tokens, part).await,
                    Some(Cut::Whole) => self.remove(result).await,
                    None => continue,
                };
                Arc::make_mut(&mut after[index]).content[place] =
                    Block::ToolResult(shorter.map_err(cannot_stash)?);
            }
        }
        replace_history(agent, run, after).await
    }
}

enum Cut {
    To(u64, Part),
    Whole,
}

/// Makes `new` the history, recording it from the first message that differs. Says whether one did.
async fn replace_history(
    agent: &mut Agent,
    run: &Run,
    mut new: Vec<Arc<Message>>,
) -> Result<bool, AgentError> {
    let conversation = agent.conversation();
    let end = conversation.messages().len();
    let same =
        conversation.messages().iter().zip(&new).take_while(|(old, new)| Arc::ptr_eq(old, new)).count();
    if same == end {
        return Ok(false);
    }
    // A signature covers every message before it. Unsigned reasoning stays, since some providers demand it.
    let is_signed = |block: &Block| matches!(block, Block::Reasoning(reasoning) if reasoning.signature.is_some() || reasoning.redacted_content.is_some());
    for message in new[same..].iter_mut().filter(|message| message.content.iter().any(is_signed)) {
        Arc::make_mut(message).content.retain(|block| !is_signed(block));
    }
    let start = same - usize::from(!conversation.can_cut_at(same));
    let messages = new.drain(start..).filter(|message| !message.content.is_empty()).collect();
    agent.commit(Change::Replace { start, end, messages }, run).await?;
    Ok(true)
}

fn prompt_tokens(agent: &Agent) -> u64 {
    estimate_tokens(agent.system_prompt())
        + agent.tool_specs().iter().map(ToolSpec::estimate_tokens).sum::<u64>()
}

fn history_tokens(agent: &Agent) -> u64 {
    agent.conversation().messages().iter().map(|message| message.estimate_tokens()).sum()
}

/// What would be removed cannot be stashed, so it stays.
#[derive(Debug, thiserror::Error)]
#[error("cannot stash what would be removed: {0}")]
pub struct StashError(io::Error);

fn cannot_stash(error: io::Error) -> AgentError {
    AgentError::Hook(StashError(error).into())
}
