//! Reading YAML 1.2 into values that remember where they were written.

use std::ops::Range;

use foldhash::HashMap;
use granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle};
use strands_shell_kit::text::show;
use strands_shell_kit::{Error, Result, fail};

use crate::heap::{Charge, Meter, Text};
use crate::jq::command::failure;
use crate::jq::read::number;
use crate::jq::strings::to_text;
use crate::jq::value::{Entries, Value};

const MAX_DEPTH: usize = 512;

pub(super) struct Document<'a> {
    /// From the end of the document before it. Spans count from its start.
    pub(super) text: &'a str,
    pub(super) root: Node,
}

pub(super) struct Node {
    pub(super) value: Value,
    pub(super) span: Range<usize>,
    /// For a mapping, its keys and values in turn. Empty for what is written in flow style.
    pub(super) children: Vec<Node>,
    _charge: Charge,
}

struct Loader<'a, I> {
    events: I,
    anchors: HashMap<usize, Value>,
    /// Where the document's text begins.
    base: usize,
    source: &'a str,
    meter: &'a Meter<'a>,
}

impl Node {
    pub(super) fn new(value: Value, span: Range<usize>) -> Self {
        Self { value, span, children: Vec::new(), _charge: Charge::new(size_of::<Self>()) }
    }
}

pub(super) fn documents<'a>(source: &'a str, meter: &Meter) -> Result<Vec<Document<'a>>> {
    let source = source.trim_start_matches('\u{feff}');
    let mut loader =
        Loader { events: Parser::new_from_str(source), anchors: HashMap::default(), base: 0, source, meter };
    let (mut documents, mut last_base) = (Vec::<Document>::new(), 0);
    while let Some(event) = loader.events.next() {
        let (Event::DocumentStart { .. }, span) = event.map_err(Error::new)? else { continue };
        if let Some(previous) = documents.last_mut() {
            loader.base = span.byte_range().map_or(last_base, |range| range.start);
            previous.text = &source[last_base..loader.base];
        }
        last_base = loader.base;
        documents.extend(loader.node(0)?.map(|root| Document { text: &source[last_base..], root }));
    }
    Ok(documents)
}

/// The value of a scalar without quotes.
pub(in crate::jq) fn plain_scalar(text: &[u8]) -> Value {
    let in_radix = |digits: &[u8], radix| {
        u64::from_str_radix(&show(digits), radix).ok().map(|it| Value::Number(it as f64))
    };
    let value = match text {
        b"" | b"~" | b"null" | b"Null" | b"NULL" => Some(Value::Null),
        b"true" | b"True" | b"TRUE" => Some(true.into()),
        b"false" | b"False" | b"FALSE" => Some(false.into()),
        b".inf" | b".Inf" | b".INF" | b"+.inf" => Some(f64::INFINITY.into()),
        b"-.inf" | b"-.Inf" | b"-.INF" => Some(f64::NEG_INFINITY.into()),
        b".nan" | b".NaN" | b".NAN" => Some(f64::NAN.into()),
        [b'0', b'x', digits @ ..] => in_radix(digits, 16),
        [b'0', b'o', digits @ ..] => in_radix(digits, 8),
        [.., b'0'..=b'9' | b'.'] => {
            number(text.strip_prefix(b"+").unwrap_or(text)).map(|value| match value {
                // A version such as 1.10 must not be printed as 1.1.
                Value::Number(number)
                    if text.contains(&b'.')
                        && text.ends_with(b"0")
                        && matches!(text, [b'1'..=b'9', ..] | [b'0', b'.', ..]) =>
                {
                    Value::Long((number, Text::from(text)).into())
                }
                value => value,
            })
        }
        _ => None,
    };
    value.unwrap_or_else(|| text.into())
}

impl<'a, 'e, E: std::fmt::Display, I: Iterator<Item = Result<(Event<'e>, Span), E>>> Loader<'a, I> {
    /// `None` at the end of a collection.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        self.meter.check()?;
        if depth > MAX_DEPTH {
            fail!("nested more than {MAX_DEPTH} deep");
        }
        let Some((event, span)) = self.events.next().transpose().map_err(Error::new)? else {
            return Ok(None);
        };
        let range = span.byte_range().unwrap_or_default();
        let length = self.source.get(range.clone()).map_or(0, |text| text.trim_end().len());
        let start = range.start.saturating_sub(self.base);
        let mut node = Node::new(Value::Null, start..start + length);
        let (anchor, style, is_mapping) = match event {
            Event::Alias { anchor_id, .. } => {
                node.value = self.anchors.get(&anchor_id).cloned().unwrap_or_default();
                return Ok(Some(node));
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_string = !matches!(style, ScalarStyle::Plain { .. })
                    || tag.is_some_and(|it| it.is_yaml_core_schema_tag("str"));
                node.value = if is_string { value.as_bytes().into() } else { plain_scalar(value.as_bytes()) };
                self.anchors.insert(anchor_id, node.value.clone());
                return Ok(Some(node));
            }
            Event::SequenceStart { style, anchor_id, .. } => (anchor_id, style, false),
            Event::MappingStart { style, anchor_id, .. } => (anchor_id, style, true),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::DocumentEnd { .. } => {
                return Ok(None);
            }
            _ => return self.node(depth),
        };
        while let Some(child) = self.node(depth + 1)? {
            node.span.end = node.span.end.max(child.span.end);
            node.children.push(child);
        }
        node.value = if is_mapping {
            self.mapping(&node.children)?
        } else {
            node.children.iter().map(|it| it.value.clone()).collect()
        };
        if style == StructureStyle::Flow {
            let rest = self.source.get(self.base + node.span.end..).unwrap_or_default();
            node.span.end += rest.find([']', '}']).map_or(0, |at| at + 1);
            node.children.clear();
        }
        self.anchors.insert(anchor, node.value.clone());
        Ok(Some(node))
    }

    fn mapping(&self, children: &[Node]) -> Result<Value> {
        let mut entries = Entries::default();
        for pair in children.chunks_exact(2) {
            let (key, value) =
                (to_text(&pair[0].value, self.meter).map_err(|it| failure(it, self.meter))?, &pair[1].value);
            let merged = value.list().unwrap_or(std::slice::from_ref(value));
            if *key != *b"<<" || !merged.iter().all(|it| matches!(it, Value::Object(_))) {
                entries.insert(key, value.clone());
                continue;
            }
            for map in
                merged.iter().filter_map(|it| if let Value::Object(map) = it { Some(map) } else { None })
            {
                self.meter.check()?;
                for (key, value) in map.iter() {
                    entries.entry(key.clone()).or_insert_with(|| value.clone());
                }
            }
        }
        Ok(entries.into())
    }
}
