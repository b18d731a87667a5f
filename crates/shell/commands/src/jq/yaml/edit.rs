//! Changing a document's text only where its value changed, which keeps comments, quotes and anchors.

use std::ops::Range;

use strands_shell_kit::Result;

use super::read::{Document, Node, documents};
use super::write::{Emitter, is_block};
use crate::heap::Meter;
use crate::jq::command::failure;
use crate::jq::compile::{self, Kind};
use crate::jq::value::{Entries, Value};
use crate::jq::write::compact;

struct Editor<'a> {
    text: &'a str,
    meter: &'a Meter<'a>,
    edits: Vec<(Range<usize>, Vec<u8>)>,
}

/// Whether a program gives its input back, perhaps changed, rather than a part of it.
pub(super) fn is_edit(node: &compile::Node) -> bool {
    match &node.kind {
        Kind::Identity | Kind::Update(_) | Kind::Select(_) => true,
        Kind::Pipe(nodes) => nodes.iter().all(is_edit),
        Kind::Bind(nodes) => is_edit(&nodes[1]),
        Kind::Math(_, nodes) => is_edit(&nodes[0]),
        Kind::If(nodes) => nodes[1..].iter().all(is_edit),
        Kind::Call { arguments, .. } => !arguments.is_empty(),
        _ => false,
    }
}

/// `None` if the edited text would not read back as `value`.
pub(super) fn edit(document: &Document, value: &Value, meter: &Meter) -> Result<Option<Vec<u8>>> {
    let mut editor = Editor { text: document.text, meter, edits: Vec::new() };
    if document.root.children.is_empty() || !editor.keep(&document.root, value)? {
        return Ok(None);
    }
    editor.edits.sort_by_key(|edit| edit.0.start);
    let (source, mut text, mut copied) = (document.text.as_bytes(), Vec::new(), 0);
    let newline: &[u8] = if document.text.contains("\r\n") { b"\r\n" } else { b"\n" };
    for (range, new) in &editor.edits {
        text.extend_from_slice(source.get(copied..range.start).unwrap_or_default());
        text.extend(new.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(newline));
        copied = copied.max(range.end);
    }
    text.extend_from_slice(source.get(copied..).unwrap_or_default());
    text.extend_from_slice(if text.ends_with(b"\n") { b"" } else { newline });
    // A change to what has an anchor reaches its aliases too, as it should.
    let has_anchors = document.text.contains(": &") || document.text.contains("- &");
    let is_right = match str::from_utf8(&text).map(|text| documents(text, meter)) {
        Ok(Err(error)) if error.is_fatal() => return Err(error),
        Ok(Ok(read)) => {
            read.len() == 1
                && (editor.is_same(&read[0].root.value, value)?
                    || has_anchors && editor.follows(&document.root.value, value, &read[0].root.value)?)
        }
        _ => false,
    };
    Ok(is_right.then_some(text))
}

impl Editor<'_> {
    /// Tells whether the node's text can stay, with edits inside it.
    fn keep(&mut self, node: &Node, new: &Value) -> Result<bool> {
        if self.is_same(&node.value, new)? {
            return Ok(true);
        }
        let column = self.column(node.span.start);
        let added: Value = match (&node.value, new) {
            _ if node.children.is_empty() || !is_block(new) => return Ok(false),
            (Value::Object(old), Value::Object(new)) => {
                let mut written = Vec::new();
                for pair in node.children.chunks_exact(2) {
                    let key = crate::jq::strings::to_text(&pair[0].value, self.meter)
                        .map_err(|it| failure(it, self.meter))?;
                    match new.get(&key) {
                        Some(value) => self.change(&pair[1], value, Some(&pair[0]))?,
                        None if old.contains_key(&key) => {
                            self.remove(pair[0].span.start..pair[1].span.end, b"-")
                        }
                        None => {}
                    }
                    written.push(key);
                }
                let (written, mut added) = (foldhash::HashSet::from_iter(written), Entries::default());
                for (key, value) in new.iter().filter(|it| !written.contains(it.0)) {
                    if !old.get(key).map_or(Ok(false), |merged| self.is_same(merged, value))? {
                        added.insert(key.clone(), value.clone());
                    }
                }
                added.into()
            }
            (Value::Array(old), Value::Array(new)) => {
                let mut rest = &new[..];
                for (index, item) in node.children.iter().enumerate() {
                    match rest {
                        [next, after @ ..]
                            if old.len() - index <= rest.len() || self.is_same(&item.value, next)? =>
                        {
                            self.change(item, next, None)?;
                            rest = after;
                        }
                        _ => self.remove(item.span.clone(), b""),
                    }
                }
                rest.to_vec().into()
            }
            _ => return Ok(false),
        };
        if is_block(&added) {
            let column = match new {
                Value::Array(_) => self.text[..node.children[0].span.start]
                    .rfind('-')
                    .map_or(column, |dash| self.column(dash)),
                _ => self.column(node.children[0].span.start),
            };
            let end = self.line_end(node.span.end);
            self.write(end..end, |emitter| {
                emitter.line(true, column);
                emitter.value(&added, column)
            })?;
        }
        Ok(true)
    }

    /// Of a mapping's value if there is a key, and else of a sequence's item.
    fn change(&mut self, node: &Node, new: &Value, key: Option<&Node>) -> Result<()> {
        if self.keep(node, new)? {
            return Ok(());
        }
        let (old, meter) = (self.text.get(node.span.clone()).unwrap_or_default(), self.meter);
        let is_quoted = old.starts_with('"') && matches!(new, Value::String(_));
        let is_flow = old.starts_with('[') && old != "[]" && matches!(new, Value::Array(_));
        if is_quoted || is_flow {
            self.edits.push((node.span.clone(), compact(new, meter)?));
            return Ok(());
        }
        let Some(key) = key else {
            let start = self.text[..node.span.start].rfind('-').map_or(node.span.start, |dash| dash + 1);
            let column = self.column(start) + 1;
            return self.write(start..node.span.end.max(start), |emitter| {
                emitter.out.push(b' ');
                emitter.value(new, column)
            });
        };
        let mut start = key.span.end + self.text[key.span.end..].find(':').map_or(0, |at| at + 1);
        if let Some(anchor) = self.text[start..].strip_prefix(" &") {
            start += 2 + anchor.find(char::is_whitespace).unwrap_or(anchor.len());
        }
        let column = self.column(key.span.start);
        self.write(start..node.span.end.max(start), |emitter| emitter.member(new, column))
    }

    /// Removes the lines of an entry. One that shares its line with `shared` leaves the line's start.
    fn remove(&mut self, entry: Range<usize>, shared: &[u8]) {
        let (start, end) =
            (entry.start - self.column(entry.start), self.line_end(entry.end.max(entry.start)));
        let is_shared = self.text.as_bytes()[start..entry.start].iter().any(|byte| shared.contains(byte));
        let rest = &self.text[end..];
        let range = match is_shared {
            true => entry.start..self.text.len() - rest.trim_start().len(),
            false => start..end + rest.find('\n').map_or(0, |at| at + 1),
        };
        self.edits.push((range, Vec::new()));
    }

    fn write(&mut self, range: Range<usize>, write: impl FnOnce(&mut Emitter) -> Result<()>) -> Result<()> {
        let mut out = Vec::new();
        write(&mut Emitter { out: &mut out, step: 2, meter: self.meter })?;
        self.edits.push((range, out));
        Ok(())
    }

    /// Whether `read` has each change from `old` to `new`, whatever else differs.
    fn follows(&self, old: &Value, new: &Value, read: &Value) -> Result<bool> {
        self.meter.check()?;
        match (old, new, read) {
            _ if self.is_same(old, new)? => Ok(true),
            (Value::Object(old), Value::Object(new), Value::Object(read)) => {
                let is_gone = old.keys().all(|key| new.contains_key(key) || !read.contains_key(key));
                new.iter().try_fold(is_gone, |all, (key, value)| match (old.get(key), read.get(key)) {
                    (Some(old), Some(read)) => Ok(all && self.follows(old, value, read)?),
                    (None, Some(read)) => Ok(all && self.is_same(value, read)?),
                    (_, None) => Ok(false),
                })
            }
            _ => self.is_same(new, read),
        }
    }

    fn is_same(&self, a: &Value, b: &Value) -> Result<bool> {
        a.equals(b, self.meter).map_err(|stop| failure(stop, self.meter))
    }

    fn column(&self, at: usize) -> usize {
        at - self.text[..at].rfind('\n').map_or(0, |newline| newline + 1)
    }

    fn line_end(&self, at: usize) -> usize {
        self.text[at..].find(['\r', '\n']).map_or(self.text.len(), |length| at + length)
    }
}
