//! `diff`

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::SystemTime;

use foldhash::HashMap;
use strands_shell_kit::glob::Glob;
use strands_shell_kit::regex::{Flags, Regex, Syntax};
use strands_shell_kit::text::{lower, map_chars, show};
use strands_shell_kit::vfs::{self, Metadata, Node, RecentDirectories, path};
use strands_shell_kit::{About, Bytes, Context, Options, Result, fail};

use super::changes::{Change, changes};
use super::format::Printer;
use super::templates;

const OPTIONS: &str = "normal q,brief s,report-identical-files c C= context? u U= unified? y,side-by-side \
    W,width= suppress-common-lines p,show-c-function F,show-function-line= L,label= r,recursive \
    no-dereference N,new-file x,exclude= X,exclude-from= i,ignore-case Z,ignore-trailing-space \
    b,ignore-space-change w,ignore-all-space B,ignore-blank-lines I,ignore-matching-lines= a,text \
    strip-trailing-cr d,minimal color? unchanged-line-format= old-line-format= new-line-format= \
    old-group-format= new-group-format= changed-group-format= unchanged-group-format=";
const LOOSENING: &[&str] = &["i", "Z", "b", "w", "strip-trailing-cr"];
const FORMATS: [&str; 7] = [
    "old-line-format",
    "new-line-format",
    "unchanged-line-format",
    "old-group-format",
    "new-group-format",
    "changed-group-format",
    "unchanged-group-format",
];

struct Diff<'a> {
    options: &'a Options<'a>,
    /// `c`, `u`, `y` or `normal`.
    style: &'a str,
    context: usize,
    excluded: Vec<Glob>,
    ignored: Vec<Regex>,
    heading: Option<Regex>,
}

pub(super) fn diff(cx: &mut Context) -> Result<i32> {
    let options = &Options::parse(cx.args, OPTIONS)?;
    let [old, new] = match options.operands[..] {
        [old, new] => [old, new],
        [_, _, extra, ..] => fail!("extra operand '{}'", show(extra)),
        _ => fail!("missing operand: two files are needed"),
    };
    let style = match options.last_of(&["normal", "c", "C", "context", "u", "U", "unified", "y"]) {
        Some("c" | "C" | "context") => "c",
        Some("u" | "U" | "unified") => "u",
        None if options.has("p") => "c",
        other => other.unwrap_or("normal"),
    };
    let length =
        options.last_of(&["C", "context", "U", "unified"]).map(|it| options.number(it, "context length"));
    let mut excluded: Vec<_> = options.values("x").map(Glob::new).collect();
    for name in options.values("X") {
        let text = cx.fs.read(name).about(name)?;
        cx.budget.fits(text.len().saturating_mul(64))?;
        excluded.extend(text.split(|&byte| byte == b'\n').map(|line| Glob::new(line.trim_ascii_end())));
    }
    let regex = |pattern| Regex::new(pattern, Syntax::Basic, Flags::default());
    let diff = Diff {
        options,
        style,
        context: length.transpose()?.flatten().unwrap_or(3),
        excluded,
        ignored: options.values("I").map(regex).collect::<Result<_>>()?,
        heading: options.value("F").or(options.has("p").then_some(b"^[A-Za-z$_]")).map(regex).transpose()?,
    };
    let is_dir = |name| cx.fs.metadata(name).is_ok_and(|it| it.is_dir());
    let exists = |name| name == b"-" || cx.fs.metadata(name).is_ok();
    let inside = |it, other| match is_dir(it) && !is_dir(other) && exists(other) {
        true => path::join(it, path::base_name(other)),
        false => it.to_vec(),
    };
    let (old, new) = (inside(old, new), inside(new, old));
    let _directories = RecentDirectories::keep();
    diff.pair(cx, [&old, &new], 0)
}

impl Diff<'_> {
    fn pair(&self, cx: &mut Context, names: [&[u8]; 2], depth: usize) -> Result<i32> {
        cx.budget.check_stack()?;
        let (options, fs) = (self.options, cx.fs);
        let found = names.map(|name| match name {
            b"-" => fs.inspect(b"/dev/stdin", true),
            _ => fs.inspect(name, !options.has("no-dereference")),
        });
        for side in 0..2 {
            let counts_as_empty = options.has("N") && found[1 - side].is_ok();
            match &found[side] {
                Err(vfs::Error::NotFound) if counts_as_empty => {}
                Err(error) => return Err(*error).about(names[side]),
                Ok(_) => {}
            }
        }
        let ([old, new], found) = (names.map(show), found.map(Result::ok));
        let kinds =
            [0, 1].map(|side| match found[side].as_ref().or(found[1 - side].as_ref()).map(|it| it.1) {
                Some(it) if it.is_dir() => "directory",
                Some(it) if it.is_symlink() => "symbolic link",
                _ => "regular file",
            });
        match kinds {
            [a, b] if a != b => writeln!(cx.out, "File {old} is a {a} while file {new} is a {b}").map(|()| 1),
            ["directory", _] if depth > 0 && !options.has("r") => {
                writeln!(cx.out, "Common subdirectories: {old} and {new}").map(|()| 0)
            }
            ["directory", _] => self.directories(cx, names, depth),
            ["symbolic link", _] if fs.read_link(names[0]) == fs.read_link(names[1]) => Ok(0),
            ["symbolic link", _] => writeln!(cx.out, "Symbolic links {old} and {new} differ").map(|()| 1),
            _ => self.files(cx, names, found, depth),
        }
    }

    fn directories(&self, cx: &mut Context, names: [&[u8]; 2], depth: usize) -> Result<i32> {
        let list = |name| match cx.fs.read_dir(name) {
            Err(vfs::Error::NotFound) => Ok(BTreeSet::new()),
            entries => Result::<_>::Ok(entries.about(name)?.into_iter().map(|entry| entry.name).collect()),
        };
        let (listed, mut status) = ([list(names[0])?, list(names[1])?], 0);
        for name in
            listed[0].union(&listed[1]).filter(|name| !self.excluded.iter().any(|it| it.matches(name)))
        {
            let outcome = match listed.iter().position(|list| !list.contains(name)) {
                Some(side) if !self.options.has("N") => {
                    writeln!(cx.out, "Only in {}: {}", show(names[1 - side]), show(name)).map(|()| 1)
                }
                _ => self.pair(cx, [&path::join(names[0], name), &path::join(names[1], name)], depth + 1),
            };
            status = status.max(outcome.or_else(|error| cx.report(error))?);
        }
        Ok(status)
    }

    fn files(
        &self,
        cx: &mut Context,
        names: [&[u8]; 2],
        found: [Option<(Node, Metadata)>; 2],
        depth: usize,
    ) -> Result<i32> {
        let options = self.options;
        let read = |side: usize| match &found[side] {
            Some((node, _)) => cx.open_node(node).and_then(|mut file| file.read_all()).about(names[side]),
            None => Ok(Bytes::new()),
        };
        let first = read(0)?;
        let texts = [first.clone(), if names[0] == names[1] { first } else { read(1)? }];
        let labels = [0, 1].map(|side| options.values("L").nth(side));
        let [old, new] = [0, 1].map(|side| show(labels[side].unwrap_or(names[side])));
        let shows_all = self.style == "y" || options.last_of(&FORMATS).is_some();
        let is_binary =
            !options.has("a") && texts.iter().any(|text| text[..text.len().min(8192)].contains(&0));
        let is_exact = options.last_of(LOOSENING).is_none() && !options.has("B") && self.ignored.is_empty();
        let mut differs = texts[0] != texts[1];
        if (differs || shows_all) && !is_binary && !(is_exact && options.has("q")) {
            let ((a, _lease), (b, _other)) =
                (super::lines(&texts[0], cx.budget)?, super::lines(&texts[1], cx.budget)?);
            let changes = self.changes(cx, [&a, &b])?;
            let reach = if matches!(self.style, "c" | "u") { self.context.saturating_mul(2) } else { 0 };
            let mut hunks = Vec::new();
            for hunk in changes.chunk_by(|before, after| after[0].start - before[0].end <= reach) {
                let lines = hunk
                    .iter()
                    .flat_map(|[removed, added]| a[removed.clone()].iter().chain(&b[added.clone()]));
                hunks.extend(self.matters(lines.copied())?.then_some(hunk));
            }
            differs = !hunks.is_empty();
            if (differs || shows_all) && !options.has("q") {
                if depth > 0 && differs {
                    let flags = cx
                        .args
                        .iter()
                        .filter(|arg| !options.operands.iter().any(|it| it.as_ptr() == arg.as_ptr()));
                    writeln!(
                        cx.out,
                        "diff {}{old} {new}",
                        flags.map(|it| format!("{} ", show(it))).collect::<String>()
                    )?;
                }
                let titles = [0, 1].map(|side| {
                    labels[side].map_or_else(
                        || self.title(names[side], found[side].as_ref().map(|it| &it.1)),
                        Vec::from,
                    )
                });
                self.print(cx, [&a, &b], &changes, &hunks, titles)?;
            }
        }
        match differs {
            true if options.has("q") => writeln!(cx.out, "Files {old} and {new} differ")?,
            true if is_binary => writeln!(cx.out, "Binary files {old} and {new} differ")?,
            false if options.has("s") => writeln!(cx.out, "Files {old} and {new} are identical")?,
            _ => {}
        }
        Ok(differs.into())
    }

    fn changes(&self, cx: &Context, [a, b]: [&[&[u8]]; 2]) -> Result<Vec<Change>> {
        // What the files begin and end with needs no hashing. As in GNU's, changes may slide into context.
        let margin = if matches!(self.style, "c" | "u") { self.context } else { 0 };
        let prefix = a.iter().zip(b).take_while(|(x, y)| x == y).count();
        let suffix =
            a[prefix..].iter().rev().zip(b[prefix..].iter().rev()).take_while(|(x, y)| x == y).count();
        let (prefix, suffix) = (prefix.saturating_sub(margin), suffix.saturating_sub(margin));
        let loosening: Vec<_> = LOOSENING.iter().copied().filter(|name| self.options.has(name)).collect();
        let (mut classes, mut numbers) = (HashMap::default(), [Vec::new(), Vec::new()]);
        classes.reserve(a.len() - prefix - suffix);
        for (file, numbers) in [a, b].into_iter().zip(&mut numbers) {
            for line in &file[prefix..file.len() - suffix] {
                cx.budget.check()?;
                let next = classes.len() as u32;
                numbers.push(*classes.entry(loosen(line, &loosening)).or_insert(next));
            }
        }
        let changes = changes([&numbers[0], &numbers[1]], classes.len(), self.options.has("d"), cx.budget)?;
        Ok(changes.into_iter().map(|change| change.map(|it| it.start + prefix..it.end + prefix)).collect())
    }

    fn matters<'l>(&self, lines: impl Iterator<Item = &'l [u8]>) -> Result<bool> {
        let ignores_space = self.options.last_of(&["Z", "b", "w"]).is_some();
        for line in lines.map(|line| line.strip_suffix(b"\n").unwrap_or(line)) {
            let is_blank =
                if ignores_space { line.trim_ascii() } else { line }.is_empty() && self.options.has("B");
            if !self.ignored.iter().try_fold(is_blank, |any, it| it.is_match(line).map(|it| it || any))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn title(&self, name: &[u8], metadata: Option<&Metadata>) -> Vec<u8> {
        let time = metadata.map_or(SystemTime::UNIX_EPOCH, |it| it.modified);
        let time = jiff::Timestamp::try_from(time).unwrap_or_default().strftime("%F %T.%N +0000");
        let quote: &[u8] = if name.contains(&b' ') { b"\"" } else { b"" };
        [quote, name, quote, format!("\t{time}").as_bytes()].concat()
    }

    fn print(
        &self,
        cx: &mut Context,
        lines: [&[&[u8]]; 2],
        changes: &[Change],
        hunks: &[&[Change]],
        titles: [Vec<u8>; 2],
    ) -> Result<()> {
        let options = self.options;
        if options.last_of(&FORMATS).is_some() {
            return templates::print(&mut cx.out, FORMATS.map(|name| options.value(name)), lines, changes);
        }
        let colored = options.value("color") == Some(b"always");
        let mut printer = Printer {
            out: &mut cx.out,
            lines,
            colored,
            heading: self.heading.as_ref(),
            last_heading: (0, b""),
        };
        let marks = match self.style {
            "y" => {
                let width = options.number::<u16>("W", "width")?.unwrap_or(130);
                return printer.side_by_side(changes, width.into(), !options.has("suppress-common-lines"));
            }
            "normal" => return hunks.iter().copied().flatten().try_for_each(|change| printer.normal(change)),
            "u" => [b"--- ", b"+++ "],
            _ => [b"*** ", b"--- "],
        };
        marks
            .iter()
            .zip(titles)
            .try_for_each(|(mark, title)| printer.line("1", *mark, &[&title[..], b"\n"].concat()))?;
        let print = if self.style == "u" { Printer::unified } else { Printer::context };
        hunks.iter().try_for_each(|hunk| print(&mut printer, hunk, self.context))
    }
}

/// What a line is compared by.
fn loosen<'a>(line: &'a [u8], loosening: &[&str]) -> Cow<'a, [u8]> {
    loosening.iter().fold(line.into(), |line: Cow<[u8]>, name| {
        Cow::Owned(match *name {
            "i" => map_chars(&line, lower),
            "Z" => line.trim_ascii_end().to_vec(),
            "w" => line.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect(),
            "b" => {
                let mut spaced: Vec<_> = line
                    .trim_ascii_end()
                    .iter()
                    .map(|&it| if it.is_ascii_whitespace() { b' ' } else { it })
                    .collect();
                spaced.dedup_by(|a, b| *a == b' ' && *b == b' ');
                spaced
            }
            _ => line.strip_suffix(b"\r\n").map_or(line.to_vec(), |text| [text, b"\n"].concat()),
        })
    })
}
