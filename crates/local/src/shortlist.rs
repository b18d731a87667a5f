//! What plain `local` stands for.

use crate::Notify;
use crate::error::Result;
use crate::hub::{Hub, HubError, Size};
use crate::machine::Machine;
use crate::source::{Files, Place, Source};

pub(crate) struct Candidate {
    pub(crate) repo: &'static str,
    /// For the weights and a useful window.
    memory: u64,
    /// With fewer, a step takes minutes.
    cores: usize,
}

/// The best at calling tools first. All are under Apache-2.0 and need no account.
pub(crate) const SHORTLIST: [Candidate; 3] = [
    Candidate { repo: "unsloth/Qwen3-4B-Instruct-2507-GGUF", memory: 8_500_000_000, cores: 4 },
    Candidate { repo: "unsloth/Qwen3-1.7B-GGUF", memory: 3_500_000_000, cores: 1 },
    Candidate { repo: "HuggingFaceTB/SmolLM2-1.7B-Instruct", memory: 3_500_000_000, cores: 1 },
];

/// The best candidate that fits and is in the cache, or else the best that fits and that the hub serves.
pub(crate) async fn obtain(hub: &Hub, machine: Machine, notify: &Notify) -> Result<Files> {
    let [.., last] = &SHORTLIST;
    machine.reserve(last.memory)?;
    let fits = |candidate: &&Candidate| {
        candidate.cores <= machine.cores && machine.reserve(candidate.memory).is_ok()
    };
    for candidate in SHORTLIST.iter().filter(fits) {
        if let Some(files) = candidate.source().cached(hub) {
            notify(format!("using local/{}", candidate.repo));
            return Ok(files);
        }
    }
    for candidate in &SHORTLIST[..SHORTLIST.len() - 1] {
        let Candidate { repo, memory, cores } = candidate;
        if !fits(&candidate) {
            notify(format!(
                "{repo} needs {} of memory and {cores} cores; trying the next model",
                Size(*memory)
            ));
            continue;
        }
        match hub.list(repo).await {
            Err(error @ HubError::NotServed { .. }) => notify(format!("{error}; trying the next model")),
            listing => return candidate.source().download(hub, &listing?, machine, notify).await,
        }
    }
    last.source().obtain(hub, machine, notify).await
}

impl Candidate {
    fn source(&self) -> Source {
        Source { place: Place::Hub { repo: self.repo.to_owned(), file: None }, quantisation: None }
    }
}
