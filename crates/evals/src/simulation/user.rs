//! A model that plays the user.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use strands_core::{Block, Output};

use crate::dialogue::Dialogue;
use crate::trajectory::Session;
use crate::transcript::{self, Entry};
use crate::{Context, Result};

const BRIEF: &str = "You play a person who is using an AI agent. You are given, as JSON, who you are and the \
    conversation so far, in which you are the user. Write your next message as that person would: briefly, and \
    giving details only when they are needed. Never do the agent's work. Stop once your goal is met, or once it \
    is plain that it will not be.";
const USUAL_TURNS: usize = 10;

/// A user who goes on after the case's input until their goal is met.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SimulatedUser {
    /// What they want.
    pub actor_goal: String,
    /// What they know.
    #[serde(default)]
    pub context: String,
    /// What they are like.
    #[serde(default)]
    pub traits: Map<String, Value>,
    /// How many turns the conversation may have in all. The default is 10.
    pub max_turns: Option<usize>,
    /// The model that plays them, if not the usual one.
    pub model: Option<String>,
}

/// What a simulated user does next.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
pub struct UserTurn {
    /// How near the goal is.
    pub reasoning: String,
    /// Whether the conversation is over.
    pub stop: bool,
    /// The next message, unless it is over.
    #[serde(default)]
    pub message: String,
}

impl SimulatedUser {
    /// Answers the agent. Like a person, it sees what was said and no tool call.
    pub async fn act(&self, session: &Session, cx: &Context) -> Result<UserTurn> {
        let mut said = transcript::of_session(session);
        said.retain(|entry| !matches!(entry, Entry::Tool { .. }));
        let you = json!({"goal": self.actor_goal, "context": self.context, "traits": self.traits});
        let prompt = Block::Text(json!({"you": you, "conversation": said}).to_string());
        let form =
            Output::new().validate(|turn: &UserTurn| match turn.stop || !turn.message.trim().is_empty() {
                true => Ok(()),
                false => Err("write a message, or stop".into()),
            });
        cx.ask(self.model.as_deref(), BRIEF, vec![prompt], form).await
    }

    pub(crate) fn check(&self) -> Result<()> {
        super::check_turns(self.max_turns)
    }

    pub(crate) async fn converse(&self, dialogue: &mut Dialogue<'_>, cx: &Context) -> Result<()> {
        for _ in dialogue.session().traces.len()..self.max_turns.unwrap_or(USUAL_TURNS) {
            let turn = self
                .act(&dialogue.session(), cx)
                .await
                .map_err(|error| error.within("the simulated user"))?;
            if turn.stop {
                break;
            }
            dialogue.say(&turn.message).await?;
        }
        Ok(())
    }
}
