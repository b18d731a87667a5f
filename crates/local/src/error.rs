//! The failures that several stages share.

use std::fmt::Display;
use std::io;
use std::path::Path;

use strands_core::{ModelError, ModelErrorKind};

pub(crate) type Result<T, E = ModelError> = std::result::Result<T, E>;

pub(crate) fn fatal(message: impl Into<String>) -> ModelError {
    ModelError::new(ModelErrorKind::Fatal, message)
}

pub(crate) fn unreadable(path: &Path, cause: io::Error) -> ModelError {
    fatal(format!("cannot read `{}`: {cause}", path.display()))
        .with_hint("a local model is a GGUF file, or a directory of safetensors with their JSON files")
}

pub(crate) fn corrupt(path: &Path, cause: impl Display) -> ModelError {
    // A snapshot in the cache holds links, and it is the file behind one that has to go.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    // With RUST_BACKTRACE set, candle appends a backtrace.
    let cause = cause.to_string();
    fatal(format!("`{}` is corrupt: {}", path.display(), cause.lines().next().unwrap_or_default()))
        .with_hint("delete it; a file in the Hugging Face cache is then fetched or made again")
}

pub(crate) fn unsupported(what: impl Display) -> ModelError {
    fatal(format!("{what} is not supported"))
        .with_hint("`local` runs Llama, Qwen2 and Qwen3 models; for others, use Ollama and --model ollama/ID")
}

/// Nobody reads this one: work is only cancelled when its caller has gone.
pub(crate) fn cancelled() -> ModelError {
    fatal("the request was cancelled")
}
