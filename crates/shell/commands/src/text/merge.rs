//! `paste`, `comm` and `join`, which read several inputs side by side.

use std::cmp::Ordering;
use std::ops::Range;

use memchr::memchr_iter;
use strands_shell_kit::text::{chars, parse, show};
use strands_shell_kit::{About, Context, Error, Lease, Options, Reader, Result, Writer, fail};

use super::records::{at_most, is_blank, span, terminator};

pub(crate) fn paste(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "d,delimiters= s,serial z,zero-terminated")?;
    let (terminator, delimiters) = (terminator(&options), delimiters(options.value("d").unwrap_or(b"\t"))?);
    if options.has("s") {
        return cx.each_input(&options.operands, |cx, _, mut input| {
            let mut before = std::iter::once(&b""[..]).chain(delimiters.iter().copied().cycle());
            while let Some(line) = input.record(terminator)? {
                cx.out.write(before.next().unwrap_or_default())?;
                cx.out.write(line)?;
            }
            cx.out.byte(terminator)
        });
    }
    // Every `-` shares the first reader.
    let (mut readers, mut columns) = (vec![cx.stdin()], Vec::new());
    for &path in if options.operands.is_empty() { &[b"-" as &[u8]] } else { &options.operands[..] } {
        columns.push(if path == b"-" { 0 } else { readers.len() });
        readers.extend((path != b"-").then(|| cx.open(path).about(path)).transpose()?);
    }
    // An input that has ended is dropped, so that it is not asked again for every line.
    let mut readers: Vec<_> = readers.into_iter().map(Some).collect();
    readers[0].take_if(|_| !columns.contains(&0));
    loop {
        for slot in &mut readers {
            if slot.as_mut().map(Reader::is_at_end).transpose()? == Some(true) {
                *slot = None;
            }
        }
        if readers.iter().all(Option::is_none) {
            return Ok(0);
        }
        let before = std::iter::once(&b""[..]).chain(delimiters.iter().copied().cycle());
        for (&column, delimiter) in columns.iter().zip(before) {
            cx.out.write(delimiter)?;
            if let Some(input) = &mut readers[column] {
                cx.out.write(input.record(terminator)?.unwrap_or_default())?;
            }
        }
        cx.out.byte(terminator)?;
    }
}

fn delimiters(list: &[u8]) -> Result<Vec<&[u8]>> {
    let (mut characters, mut delimiters) = (chars(list), Vec::new());
    while let Some(character) = characters.next() {
        delimiters.push(match (character == b"\\").then(|| characters.next()) {
            None => character,
            Some(None) => fail!("delimiter list ends with an unescaped backslash: {}", show(list)),
            Some(Some(b"0")) => b"",
            Some(Some(b"n")) => b"\n",
            Some(Some(b"r")) => b"\r",
            Some(Some(b"t")) => b"\t",
            Some(Some(other)) => other,
        });
    }
    Ok(if delimiters.is_empty() { vec![b""] } else { delimiters })
}

pub(crate) fn comm(cx: &mut Context) -> Result<i32> {
    let list = "1 2 3 check-order nocheck-order output-delimiter= total z,zero-terminated";
    let options = Options::parse(cx.args, list)?;
    let (shown, terminator) = (["1", "2", "3"].map(|column| !options.has(column)), terminator(&options));
    let delimiter = options.value("output-delimiter").unwrap_or(b"\t");
    let indents = [0, 1, 2].map(|column| delimiter.repeat(shown[..column].iter().filter(|&&it| it).count()));
    let mut sides = Side::pair(cx, &options, [None, None], None)?;
    let mut totals = [0_u64; 3];
    while let Some(ordering) = Side::compare(&sides) {
        let (column, moving) = match ordering {
            Ordering::Less => (0, 0..1),
            Ordering::Greater => (1, 1..2),
            Ordering::Equal => (2, 0..2),
        };
        totals[column] += 1;
        if shown[column] {
            cx.out.write(&indents[column])?;
            cx.out.write(&sides[moving.start].line.text)?;
            cx.out.byte(terminator)?;
        }
        let unpaired = totals[0] + totals[1] > 0;
        sides[moving].iter_mut().try_for_each(|side| side.advance(cx, unpaired))?;
    }
    if options.has("total") {
        for total in totals {
            cx.out.number(total)?;
            cx.out.write(delimiter)?;
        }
        cx.out.write(b"total")?;
        cx.out.byte(terminator)?;
    }
    Side::finish(&sides)
}

pub(crate) fn join(cx: &mut Context) -> Result<i32> {
    let list = "1= 2= a= check-order e= header i,ignore-case j= nocheck-order o= t= v= z,zero-terminated";
    let options = Options::parse(cx.args, list)?;
    let field = |name| {
        let text = options.value(name).or(options.value("j")).unwrap_or(b"1");
        parse::<usize>(text).and_then(|it| it.checked_sub(1)).ok_or_else(|| invalid("field number", text))
    };
    let fields = [field("1")?, field("2")?];
    let separator = match options.value("t") {
        None => None,
        Some([]) => Some(b'\n'),
        Some(&[separator]) => Some(separator),
        Some(b"\\0") => Some(0),
        Some(other) => fail!("multi-character tab '{}'", show(other)),
    };
    let mut unpaired_shown = [false; 2];
    for number in options.values("a").chain(options.values("v")) {
        let (b"1" | b"2") = number else { return Err(invalid("file number", number)) };
        unpaired_shown[usize::from(number[0] - b'1')] = true;
    }
    let mut sides = Side::pair(cx, &options, fields.map(Some), separator)?;
    let format = Format {
        columns: columns(&options, &sides, fields)?,
        fields,
        separator: separator.unwrap_or(b' '),
        terminator: terminator(&options),
        filler: options.value("e").unwrap_or_default(),
    };
    if options.has("header") && Side::compare(&sides).is_some() {
        format.print(&mut cx.out, sides.each_ref().map(|side| (!side.ended).then_some(&side.line)))?;
        for side in &mut sides {
            side.line.key.clear();
            side.advance(cx, false)?;
        }
    }
    let (mut unpaired, mut group, mut lease) = (false, Vec::<Line>::new(), cx.budget.lease());
    let pairs_shown = !options.has("v");
    while let Some(ordering) = Side::compare(&sides) {
        if ordering.is_ne() {
            let index = usize::from(ordering.is_gt());
            if unpaired_shown[index] {
                format.print(&mut cx.out, [0, 1].map(|it| (it == index).then_some(&sides[index].line)))?;
            }
            sides[index].advance(cx, std::mem::replace(&mut unpaired, true))?;
            continue;
        }
        let [left, right] = &mut sides;
        let count = right.take_group(cx, &mut group, &mut lease, unpaired)?;
        while !left.ended && left.line.key == group[0].key {
            for line in group[..count].iter().filter(|_| pairs_shown) {
                format.print(&mut cx.out, [Some(&left.line), Some(line)])?;
            }
            left.advance(cx, unpaired)?;
        }
    }
    Side::finish(&sides)
}

fn invalid(what: &str, text: &[u8]) -> Error {
    Error::new(format_args!("invalid {what}: '{}'", show(text)))
}

/// A side and one of its fields. `None` is the field that is joined on.
type Column = Option<(usize, usize)>;

fn columns(options: &Options, sides: &[Side; 2], fields: [usize; 2]) -> Result<Option<Vec<Column>>> {
    if options.value("o") == Some(b"auto") {
        return Ok(Some(
            natural_columns(sides.each_ref().map(|side| side.line.fields.len()), fields).collect(),
        ));
    }
    let column = |text: &[u8]| match text {
        b"0" => Ok(None),
        [side @ (b'1' | b'2'), b'.', field @ ..] if let Some(field @ 1..) = parse::<usize>(field) => {
            Ok(Some((usize::from(side - b'1'), field - 1)))
        }
        _ => Err(invalid("field specifier", text)),
    };
    let items = options.values("o").flat_map(|list| list.split(|byte| b", \t".contains(byte)));
    options.has("o").then(|| items.map(column).collect()).transpose()
}

fn natural_columns(counts: [usize; 2], fields: [usize; 2]) -> impl Iterator<Item = Column> {
    let others = move |side: usize| {
        (0..counts[side]).filter(move |&it| it != fields[side]).map(move |it| Some((side, it)))
    };
    std::iter::once(None).chain(others(0)).chain(others(1))
}

struct Format<'a> {
    columns: Option<Vec<Column>>,
    fields: [usize; 2],
    separator: u8,
    terminator: u8,
    filler: &'a [u8],
}

impl Format<'_> {
    fn print(&self, out: &mut Writer, lines: [Option<&Line>; 2]) -> Result<()> {
        let keyed = usize::from(lines[0].is_none());
        let print = |(index, column): (usize, Column)| {
            let (side, field) = column.unwrap_or((keyed, self.fields[keyed]));
            if index > 0 {
                out.byte(self.separator)?;
            }
            out.write(
                lines[side].map(|line| line.field(field)).filter(|it| !it.is_empty()).unwrap_or(self.filler),
            )
        };
        let counts = lines.map(|line| line.map_or(0, |line| line.fields.len()));
        match &self.columns {
            Some(columns) => columns.iter().copied().enumerate().try_for_each(print)?,
            None => natural_columns(counts, self.fields).enumerate().try_for_each(print)?,
        }
        out.byte(self.terminator)
    }
}

#[derive(Default)]
struct Line {
    text: Vec<u8>,
    fields: Vec<Range<usize>>,
    key: Vec<u8>,
}

impl Line {
    fn field(&self, index: usize) -> &[u8] {
        self.fields.get(index).map_or(b"", |range| &self.text[range.clone()])
    }

    fn split(&mut self, separator: Option<u8>) {
        self.fields.clear();
        let (text, mut start) = (&self.text, 0);
        if let Some(separator) = separator.filter(|_| !text.is_empty()) {
            let ends = memchr_iter(separator, text).chain([text.len()]);
            return self.fields.extend(ends.map(|end| std::mem::replace(&mut start, end + 1)..end));
        }
        while start < text.len() {
            start += span(&text[start..], is_blank);
            let end = start + span(&text[start..], |byte| !is_blank(byte));
            self.fields.push(std::mem::replace(&mut start, end)..end);
        }
    }
}

/// One sorted input, at its current line.
struct Side {
    input: Reader,
    number: usize,
    line: Line,
    previous_key: Vec<u8>,
    ended: bool,
    /// The key's field, or `None` for the whole line.
    field: Option<usize>,
    separator: Option<u8>,
    terminator: u8,
    fold: bool,
    /// Whether disorder is fatal or ignored. By default it is reported once a line has had no partner.
    check: Option<bool>,
    disordered: bool,
}

impl Side {
    fn pair(
        cx: &mut Context,
        options: &Options,
        fields: [Option<usize>; 2],
        separator: Option<u8>,
    ) -> Result<[Self; 2]> {
        at_most(options, 2)?;
        let mut open = |index: usize| -> Result<Self> {
            let Some(path) = options.operands.get(index) else { fail!("missing operand") };
            let mut side = Self {
                input: cx.open(path).about(path)?,
                number: index + 1,
                line: Line::default(),
                previous_key: Vec::new(),
                ended: false,
                field: fields[index],
                separator,
                terminator: terminator(options),
                fold: options.has("i"),
                check: options.last_of(&["check-order", "nocheck-order"]).map(|it| it == "check-order"),
                disordered: false,
            };
            side.advance(cx, false).map(|()| side)
        };
        Ok([open(0)?, open(1)?])
    }

    fn compare([left, right]: &[Self; 2]) -> Option<Ordering> {
        (!left.ended || !right.ended)
            .then(|| (left.ended, &left.line.key).cmp(&(right.ended, &right.line.key)))
    }

    fn advance(&mut self, cx: &mut Context, unpaired: bool) -> Result<()> {
        let Some(text) = self.input.record(self.terminator)? else {
            self.ended = true;
            return Ok(());
        };
        // A field's range takes up to 16 times the room of its text.
        cx.budget.fits(text.len() * if self.field.is_some() { 18 } else { 2 })?;
        let line = &mut self.line;
        text.clone_into(&mut line.text);
        let mut key = std::mem::take(&mut self.previous_key);
        if self.field.is_some() {
            line.split(self.separator);
        }
        self.field.map_or(text, |field| line.field(field)).clone_into(&mut key);
        if self.fold {
            key.make_ascii_uppercase();
        }
        self.previous_key = std::mem::replace(&mut line.key, key);
        if self.check.unwrap_or(unpaired) && !self.disordered && line.key < self.previous_key {
            self.disordered = true;
            let error = Error::new(format_args!("file {} is not in sorted order", self.number));
            return if self.check.is_some() { Err(error) } else { cx.warn(error) };
        }
        Ok(())
    }

    /// Moves the lines that share the current key to the front of `group`, and counts them.
    fn take_group(
        &mut self,
        cx: &mut Context,
        group: &mut Vec<Line>,
        lease: &mut Lease,
        unpaired: bool,
    ) -> Result<usize> {
        let mut count = 0;
        group.truncate(16);
        lease.set(0)?;
        while count == 0 || !self.ended && self.line.key == group[0].key {
            lease.grow(size_of::<Line>() + 2 * self.line.text.len() + 16 * self.line.fields.len())?;
            group.resize_with(group.len().max(count + 1), Line::default);
            std::mem::swap(&mut group[count], &mut self.line);
            self.line.key.clone_from(&group[count].key);
            count += 1;
            self.advance(cx, unpaired)?;
        }
        Ok(count)
    }

    fn finish(sides: &[Self; 2]) -> Result<i32> {
        if sides.iter().any(|side| side.disordered) {
            fail!("input is not in sorted order");
        }
        Ok(0)
    }
}
