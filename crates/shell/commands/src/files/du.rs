//! `du`

use std::collections::HashSet;

use strands_shell_kit::glob::Glob;
use strands_shell_kit::text::{human_size, parse_size, show};
use strands_shell_kit::vfs::{Kind, path};
use strands_shell_kit::{About, Context, Follow, Options, Result, Step, Walk, fail};

use super::allocated;
use crate::text::records::records;

const OPTIONS: &str = "0,null a,all apparent-size b,bytes B,block-size= c,total d,max-depth= D,H,dereference-args \
    exclude= h,human-readable inodes k l,count-links L,dereference m P,no-dereference s,summarize \
    S,separate-dirs si t,threshold= x,one-file-system X,exclude-from= files0-from=";

pub(crate) fn du(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    if options.has("a") && options.has("s") {
        fail!("cannot both summarize and show all entries");
    }
    let deepest =
        options.number("d", "maximum depth")?.unwrap_or(if options.has("s") { 0 } else { usize::MAX });
    let size = |name: &str, default| match options.value(name).map(|text| (text, parse_size(text))) {
        Some((text, None | Some(0))) => fail!("invalid -{name} argument '{}'", show(text)),
        given => Result::<u64>::Ok(given.and_then(|it| it.1).unwrap_or(default)),
    };
    let (scale, threshold, inodes) =
        (options.last_of(&["b", "B", "h", "k", "m", "si"]), size("t", 0)?, options.has("inodes"));
    let (unit, suffix) = match scale {
        _ if inodes => (1, None),
        Some("b") => (1, None),
        Some("m") => (1 << 20, None),
        Some("B") => (size("B", 1)?, options.value("B").filter(|it| it[0].is_ascii_alphabetic())),
        _ => (1024, None),
    };
    let print = |cx: &mut Context, bytes: u64, path: &[u8]| {
        match scale {
            _ if bytes < threshold => return Ok(()),
            Some(flag @ ("h" | "si")) => {
                cx.out.write(human_size(bytes, if flag == "h" { 1024 } else { 1000 }).as_bytes())?
            }
            _ => cx.out.number(bytes.div_ceil(unit))?,
        }
        cx.out.write(
            &[suffix.unwrap_or_default(), b"\t", path, if options.has("0") { b"\0" } else { b"\n" }].concat(),
        )
    };
    let follow = match options.last_of(&["D", "L", "P"]) {
        Some("L") => Follow::Always,
        Some("D") => Follow::Start,
        _ => Follow::Never,
    };
    let (apparent, separate) = (options.last_of(&["apparent-size", "b"]).is_some(), options.has("S"));
    let mut excluded: Vec<_> = options.values("exclude").map(Glob::new).collect();
    for list in options.values("X") {
        let text = cx.open(list).about(list)?.read_all()?;
        cx.budget.fits(text.len().saturating_mul(64))?;
        excluded.extend(records(&text, b'\n').map(|line| Glob::new(line.trim_ascii_end())));
    }
    let list = options.value("files0-from").map(|path| cx.open(path).about(path)?.read_all()).transpose()?;
    let starts = match &list {
        Some(list) => cx.budget.fits(list.len() * size_of::<&[u8]>()).map(|()| records(list, 0).collect())?,
        None if options.operands.is_empty() => vec![&b"."[..]],
        None => options.operands.clone(),
    };
    let may_repeat = starts.len() > 1 || follow == Follow::Always;
    let (mut seen, mut total, mut status) = (HashSet::new(), 0, 0);

    for start in starts {
        // The sum so far of each open directory, or `None` for one that is left out.
        let (mut walk, mut sums) = (Walk::new(cx.fs, cx.budget, start, follow), Vec::<Option<u64>>::new());
        walk.stays_in_bind = options.has("x");
        while let Some(step) = walk.step()? {
            let (visit, bytes) = match step {
                Step::Failed { path, error } => {
                    status = Err(error).cannot("access", path).or_else(|it| cx.report(it))?;
                    continue;
                }
                Step::Leave(visit) => (visit, sums.pop().flatten()),
                Step::Enter(visit) => {
                    let file = visit.node.metadata(cx.fs)?;
                    let shared = (may_repeat || file.links > 1 && !file.is_dir()) && !options.has("l");
                    let counts = !excluded
                        .iter()
                        .any(|it| it.matches(visit.path) || it.matches(path::base_name(visit.path)))
                        && (!shared || seen.insert((file.device, file.inode)));
                    let bytes = counts.then(|| {
                        if inodes {
                            1
                        } else if apparent {
                            file.size
                        } else {
                            allocated(&file)
                        }
                    });
                    total += bytes.unwrap_or(0);
                    if file.is_dir() {
                        sums.push(bytes);
                        if !counts {
                            walk.prune();
                        }
                        continue;
                    }
                    (visit, bytes)
                }
            };
            let (Some(bytes), is_dir) = (bytes, visit.kind == Kind::Directory) else { continue };
            if let Some(Some(sum)) = sums.last_mut().filter(|_| !(separate && is_dir)) {
                *sum += bytes;
            }
            if visit.depth <= deepest && (is_dir || visit.depth == 0 || options.has("a")) {
                print(cx, bytes, visit.path)?;
            }
        }
    }
    if options.has("c") {
        print(cx, total, b"total")?;
    }
    Ok(status)
}
