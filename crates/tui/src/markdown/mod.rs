//! Markdown as rows.

mod table;

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};
use ratatui_core::style::{Modifier, Style};
use table::Table;

use crate::look::Look;
use crate::row::{Break, Row};

const OPTIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);
/// Deeper lists and quotes stop moving right once only this much is left.
const MIN_COLUMNS: usize = 12;

pub(crate) fn render(text: &str, base: Style, columns: usize, look: &Look) -> Vec<Row> {
    let mut writer = Writer {
        look,
        columns,
        rows: Vec::new(),
        line: Row::default(),
        styles: vec![base],
        containers: Vec::new(),
        too_deep: 0,
        lists: Vec::new(),
        links: Vec::new(),
        code: None,
        table: None,
        gap: false,
    };
    let mut parser = Parser::new_ext(text, OPTIONS);
    parser.by_ref().for_each(|event| writer.take(event));
    writer.end_line();
    // A streamed reply is parsed a block at a time, so a definition may be all that tells where a link leads.
    let mut definitions: Vec<_> = parser.reference_definitions().iter().collect();
    definitions.sort_by_key(|(_, definition)| definition.span.start);
    for (label, definition) in definitions {
        writer.line = Row::new(format!("[{label}]: {}", definition.dest), look.theme.muted);
        writer.end_line();
    }
    writer.rows
}

/// A growing text, cut before each top-level block. All pieces but the last can no longer change.
pub(crate) fn split_settled(text: &str) -> Vec<String> {
    // Half a line can look like the start of a block that the whole line is not.
    let whole_lines = &text[..text.rfind('\n').map_or(0, |end| end + 1)];
    let (mut depth, mut starts) = (0_usize, Vec::new());
    for (event, range) in Parser::new_ext(whole_lines, OPTIONS).into_offset_iter() {
        if depth == 0 {
            starts.push(text[..range.start].rfind('\n').map_or(0, |end| end + 1));
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    let cuts: Vec<usize> = [0].into_iter().chain(starts.into_iter().skip(1)).chain([text.len()]).collect();
    cuts.windows(2).map(|cut| text[cut[0]..cut[1]].to_owned()).collect()
}

/// A quote or a list item, which puts something before each row inside it.
struct Container {
    /// For its first row only.
    marker: Option<Row>,
    prefix: Row,
}

struct Writer<'a> {
    look: &'a Look,
    columns: usize,
    rows: Vec<Row>,
    line: Row,
    styles: Vec<Style>,
    containers: Vec<Container>,
    /// How many more are open, for which there is no room.
    too_deep: usize,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    /// Where each open link leads, unless its text says so.
    links: Vec<Option<String>>,
    /// The language and text of the open code block.
    code: Option<(String, String)>,
    table: Option<Table>,
    /// Whether a blank row is due before the next block.
    gap: bool,
}

impl Writer<'_> {
    fn take(&mut self, event: Event<'_>) {
        let (theme, style) = (&self.look.theme, self.style());
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) => match &mut self.code {
                Some((_, code)) => code.push_str(&text),
                None => self.line.push(&*text, style),
            },
            Event::Code(text) => self.line.push(&*text, style.patch(theme.hover)),
            Event::InlineHtml(tag) if self.table.is_some() && tag.starts_with("<br") => {
                self.line.push(" ", style)
            }
            Event::Html(text) => {
                self.line.push(text.trim_end(), style);
                self.end_line();
            }
            Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => {
                self.line.push(&*text, style);
            }
            // In a chat, a writer who starts a new line means it.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.end_line();
                self.emit(vec![Row::new("─".repeat(self.room()), theme.border)]);
                self.gap = true;
            }
            Event::TaskListMarker(done) => {
                let tick = if done { Row::new("✓ ", theme.success) } else { Row::new("○ ", theme.muted) };
                match (self.lists.last(), self.containers.last_mut()) {
                    (Some(None), Some(Container { marker: Some(bullet), .. })) => *bullet = tick,
                    _ => self.line = tick,
                }
            }
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        let theme = &self.look.theme;
        let mut style = Style::new();
        match tag {
            Tag::Emphasis => style = style.add_modifier(Modifier::ITALIC),
            Tag::Strong | Tag::TableHead => style = theme.strong,
            Tag::Strikethrough => style = style.add_modifier(Modifier::CROSSED_OUT),
            Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. } => {
                style = theme.hover.add_modifier(Modifier::UNDERLINED);
                let is_own_text = matches!(link_type, LinkType::Autolink | LinkType::Email);
                self.links.push((!is_own_text).then(|| dest_url.into_string()));
            }
            Tag::TableRow | Tag::TableCell => {}
            block => {
                self.end_line();
                style = self.start_block(block);
            }
        }
        self.styles.push(self.style().patch(style));
    }

    fn start_block(&mut self, tag: Tag<'_>) -> Style {
        let theme = &self.look.theme;
        match tag {
            Tag::Heading { level: HeadingLevel::H1 | HeadingLevel::H2, .. } => {
                return theme.strong.patch(theme.accent);
            }
            Tag::Heading { .. } => return theme.strong,
            Tag::BlockQuote(_) => {
                self.open(None, Row::new("▎ ", theme.border));
                return theme.muted;
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                let language = info.split([' ', ',', ':', '{']).next().unwrap_or_default();
                let language = if matches!(language, "shell" | "console") { "sh" } else { language };
                self.code = Some((language.to_owned(), String::new()));
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => self.code = Some(Default::default()),
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let bullet = if self.lists.len() % 2 == 1 { "• " } else { "◦ " };
                let marker = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
                    _ => bullet.to_owned(),
                };
                let marker = Row::new(marker, theme.accent);
                let prefix = Row::blank(marker.width());
                self.open(Some(marker), prefix);
            }
            Tag::Table(alignments) => self.table = Some(Table::new(alignments)),
            _ => {}
        }
        Style::new()
    }

    fn end(&mut self, tag: TagEnd) {
        self.styles.pop();
        let theme = &self.look.theme;
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {}
            TagEnd::Link | TagEnd::Image => {
                let text = self.line.spans().last().map(|(text, _)| text.to_owned());
                if let Some(target) =
                    self.links.pop().flatten().filter(|target| Some(target) != text.as_ref())
                {
                    self.line.push(format!(" ({target})"), theme.muted);
                }
            }
            TagEnd::TableCell => {
                self.table.iter_mut().for_each(|table| table.add_cell(std::mem::take(&mut self.line)))
            }
            TagEnd::TableHead | TagEnd::TableRow => {}
            TagEnd::Item => {
                self.end_line();
                if self.containers.last().is_some_and(|item| item.marker.is_some()) {
                    self.emit(vec![Row::default()]);
                }
                self.close();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.gap |= self.lists.is_empty();
            }
            block => {
                self.end_line();
                if let Some((language, code)) = self.code.take() {
                    self.code_block(&language, &code);
                } else if let Some(table) = self.table.take() {
                    self.emit(table.rows(self.room(), theme));
                } else if matches!(block, TagEnd::BlockQuote(_)) {
                    self.close();
                }
                self.gap = true;
            }
        }
    }

    fn code_block(&mut self, language: &str, code: &str) {
        let theme = &self.look.theme;
        let lines = self.look.highlighter.rows(language, &code.lines().collect::<Vec<_>>(), theme);
        let (room, bar) = (self.room().saturating_sub(2), Row::new("│ ", theme.border));
        let rows = lines.into_iter().flat_map(|line| line.wrap(room, Break::Anywhere));
        self.emit(rows.map(|row| row.behind(&bar)).collect());
    }

    fn open(&mut self, marker: Option<Row>, prefix: Row) {
        self.emit(Vec::new());
        if self.too_deep == 0 && self.room() >= MIN_COLUMNS + prefix.width() {
            self.containers.push(Container { marker, prefix });
        } else {
            self.too_deep += 1;
        }
    }

    fn close(&mut self) {
        match self.too_deep.checked_sub(1) {
            Some(left) => self.too_deep = left,
            None => _ = self.containers.pop(),
        }
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            let rows = std::mem::take(&mut self.line).wrap(self.room(), Break::Words);
            self.emit(rows);
        }
    }

    fn emit(&mut self, rows: Vec<Row>) {
        if std::mem::take(&mut self.gap) {
            self.rows.push(self.containers.iter().fold(Row::default(), |row, outer| row.join(&outer.prefix)));
        }
        for row in rows {
            let is_code = row.gutter > 0;
            let prefix = self.containers.iter_mut().fold(Row::default(), |prefix, outer| {
                prefix.join(outer.marker.take().as_ref().unwrap_or(&outer.prefix))
            });
            // Bullets are part of a copy. The indent of code, or of the rest of a line, is not.
            let is_rest = self.rows.last().is_some_and(|last| last.continues);
            let mut row = row.behind(&prefix);
            row.gutter = if is_code || is_rest { row.gutter } else { 0 };
            self.rows.push(row);
        }
    }

    fn room(&self) -> usize {
        self.columns.saturating_sub(self.containers.iter().map(|outer| outer.prefix.width()).sum())
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }
}
