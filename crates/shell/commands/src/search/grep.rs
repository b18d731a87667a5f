//! `grep`, `egrep` and `fgrep`

use strands_shell_kit::glob::Glob;
use strands_shell_kit::regex::{Flags, Syntax};
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{Kind, path};
use strands_shell_kit::{About, Context, Error, Follow, Options, Reader, Result, Step, Walk, fail};

use super::matcher::{Extent, Matcher, pattern_texts};
use super::searcher::{Binary, Colors, Report, Searcher, Settings};
use crate::locale::Locale;

const OPTIONS: &str = "E,extended-regexp F,fixed-strings G,basic-regexp P,perl-regexp e,regexp= f,file= \
    i,y,ignore-case no-ignore-case w,word-regexp x,line-regexp z,null-data s,no-messages v,invert-match \
    m,max-count= b,byte-offset n,line-number line-buffered H,with-filename h,no-filename label= \
    o,only-matching q,quiet,silent binary-files= a,text I U,binary d,directories= D,devices= r,recursive \
    R,dereference-recursive include= exclude= exclude-from= exclude-dir= L,files-without-match \
    l,files-with-matches c,count Z,null B,before-context= A,after-context= C,#,context= group-separator= \
    no-group-separator color,colour? V";

const COLORS: Colors = Colors {
    name: "\x1b[35m\x1b[K",
    number: "\x1b[32m\x1b[K",
    separator: "\x1b[36m\x1b[K",
    found: "\x1b[01;31m\x1b[K",
    end: "\x1b[m\x1b[K",
};

struct Grep<'a> {
    searcher: Searcher<'a>,
    silent: bool,
    found: bool,
    failed: bool,
}

pub(super) fn grep(cx: &mut Context) -> Result<i32> {
    let mut options = Options::parse(cx.args, OPTIONS)?;
    if options.has("V") {
        return Err(Error::Version);
    }
    let Some(texts) = pattern_texts(cx, &mut options)? else {
        fail!("no pattern given\nUsage: grep [OPTION]... PATTERNS [FILE]...");
    };
    let syntax = match (options.last_of(&["E", "F", "G", "P"]), cx.name) {
        (Some("E"), _) | (None, "egrep") => Syntax::Extended,
        (Some("F"), _) | (None, "fgrep") => Syntax::Fixed,
        (Some("P"), _) => Syntax::Perl,
        _ => Syntax::Basic,
    };
    let ignore_case = options.last_of(&["i", "no-ignore-case"]) == Some("i");
    let flags = Flags {
        ignore_case,
        multi_line: !options.has("z"),
        bytes: Locale::of(cx) == Locale::Bytes,
        ..Flags::default()
    };
    let extent = match (options.has("x"), options.has("w")) {
        (true, _) => Extent::Line,
        (_, true) => Extent::Word,
        _ => Extent::Any,
    };
    let patterns = texts.iter().flat_map(|text| text.split(|&byte| byte == b'\n'));
    let searcher = Searcher::new(Matcher::new(patterns, syntax, flags, extent)?, settings(&options)?);
    let mut grep = Grep { searcher, silent: options.has("s"), found: false, failed: false };
    grep.operands(cx, &options)?;
    Ok(if grep.failed && !grep.is_done() { 2 } else { i32::from(!grep.found) })
}

fn settings<'a>(options: &Options<'a>) -> Result<Settings<'a>> {
    let context = |name| options.number::<usize>(name, "context length argument");
    let (before, after) = (context("B")?.or(context("C")?), context("A")?.or(context("C")?));
    let has_separator = before.or(after).is_some() && !options.has("no-group-separator");
    Ok(Settings {
        report: match options.last_of(&["l", "L"]) {
            _ if options.has("q") => Report::Nothing,
            Some("l") => Report::NameIfFound,
            Some(_) => Report::NameUnlessFound,
            None if options.has("c") => Report::Count,
            None => Report::Lines,
        },
        binary: match (options.last_of(&["a", "I", "binary-files"]), options.value("binary-files")) {
            (Some("a"), _) | (Some("binary-files"), Some(b"text")) => Binary::Text,
            (Some("I"), _) | (_, Some(b"without-match")) => Binary::Skip,
            (_, None | Some(b"binary")) => Binary::Mention,
            _ => fail!("unknown binary-files type"),
        },
        colors: match options.value("color") {
            Some(b"always" | b"yes" | b"force") => COLORS,
            None | Some(b"never" | b"no" | b"none" | b"auto" | b"tty" | b"if-tty") => Colors::default(),
            Some(other) => fail!("invalid argument '{}' for '--color'", show(other)),
        },
        terminator: if options.has("z") { 0 } else { b'\n' },
        invert: options.has("v"),
        max_count: options.number::<i64>("m", "max count")?.and_then(|it| it.try_into().ok()),
        before: before.unwrap_or(0),
        after: after.unwrap_or(0),
        group_separator: has_separator.then(|| options.value("group-separator").unwrap_or(b"--")),
        null_after_name: options.has("Z"),
        line_numbers: options.has("n"),
        offsets: options.has("b"),
        only_matching: options.has("o"),
        zero_counts: true,
        ..Settings::default()
    })
}

impl Grep<'_> {
    fn operands(&mut self, cx: &mut Context, options: &Options) -> Result<()> {
        let directories = options.value("d").unwrap_or(b"read");
        if !matches!(directories, b"read" | b"skip" | b"recurse") {
            fail!("invalid argument '{}' for '--directories'", show(directories));
        }
        let skip_devices = match options.value("D") {
            None | Some(b"read") => false,
            Some(b"skip") => true,
            Some(_) => fail!("unknown devices method"),
        };
        let recursive = options.has("r") || options.has("R") || directories == b"recurse";
        let follow = if options.has("R") { Follow::Always } else { Follow::Start };
        let files = file_rules(cx, options)?;
        let excluded: Vec<_> = options.values("exclude-dir").map(|it| Glob::new(trim_slash(it))).collect();
        let names = options.last_of(&["H", "h"]).map(|flag| flag == "H");
        let implied: &[&[u8]] = if recursive { &[b"."] } else { &[b"-"] };
        let is_implied = options.operands.is_empty();

        for &operand in if is_implied { implied } else { &options.operands[..] } {
            self.searcher.settings.names = names.unwrap_or(options.operands.len() > 1);
            if operand == b"-" && !self.is_done() {
                self.file(cx, options.value("label").unwrap_or(b"(standard input)"), Ok(cx.stdin()))?;
                continue;
            }
            let mut walk = Walk::new(cx.fs, cx.budget, operand, follow);
            while !self.is_done()
                && let Some(step) = walk.step()?
            {
                let visit = match step {
                    Step::Enter(visit) => visit,
                    Step::Leave(_) => continue,
                    Step::Failed { path, error } => {
                        self.file(cx, path, Err(error.into()))?;
                        continue;
                    }
                };
                let name = visit.path.get(if is_implied { 2 } else { 0 }..).unwrap_or_default();
                let matches = |glob: &Glob| {
                    glob.matches(path::base_name(name)) || (visit.depth == 0 && glob.matches(name))
                };
                match visit.kind {
                    Kind::Directory if recursive => {
                        self.searcher.settings.names = names.unwrap_or(true);
                        if !name.is_empty() && name != b"." && excluded.iter().any(matches) {
                            walk.prune();
                        }
                    }
                    Kind::Directory => {
                        if directories == b"read" {
                            self.file(cx, name, Err(Error::new("Is a directory")))?;
                        }
                        break;
                    }
                    kind if kind != Kind::File && (visit.depth > 0 || skip_devices) => {}
                    _ => {
                        let rule = files.iter().rfind(|rule| matches(&rule.0));
                        if rule.map_or(files.first().is_none_or(|first| !first.1), |rule| rule.1) {
                            let input =
                                if visit.depth == 0 { cx.open(name) } else { cx.open_node(visit.node) };
                            self.file(cx, name, input)?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn file(&mut self, cx: &mut Context, name: &[u8], input: Result<Reader>) -> Result<()> {
        let searched = input.and_then(|input| {
            if self.searcher.settings.report == Report::Lines
                && let Some(output) = cx.out.stream().metadata()
                && input.metadata().is_some_and(|it| it.is_same_file(&output))
            {
                fail!("input file is also the output");
            }
            self.searcher.search(cx, name, input)
        });
        match searched.about(name) {
            Ok(found) => self.found |= found == Some(true),
            Err(error) => {
                self.failed = true;
                if !self.silent || error.is_fatal() {
                    cx.report(error)?;
                }
            }
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.found && self.searcher.settings.report == Report::Nothing
    }
}

/// Each glob, and whether it includes. The last that matches decides.
fn file_rules(cx: &Context, options: &Options) -> Result<Vec<(Glob, bool)>> {
    let mut rules = Vec::new();
    for flag in &options.flags {
        let value = flag.value.unwrap_or_default();
        match flag.name {
            "include" | "exclude" => rules.push((Glob::new(value), flag.name == "include")),
            "exclude-from" => {
                let mut file = cx.open(value).about(value)?;
                while let Some(line) = file.record(b'\n')? {
                    rules.push((Glob::new(line.trim_ascii_end()), false));
                    cx.budget.fits(rules.len() * 1024)?;
                }
            }
            _ => {}
        }
    }
    Ok(rules)
}

fn trim_slash(name: &[u8]) -> &[u8] {
    name.strip_suffix(b"/").unwrap_or(name)
}
