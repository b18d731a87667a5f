//! The controller's side of checkpoints.

use super::Live;
use crate::checkpoints::{Buffers, FileDiff, Rewound, Target, Timeline};
use crate::{Error, Result};

impl Live {
    pub(super) async fn rewind(&mut self, target: Target, force: bool) -> Result<Rewound> {
        self.may_continue = false;
        self.catch_up().await?;
        self.tasks.cancel_all().await;
        let buffers = Buffers::of(&self.services);
        if let Some(buffers) = &buffers {
            buffers.protect(self.on_timeline(move |timeline| timeline.files(target)).await?, force).await?;
        }
        let rewound = self.on_timeline(move |timeline| timeline.rewind(target, force)).await;
        // A rewind that failed halfway is on record too.
        if rewound.as_ref().err().is_none_or(Timeline::is_half_done) {
            let warnings = self.read_journal().await?;
            self.show_transcript(warnings);
        }
        if let (Some(buffers), Ok(rewound)) = (&buffers, &rewound) {
            for path in &rewound.files {
                if let Err(error) = buffers.reload(path).await {
                    self.services.link.warn(format!("reload `{}` in the editor: {error}", path.display()));
                }
            }
        }
        rewound
    }

    /// In the shell sandbox, without a turn: what waits to be applied.
    pub(super) async fn diff(&self, turn: Option<usize>) -> Result<Vec<FileDiff>> {
        match self.services.sandbox.staging().filter(|_| turn.is_none()) {
            Some(staging) => staging.diff(self.services.secrets.clone()).await,
            None => self.on_timeline(move |timeline| timeline.diff(turn)).await,
        }
    }

    /// Runs `work` once every change so far is in a checkpoint.
    pub(super) async fn on_timeline<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Timeline) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.settle_checkpoint().await;
        let open = match &self.services.checkpoints {
            Some(checkpoints) => checkpoints.open_id().await,
            None => None,
        };
        let timeline = Timeline::of(&self.services.setup, self.services.session.clone(), open)?;
        tokio::task::spawn_blocking(move || work(&timeline))
            .await
            .map_err(Error::new)?
            .map_err(Timeline::for_chat)
    }

    pub(super) async fn settle_checkpoint(&self) {
        if let Some(checkpoints) = &self.services.checkpoints {
            checkpoints.settle().await;
        }
    }
}
