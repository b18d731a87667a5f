//! `tsort`

use std::collections::VecDeque;

use foldhash::HashMap;
use strands_shell_kit::text::show;
use strands_shell_kit::{Context, Options, Result, fail};

use super::records::only_input;

struct Item<'a> {
    name: &'a [u8],
    /// How many items that come before it are not printed yet.
    waiting: usize,
    successors: Vec<usize>,
}

pub(crate) fn tsort(cx: &mut Context) -> Result<i32> {
    let text = only_input(cx, &Options::parse(cx.args, "")?, 1)?.read_all()?;
    let mut words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let (mut items, mut places, mut lease) = (Vec::new(), HashMap::default(), cx.budget.lease());
    while let Some(before) = words.next() {
        let Some(after) = words.next() else { fail!("input contains an odd number of tokens") };
        cx.budget.check()?;
        lease.grow(256)?;
        let [before, after] = [before, after].map(|name| {
            *places.entry(name).or_insert_with(|| {
                items.push(Item { name, waiting: 0, successors: Vec::new() });
                items.len() - 1
            })
        });
        items[before].successors.extend((before != after).then_some(after));
        items[after].waiting += usize::from(before != after);
    }
    let mut ready: VecDeque<_> = (0..items.len()).filter(|&at| items[at].waiting == 0).collect();
    ready.make_contiguous().sort_unstable_by_key(|&at| items[at].name);
    while let Some(at) = ready.pop_front() {
        cx.out.line(items[at].name)?;
        for successor in std::mem::take(&mut items[at].successors).into_iter().rev() {
            items[successor].waiting -= 1;
            ready.extend((items[successor].waiting == 0).then_some(successor));
        }
    }
    match items.iter().filter(|item| item.waiting > 0).map(|item| item.name).min() {
        Some(name) => fail!("input contains a loop that leads to '{}'", show(name)),
        None => Ok(0),
    }
}
