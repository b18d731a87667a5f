//! Text to tokens and back.
//!
//! Invariant: text that passed [`Vocabulary::shield`] never becomes a control token, so a file or a user
//! cannot end a turn or speak in another role.

use std::str::FromStr;

use candle_core::quantized::gguf_file::Value as Metadata;
use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use serde_json::{Map, Value, json};
use tokenizers::Tokenizer;

use crate::error::{Result, fatal, unsupported};
use crate::gguf::Gguf;

/// A noncharacter. Text is cut there before it is encoded, so no token spans it.
const BREAK: char = '\u{fdd0}';
/// Files often name only one of the tokens that end a turn.
const STOPS: [&str; 5] = ["<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"];
/// GGUF's token types.
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;

pub(crate) struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
    /// The text of each token that structures a conversation.
    markers: Vec<String>,
    stops: Vec<u32>,
    /// SentencePiece puts a space before a text, so it cannot encode the middle of one.
    is_byte_level: bool,
    pub(super) bos: String,
    pub(super) eos: String,
}

impl Vocabulary {
    /// `size` is the number of tokens that the network has, which may include padding.
    pub(crate) fn read(file: &Gguf, size: usize) -> Result<Self> {
        let json = match file.text("tokenizer.huggingface.json") {
            Some(text) => serde_json::from_str(text).map_err(|error| file.corrupt(error))?,
            None => describe(file)?,
        };
        let invalid = |error: String| file.corrupt(format!("its tokenizer is not valid: {error}"));
        let mut tokenizer =
            Tokenizer::from_str(&json.to_string()).map_err(|error| invalid(error.to_string()))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| invalid(error.to_string()))?;
        let mut words =
            llguidance::token_bytes_from_tokenizer_json(&json).map_err(|e| invalid(e.to_string()))?;
        words.resize(size, Vec::new());

        let (mut markers, mut stops) = (Vec::new(), Vec::new());
        for (id, added) in tokenizer.get_added_tokens_decoder() {
            if STOPS.contains(&added.content.as_str()) {
                stops.push(id);
            }
            if added.special || added.content.starts_with('<') {
                markers.push(added.content);
            }
        }
        let id_of = |name| u32::try_from(file.integer(&format!("tokenizer.ggml.{name}_token_id"))?).ok();
        let text_of = |name| id_of(name).and_then(|id| tokenizer.id_to_token(id)).unwrap_or_default();
        stops.extend(["eos", "eot"].into_iter().filter_map(id_of));
        stops.retain(|&id| (id as usize) < size);
        let &stop = stops.first().ok_or_else(|| invalid("no token ends a turn".into()))?;
        let (bos, eos) = (text_of("bos"), text_of("eos"));
        let trie = TokTrie::from(&TokRxInfo::new(size as u32, stop), &words);
        Ok(Self {
            tokenizer,
            trie,
            markers,
            stops,
            is_byte_level: json["decoder"]["type"] == "ByteLevel",
            bos,
            eos,
        })
    }

    /// Makes `text` encode as text, whatever markers it quotes.
    pub(super) fn shield(&self, text: &mut String) {
        for marker in &self.markers {
            if text.contains(marker) {
                let (first, rest) = marker.split_at(marker.ceil_char_boundary(1));
                *text = text.replace(marker, &format!("{first}{BREAK}{rest}"));
            }
        }
    }

    pub(super) fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut tokens = Vec::new();
        for piece in text.split(BREAK) {
            let encoding = self.tokenizer.encode_fast(piece, false);
            tokens.extend(
                encoding.map_err(|error| fatal(format!("cannot tokenize the prompt: {error}")))?.get_ids(),
            );
        }
        Ok(tokens)
    }

    /// Encodes the middle of a text.
    pub(super) fn encode_fragment(&self, bytes: &[u8]) -> Vec<u32> {
        if !self.is_byte_level {
            return self.trie.greedy_tokenize(bytes);
        }
        self.trie.tokenize_with_greedy_fallback(bytes, |text| self.encode(text).unwrap_or_default())
    }

    /// A token's bytes, and whether it is a control token.
    pub(super) fn piece(&self, token: u32) -> (&[u8], bool) {
        match self.trie.token(token) {
            [TokTrie::SPECIAL_TOKEN_MARKER, name @ ..] if !name.is_empty() => (name, true),
            bytes => (bytes, false),
        }
    }

    pub(super) fn is_stop(&self, token: u32) -> bool {
        self.stops.contains(&token)
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        self.encode_fragment(bytes)
    }

    fn tokenize_is_canonical(&self) -> bool {
        self.is_byte_level
    }
}

/// The `tokenizer.json` that a GGUF file's own fields amount to. candle's reader has the wrong word
/// boundaries for Llama 3 and SmolLM.
fn describe(file: &Gguf) -> Result<Value> {
    let model = file.text("tokenizer.ggml.model").unwrap_or("unknown");
    let style = file.text("tokenizer.ggml.pre").unwrap_or("default");
    let bytes = |use_regex| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": use_regex});
    let words = |digits: &str| {
        let pattern = format!(
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        );
        json!([{"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false}, bytes(false)])
    };
    let is_llama = matches!(style, "llama-bpe" | "llama3" | "llama-v3");
    let steps = match (model, style) {
        ("gpt2", _) if is_llama => words("{1,3}"),
        ("gpt2", "qwen2" | "deepseek-r1-qwen") => words(""),
        ("gpt2", "smollm") => json!([{"type": "Digits", "individual_digits": true}, bytes(true)]),
        ("gpt2", "gpt-2" | "default") => json!([bytes(true)]),
        _ => {
            return Err(unsupported(format!("the GGUF tokenizer `{model}` ({style})"))
                .with_hint("name the model's safetensors repository instead"));
        }
    };
    let texts =
        |key| file.list(key).iter().map(|item: &Metadata| item.to_string().map_or("", String::as_str));
    let kinds = file.list("tokenizer.ggml.token_type");
    let (mut vocab, mut added) = (Map::new(), Vec::new());
    for (id, token) in texts("tokenizer.ggml.tokens").enumerate() {
        vocab.insert(token.to_owned(), id.into());
        if let Some(kind @ (CONTROL | USER_DEFINED)) = kinds.get(id).and_then(|kind| kind.to_i32().ok()) {
            added.push(json!({
                "id": id, "content": token, "special": kind == CONTROL,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            }));
        }
    }
    let merges: Vec<_> = texts("tokenizer.ggml.merges").collect();
    Ok(json!({
        "version": "1.0",
        "added_tokens": added,
        "normalizer": (style == "qwen2").then(|| json!({"type": "NFC"})),
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "decoder": bytes(true),
        "model": {"type": "BPE", "ignore_merges": is_llama, "vocab": vocab, "merges": merges},
    }))
}
