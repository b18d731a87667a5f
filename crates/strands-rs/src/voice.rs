//! Agents that listen and speak: [`AgentBuilder::build_bidi`] makes a [`BidiAgent`].

pub use strands_voice::*;

use std::sync::Arc;

use strands_core::text::error_chain;
use strands_core::{Limits, RetryPolicy};

use crate::model::Choice;
use crate::{AgentBuilder, Error, Result};

impl AgentBuilder {
    /// Builds an agent for a live conversation with `model`. It does not connect yet.
    ///
    /// A model set with [`model`](Self::model) is only what tools get as theirs.
    pub async fn build_bidi(mut self, model: impl BidiModel + 'static) -> Result<BidiAgent> {
        let unfit = [
            (self.limits != Limits::default(), "limits"),
            (self.context.is_some(), "a context policy"),
            (self.memory.is_some(), "memory"),
        ];
        if let Some((_, part)) = unfit.into_iter().find(|(is_set, _)| *is_set) {
            let hint = "leave it out: it acts on model calls, and a live conversation has none";
            return Err(Error::invalid(format!("a bidirectional agent cannot have {part}"), hint));
        }
        if matches!(self.model.0, Choice::Any) {
            self.model = BidiAgent::parts().model.into();
        }
        let agent = self.build().await?;
        let mut run = agent.run(Vec::new());
        if run.retry == RetryPolicy::default() {
            run.retry = BidiAgent::default_retry();
        }
        Ok(BidiAgent::new(Arc::new(model), agent.core).with_run(run))
    }
}

impl From<BidiError> for Error {
    fn from(error: BidiError) -> Self {
        match error {
            BidiError::Model(error) => Self::Model(error),
            BidiError::History(error) => error.into(),
            other => Self::Invalid { message: error_chain(&other), hint: other.hint().map(str::to_owned) },
        }
    }
}
