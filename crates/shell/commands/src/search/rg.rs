//! `rg`, as it behaves when its output is not a terminal. Files are searched in the order of their paths.

use std::time::SystemTime;

use strands_shell_kit::regex::{Flags, Syntax};
use strands_shell_kit::text::{parse_size, show};
use strands_shell_kit::vfs::{Kind, Node, path};
use strands_shell_kit::{About, Context, Error, Follow, Options, Result, Step, Visit, Walk, fail};

use super::ignore::Rules;
use super::json::Statistics;
use super::matcher::{Extent, Matcher, pattern_texts};
use super::searcher::{Binary, Colors, Report, Searcher, Settings};
use super::types;

// There is no configuration, global ignore file or memory mapping, so the options against those always hold.
const OPTIONS: &str = "e,regexp= f,file= F,fixed-strings P,pcre2 i,ignore-case s,case-sensitive \
    S,smart-case w,word-regexp x,line-regexp v,invert-match U,multiline multiline-dotall m,max-count= \
    a,text binary null-data A,after-context= B,before-context= C,context= context-separator= \
    no-context-separator passthru,passthrough n,line-number N,no-line-number H,with-filename \
    I,no-filename heading no-heading p,pretty column vimgrep b,byte-offset o,only-matching r,replace= trim \
    M,max-columns= 0,null color= c,count count-matches include-zero l,files-with-matches \
    files-without-match q,quiet files g,glob= iglob= glob-case-insensitive t,type= T,type-not= type-add= \
    type-list .,hidden no-hidden no-ignore no-ignore-vcs no-ignore-dot no-ignore-parent no-require-git \
    ignore-file= u,unrestricted L,follow d,max-depth,maxdepth= max-filesize= sort= sortr= sort-files \
    no-messages no-config line-buffered j,threads= json stats crlf engine= auto-hybrid-regex \
    no-unicode max-columns-preview field-match-separator= field-context-separator= path-separator= \
    no-ignore-exclude no-ignore-global no-mmap one-file-system no-follow no-column V";

const COLORS: Colors = Colors {
    name: "\x1b[0m\x1b[35m",
    number: "\x1b[0m\x1b[32m",
    separator: "",
    found: "\x1b[0m\x1b[1m\x1b[31m",
    end: "\x1b[0m",
};

/// Which files are searched.
struct Filter {
    globs: Rules,
    types: Rules,
    hidden: bool,
    dot_files: bool,
    git_files: bool,
    git_excludes: bool,
    /// The rules in force, outermost first.
    levels: Vec<Level>,
}

struct Level {
    /// How much of an absolute path is the directory that the rules are in.
    prefix: usize,
    rules: Rules,
    in_repository: bool,
}

struct Run<'a> {
    /// `None` for `--files`.
    searcher: Option<Searcher<'a>>,
    options: &'a Options<'a>,
    found: bool,
    failed: bool,
}

pub(super) fn rg(cx: &mut Context) -> Result<i32> {
    let mut options = Options::parse(cx.args, OPTIONS)?;
    if options.has("V") {
        return Err(Error::Version);
    }
    if options.has("type-list") {
        for globs in types::globs().collect::<Vec<_>>().chunk_by(|a, b| a.0 == b.0) {
            let list: Vec<_> = globs.iter().map(|it| &it.1[..]).collect();
            writeln!(cx.out, "{}: {}", globs[0].0, list.join(", "))?;
        }
        return Ok(0);
    }
    if options.has("json")
        && options.last_of(&["c", "count-matches", "l", "files-without-match", "files", "r"]).is_some()
    {
        fail!("--json cannot be used with a count, a list of files or a replacement");
    }
    // One engine does it all, and backtracks only where a pattern needs that.
    if let Some(other) = options.value("engine").filter(|it| !matches!(*it, b"default" | b"auto" | b"pcre2"))
    {
        fail!("unrecognized regex engine '{}'", show(other));
    }
    let texts = if options.has("files") { Some(Vec::new()) } else { pattern_texts(cx, &mut options)? };
    let Some(texts) = texts else { fail!("ripgrep requires at least one pattern to execute a search") };
    let searcher = (!options.has("files")).then(|| {
        let patterns = texts.iter().flat_map(|text| text.split(|&byte| byte == b'\n'));
        searcher(&options, patterns.collect())
    });
    let mut run = Run { searcher: searcher.transpose()?, options: &options, found: false, failed: false };
    run.operands(cx)?;
    if let Some(total) = run.searcher.and_then(|searcher| searcher.statistics) {
        if options.has("json") { total.summarize(&mut cx.out) } else { total.describe(&mut cx.out) }?;
    }
    Ok(if run.failed && !(run.found && options.has("q")) { 2 } else { i32::from(!run.found) })
}

fn searcher<'a>(options: &Options<'a>, patterns: Vec<&'a [u8]>) -> Result<Searcher<'a>> {
    let (fixed, across_lines) = (options.has("F"), options.has("U"));
    let ignore_case = match options.last_of(&["i", "s", "S"]) {
        Some("S") => !patterns.iter().any(|it| unescaped(it).any(|it| it.0.is_uppercase() && !it.1)),
        flag => flag == Some("i"),
    };
    let names_newline = |it: &&[u8]| unescaped(it).any(|it| it == ('n', true)) && !it.contains(&b'^');
    if !fixed && !across_lines && !options.has("null-data") && patterns.iter().any(names_newline) {
        fail!("the literal \"\\n\" is not allowed in a regex\nEnable multiline mode with -U.");
    }
    let extent = match options.last_of(&["w", "x"]) {
        Some("w") => Extent::Word,
        Some(_) => Extent::Line,
        None => Extent::Any,
    };
    let (multi_line, bytes) = (!options.has("null-data"), options.has("no-unicode"));
    let flags = Flags { ignore_case, multi_line, bytes, crlf: options.has("crlf"), ..Flags::default() };
    let syntax = if fixed { Syntax::Fixed } else { Syntax::Perl };
    let mut matcher = Matcher::new(patterns.iter().copied(), syntax, flags, extent)?;
    if across_lines && !fixed && options.has("multiline-dotall") {
        let patterns: Vec<_> = patterns.iter().map(|it| [b"(?s)", *it].concat()).collect();
        matcher.regex = Matcher::new(patterns.iter().map(|it| &it[..]), syntax, flags, extent)?.regex;
    }

    let context = |name| options.number::<usize>(name, "number of lines");
    let (before, after) = (context("B")?.or(context("C")?), context("A")?.or(context("C")?));
    let (before, after) = (before.unwrap_or(0), after.unwrap_or(0));
    let has_separator = before.max(after) > 0 && !options.has("no-context-separator");
    let settings = Settings {
        ripgrep: true,
        json: options.has("json"),
        field_separators: ["field-match-separator", "field-context-separator"]
            .map(|name| options.value(name)),
        previews: options.has("max-columns-preview"),
        report: match options.last_of(&["c", "count-matches", "l", "files-without-match"]) {
            _ if options.has("q") => Report::Nothing,
            Some("c") if !options.has("o") => Report::Count,
            Some("c" | "count-matches") => Report::MatchCount,
            Some("l") => Report::NameIfFound,
            Some(_) => Report::NameUnlessFound,
            None => Report::Lines,
        },
        colors: match options.value("color") {
            Some(b"always" | b"ansi") => COLORS,
            None if options.has("p") => COLORS,
            None | Some(b"never" | b"auto") => Colors::default(),
            Some(other) => fail!("invalid argument '{}' for '--color'", show(other)),
        },
        terminator: if options.has("null-data") { 0 } else { b'\n' },
        invert: options.has("v"),
        max_count: options.number("m", "max count")?,
        before,
        after,
        passthrough: options.has("passthru"),
        group_separator: has_separator.then(|| options.value("context-separator").unwrap_or(b"--")),
        heading: matches!(options.last_of(&["heading", "p", "no-heading"]), Some("heading" | "p")),
        null_after_name: options.has("0"),
        line_numbers: options
            .last_of(&["n", "N", "p", "column", "vimgrep"])
            .map_or(options.has("json"), |it| it != "N"),
        columns: options.last_of(&["column", "vimgrep", "no-column"]).is_some_and(|it| it != "no-column"),
        offsets: options.has("b"),
        only_matching: options.has("o"),
        per_match: options.has("vimgrep") && !options.has("o"),
        across_lines,
        zero_counts: options.has("include-zero"),
        trim: options.has("trim"),
        max_columns: options.number("M", "number of columns")?.filter(|&most| most > 0),
        replacement: options.value("r"),
        ..Settings::default()
    };
    let mut searcher = Searcher::new(matcher, settings);
    searcher.statistics = options.last_of(&["json", "stats"]).map(|_| Statistics::new());
    Ok(searcher)
}

/// Each character of a pattern, and whether a backslash came before it.
fn unescaped(pattern: &[u8]) -> impl Iterator<Item = (char, bool)> {
    let mut characters = pattern.utf8_chunks().flat_map(|chunk| chunk.valid().chars());
    std::iter::from_fn(move || match characters.next()? {
        '\\' => Some((characters.next()?, true)),
        plain => Some((plain, false)),
    })
}

impl Run<'_> {
    fn operands(&mut self, cx: &mut Context) -> Result<()> {
        let options = self.options;
        let mut filter = Filter::new(cx, options)?;
        let max_depth = options.number("d", "depth")?.unwrap_or(usize::MAX);
        let max_size = options.value("max-filesize").map(parse_size);
        let max_size = max_size.map(|size| size.ok_or(Error::new("invalid --max-filesize"))).transpose()?;
        let order = options.last_of(&["sort", "sortr"]);
        let key = order.and_then(|order| options.value(order)).unwrap_or(b"none");
        if !matches!(key, b"none" | b"path" | b"modified" | b"accessed") {
            fail!("cannot sort by '{}': use path, modified or accessed", show(key));
        }
        let is_deferred = order == Some("sortr") || !matches!(key, b"none" | b"path");
        let (mut deferred, mut lease) = (Vec::<(Option<SystemTime>, Vec<u8>)>::new(), cx.budget.lease());
        let follow =
            if options.last_of(&["L", "no-follow"]) == Some("L") { Follow::Always } else { Follow::Start };
        let stdin = cx.stdin();
        let reads_stdin = self.searcher.is_some() && (stdin.stream().is_pipe() || stdin.metadata().is_some());
        let implied: &[&[u8]] = if reads_stdin { &[b"-"] } else { &[b"."] };
        let is_implied = options.operands.is_empty();
        let (quiet, cwd) = (options.has("q"), cx.fs.cwd());

        for &operand in if is_implied { implied } else { &options.operands[..] } {
            if operand == b"-" {
                self.file(cx, b"<stdin>", None, true)?;
                continue;
            }
            let root = path::normalize(&cwd, operand);
            let mut walk = Walk::new(cx.fs, cx.budget, operand, follow);
            walk.stays_in_bind = options.has("one-file-system");
            while !(quiet && self.found)
                && let Some(step) = walk.step()?
            {
                let visit = match step {
                    Step::Enter(visit) => visit,
                    Step::Leave(_) => {
                        filter.levels.pop();
                        continue;
                    }
                    Step::Failed { path, error } => {
                        self.settle(cx, Err(error).about(path))?;
                        continue;
                    }
                };
                let name = visit.path.get(if is_implied { 2 } else { 0 }..).unwrap_or_default();
                let below = &visit.path[operand.len()..];
                let absolute = path::join(&root, below.strip_prefix(b"/").unwrap_or(below));
                let is_wanted = visit.depth == 0 || filter.allows(&visit, &absolute, &cwd);
                if visit.kind == Kind::Directory {
                    if visit.depth == 0 {
                        filter.start(cx, options, &root)?;
                    }
                    let is_wanted = is_wanted && visit.depth < max_depth;
                    filter.enter(cx, &absolute, is_wanted)?;
                    if !is_wanted {
                        walk.prune();
                    }
                } else if visit.depth == 0 {
                    self.file(cx, name, Some(visit.node), true)?;
                } else if is_wanted && visit.kind == Kind::File {
                    let metadata = || visit.node.metadata(cx.fs).ok();
                    if max_size.is_some_and(|most| metadata().is_some_and(|it| it.size > most)) {
                        continue;
                    }
                    if !is_deferred {
                        self.file(cx, name, Some(visit.node), false)?;
                        continue;
                    }
                    let time =
                        metadata().map(|it| if key == b"accessed" { it.accessed } else { it.modified });
                    lease.grow(name.len() + 64)?;
                    deferred.push((time.filter(|_| key != b"path"), name.to_vec()));
                }
            }
        }
        deferred.sort_by_key(|file| file.0);
        if order == Some("sortr") {
            deferred.reverse();
        }
        for (_, name) in deferred {
            match cx.fs.lookup(&name).about(&name) {
                Ok(node) => self.file(cx, &name, Some(&node), false)?,
                Err(error) => self.settle(cx, Err(error))?,
            }
        }
        Ok(())
    }

    fn file(&mut self, cx: &mut Context, name: &[u8], node: Option<&Node>, is_named: bool) -> Result<()> {
        let options = self.options;
        let separated = options
            .value("path-separator")
            .map(|it| name.split(|&byte| byte == b'/').collect::<Vec<_>>().join(it));
        let name = separated.as_deref().unwrap_or(name);
        let Some(searcher) = &mut self.searcher else {
            self.found = true;
            if !options.has("q") {
                cx.out.write(name)?;
                cx.out.byte(if options.has("0") { 0 } else { b'\n' })?;
            }
            return Ok(());
        };
        let names = options.last_of(&["H", "vimgrep", "I"]).map(|flag| flag != "I");
        searcher.settings.names = names.unwrap_or(!is_named || options.operands.len() > 1);
        searcher.settings.binary = match options.has("a") {
            true => Binary::Text,
            false if is_named || options.has("binary") || unrestricted(options) > 2 => Binary::Mention,
            false => Binary::Skip,
        };
        let wanted = searcher.settings.report != Report::NameUnlessFound;
        let input = node.map_or_else(|| Ok(cx.stdin()), |node| cx.open_node(node));
        let searched = input.and_then(|input| match (cx.out.stream().metadata(), input.metadata()) {
            (Some(output), Some(file)) if file.is_same_file(&output) => Ok(None),
            _ => searcher.search(cx, name, input),
        });
        self.settle(cx, searched.map(|found| found == Some(wanted)).about(name))
    }

    fn settle(&mut self, cx: &mut Context, outcome: Result<bool>) -> Result<()> {
        self.failed |= outcome.is_err();
        match outcome {
            Ok(found) => self.found |= found,
            Err(error) if self.options.has("no-messages") && !error.is_fatal() => {}
            Err(error) => drop(cx.report(error)?),
        }
        Ok(())
    }
}

fn unrestricted(options: &Options) -> usize {
    options.flags.iter().filter(|flag| flag.name == "u").count()
}

impl Filter {
    fn new(cx: &Context, options: &Options) -> Result<Self> {
        let (mut globs, mut kinds) = (Rules::default(), Rules::default());
        for flag in &options.flags {
            cx.budget.check()?;
            let value = flag.value.unwrap_or_default();
            match flag.name {
                "g" | "iglob" => {
                    globs.add(value, flag.name != "g" || options.has("glob-case-insensitive"))?
                }
                "t" | "T" => {
                    let known = types::globs().filter(|it| value == b"all" || it.0.as_bytes() == value);
                    let added = options
                        .values("type-add")
                        .filter_map(|it| it.strip_prefix(value)?.strip_prefix(b":"));
                    let all: Vec<_> = known.map(|it| it.1.into_bytes()).chain(added.map(Vec::from)).collect();
                    if all.is_empty() {
                        fail!("unrecognized file type: {}", show(value));
                    }
                    let sign = if flag.name == "T" { &b"!"[..] } else { b"" };
                    all.iter().try_for_each(|glob| kinds.add(&[sign, glob].concat(), false))?;
                }
                _ => {}
            }
        }
        let ignores = !options.has("no-ignore") && unrestricted(options) == 0;
        Ok(Self {
            globs,
            types: kinds,
            hidden: options.last_of(&[".", "no-hidden"]) == Some(".") || unrestricted(options) > 1,
            dot_files: ignores && !options.has("no-ignore-dot"),
            git_files: ignores && !options.has("no-ignore-vcs"),
            git_excludes: !options.has("no-ignore-exclude"),
            levels: Vec::new(),
        })
    }

    /// Reads the rules that apply from above a starting directory.
    fn start(&mut self, cx: &Context, options: &Options, root: &[u8]) -> Result<()> {
        let mut rules = Rules::default();
        for name in options.values("ignore-file") {
            rules.add_file(&cx.fs.read(name).about(name)?)?;
        }
        let prefix = if path::is_within(root, &cx.fs.cwd()) { cx.fs.cwd().len() } else { 0 };
        self.levels = vec![Level { prefix, rules, in_repository: options.has("no-require-git") }];
        for end in memchr::memchr_iter(b'/', root).filter(|_| root != b"/") {
            self.enter(cx, &root[..end.max(1)], true)?;
        }
        if options.has("no-ignore-parent") {
            self.levels[1..].iter_mut().for_each(|level| level.rules = Rules::default());
        }
        Ok(())
    }

    fn enter(&mut self, cx: &Context, directory: &[u8], is_wanted: bool) -> Result<()> {
        let (mut rules, git_files) = (Rules::default(), self.git_files && is_wanted);
        let is_top = git_files && cx.fs.lookup(&path::join(directory, b".git")).is_ok();
        let in_repository = is_top || self.levels.last().is_some_and(|level| level.in_repository);
        let files = [
            (".git/info/exclude", is_top && self.git_excludes),
            (".gitignore", git_files && in_repository),
            (".ignore", self.dot_files && is_wanted),
            (".rgignore", self.dot_files && is_wanted),
        ];
        for (name, _) in files.into_iter().filter(|file| file.1) {
            if let Ok(text) = cx.fs.read(&path::join(directory, name.as_bytes())) {
                cx.budget.fits(text.len().saturating_mul(64))?;
                rules.add_file(&text)?;
            }
        }
        self.levels.push(Level { prefix: directory.len(), rules, in_repository });
        Ok(())
    }

    fn allows(&self, visit: &Visit, absolute: &[u8], cwd: &[u8]) -> bool {
        let is_dir = visit.kind == Kind::Directory;
        let relative = if path::is_within(absolute, cwd) { &absolute[cwd.len()..] } else { absolute };
        match self.globs.verdict(relative, is_dir) {
            Some(verdict) => return verdict,
            None if !is_dir && self.globs.has_positive() => return false,
            None => {}
        }
        let mut levels = self.levels.iter().rev().filter(|level| !level.rules.is_empty());
        let ignored = levels.find_map(|level| level.rules.verdict(&absolute[level.prefix..], is_dir));
        match if is_dir { None } else { self.types.verdict(absolute, false) } {
            _ if ignored == Some(true) => false,
            Some(verdict) => verdict,
            None if !is_dir && self.types.has_positive() => false,
            None => self.hidden || ignored.is_some() || !path::base_name(absolute).starts_with(b"."),
        }
    }
}
