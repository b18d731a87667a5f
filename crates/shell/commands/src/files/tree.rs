//! `tree`

use std::cmp::Reverse;

use strands_shell_kit::glob::{Flags, Glob};
use strands_shell_kit::text::human_size;
use strands_shell_kit::vfs::{Metadata, Node, path};
use strands_shell_kit::{Context, Lease, Options, Result, fail};

use super::ls::indicator;
use crate::text::sort::compare_versions;

// `-n` turns off colour, of which there is none.
const OPTIONS: &str =
    "a charset= d dirsfirst du f F filesfirst h i I= ignore-case L= n noreport p P= prune r s t v";

struct Item {
    name: Vec<u8>,
    file: Metadata,
    link: Option<Vec<u8>>,
    /// Of a link's target too.
    is_dir: bool,
    /// `None` if they could not be read.
    children: Option<Vec<Item>>,
}

struct Tree<'a> {
    options: &'a Options<'a>,
    ignored: Vec<Glob>,
    wanted: Vec<Glob>,
    lease: Lease,
    /// Of files, then of directories.
    counts: [usize; 2],
}

pub(crate) fn tree(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let depth @ 1.. = options.number("L", "level")?.unwrap_or(usize::MAX) else {
        fail!("Invalid level, must be greater than 0.");
    };
    let flags = Flags { ignore_case: options.has("ignore-case"), ..Flags::default() };
    let globs = |name| {
        let patterns = options.values(name).flat_map(|list| list.split(|&byte| byte == b'|'));
        patterns.map(|it| Glob::with_flags(it.strip_suffix(b"/").unwrap_or(it), flags)).collect()
    };
    let mut tree = Tree {
        options: &options,
        ignored: globs("I"),
        wanted: globs("P"),
        lease: cx.budget.lease(),
        counts: [0; 2],
    };
    let mut status = 0;
    for &root in if options.operands.is_empty() { &[b"." as &[u8]] } else { &options.operands[..] } {
        match cx.fs.lookup(root) {
            Ok(node) => {
                let item = tree.read(cx, root, root, &node, depth)?;
                tree.print(cx, &item, root, &mut Vec::new())?;
            }
            Err(_) => {
                cx.out.write(root)?;
                cx.out.line(b"  [error opening dir]")?;
                status = 2;
            }
        }
    }
    if !options.has("noreport") {
        let [files, directories] = tree.counts;
        write!(cx.out, "\n{directories} director{}", if directories == 1 { "y" } else { "ies" })?;
        if !options.has("d") {
            write!(cx.out, ", {files} file{}", if files == 1 { "" } else { "s" })?;
        }
        cx.out.byte(b'\n')?;
    }
    Ok(status)
}

impl Tree<'_> {
    fn read(&mut self, cx: &Context, name: &[u8], at: &[u8], node: &Node, depth: usize) -> Result<Item> {
        cx.budget.check_stack()?;
        self.lease.grow(size_of::<Item>() + name.len())?;
        let (options, file) = (self.options, node.metadata(cx.fs)?);
        let link = file.is_symlink().then(|| node.read_link(cx.fs)).transpose()?;
        let is_dir = file.is_dir() || link.is_some() && cx.fs.metadata(at).is_ok_and(|it| it.is_dir());
        let mut item = Item { name: name.to_vec(), file, link, is_dir, children: None };
        let Ok(entries) = (if file.is_dir() && depth > 0 { node.read_dir(cx.fs) } else { Ok(Vec::new()) })
        else {
            return Ok(item);
        };
        let children = item.children.insert(Vec::new());
        for entry in entries {
            let matches = |globs: &[Glob]| globs.iter().any(|glob| glob.matches(&entry.name));
            if entry.name.starts_with(b".") && !options.has("a") || matches(&self.ignored) {
                continue;
            }
            let child = self.read(cx, &entry.name, &path::join(at, &entry.name), &entry.node, depth - 1)?;
            item.file.size += if options.has("du") { child.file.size } else { 0 };
            let shown = match child.is_dir {
                true => !options.has("prune") || child.children.as_ref().is_none_or(|it| !it.is_empty()),
                false => !options.has("d") && (self.wanted.is_empty() || matches(&self.wanted)),
            };
            children.extend(shown.then_some(child));
        }
        match options.last_of(&["t", "v"]) {
            Some("t") => children.sort_by_key(|child| child.file.modified),
            Some(_) => children.sort_by(|a, b| compare_versions(&a.name, &b.name)),
            None => {}
        }
        if options.has("r") {
            children.reverse();
        }
        if let Some(first) = options.last_of(&["dirsfirst", "filesfirst"]) {
            children.sort_by_key(|child| Reverse(child.is_dir == (first == "dirsfirst")));
        }
        Ok(item)
    }

    /// `lasts` tells for each level down to the item whether it is the last entry there.
    fn print(&mut self, cx: &mut Context, item: &Item, at: &[u8], lasts: &mut Vec<bool>) -> Result<()> {
        cx.budget.check_stack()?;
        let options = self.options;
        let strokes =
            match options.value("charset").is_some_and(|it| !it.to_ascii_lowercase().starts_with(b"utf")) {
                true => [["|   ", "    "], ["|-- ", "`-- "]],
                false => [["│\u{a0}\u{a0} ", "    "], ["├── ", "└── "]],
            };
        for (level, &last) in lasts.iter().enumerate().filter(|_| !options.has("i")) {
            cx.out.write(strokes[usize::from(level + 1 == lasts.len())][usize::from(last)].as_bytes())?;
        }
        let size = options.last_of(&["du", "h", "s"]).map(|_| match options.has("h") {
            true => format!("{:>4}", human_size(item.file.size, 1024)),
            false => format!("{:11}", item.file.size),
        });
        let details: Vec<_> =
            options.has("p").then(|| item.file.mode_text()).into_iter().chain(size).collect();
        if !details.is_empty() {
            write!(cx.out, "[{}]  ", details.join(" "))?;
        }
        cx.out.write(if options.has("f") { at } else { &item.name })?;
        match &item.link {
            Some(target) => cx.out.write(&[b" -> ", &target[..]].concat())?,
            None if options.has("F") && !at.ends_with(b"/") => cx.out.write(indicator(&item.file))?,
            None => {}
        }
        cx.out.line(if item.children.is_some() { b"" } else { b"  [error opening dir]" })?;
        let children = item.children.as_deref().unwrap_or_default();
        self.counts[usize::from(item.is_dir)] +=
            usize::from(!(lasts.is_empty() && item.is_dir && children.is_empty()));
        for (index, child) in children.iter().enumerate() {
            lasts.push(index + 1 == children.len());
            self.print(cx, child, &path::join(at, &child.name), lasts)?;
            lasts.pop();
        }
        Ok(())
    }
}
