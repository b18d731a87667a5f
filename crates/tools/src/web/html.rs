//! HTML to Markdown, in one pass over the tokens of a WHATWG tokenizer.
//!
//! No tree is built. The standard's tree construction takes quadratic time on deep nesting, and walking a
//! tree takes stack, and any page can ask for both. Only the elements that Markdown can show are tracked.

use std::mem;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, State, Tokenizer, naive_next_state};
use url::Url;

use super::markdown::{Markdown, Start};

/// Elements nested deeper than this keep their text and lose their formatting.
const MAX_DEPTH: usize = 64;
const MAX_OUTPUT_BYTES: usize = 8 << 20;
const MAX_LINK_BYTES: usize = 2_048;
const MAX_COLUMN_SPAN: usize = 16;
/// The one mark that does not close with itself.
const SUPERSCRIPT: &str = "^(";

/// The text of a page, with absolute links. Menus go last, so that a long page starts with its content.
pub(super) fn to_markdown(html: &str, url: &Url) -> String {
    let mut converter = Converter {
        base: url.clone(),
        out: Markdown::default(),
        other: Markdown::default(),
        open: Vec::new(),
        tables: Vec::new(),
        code: None,
        unseen: 0,
    };
    let mut tag = Tag::default();
    let on_event = |event: CallbackEvent<'_>, _: Span<()>| converter.take(event, &mut tag);
    let mut tokenizer = Tokenizer::new_with_emitter(html, CallbackEmitter::new(on_event));
    while let Some(Ok(state)) = tokenizer.next() {
        tokenizer.set_state(state);
    }
    drop(tokenizer);
    converter.close_from(0);
    let cut = converter.is_full();
    let (mut text, menus) = (converter.out.finish(), converter.other.finish());
    if !menus.is_empty() {
        text.extend([if text.is_empty() { "" } else { "\n\n" }, "Navigation:\n\n", &menus]);
    }
    if cut {
        text.truncate(text.floor_char_boundary(MAX_OUTPUT_BYTES));
        text += "\n[The rest of the page is left out.]";
    }
    text
}

/// What an element means for Markdown.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It only separates text, by this many line breaks.
    Break(usize),
    Unseen,
    Drawing,
    Title,
    Menu,
    Heading,
    Quote,
    List,
    Item,
    Table,
    Row,
    Cell,
    Pre,
    Code,
    Link,
    Emphasis(&'static str),
}

impl Kind {
    fn of(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"p" | b"address" | b"article" | b"aside" | b"details" | b"dl" | b"fieldset" | b"figure"
            | b"footer" | b"form" | b"header" | b"hr" | b"main" | b"section" => Self::Break(2),
            b"div" | b"caption" | b"center" | b"dd" | b"dt" | b"figcaption" | b"legend" | b"option"
            | b"summary" | b"textarea" => Self::Break(1),
            b"script" | b"style" | b"template" | b"noscript" | b"iframe" | b"noembed" => Self::Unseen,
            b"svg" => Self::Drawing,
            b"title" => Self::Title,
            b"nav" => Self::Menu,
            [b'h', b'1'..=b'6'] => Self::Heading,
            b"blockquote" => Self::Quote,
            b"ul" | b"ol" | b"menu" => Self::List,
            b"li" => Self::Item,
            b"table" => Self::Table,
            b"tr" => Self::Row,
            b"td" | b"th" => Self::Cell,
            b"pre" | b"xmp" => Self::Pre,
            b"code" | b"kbd" | b"samp" | b"tt" => Self::Code,
            b"a" => Self::Link,
            b"b" | b"strong" => Self::Emphasis("**"),
            b"i" | b"em" => Self::Emphasis("*"),
            b"sup" => Self::Emphasis(SUPERSCRIPT),
            b"s" | b"del" | b"strike" => Self::Emphasis("~~"),
            _ => return None,
        })
    }

    fn is_block(self) -> bool {
        !matches!(
            self,
            Self::Unseen | Self::Drawing | Self::Title | Self::Code | Self::Link | Self::Emphasis(_)
        )
    }
}

/// The start tag being read, with the attributes that matter.
#[derive(Default)]
struct Tag {
    name: Vec<u8>,
    values: [String; Self::ATTRIBUTES.len()],
    reading: Option<usize>,
}

impl Tag {
    const ATTRIBUTES: [&[u8]; 6] = [b"href", b"src", b"alt", b"class", b"start", b"colspan"];

    fn get(&self, name: &str) -> &str {
        Self::index(name.as_bytes()).map_or("", |index| self.values[index].trim())
    }

    fn index(name: &[u8]) -> Option<usize> {
        Self::ATTRIBUTES.iter().position(|&known| known == name)
    }

    fn language(&self) -> Option<String> {
        let name =
            |class: &str| Some(class.strip_prefix("language-").or(class.strip_prefix("lang-"))?.to_owned());
        self.get("class").split_whitespace().find_map(name)
    }
}

struct Open {
    kind: Kind,
    start: Start,
    /// A link's target, or a code block's language.
    detail: String,
    /// The next number of an ordered list, or the columns that a cell spans.
    number: Option<usize>,
}

#[derive(Default)]
struct Table {
    /// Whether it starts with a header. If not it is often there for layout, and its cells keep their lines.
    grid: Option<bool>,
    in_cell_of_grid: bool,
    header_written: bool,
    columns: usize,
}

struct Converter {
    base: Url,
    out: Markdown,
    /// The menus, or the page while a menu is open.
    other: Markdown,
    open: Vec<Open>,
    tables: Vec<Table>,
    /// The text of the open code element, which must be whole before its fence can be chosen.
    code: Option<String>,
    /// How many open elements hide their text.
    unseen: usize,
}

impl Converter {
    /// Returns the state that the tokenizer must switch to, after a tag whose content is not markup.
    fn take(&mut self, event: CallbackEvent<'_>, tag: &mut Tag) -> Option<State> {
        match event {
            _ if self.is_full() => {}
            CallbackEvent::OpenStartTag { name } => {
                name.clone_into(&mut tag.name);
                tag.values.iter_mut().for_each(String::clear);
            }
            CallbackEvent::AttributeName { name } => tag.reading = Tag::index(name),
            CallbackEvent::AttributeValue { value } => {
                let slot = &mut tag.values[tag.reading?];
                if slot.is_empty() && value.len() <= MAX_LINK_BYTES {
                    slot.push_str(&String::from_utf8_lossy(value));
                }
            }
            // Only in a drawing does `/>` end an element.
            CallbackEvent::CloseStartTag { self_closing: true }
                if tag.name == b"svg" || self.find(Kind::Drawing).is_some() => {}
            CallbackEvent::CloseStartTag { .. } => {
                self.start_tag(tag);
                return naive_next_state(&tag.name);
            }
            CallbackEvent::EndTag { name } => self.end_tag(name),
            CallbackEvent::String { value } if self.unseen == 0 => {
                let text = String::from_utf8_lossy(value);
                let in_anchor =
                    self.open.last().is_some_and(|open| open.kind == Kind::Link && open.detail.is_empty());
                match &mut self.code {
                    Some(code) => code.push_str(&text),
                    // The sign that a heading shows for linking to it.
                    None if in_anchor && matches!(&*text, "#" | "§" | "¶") => {}
                    None => self.out.prose(&text),
                }
            }
            _ => {}
        }
        None
    }

    fn is_full(&self) -> bool {
        self.out.len() + self.other.len() > MAX_OUTPUT_BYTES
    }

    fn start_tag(&mut self, tag: &Tag) {
        let Some(kind) = Kind::of(&tag.name) else { return self.lone_tag(tag) };
        self.end_implied_by(kind);
        match kind {
            Kind::Unseen | Kind::Drawing if self.open.len() < MAX_DEPTH || self.unseen == 0 => {}
            _ if self.unseen > 0 => return,
            Kind::Code if self.code.is_some() => {
                let pre = self.open.last_mut().filter(|open| open.kind == Kind::Pre);
                return pre.zip(tag.language()).into_iter().for_each(|(pre, name)| pre.detail = name);
            }
            Kind::Break(count) => return self.separate(count),
            _ if self.code.is_none() && self.open.len() < MAX_DEPTH => {}
            _ if kind.is_block() => return self.separate(1),
            _ => return,
        }
        self.push(kind, tag);
    }

    /// A tag that opens nothing which needs an end.
    fn lone_tag(&mut self, tag: &Tag) {
        match (tag.name.as_slice(), &mut self.code) {
            _ if self.unseen > 0 => {}
            (b"br", Some(code)) => code.push('\n'),
            (_, Some(_)) => {}
            (b"br", _) => self.out.hard_break(),
            (b"button" | b"input" | b"label", _) => self.out.space(),
            (b"thead", _) => {
                self.tables.last_mut().into_iter().for_each(|table| _ = table.grid.get_or_insert(true))
            }
            (b"base", _) => {
                let base =
                    self.base.join(tag.get("href")).ok().filter(|url| url.as_str().len() <= MAX_LINK_BYTES);
                self.base = base.unwrap_or_else(|| self.base.clone());
            }
            (b"img", _) if !tag.get("alt").is_empty() => {
                let start = self.out.start();
                self.out.mark("![");
                self.out.prose(tag.get("alt"));
                let source = tag.get("src");
                self.out.end(start, || link_end(&self.base, if is_link(source) { source } else { "" }));
            }
            _ => {}
        }
    }

    /// Ends the elements whose end tags are optional, or often forgotten.
    fn end_implied_by(&mut self, kind: Kind) {
        let ended: &[Kind] = match kind {
            Kind::Row => &[Kind::Row, Kind::Cell],
            Kind::Item | Kind::Cell | Kind::Link | Kind::Heading => &[kind],
            _ => &[],
        };
        let runaway: &[Kind] = if kind.is_block() { &[Kind::Drawing, Kind::Code] } else { &[] };
        for &kind in ended.iter().chain(runaway) {
            self.find(kind).into_iter().for_each(|index| self.close_from(index));
        }
    }

    fn end_tag(&mut self, name: &[u8]) {
        match Kind::of(name) {
            Some(Kind::Break(count)) if self.unseen == 0 => self.separate(count),
            Some(Kind::Break(_)) | None => {}
            Some(kind) => self.find(kind).into_iter().for_each(|index| self.close_from(index)),
        }
    }

    /// The innermost open element of a kind, unless something that a tag cannot reach out of is in the way.
    fn find(&self, kind: Kind) -> Option<usize> {
        let shields = |other| match other {
            Kind::Unseen | Kind::Table => true,
            Kind::List => kind == Kind::Item,
            Kind::Pre => matches!(kind, Kind::Link | Kind::Code | Kind::Emphasis(_)),
            _ => false,
        };
        let index = self.open.iter().rposition(|open| open.kind == kind || shields(open.kind))?;
        (self.open[index].kind == kind).then_some(index)
    }

    fn separate(&mut self, count: usize) {
        match &mut self.code {
            Some(code) if code.ends_with('\n') => {}
            Some(code) => code.push('\n'),
            None => self.out.line_breaks(count),
        }
    }

    fn push(&mut self, kind: Kind, tag: &Tag) {
        let mut open = Open { kind, start: self.out.start(), detail: String::new(), number: None };
        self.separate_around(kind);
        match kind {
            Kind::Unseen | Kind::Drawing => self.unseen += 1,
            Kind::Title => self.out.indent("Title: ", ""),
            Kind::Menu if self.count(Kind::Menu) == 0 => mem::swap(&mut self.out, &mut self.other),
            Kind::Heading => self.out.indent(&"###### "[usize::from(b'6' - tag.name[1])..], ""),
            Kind::Quote => self.out.indent("> ", "> "),
            Kind::List if tag.name == b"ol" => open.number = Some(tag.get("start").parse().unwrap_or(1)),
            Kind::Item => {
                let list = self.open.iter_mut().rfind(|open| open.kind == Kind::List);
                let number = list.and_then(|list| list.number.replace(list.number?.saturating_add(1)));
                let bullet = number.map_or("- ".to_owned(), |number| format!("{number}. "));
                self.out.indent(&bullet, &" ".repeat(bullet.len()));
            }
            Kind::Table => self.tables.push(Table { in_cell_of_grid: self.out.flat, ..Table::default() }),
            Kind::Cell => {
                open.number = Some(tag.get("colspan").parse().unwrap_or(1).clamp(1, MAX_COLUMN_SPAN));
                self.open_cell(tag.name == b"th");
            }
            Kind::Pre | Kind::Code => {
                (self.code, open.detail) = (Some(String::new()), tag.language().unwrap_or_default())
            }
            Kind::Link if is_link(tag.get("href")) => {
                tag.get("href").clone_into(&mut open.detail);
                self.out.mark("[");
            }
            Kind::Emphasis(mark) if self.count(kind) == 0 => self.out.mark(mark),
            _ => {}
        }
        self.open.push(open);
    }

    fn close_from(&mut self, index: usize) {
        while self.open.len() > index
            && let Some(Open { kind, start, detail, number }) = self.open.pop()
        {
            match kind {
                Kind::Unseen | Kind::Drawing => self.unseen -= 1,
                Kind::Menu if self.count(kind) == 0 => {
                    self.out.line_breaks(2);
                    mem::swap(&mut self.out, &mut self.other);
                }
                Kind::Title | Kind::Heading | Kind::Quote | Kind::Item => self.out.end(start, String::new),
                Kind::Table => {
                    self.close_row();
                    self.tables.pop();
                }
                Kind::Row => self.close_row(),
                Kind::Cell => self.close_cell(number.unwrap_or(1)),
                Kind::Pre => self.out.code_block(&self.code.take().unwrap_or_default(), &detail),
                Kind::Code => self.out.inline_code(&self.code.take().unwrap_or_default()),
                Kind::Link if !detail.is_empty() => self.out.end(start, || link_end(&self.base, &detail)),
                Kind::Emphasis(mark) if self.count(kind) == 0 => {
                    self.out.end(start, || mark.replace(SUPERSCRIPT, ")"))
                }
                _ => {}
            }
            self.separate_around(kind);
        }
    }

    fn separate_around(&mut self, kind: Kind) {
        match kind {
            Kind::List if self.count(Kind::Item) > 0 => self.out.line_breaks(1),
            Kind::Title | Kind::Menu | Kind::Heading | Kind::Quote | Kind::List | Kind::Table => {
                self.out.line_breaks(2);
            }
            Kind::Item | Kind::Row => self.out.line_breaks(1),
            _ => {}
        }
    }

    fn count(&self, kind: Kind) -> usize {
        self.open.iter().filter(|open| open.kind == kind).count()
    }

    fn open_cell(&mut self, is_header: bool) {
        let Some(table) = self.tables.last_mut().filter(|table| !table.in_cell_of_grid) else {
            return self.out.space();
        };
        if *table.grid.get_or_insert(is_header) {
            if table.columns == 0 {
                self.out.word("|");
            }
            self.out.space();
            self.out.flat = true;
        }
    }

    fn close_cell(&mut self, span: usize) {
        let Some(table) = self.tables.last_mut().filter(|table| !table.in_cell_of_grid) else { return };
        table.columns += span;
        if table.grid == Some(true) {
            self.out.flat = false;
            self.out.space();
            self.out.word("| ".repeat(span).trim_end());
        } else {
            self.out.next_cell();
        }
    }

    fn close_row(&mut self) {
        let Some(table) = self.tables.last_mut() else { return };
        let columns = mem::take(&mut table.columns);
        if table.grid == Some(true) && columns > 0 && !mem::replace(&mut table.header_written, true) {
            self.out.line_breaks(1);
            self.out.word(&("|---".repeat(columns) + "|"));
        }
    }
}

/// Whether a reference leads to something that a reader could use, other than this page.
fn is_link(target: &str) -> bool {
    let starts_with =
        |prefix: &str| target.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    !target.is_empty() && !["#", "javascript:", "data:"].into_iter().any(starts_with)
}

fn link_end(base: &Url, target: &str) -> String {
    let url = base.join(target).ok().filter(|_| !target.is_empty());
    url.map_or("]".to_owned(), |url| format!("]({url})"))
}
