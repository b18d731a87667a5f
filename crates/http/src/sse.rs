//! Server-sent events.

use crate::{Lines, MAX_EVENT_BYTES, TooLong};

/// Turns chunks of a `text/event-stream` body into events.
///
/// ```
/// let mut framer = strands_http::sse::Framer::default();
/// framer.push(b"event: greeting\ndata: hel");
/// assert_eq!(framer.next_event(), Ok(None));
/// framer.push(b"lo\n\n");
/// let event = framer.next_event()?.expect("the blank line ends it");
/// assert_eq!((event.name, event.data), ("greeting", "hello"));
/// # Ok::<(), strands_http::TooLong>(())
/// ```
#[derive(Debug, Default)]
pub struct Framer {
    lines: Lines,
    name: String,
    /// Each line is followed by a newline.
    data: String,
    lent: bool,
}

/// One event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Event<'a> {
    /// Empty where the server sent none.
    pub name: &'a str,
    pub data: &'a str,
}

impl Framer {
    /// Adds the next chunk.
    pub fn push(&mut self, chunk: &[u8]) {
        self.lines.push(chunk);
    }

    /// The next complete event. Comments and events without data are skipped.
    pub fn next_event(&mut self) -> Result<Option<Event<'_>>, TooLong> {
        if std::mem::take(&mut self.lent) {
            self.name.clear();
            self.data.clear();
        }
        while let Some(line) = self.lines.next_line()? {
            let line = String::from_utf8_lossy(line);
            let (field, value) = line.split_once(':').unwrap_or((&line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value);
            match field.trim_start_matches('\u{feff}') {
                "data" if self.data.len() + value.len() > MAX_EVENT_BYTES => return Err(TooLong),
                "data" => self.data.extend([value, "\n"]),
                "event" => value.clone_into(&mut self.name),
                _ if !line.is_empty() => {}
                _ if self.data.pop().is_none() => self.name.clear(),
                _ => {
                    self.lent = true;
                    return Ok(Some(Event { name: &self.name, data: &self.data }));
                }
            }
        }
        Ok(None)
    }
}
