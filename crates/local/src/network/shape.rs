//! The architecture and dimensions of a network.

use crate::error::{Result, unsupported};
use crate::gguf::Gguf;

/// No dimension of a real model comes near this, and products of such cannot overflow.
const MAX_DIMENSION: usize = 1 << 24;

/// The families differ in how they rotate, and in optional tensors, which are used wherever they are found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Architecture {
    Llama,
    Qwen,
}

pub(crate) struct Shape {
    pub(super) architecture: Architecture,
    /// The window that it was trained for.
    pub(crate) window: usize,
    pub(crate) vocabulary: usize,
    pub(super) layers: usize,
    pub(super) width: usize,
    pub(super) inner_width: usize,
    pub(super) heads: usize,
    pub(super) kv_heads: usize,
    pub(super) head_width: usize,
    pub(super) epsilon: f32,
    pub(super) rope_base: f32,
    pub(super) rope_divisor: f32,
}

impl Architecture {
    pub(crate) fn parse(name: &str) -> Result<Self> {
        match name {
            "llama" => Ok(Self::Llama),
            "qwen2" | "qwen3" => Ok(Self::Qwen),
            _ => Err(unsupported(format!("the architecture `{}`", name.escape_debug()))),
        }
    }
}

impl Shape {
    pub(crate) fn read(file: &Gguf) -> Result<Self> {
        let family = file.text("general.architecture").unwrap_or("unknown");
        let architecture = Architecture::parse(family)?;
        let key = |name: &str| format!("{family}.{name}");
        let optional = |name| file.integer(&key(name)).filter(|count| (1..=MAX_DIMENSION).contains(count));
        let lacks = |name: &str| file.corrupt(format!("it has no valid `{name}`"));
        let required = |name| optional(name).ok_or_else(|| lacks(name));
        if optional("expert_count").is_some() {
            return Err(unsupported("a mixture of experts"));
        }
        if file.integer("split.count").is_some_and(|count| count > 1) {
            return Err(unsupported("a GGUF model in several files"));
        }

        let (width, heads) = (required("embedding_length")?, required("attention.head_count")?);
        let epsilon = "attention.layer_norm_rms_epsilon";
        let vocabulary = file.dims("token_embd.weight").and_then(|dims| dims.first().copied());
        let shape = Self {
            architecture,
            window: required("context_length")?,
            vocabulary: vocabulary
                .filter(|&count| count <= MAX_DIMENSION)
                .ok_or_else(|| lacks("token_embd"))?,
            layers: required("block_count")?,
            width,
            inner_width: required("feed_forward_length")?,
            heads,
            kv_heads: optional("attention.head_count_kv").unwrap_or(heads),
            head_width: optional("attention.key_length").unwrap_or(width / heads),
            epsilon: file.float(&key(epsilon)).ok_or_else(|| lacks(epsilon))?,
            rope_base: file.float(&key("rope.freq_base")).unwrap_or(10_000.0),
            rope_divisor: match file.text(&key("rope.scaling.type")) {
                None | Some("none") => 1.0,
                Some("linear") => file.float(&key("rope.scaling.factor")).unwrap_or(1.0),
                Some(other) => return Err(unsupported(format!("the rotary scaling `{other}`"))),
            },
        };
        if heads % shape.kv_heads != 0 || shape.head_width == 0 || !shape.head_width.is_multiple_of(2) {
            return Err(file.corrupt("its attention heads do not divide evenly"));
        }
        Ok(shape)
    }

    /// What one token takes in the key-value cache.
    pub(crate) fn bytes_per_token(&self) -> u64 {
        let counts = [self.layers, self.kv_heads, self.head_width, 2, size_of::<f32>()];
        counts.into_iter().fold(1, |bytes: u64, count| bytes.saturating_mul(count as u64))
    }
}
