//! Writes Markdown from start to end, for a model to read: nothing is padded, and text is not escaped.
//!
//! Breaks, spaces, bullets and opening marks wait for the next word, so an empty element leaves no trace.

/// Lines are indented no further than this, so that nesting cannot multiply the size of a page.
const MAX_INDENT: usize = 32;

#[derive(Default)]
pub(super) struct Markdown {
    text: String,
    /// What every line starts with, such as `> `.
    indent: String,
    /// How much of `indent` has not changed since the last word, which is what a blank line shows.
    steady: usize,
    /// What the next line starts with instead of `indent`, such as a bullet.
    lead: Option<String>,
    breaks: usize,
    space: bool,
    /// Table cells that have begun since the last word.
    cells: usize,
    marks: String,
    /// Whether everything must stay on one line, as in a cell of a table.
    pub(super) flat: bool,
}

/// The state at the start of an element, which its end goes back to.
#[derive(Clone, Copy)]
pub(super) struct Start {
    length: usize,
    indent: usize,
    lead: Option<usize>,
    marks: usize,
}

impl Markdown {
    pub(super) fn len(&self) -> usize {
        self.text.len()
    }

    pub(super) fn finish(self) -> String {
        self.text
    }

    pub(super) fn start(&self) -> Start {
        let lead = self.lead.as_ref().map(String::len);
        Start { length: self.text.len(), indent: self.indent.len(), lead, marks: self.marks.len() }
    }

    /// Ends an element. If it held any text, `closer` gives what follows that text.
    pub(super) fn end(&mut self, start: Start, closer: impl FnOnce() -> String) {
        self.indent.truncate(start.indent);
        self.steady = self.steady.min(start.indent);
        if self.text.len() > start.length {
            self.text += &closer();
            return;
        }
        self.marks.truncate(start.marks);
        self.lead = self.lead.take().zip(start.lead).map(|(lead, length)| lead[..length].to_owned());
    }

    /// Puts `mark` before the next word.
    pub(super) fn mark(&mut self, mark: &str) {
        self.marks += mark;
    }

    /// Starts the next line with `first`, and those after it with `rest`.
    pub(super) fn indent(&mut self, first: &str, rest: &str) {
        if !self.flat && self.indent.len() < MAX_INDENT {
            self.lead.get_or_insert_with(|| self.indent.clone()).push_str(first);
            self.indent += rest;
        }
    }

    /// Ends the line, or with a count of 2 the paragraph.
    pub(super) fn line_breaks(&mut self, count: usize) {
        if self.flat {
            self.space = true;
        } else {
            (self.breaks, self.cells) = (self.breaks.max(count), 0);
        }
    }

    /// Ends the line, or the paragraph if the line has just been ended.
    pub(super) fn hard_break(&mut self) {
        self.line_breaks(2.min(self.breaks + 1));
    }

    pub(super) fn space(&mut self) {
        self.space = true;
    }

    /// Puts a bar before the next word, if it is on this line.
    pub(super) fn next_cell(&mut self) {
        self.cells += 1;
    }

    /// Adds text in which any run of white space counts as one space.
    pub(super) fn prose(&mut self, text: &str) {
        for (index, word) in text.split([' ', '\n', '\t', '\r', '\x0c', '\u{a0}']).enumerate() {
            self.space |= index > 0;
            if !word.is_empty() {
                self.word(word);
            }
        }
    }

    pub(super) fn word(&mut self, word: &str) {
        self.catch_up();
        if self.flat { self.text += &word.replace('|', "\\|") } else { self.text += word }
    }

    pub(super) fn inline_code(&mut self, code: &str) {
        let words = code.split_whitespace().collect::<Vec<_>>().join(" ");
        self.space |= code.starts_with(char::is_whitespace);
        if !words.is_empty() {
            let fence = fence(&words, 1);
            let pad = if fence.len() > 1 { " " } else { "" };
            self.word(&format!("{fence}{pad}{words}{pad}{fence}"));
        }
        self.space |= code.ends_with(char::is_whitespace);
    }

    pub(super) fn code_block(&mut self, code: &str, language: &str) {
        let code = code.trim_start_matches('\n').trim_end();
        if self.flat || code.is_empty() {
            return self.inline_code(code);
        }
        let fence = fence(code, 3);
        self.line_breaks(2);
        self.word(&format!("{fence}{language}"));
        for line in code.lines().chain([fence.as_str()]) {
            self.text.extend(["\n", if line.is_empty() { "" } else { &self.indent }, line]);
        }
        self.line_breaks(2);
    }

    /// Writes what was waiting for a word.
    fn catch_up(&mut self) {
        let lead = self.lead.take();
        if self.breaks > 0 || self.text.is_empty() {
            if !self.text.is_empty() {
                self.text.push('\n');
                if self.breaks > 1 {
                    self.text.extend([self.indent[..self.steady].trim_end(), "\n"]);
                }
            }
            self.text += lead.as_ref().unwrap_or(&self.indent);
        } else if self.space || self.cells > 0 {
            self.text.extend(std::iter::repeat_n(" |", self.cells).chain([" "]));
        }
        self.text += &self.marks;
        self.marks.clear();
        (self.breaks, self.space, self.cells, self.steady) = (0, false, 0, self.indent.len());
    }
}

/// More backticks than `code` has in a row.
fn fence(code: &str, least: usize) -> String {
    let longest = code.as_bytes().split(|&byte| byte != b'`').map(<[u8]>::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}
