//! A model in memory. Everything here blocks.

use std::path::Path;
use std::sync::Mutex;

use strands_core::{CancellationToken, Reply, lock};

use crate::chat::{Chat, Piece, Request};
use crate::error::Result;
use crate::gguf::Gguf;
use crate::machine::{Machine, resident_bytes};
use crate::network::{Cache, Network, Shape};

/// Memory must have room for a window of at least this many tokens.
const MIN_WINDOW: usize = 2_048;

pub(crate) struct Engine {
    chat: Chat,
    network: Network,
    /// Conversations take turns, and each reuses what it has in common with the last.
    cache: Mutex<Cache>,
    pub(crate) window: usize,
}

impl Engine {
    /// The window is the least of `wanted_window`, the model's own, and what memory has room for.
    pub(crate) fn load(
        path: &Path,
        wanted_window: usize,
        machine: Machine,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let file = Gguf::open(path)?;
        let shape = Shape::read(&file)?;
        let (wanted, per_token) = (wanted_window.min(shape.window), shape.bytes_per_token());
        let least = wanted.min(MIN_WINDOW);
        let needed = resident_bytes(file.size()).saturating_add(per_token.saturating_mul(least as u64));
        let window = least + (machine.reserve(needed)? / per_token).min((wanted - least) as u64) as usize;
        let vocabulary_size = shape.vocabulary;
        let (chat, network) =
            rayon::join(|| Chat::read(&file, vocabulary_size), || Network::load(&file, shape, cancel));
        Ok(Self { chat: chat?, network: network?, cache: Mutex::default(), window })
    }

    pub(crate) fn reply(
        &self,
        request: &Request,
        send: &dyn Fn(Piece),
        cancel: &CancellationToken,
    ) -> Result<Reply> {
        let prompt = self.chat.prompt(request, self.window)?;
        let cache = &mut *lock(&self.cache);
        let reused = cache.reusable(&prompt.0) as u64;
        let predict = &mut |tokens: &[u32]| self.network.predict(tokens, cache, cancel);
        let mut reply = self.chat.reply(request, prompt, self.window, predict, send)?;
        reply.usage.cache_read_input_tokens = Some(reused);
        Ok(reply)
    }
}
