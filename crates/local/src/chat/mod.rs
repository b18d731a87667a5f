//! From a conversation to a reply: the prompt, greedy decoding, and at most one tool call, valid for its schema.

mod calls;
mod prose;
mod template;
mod vocabulary;

use std::sync::Arc;
use std::time::Instant;

use calls::{CallFormat, Grammars, is_repeat};
use prose::{Prose, THINK};
use strands_core::{Block, Message, ModelError, ModelErrorKind, Reply, StopReason, ToolSpec, ToolUse, Usage};
use template::Template;
use vocabulary::Vocabulary;

use crate::Example;
use crate::error::{Result, fatal};
use crate::gguf::Gguf;

/// A prompt that leaves less room than this for the reply does not fit.
const MIN_REPLY: usize = 64;
/// Text that has gone round in circles for this many tokens will not get out.
const LOOP_TOKENS: usize = 192;

/// The parts of a model that deal in text.
pub(crate) struct Chat {
    vocabulary: Arc<Vocabulary>,
    template: Template,
    grammars: Grammars,
}

/// A request that another thread can own.
pub(crate) struct Request {
    pub(crate) system: String,
    pub(crate) tools: Vec<ToolSpec>,
    pub(crate) messages: Vec<Arc<Message>>,
    pub(crate) examples: Vec<Example>,
    /// Whether the reply has to be a call.
    pub(crate) must_call: bool,
    pub(crate) max_tokens: usize,
}

/// A [`strands_core::Delta`] that another thread can own.
pub(crate) enum Piece {
    Text(String),
    Reasoning(String),
    ToolName(String),
}

/// Gives the logits of the token after these.
pub(crate) type Predict<'a> = &'a mut dyn FnMut(&[u32]) -> Result<Vec<f32>>;

pub(crate) fn no_template() -> ModelError {
    fatal("the model has no chat template").with_hint("choose its instruction-tuned version")
}

impl Chat {
    pub(crate) fn read(file: &Gguf, vocabulary_size: usize) -> Result<Self> {
        let template = Template::new(file.text("tokenizer.chat_template").ok_or_else(no_template)?)?;
        let vocabulary = Arc::new(Vocabulary::read(file, vocabulary_size)?);
        Ok(Self { grammars: Grammars::new(vocabulary.clone())?, vocabulary, template })
    }

    /// The prompt's tokens, and whether it has opened the model's reasoning.
    pub(crate) fn prompt(&self, request: &Request, window: usize) -> Result<(Vec<u32>, bool)> {
        let overflow = |size: String| {
            ModelError::new(
                ModelErrorKind::Overflow,
                format!("the prompt has {size}, and the window {window} tokens"),
            )
        };
        let text = self.template.render(request, &self.vocabulary)?;
        // Tokenizing takes a hundred times a text's size in memory, so the hopeless are refused unread.
        if text.len() / 64 > window {
            return Err(overflow(format!("{} bytes", text.len())));
        }
        tracing::trace!(prompt = text);
        let tokens = self.vocabulary.encode(&text)?;
        match tokens.len() {
            0 => Err(fatal("the model's chat template wrote nothing")),
            count if count + MIN_REPLY > window => Err(overflow(format!("{count} tokens"))),
            _ => Ok((tokens, text.trim_end().ends_with(THINK))),
        }
    }

    pub(crate) fn reply(
        &self,
        request: &Request,
        (tokens, is_thinking): (Vec<u32>, bool),
        window: usize,
        predict: Predict<'_>,
        send: &dyn Fn(Piece),
    ) -> Result<Reply> {
        let (start, format) = (tokens.len(), self.template.format);
        let end = window.min(start.saturating_add(request.max_tokens));
        let mut writer = Writer { chat: self, predict, tokens, start, end, first_token: None };
        let mut prose = Prose::new(send, (!request.tools.is_empty()).then_some(format), is_thinking);
        let began = Instant::now();

        let mut banned = None;
        let (call, stop_reason) = loop {
            if request.must_call && !request.tools.is_empty() {
                writer.open_call(format.opener.as_bytes());
                let call = writer.call(format, &request.tools, send)?;
                let reason = if call.is_some() { StopReason::ToolUse } else { StopReason::MaxTokens };
                break (call, reason);
            }
            let opened_at = match writer.prose(&mut prose, banned)? {
                Pause::Stop(reason) => break (None, reason),
                Pause::Call { .. } if banned.is_some() => break (None, StopReason::EndTurn),
                Pause::Call { opened_at } => opened_at,
            };
            match writer.call(format, &request.tools, send)? {
                None => break (None, StopReason::MaxTokens),
                // The model is taken back to where it began the call, and has to answer instead.
                Some(call) if is_repeat(&call, &request.messages) => {
                    tracing::debug!(tool = call.name, "a repeated call was taken back");
                    writer.tokens.truncate(opened_at);
                    banned = Some(format.opener);
                }
                call => break (call, StopReason::ToolUse),
            }
        };

        let (written, first_token) = (writer.tokens.len() - start, writer.first_token.unwrap_or(began));
        let (prompt_ms, reply_ms) = ((first_token - began).as_millis(), first_token.elapsed().as_millis());
        tracing::debug!(
            prompt_tokens = start,
            prompt_ms,
            reply_tokens = written,
            reply_ms,
            "the local model replied"
        );
        let usage = Usage {
            input_tokens: Some(start as u64),
            output_tokens: Some(written as u64),
            ..Usage::default()
        };
        let content = prose.finish().into_iter().chain(call.map(Block::ToolUse)).collect();
        Ok(Reply { content, stop_reason, usage, cost: None })
    }
}

/// One reply in the making.
struct Writer<'a, 'p> {
    chat: &'a Chat,
    predict: Predict<'p>,
    /// The prompt, and from `start` on the reply, which must stop at `end`.
    tokens: Vec<u32>,
    start: usize,
    end: usize,
    first_token: Option<Instant>,
}

/// Why free text ended.
enum Pause {
    Stop(StopReason),
    Call { opened_at: usize },
}

impl Writer<'_, '_> {
    /// Writes free text, which may not begin like `banned`. At a call, it writes on up to the tool's name.
    fn prose(&mut self, prose: &mut Prose<'_>, mut banned: Option<&str>) -> Result<Pause> {
        let vocabulary = &self.chat.vocabulary;
        let mut opened_at = self.tokens.len();
        while self.may_go_on() {
            let allowed = |token| {
                let piece = vocabulary.piece(token).0.trim_ascii_start();
                banned.is_none_or(|opener| piece.first().is_some_and(|&first| first != opener.as_bytes()[0]))
            };
            let token = likeliest(&self.logits()?, allowed)?;
            banned = None;
            if vocabulary.is_stop(token) {
                return Ok(Pause::Stop(StopReason::EndTurn));
            }
            if prose.is_settled() {
                opened_at = self.tokens.len();
            }
            let (bytes, is_control) = vocabulary.piece(token);
            if let Some(length) = prose.push(bytes, is_control) {
                self.open_call(&bytes[..length]);
                return Ok(Pause::Call { opened_at });
            }
            self.tokens.push(token);
        }
        Ok(Pause::Stop(StopReason::MaxTokens))
    }

    /// Writes what is missing of the opener, and on up to the tool's name.
    fn open_call(&mut self, opener: &[u8]) {
        let text = [opener, self.chat.template.format.lead.as_bytes()].concat();
        self.tokens.extend(self.chat.vocabulary.encode_fragment(&text));
    }

    /// Writes a call under its grammar, or `None` if room runs out. What the grammar leaves no choice about is
    /// added at once, and so is read at the speed of a prompt.
    fn call(
        &mut self,
        format: CallFormat,
        tools: &[ToolSpec],
        send: &dyn Fn(Piece),
    ) -> Result<Option<ToolUse>> {
        let failed = |error| fatal(format!("cannot constrain the model's tool call: {error}"));
        let mut grammar = self.chat.grammars.call(format, tools)?;
        let (mut written, mut is_named) = (Vec::new(), false);
        while self.may_go_on() {
            let mut next = grammar.compute_ff_tokens();
            if next.is_empty() {
                let logits = self.logits()?;
                next.push(likeliest(&logits, |_| true)?);
                // Checking one token is far cheaper than checking all, and the model is usually right.
                if grammar.validate_tokens(&next).map_err(failed)? == 0 {
                    let mask = grammar.compute_mask().map_err(failed)?;
                    next[0] = likeliest(&logits, |token| mask.is_allowed(token))?;
                }
            }
            grammar.consume_tokens(&next).map_err(failed)?;
            written.extend(next.iter().flat_map(|&token| self.chat.vocabulary.piece(token).0));
            self.tokens.extend(next);
            if let Some(length) = written.iter().position(|&byte| byte == b'"').filter(|_| !is_named) {
                send(Piece::ToolName(String::from_utf8_lossy(&written[..length]).into_owned()));
                is_named = true;
            }
            if let Some(call) = format.parse(&written) {
                return Ok(Some(call));
            }
        }
        Ok(None)
    }

    fn may_go_on(&self) -> bool {
        self.tokens.len() < self.end && !is_looping(&self.tokens[self.start..])
    }

    fn logits(&mut self) -> Result<Vec<f32>> {
        let logits = (self.predict)(&self.tokens)?;
        self.first_token.get_or_insert_with(Instant::now);
        Ok(logits)
    }
}

fn likeliest(logits: &[f32], allowed: impl Fn(u32) -> bool) -> Result<u32> {
    let mut best = (None, f32::NEG_INFINITY);
    for (token, &logit) in (0..).zip(logits) {
        if logit > best.1 && allowed(token) {
            best = (Some(token), logit);
        }
    }
    best.0.ok_or_else(|| {
        fatal("the model's weights are corrupt: its output is not a number")
            .with_hint("delete the model's files, and get them again")
    })
}

fn is_looping(tokens: &[u32]) -> bool {
    let tail = tokens.last_chunk::<LOOP_TOKENS>();
    tail.is_some_and(|tail| {
        (1..=LOOP_TOKENS / 3).any(|period| tail[period..] == tail[..LOOP_TOKENS - period])
    })
}
