//! `ls`. Its output is never a terminal, so it lists one name a line.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use strands_shell_kit::text::human_size;
use strands_shell_kit::vfs::{Kind, Metadata, Node, path};
use strands_shell_kit::{About, Context, Options, Result};

const OPTIONS: &str = "1 a,all A,almost-all d,directory F,classify h,human-readable l p r,reverse \
    R,recursive S t";
const HALF_A_YEAR: Duration = Duration::from_secs(15_778_476);

struct Item {
    name: Vec<u8>,
    node: Node,
    metadata: Metadata,
}

pub(crate) fn ls(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let operands = if options.operands.is_empty() { &[b"." as &[u8]] } else { &options.operands[..] };
    let follow = options.last_of(&["d", "F", "l"]).is_none();
    let (mut status, mut items) = (0, Vec::new());
    for &name in operands {
        let node = if follow { cx.fs.lookup(name).ok() } else { None };
        let node = node.map_or_else(|| cx.fs.lookup_link(name), Ok);
        match node.and_then(|node| Ok(Item { name: name.to_vec(), metadata: node.metadata(cx.fs)?, node })) {
            Ok(item) => items.push(item),
            Err(error) => status = Err::<i32, _>(error).cannot("access", name).or_else(|it| cx.report(it))?,
        }
    }
    sort(&mut items, &options);
    let (mut pending, files): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|item| item.metadata.is_dir() && !options.has("d"));
    print(cx, &files, &options)?;

    let mut first = files.is_empty();
    pending.reverse();
    while let Some(directory) = pending.pop() {
        cx.budget.check()?;
        let items = match list(cx, &directory, &options).cannot("open directory", &directory.name) {
            Ok(items) => items,
            Err(error) => {
                status = cx.report(error)?;
                continue;
            }
        };
        if operands.len() > 1 || options.has("R") {
            cx.out.write(if std::mem::take(&mut first) { b"" } else { b"\n" })?;
            cx.out.write(&directory.name)?;
            cx.out.line(b":")?;
        }
        if options.has("l") {
            let stored = items.iter().filter(|item| !item.metadata.is_symlink());
            let blocks: u64 = stored.map(|item| item.metadata.size.div_ceil(4096) * 4).sum();
            let total = if options.has("h") { human_size(blocks * 1024, 1024) } else { blocks.to_string() };
            writeln!(cx.out, "total {total}")?;
        }
        print(cx, &items, &options)?;
        let below = items.into_iter().rev().filter(|item| {
            options.has("R") && item.metadata.is_dir() && !matches!(&item.name[..], b"." | b"..")
        });
        pending.extend(below.map(|item| Item { name: path::join(&directory.name, &item.name), ..item }));
    }
    Ok(status)
}

fn list(cx: &Context, directory: &Item, options: &Options) -> Result<Vec<Item>> {
    let hidden = options.last_of(&["a", "A"]);
    let mut items = Vec::new();
    for name in [&b"."[..], b".."].into_iter().filter(|_| hidden == Some("a")) {
        let node = cx.fs.lookup(&path::join(&directory.name, name))?;
        items.push(Item { name: name.to_vec(), metadata: node.metadata(cx.fs)?, node });
    }
    for entry in directory.node.read_dir(cx.fs)? {
        if hidden.is_some() || !entry.name.starts_with(b".") {
            items.push(Item {
                name: entry.name.to_vec(),
                metadata: entry.node.metadata(cx.fs)?,
                node: entry.node,
            });
        }
    }
    sort(&mut items, options);
    Ok(items)
}

fn sort(items: &mut [Item], options: &Options) {
    items.sort_by(|a, b| a.name.cmp(&b.name));
    match options.last_of(&["S", "t"]) {
        Some("S") => items.sort_by_key(|item| Reverse(item.metadata.size)),
        Some(_) => items.sort_by_key(|item| Reverse(item.metadata.modified)),
        None => {}
    }
    if options.has("r") {
        items.reverse();
    }
}

fn print(cx: &mut Context, items: &[Item], options: &Options) -> Result<()> {
    let size = |it: &Metadata| if options.has("h") { human_size(it.size, 1024) } else { it.size.to_string() };
    let widest = |text: &dyn Fn(&Metadata) -> String| items.iter().map(|it| text(&it.metadata).len()).max();
    let widths = options.has("l").then(|| widest(&|it| it.links.to_string()).zip(widest(&size))).flatten();
    for Item { name, node, metadata } in items {
        if let Some((links_width, size_width)) = widths {
            let (mode, links, owner) = (metadata.mode_text(), metadata.links, metadata.owner());
            let (size, date) = (size(metadata), date(metadata.modified));
            write!(cx.out, "{mode} {links:links_width$} {owner} {owner} {size:>size_width$} {date} ")?;
        }
        cx.out.write(name)?;
        match (metadata.kind, options.last_of(&["F", "p"])) {
            (Kind::Symlink, _) if widths.is_some() => {
                cx.out.write(&[b" -> ", &node.read_link(cx.fs)?[..]].concat())?
            }
            (Kind::Directory, Some(_)) => cx.out.byte(b'/')?,
            (Kind::Symlink, Some("F")) => cx.out.byte(b'@')?,
            (Kind::File, Some("F")) if metadata.mode & 0o111 != 0 => cx.out.byte(b'*')?,
            _ => {}
        }
        cx.out.byte(b'\n')?;
    }
    Ok(())
}

fn date(time: SystemTime) -> String {
    let recent = time.elapsed().is_ok_and(|age| age < HALF_A_YEAR);
    let time = jiff::Timestamp::try_from(time).unwrap_or_default();
    time.strftime(if recent { "%b %e %H:%M" } else { "%b %e  %Y" }).to_string()
}
