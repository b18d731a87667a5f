//! `ls`. Its output is never a terminal, so it lists one name a line unless asked for columns.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use strands_shell_kit::glob::Glob;
use strands_shell_kit::text::{chars, first_char, human_size, parse, parse_size, show};
use strands_shell_kit::vfs::{self, Kind, Metadata, Node, path};
use strands_shell_kit::{About, Context, Options, Result, fail};

use super::allocated;
use crate::system::date::{format_date, moment, zone};
use crate::text::records::{display_width, repeat};
use crate::text::sort::compare_versions;

// Directories are read in name order, which is therefore also what `-U` gives.
const OPTIONS: &str = "1 a,all A,almost-all block-size= B,ignore-backups c C color? d,directory f F,classify \
    full-time g G,no-group group-directories-first h,human-readable H,dereference-command-line hide= i,inode \
    I,ignore= k,kibibytes l L,dereference m n,numeric-uid-gid N,literal o p Q,quote-name r,reverse R,recursive \
    s,size S si sort= t time-style= u U v w,width= x X b,escape q,hide-control-chars time= zero";
const HALF_A_YEAR: Duration = Duration::from_secs(15_778_476);

struct Item {
    name: Vec<u8>,
    node: Node,
    kind: Kind,
    /// Read only if something shows it or sorts by it.
    file: Option<Metadata>,
}

struct Listing<'a> {
    options: &'a Options<'a>,
    long: bool,
    order: &'static str,
    by_access: bool,
    needs_metadata: bool,
    ignored: Vec<Glob>,
    /// For old files, and for recent ones.
    time_formats: [&'a [u8]; 2],
    block_size: Option<u64>,
}

pub(crate) fn ls(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let listing = Listing::new(&options)?;
    let operands = if options.operands.is_empty() { &[b"." as &[u8]] } else { &options.operands[..] };
    let follow =
        options.last_of(&["H", "L"]).is_some() || !listing.long && options.last_of(&["d", "F"]).is_none();
    let (mut status, mut items) = (0, Vec::new());
    for &name in operands {
        let node = if follow { cx.fs.lookup(name).ok() } else { None };
        match node.map_or_else(|| cx.fs.lookup_link(name), Ok).and_then(|node| Item::new(cx, name, node)) {
            Ok(item) => items.push(item),
            Err(error) => status = Err::<i32, _>(error).cannot("access", name).or_else(|it| cx.report(it))?,
        }
    }
    listing.sort(&mut items);
    let (directories, files): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|item| item.kind == Kind::Directory && !options.has("d"));
    listing.print(cx, &files, b"")?;

    let mut first = files.is_empty();
    let mut pending: Vec<_> = directories.into_iter().rev().map(|item| item.name).collect();
    while let Some(directory) = pending.pop() {
        cx.budget.check()?;
        let items = match listing.list(cx, &directory).cannot("open directory", &directory) {
            Ok(items) => items,
            Err(error) => {
                status = cx.report(error)?;
                continue;
            }
        };
        if operands.len() > 1 || options.has("R") {
            cx.out.write(if std::mem::take(&mut first) { b"" } else { b"\n" })?;
            cx.out.write(&directory)?;
            cx.out.line(b":")?;
        }
        if listing.long || options.has("s") {
            let total = items.iter().filter_map(|item| item.file.as_ref()).map(allocated).sum();
            writeln!(cx.out, "total {}", listing.size(total, 1024))?;
        }
        listing.print(cx, &items, &directory)?;
        let below = items.iter().rev().take_while(|_| options.has("R"));
        let below =
            below.filter(|item| item.kind == Kind::Directory && !matches!(&item.name[..], b"." | b".."));
        for below in below.map(|item| path::join(&directory, &item.name)) {
            let leads_up =
                || Ok(path::is_within(&cx.fs.canonicalize(&directory)?, &cx.fs.canonicalize(&below)?));
            if options.has("L") && leads_up() == vfs::Result::Ok(true) {
                cx.warn(format_args!("{}: not listing already-listed directory", show(&below)))?;
                status = 2;
            } else {
                pending.push(below);
            }
        }
    }
    Ok(status)
}

/// What `-F` puts after a name.
pub(super) fn indicator(file: &Metadata) -> &'static [u8] {
    match file.kind {
        Kind::Directory => b"/",
        Kind::Symlink => b"@",
        Kind::Other => b"|",
        Kind::File if file.mode & 0o111 != 0 => b"*",
        _ => b"",
    }
}

impl Item {
    fn new(cx: &Context, name: &[u8], node: Node) -> vfs::Result<Self> {
        node.metadata(cx.fs).map(|file| Self { name: name.to_vec(), node, kind: file.kind, file: Some(file) })
    }
}

impl<'a> Listing<'a> {
    fn new(options: &'a Options<'a>) -> Result<Self> {
        let long = options.last_of(&["l", "g", "n", "o", "full-time", "C", "m", "x"]);
        let long = long.is_some_and(|it| !matches!(it, "C" | "m" | "x"));
        let order = match (options.last_of(&["f", "S", "sort", "t", "U", "v", "X"]), options.value("sort")) {
            (Some("sort"), Some(b"size")) => "S",
            (Some("sort"), Some(b"time")) => "t",
            (Some("sort"), Some(b"version")) => "v",
            (Some("sort"), Some(b"extension")) => "X",
            (Some("sort"), Some(b"none")) | (Some("f"), _) => "U",
            (Some("sort"), Some(b"name")) => "",
            (Some("sort"), Some(other)) => fail!("invalid argument '{}' for '--sort'", show(other)),
            (None, _) if !long && options.last_of(&["c", "u", "time"]).is_some() => "t",
            (flag, _) => flag.unwrap_or_default(),
        };
        let by_access = match options.value("time") {
            None => options.has("u"),
            Some(b"atime" | b"access" | b"use") => true,
            Some(b"mtime" | b"modification" | b"ctime" | b"status") => false,
            Some(other) => fail!("invalid argument '{}' for '--time'", show(other)),
        };
        let default: &[u8] = if options.has("full-time") { b"full-iso" } else { b"locale" };
        let time_formats: [&[u8]; 2] = match options.value("time-style").unwrap_or(default) {
            b"locale" => [b"%b %e  %Y", b"%b %e %H:%M"],
            b"iso" => [b"%F ", b"%m-%d %R"],
            b"long-iso" => [b"%F %R"; 2],
            b"full-iso" => [b"%F %T.%N %z"; 2],
            [b'+', format @ ..] => [format; 2],
            other => fail!("invalid argument '{}' for 'time style'", show(other)),
        };
        let block_size = match options.value("block-size").map(|text| (text, parse_size(text))) {
            Some((text, None | Some(0))) => fail!("invalid --block-size argument '{}'", show(text)),
            given => given.and_then(|it| it.1),
        };
        let hidden = options.values("hide").filter(|_| options.last_of(&["a", "A"]).is_none());
        let patterns = options.values("I").chain(hidden).chain(options.has("B").then_some(&b"*~"[..]));
        let needs_metadata =
            long || matches!(order, "S" | "t") || options.last_of(&["F", "i", "s"]).is_some();
        Ok(Self {
            options,
            long,
            order,
            by_access,
            needs_metadata,
            ignored: patterns.map(Glob::new).collect(),
            time_formats,
            block_size,
        })
    }

    fn list(&self, cx: &Context, directory: &[u8]) -> vfs::Result<Vec<Item>> {
        let (hidden, follow) = (self.options.last_of(&["a", "A", "f"]), self.options.has("L"));
        let (entries, mut items) = (cx.fs.read_dir(directory)?, Vec::new());
        for name in [&b"."[..], b".."].into_iter().filter(|_| hidden.is_some_and(|it| it != "A")) {
            items.push(Item::new(cx, name, cx.fs.lookup(&path::join(directory, name))?)?);
        }
        for vfs::Entry { name, kind, node } in entries {
            if hidden.is_none() && name.starts_with(b".") {
                continue;
            }
            let target =
                (follow && kind == Kind::Symlink).then(|| cx.fs.lookup(&path::join(directory, &name)));
            items.push(match target {
                Some(Ok(target)) => Item::new(cx, &name, target)?,
                _ if self.needs_metadata => Item::new(cx, &name, node)?,
                _ => Item { name: name.to_vec(), node, kind, file: None },
            });
        }
        items.retain(|item| !self.ignored.iter().any(|glob| glob.matches(&item.name)));
        self.sort(&mut items);
        Ok(items)
    }

    fn sort(&self, items: &mut [Item]) {
        fn extension(item: &Item) -> &[u8] {
            &item.name[item.name.iter().rposition(|&byte| byte == b'.').unwrap_or(item.name.len())..]
        }
        if self.order == "U" {
            return;
        }
        items.sort_by(|a, b| a.name.cmp(&b.name));
        match self.order {
            "S" => items.sort_by_key(|item| Reverse(item.file.map(|file| file.size))),
            "t" => items.sort_by_key(|item| Reverse(item.file.map(|file| self.time(&file)))),
            "v" => items.sort_by(|a, b| compare_versions(&a.name, &b.name)),
            "X" => items.sort_by(|a, b| extension(a).cmp(extension(b))),
            _ => {}
        }
        if self.options.has("r") {
            items.reverse();
        }
        if self.options.has("group-directories-first") {
            items.sort_by_key(|item| item.kind != Kind::Directory);
        }
    }

    fn time(&self, file: &Metadata) -> SystemTime {
        if self.by_access { file.accessed } else { file.modified }
    }

    fn size(&self, bytes: u64, unit: u64) -> String {
        match (self.options.last_of(&["block-size", "h", "si"]), self.options.value("block-size")) {
            (Some("h"), _) => human_size(bytes, 1024),
            (Some("si"), _) => human_size(bytes, 1000),
            (_, given) => {
                let suffix = given.filter(|it| it[0].is_ascii_alphabetic()).unwrap_or_default();
                format!("{}{}", bytes.div_ceil(self.block_size.unwrap_or(unit)), show(suffix))
            }
        }
    }

    /// The columns before the date, each with whether it is aligned to the left.
    fn details(&self, file: &Metadata) -> Vec<(String, bool)> {
        let (options, mut cells) = (self.options, Vec::new());
        cells.extend(options.has("i").then(|| (file.inode.to_string(), false)));
        cells.extend(options.has("s").then(|| (self.size(allocated(file), 1024), false)));
        if self.long {
            let owner = match options.has("n") {
                true => (if file.system { "0" } else { "1000" }, false),
                false => (file.owner(), true),
            };
            let owners = usize::from(!options.has("g")) + usize::from(options.last_of(&["G", "o"]).is_none());
            cells.extend([(file.mode_text(), true), (file.links.to_string(), false)]);
            cells.extend(std::iter::repeat_n((owner.0.to_owned(), owner.1), owners));
            cells.push((self.size(file.size, 1), false));
        }
        cells
    }

    fn print(&self, cx: &mut Context, items: &[Item], directory: &[u8]) -> Result<()> {
        let details: Vec<_> =
            items.iter().map(|item| item.file.map(|it| self.details(&it)).unwrap_or_default()).collect();
        let widest =
            |column: usize| details.iter().filter_map(|cells| Some(cells.get(column)?.0.len())).max();
        let widths: Vec<_> = (0..).map_while(widest).collect();
        let (zone, now) = (zone(cx), SystemTime::now());
        let layout = self.options.last_of(&["1", "C", "m", "x"]).filter(|&it| !self.long && it != "1");
        let (mut texts, ending) = (Vec::new(), if self.options.has("zero") { 0 } else { b'\n' });
        for (item, cells) in items.iter().zip(&details) {
            let mut text = Vec::new();
            for ((cell, left), &width) in cells.iter().zip(&widths) {
                let (start, padding) =
                    (text.len() + if *left { 0 } else { width - cell.len() }, text.len() + width + 1);
                text.resize(padding, b' ');
                text[start..start + cell.len()].copy_from_slice(cell.as_bytes());
            }
            if let Some(time) = item.file.filter(|_| self.long).map(|file| self.time(&file)) {
                let recent = now.duration_since(time).is_ok_and(|age| age < HALF_A_YEAR);
                format_date(&mut text, self.time_formats[usize::from(recent)], &moment(time, &zone));
                text.push(b' ');
            }
            self.name(cx, &mut text, item, directory)?;
            match layout {
                None => cx.out.write(&text).and_then(|()| cx.out.byte(ending))?,
                Some(_) => texts.push(text),
            }
        }
        let width = self.options.number("w", "line width")?.or_else(|| parse(&cx.env("COLUMNS")?));
        let width = width.map_or(80, |width| if width == 0 { usize::MAX } else { width });
        match layout.filter(|_| !texts.is_empty()) {
            Some("m") => with_commas(cx, &texts, width),
            Some(layout) => in_columns(cx, &texts, width, layout == "x"),
            None => Ok(()),
        }
    }

    fn name(&self, cx: &Context, text: &mut Vec<u8>, item: &Item, directory: &[u8]) -> Result<()> {
        let quoting = self
            .options
            .last_of(&["b", "N", "Q"])
            .filter(|&it| it != "N")
            .or(self.options.last_of(&["q", "zero"]).filter(|&it| it == "q"));
        let push = |text: &mut Vec<u8>, name: &[u8]| match quoting {
            Some("Q") => text.extend(format!("\"{}\"", name.escape_ascii()).replace("\\'", "'").bytes()),
            Some(style) => chars(name).for_each(|character| match (first_char(character).0, style) {
                (Some(' ' | '\\'), "b") => text.extend([b'\\', character[0]]),
                (Some(it), _) if !it.is_control() => text.extend(character),
                (_, "q") => text.push(b'?'),
                (Some(it @ '\x07'..='\r'), _) => text.extend([b'\\', b"abtnvfr"[it as usize - 7]]),
                _ => character.iter().for_each(|byte| text.extend(format!("\\{byte:03o}").bytes())),
            }),
            None => text.extend(name),
        };
        let color = match item.kind {
            _ if !matches!(
                self.options.last_of(&["color"]).map(|it| self.options.value(it)),
                Some(None | Some(b"always"))
            ) =>
            {
                None
            }
            Kind::Directory => Some(b"\x1b[01;34m"),
            Kind::Symlink => Some(b"\x1b[01;36m"),
            _ => None,
        };
        text.extend(color.into_iter().flatten());
        push(text, &item.name);
        text.extend(color.map(|_| b"\x1b[0m").into_iter().flatten());
        let mut file = item.file;
        if self.long && item.kind == Kind::Symlink {
            text.extend(b" -> ");
            push(text, &item.node.read_link(cx.fs)?);
            file = cx.fs.metadata(&path::join(directory, &item.name)).ok();
        }
        match self.options.last_of(&["F", "p"]) {
            Some("F") => text.extend(file.as_ref().map(indicator).unwrap_or_default()),
            Some(_) if item.kind == Kind::Directory => text.push(b'/'),
            _ => {}
        }
        Ok(())
    }
}

fn with_commas(cx: &mut Context, texts: &[Vec<u8>], width: usize) -> Result<()> {
    let mut column = 0;
    for (index, text) in texts.iter().enumerate() {
        if index > 0 {
            let fits = column + display_width(text) + 2 < width;
            cx.out.write(if fits { b", " } else { b",\n" })?;
            column = if fits { column + 2 } else { 0 };
        }
        cx.out.write(text)?;
        column += display_width(text);
    }
    cx.out.byte(b'\n')
}

/// As many columns as fit, each as wide as it needs to be.
fn in_columns(cx: &mut Context, texts: &[Vec<u8>], width: usize, across: bool) -> Result<()> {
    let lengths: Vec<_> = texts.iter().map(|text| display_width(text)).collect();
    let widths_for = |columns: usize| {
        let (rows, mut widths) = (texts.len().div_ceil(columns), vec![3; columns]);
        for (index, length) in lengths.iter().enumerate() {
            let column = if across { index % columns } else { index / rows };
            widths[column] = widths[column].max(length + if column + 1 == columns { 0 } else { 2 });
        }
        widths
    };
    let mut candidates = (2..=texts.len().min(width / 3).min(1000)).rev().map(widths_for);
    let widths = candidates.find(|widths| widths.iter().sum::<usize>() < width).unwrap_or(vec![0]);
    let rows = texts.len().div_ceil(widths.len());
    for row in 0..rows {
        let (start, stride) = if across { (row * widths.len(), 1) } else { (row, rows) };
        let (mut column, mut next) = (0, 0);
        for (index, width) in (start..texts.len()).step_by(stride).zip(&widths) {
            let tabs = if next / 8 > (column + 1) / 8 { next / 8 - column / 8 } else { 0 };
            repeat(&mut cx.out, b'\t', tabs)?;
            repeat(&mut cx.out, b' ', if tabs > 0 { next % 8 } else { next - column })?;
            cx.out.write(&texts[index])?;
            (column, next) = (next + lengths[index], next + width);
        }
        cx.out.byte(b'\n')?;
    }
    Ok(())
}
