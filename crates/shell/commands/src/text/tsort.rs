//! `tsort`

use std::collections::{BTreeMap, VecDeque};

use strands_shell_kit::text::show;
use strands_shell_kit::{Context, Options, Result, fail};

use super::records::only_input;

#[derive(Default)]
struct Item<'a> {
    /// How many items that come before it are not printed yet.
    waiting: usize,
    successors: Vec<&'a [u8]>,
}

pub(crate) fn tsort(cx: &mut Context) -> Result<i32> {
    let text = only_input(cx, &Options::parse(cx.args, "")?, 1)?.read_all()?;
    let mut words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let (mut items, mut lease) = (BTreeMap::<_, Item>::new(), cx.budget.lease());
    while let Some(before) = words.next() {
        let Some(after) = words.next() else { fail!("input contains an odd number of tokens") };
        cx.budget.check()?;
        lease.grow(192)?;
        items.entry(before).or_default().successors.extend((before != after).then_some(after));
        items.entry(after).or_default().waiting += usize::from(before != after);
    }
    let mut ready: VecDeque<_> = items.iter().filter(|it| it.1.waiting == 0).map(|it| *it.0).collect();
    while let Some(name) = ready.pop_front() {
        cx.out.line(name)?;
        for successor in items.remove(name).unwrap_or_default().successors.into_iter().rev() {
            let item = items.entry(successor).or_default();
            item.waiting -= 1;
            ready.extend((item.waiting == 0).then_some(successor));
        }
    }
    match items.keys().next() {
        Some(name) => fail!("input contains a loop that leads to '{}'", show(name)),
        None => Ok(0),
    }
}
