//! Reads a response as a stream of events.

use std::borrow::Cow;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use strands_core::{DeltaSink, ModelError, Reply};
use strands_http::{Lines, MAX_EVENT_BYTES, TooLong, event_stream, sse};

use crate::draft::Draft;
use crate::endpoint::Answer;
use crate::failure::{Failure, fatal, transient};

/// Several times what the longest reply of any model takes.
const MAX_STREAM_BYTES: usize = 256 << 20;
/// How much of a response is kept, to show if it turns out to hold no event.
const OPENING_BYTES: usize = 16 << 10;
/// How long to wait for the end of a response after its last event, so that the connection can be reused.
const LINGER: Duration = Duration::from_millis(250);

/// Reads the events of one reply.
pub(crate) trait Decoder: Send {
    /// `name` is empty unless the framing gives one.
    fn event(&mut self, name: &str, data: &str, draft: &mut Draft<'_>) -> Result<(), ModelError>;

    /// Called when the stream has ended.
    fn finish(&mut self, _draft: &mut Draft<'_>) -> Result<(), ModelError> {
        Ok(())
    }
}

/// How a response divides into events.
pub(crate) enum Framing {
    Sse(sse::Framer),
    Lines(Lines),
    Aws(event_stream::Framer),
    /// The body is one event.
    Whole(Vec<u8>),
}

pub(crate) async fn read(
    answer: &mut Answer<'_>,
    mut framing: Framing,
    decoder: &mut dyn Decoder,
    sink: DeltaSink<'_>,
) -> Result<Reply, ModelError> {
    let mut draft = Draft::new(sink);
    let (mut opening, mut received, mut has_events) = (Vec::new(), 0, false);
    while !draft.is_closed {
        let chunk = answer.chunk().await?;
        if let Some(chunk) = &chunk {
            received += chunk.len();
            if received > MAX_STREAM_BYTES {
                return Err(fatal(format!("the reply is longer than {} MiB", MAX_STREAM_BYTES >> 20)));
            }
            if !has_events && opening.len() < OPENING_BYTES {
                opening.extend_from_slice(chunk);
                if opening.trim_ascii_start().starts_with(b"<") {
                    return Err(answer.not_a_stream(&opening));
                }
            }
        }
        let fed = framing.feed(chunk.as_deref(), |name, data| {
            if !draft.is_closed && !data.trim().is_empty() {
                has_events = true;
                decoder.event(name, data, &mut draft)?;
            }
            Ok(())
        });
        let is_json = || serde_json::from_slice::<IgnoredAny>(&opening).is_ok();
        if !has_events && (fed.is_err() || chunk.is_none()) && is_json() {
            return Err(answer.not_a_stream(&opening));
        }
        fed?;
        if has_events {
            opening = Vec::new();
        }
        if chunk.is_none() {
            break;
        }
    }
    if draft.is_closed {
        let _ = tokio::time::timeout(LINGER, async { while let Ok(Some(_)) = answer.chunk().await {} }).await;
    }
    decoder.finish(&mut draft)?;
    draft.finish()
}

impl Framing {
    /// Passes on each event that `chunk` completes. `None` is the end, which completes the last.
    fn feed(
        &mut self,
        chunk: Option<&[u8]>,
        mut event: impl FnMut(&str, &str) -> Result<(), ModelError>,
    ) -> Result<(), ModelError> {
        let too_long = |error: TooLong| fatal(error.to_string());
        match self {
            Self::Sse(framer) => {
                framer.push(chunk.unwrap_or(b"\n\n\n"));
                while let Some(next) = framer.next_event().map_err(too_long)? {
                    event(next.name, next.data)?;
                }
            }
            Self::Lines(lines) => {
                lines.push(chunk.unwrap_or(b"\n"));
                while let Some(line) = lines.next_line().map_err(too_long)? {
                    event("", &String::from_utf8_lossy(line))?;
                }
            }
            Self::Aws(framer) => {
                framer.push(chunk.unwrap_or_default());
                while let Some(frame) = framer.next_frame().map_err(|error| transient(error.to_string()))? {
                    let payload = String::from_utf8_lossy(frame.payload);
                    match frame.kind {
                        event_stream::Kind::Event => event(frame.name, &payload)?,
                        event_stream::Kind::Error => {
                            return Err(Failure::parse(&payload).with_code(frame.name).into());
                        }
                    }
                }
                if chunk.is_none() && !framer.is_empty() {
                    return Err(transient("the reply ended before it was complete"));
                }
            }
            Self::Whole(body) => match chunk {
                Some(_) if body.len() > MAX_EVENT_BYTES => return Err(too_long(TooLong)),
                Some(chunk) => body.extend_from_slice(chunk),
                None => event("", &String::from_utf8_lossy(body))?,
            },
        }
        Ok(())
    }
}

/// Parses an event, or a part of one.
pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, ModelError> {
    serde_json::from_str(json)
        .map_err(|error| transient(format!("an event of the reply is unreadable: {error}")))
}

/// The JSON of a field that was left raw.
pub(crate) fn json_of(field: Option<&RawValue>) -> &str {
    field.map_or("null", RawValue::get)
}

/// A JSON string that is borrowed unless it has escapes. Absent and `null` read as empty.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct Text<'a>(#[serde(borrow)] Option<Borrowed<'a>>);

/// Serde borrows a `Cow` only where it is the whole of a field.
#[derive(Deserialize)]
#[serde(transparent)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

impl std::ops::Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.as_ref().map_or("", |text| &text.0)
    }
}
