//! Has the small model turn queued turns into facts, beside the conversation.

use std::sync::Arc;

use strands_context::memory::{KNOWN_SHOWN, extract, extraction_request};
use strands_core::text::BYTES_PER_TOKEN;
use strands_core::{BoxError, Model, Run};
use tokio::task::spawn_blocking;

use super::Store;
use crate::secrets::{Secrets, masks_in};

const MAX_BATCH_BYTES: u64 = 24 << 10;

/// Works through the queue until it is empty, another process has it, or `run` is cancelled.
pub(super) async fn drain(
    store: Arc<Store>,
    model: &dyn Model,
    secrets: Secrets,
    run: &Run,
) -> Result<(), BoxError> {
    let half_window = model.context_window().await?.saturating_mul(BYTES_PER_TOKEN as u64) / 2;
    loop {
        let (reading, masking) = (store.clone(), secrets.clone());
        let prepare = move || -> Result<_, BoxError> {
            let Some(batch) = reading.queue().take(half_window.min(MAX_BATCH_BYTES) as usize)? else {
                return Ok(None);
            };
            let known = reading.search(&batch.text, KNOWN_SHOWN)?;
            let request =
                extraction_request(known.iter().map(|(entry, _)| masking.mask(&entry.content)), &batch.text);
            Ok(Some((batch, request)))
        };
        let Some((batch, request)) = spawn_blocking(prepare).await?? else { return Ok(()) };

        let Some(facts) = extract(model, request, run).await? else { return Ok(()) };
        let (writing, masking) = (store.clone(), secrets.clone());
        let save = move || -> Result<(), BoxError> {
            if batch.is_queued() {
                let is_safe = |fact: &String| masks_in(&masking.mask(fact)).next().is_none();
                facts.into_iter().filter(is_safe).try_for_each(|fact| writing.add(&fact))?;
            }
            Ok(batch.done()?)
        };
        spawn_blocking(save).await??;
    }
}
