//! The messages of `rg --json`, and the counts that they share with `rg --stats`.

use std::ops::Range;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use strands_shell_kit::{Error, Result, Writer};

/// Counts for one file, or for a whole run.
#[derive(Clone, Copy)]
pub(super) struct Statistics {
    started: Instant,
    searches: usize,
    searches_with_match: usize,
    bytes_searched: usize,
    bytes_printed: usize,
    pub(super) matched_lines: usize,
    pub(super) matches: usize,
}

/// Lines to report.
pub(super) struct Lines<'a> {
    pub(super) text: &'a [u8],
    pub(super) is_context: bool,
    pub(super) number: Option<usize>,
    pub(super) offset: usize,
}

impl Statistics {
    pub(super) fn new() -> Self {
        let started = Instant::now();
        Self {
            started,
            searches: 0,
            searches_with_match: 0,
            bytes_searched: 0,
            bytes_printed: 0,
            matched_lines: 0,
            matches: 0,
        }
    }

    /// The first message about a file comes after a `begin`.
    pub(super) fn print(
        &mut self,
        out: &mut Writer,
        path: &[u8],
        lines: &Lines,
        matches: impl Iterator<Item = Result<Range<usize>>>,
    ) -> Result<()> {
        if self.bytes_printed == 0 {
            self.put(out, br#"{"type":"begin","data":{"path":"#, Some(path))?;
            self.put(out, b"}}\n", None)?;
        }
        let mut digits = itoa::Buffer::new();
        self.put(out, if lines.is_context { br#"{"type":"context""# } else { br#"{"type":"match""# }, None)?;
        self.put(out, br#","data":{"path":"#, Some(path))?;
        self.put(out, br#","lines":"#, Some(lines.text))?;
        self.put(out, br#","line_number":"#, None)?;
        self.put(out, lines.number.map_or("null", |number| digits.format(number)).as_bytes(), None)?;
        self.put(out, br#","absolute_offset":"#, None)?;
        self.put(out, digits.format(lines.offset).as_bytes(), None)?;
        self.put(out, br#","submatches":["#, None)?;
        for (index, found) in matches.enumerate() {
            let found = found?;
            self.put(out, &br#",{"match":"#[usize::from(index == 0)..], Some(&lines.text[found.clone()]))?;
            self.put(out, format!(r#","start":{},"end":{}}}"#, found.start, found.end).as_bytes(), None)?;
        }
        self.put(out, b"]}}\n", None)
    }

    /// Adds a file of this length to the total.
    pub(super) fn finish(&mut self, length: usize, total: &mut Self) {
        (self.searches, self.searches_with_match, self.bytes_searched) =
            (1, self.matched_lines.min(1), length);
        total.searches += 1;
        total.searches_with_match += self.searches_with_match;
        total.bytes_searched += length;
        total.bytes_printed += self.bytes_printed;
        total.matched_lines += self.matched_lines;
        total.matches += self.matches;
    }

    pub(super) fn end(&mut self, out: &mut Writer, path: &[u8], nul: Option<usize>) -> Result<()> {
        if self.bytes_printed == 0 {
            return Ok(());
        }
        let (counts, nul) = (self.counts(), nul.map_or("null".into(), |nul| nul.to_string()));
        self.put(out, br#"{"type":"end","data":{"path":"#, Some(path))?;
        writeln!(out, r#","binary_offset":{nul},"stats":{counts}}}}}"#)
    }

    pub(super) fn summarize(&self, out: &mut Writer) -> Result<()> {
        let (elapsed, counts) = (duration(self.started.elapsed()), self.counts());
        writeln!(out, r#"{{"data":{{"elapsed_total":{elapsed},"stats":{counts}}},"type":"summary"}}"#)
    }

    pub(super) fn describe(&self, out: &mut Writer) -> Result<()> {
        let Self { matches, matched_lines, searches_with_match, searches, bytes_searched, .. } = self;
        writeln!(out, "\n{matches} matches\n{matched_lines} matched lines")?;
        writeln!(out, "{searches_with_match} files contained matches\n{searches} files searched")?;
        writeln!(out, "{bytes_searched} bytes searched\n{:.6} seconds", self.started.elapsed().as_secs_f64())
    }

    fn counts(&self) -> String {
        let counts = [
            ("searches", self.searches),
            ("searches_with_match", self.searches_with_match),
            ("bytes_searched", self.bytes_searched),
            ("bytes_printed", self.bytes_printed),
            ("matched_lines", self.matched_lines),
            ("matches", self.matches),
        ];
        let counts = counts.map(|(name, count)| format!(r#","{name}":{count}"#)).concat();
        format!(r#"{{"elapsed":{}{counts}}}"#, duration(self.started.elapsed()))
    }

    /// Writes JSON, then any data: as text, or in base64 if it is not UTF-8.
    fn put(&mut self, out: &mut Writer, json: &[u8], data: Option<&[u8]>) -> Result<()> {
        let buffer = out.buffer();
        let start = buffer.len();
        buffer.extend_from_slice(json);
        if let Some(data) = data {
            match str::from_utf8(data) {
                Ok(text) => {
                    buffer.extend_from_slice(br#"{"text":"#);
                    serde_json::to_writer(&mut *buffer, text).map_err(Error::new)?;
                }
                Err(_) => buffer.extend(format!(r#"{{"bytes":"{}""#, BASE64_STANDARD.encode(data)).bytes()),
            }
            buffer.push(b'}');
        }
        self.bytes_printed += buffer.len() - start;
        out.settle()
    }
}

fn duration(time: Duration) -> String {
    let (seconds, nanoseconds) = (time.as_secs(), time.subsec_nanos());
    format!(r#"{{"secs":{seconds},"nanos":{nanoseconds},"human":"{:.6}s"}}"#, time.as_secs_f64())
}
