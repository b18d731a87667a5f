//! `sort`. Lines are ordered by an eight-byte digest of a key, and only those that tie are looked at again,
//! so fields are found a few times for each line instead of at every comparison.

mod key;

use std::cmp::Ordering;

pub(crate) use key::compare_versions;
use key::{DIGEST_BYTES, Key};
use memchr::memchr_iter;
use strands_shell_kit::text::show;
use strands_shell_kit::{About, Budget, Bytes, Context, Options, Result, fail};

use super::records::{at_most, output, records, terminator};

// The options about buffers and temporary files are hints that a sort in memory has no use for.
const OPTIONS: &str = "b,ignore-leading-blanks c C check? d,dictionary-order f,ignore-case files0-from= \
    g,general-numeric-sort h,human-numeric-sort i,ignore-nonprinting k,key= m,merge M,month-sort n,numeric-sort \
    o,output= parallel= r,reverse R,random-sort s,stable S,buffer-size= sort= t,field-separator= \
    T,temporary-directory= u,unique V,version-sort z,zero-terminated";
/// Fewer lines than this are not worth a thread, or a look at the clock.
const MANY: usize = 1 << 14;
/// With [`DEEPEST`], this bounds the recursion.
const MOST_KEYS: usize = 64;
/// Lines that agree for longer than this are compared directly.
const DEEPEST: usize = 16 * DIGEST_BYTES;

#[derive(Clone, Copy)]
struct Line {
    digest: u64,
    start: u32,
    length: u32,
}

struct Sorter<'a> {
    text: &'a [u8],
    keys: &'a [Key],
    budget: &'a Budget,
}

/// What lines are known to agree in: all keys before this one, and its first `offset` bytes.
#[derive(Clone, Copy, Default)]
struct Level {
    key: usize,
    offset: usize,
}

pub(crate) fn sort(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let (keys, terminator, unique) = (keys(&options)?, terminator(&options), options.has("u"));
    if options.last_of(&["c", "C", "check"]).is_some() {
        return check(cx, &options, &keys);
    }
    let mut lease = cx.budget.lease();
    let text = match &mut inputs(cx, &options)?[..] {
        [only] => std::mem::take(only),
        inputs => {
            lease.grow(inputs.iter().map(|input| input.len() + 1).sum())?;
            let mut text = Vec::with_capacity(lease.size());
            for input in inputs {
                text.extend_from_slice(input);
                text.extend(input.last().filter(|&&last| last != terminator).map(|_| terminator));
            }
            text.into()
        }
    };
    if u32::try_from(text.len()).is_err() {
        fail!("cannot sort more than 4 GiB");
    }
    let count = memchr_iter(terminator, &text).count() + 1;
    lease.grow(count * size_of::<Line>())?;
    let mut lines = Vec::with_capacity(count);
    lines.extend(records(&text, terminator).map(|line| Line {
        digest: 0,
        start: (line.as_ptr().addr() - text.as_ptr().addr()) as u32,
        length: line.len() as u32,
    }));
    let cores = if count < MANY { 1 } else { std::thread::available_parallelism().map_or(1, usize::from) };
    let threads = cores.min(options.number("parallel", "number of threads")?.unwrap_or(8));
    let sorter = Sorter { text: &text, keys: &keys, budget: cx.budget };
    sorter.sort(&mut lines, Level::default(), threads)?;

    let (mut out, mut previous) = (output(cx, options.value("o"))?, None);
    for line in lines.iter().map(|line| sorter.text(line)) {
        if unique && previous.replace(line).is_some_and(|previous| compare(&keys, previous, line).is_eq()) {
            continue;
        }
        out.write(line)?;
        out.byte(terminator)?;
    }
    out.flush().map(|()| 0)
}

fn keys(options: &Options) -> Result<Vec<Key>> {
    let mut global = Key::default();
    for flag in &options.flags {
        match (flag.name.as_bytes(), flag.value) {
            ([letter], None) => global.set(*letter)?,
            (b"sort", Some(word)) => global.set(match word {
                b"general-numeric" | b"human-numeric" | b"numeric" => word[0],
                b"month" | b"random" | b"version" => word[0].to_ascii_uppercase(),
                _ => fail!("invalid argument '{}' for '--sort'", show(word)),
            })?,
            _ => false,
        };
    }
    let is_plain = global == Key::bytes(global.reverse);
    global.separator = match options.value("t") {
        None => None,
        Some([]) => fail!("empty tab"),
        Some(&[separator]) => Some(separator),
        Some(b"\\0") => Some(0),
        Some(other) => fail!("multi-character tab '{}'", show(other)),
    };
    if options.values("k").count() > MOST_KEYS {
        fail!("too many keys (limit of {MOST_KEYS})");
    }
    let mut keys = options.values("k").map(|key| Key::parse(key, &global)).collect::<Result<Vec<_>>>()?;
    if keys.is_empty() && !is_plain {
        keys.push(global);
    }
    if keys.is_empty() || options.last_of(&["s", "u"]).is_none() {
        keys.push(Key::bytes(global.reverse));
    }
    Ok(keys)
}

fn inputs(cx: &Context, options: &Options) -> Result<Vec<Bytes>> {
    let read = |path: &[u8]| cx.open(path).about(path).context(|| "cannot read")?.read_all();
    match options.value("files0-from") {
        Some(list) => records(&read(list)?, 0).map(read).collect(),
        None if options.operands.is_empty() => Ok(vec![read(b"-")?]),
        None => options.operands.iter().copied().map(read).collect(),
    }
}

fn check(cx: &mut Context, options: &Options, keys: &[Key]) -> Result<i32> {
    at_most(options, 1)?;
    let quiet = options.has("C") || matches!(options.value("check"), Some(b"quiet" | b"silent"));
    let path = options.operands.first().copied().unwrap_or(b"-");
    let (mut input, mut previous, mut number) = (cx.open(path).about(path)?, Vec::new(), 0_u64);
    let (terminator, most) =
        (terminator(options), if options.has("u") { Ordering::Less } else { Ordering::Equal });
    while let Some(line) = input.record(terminator)? {
        number += 1;
        if number > 1 && compare(keys, &previous, line) > most {
            if !quiet {
                cx.warn(format_args!("{}:{number}: disorder: {}", show(path), show(line)))?;
            }
            return Ok(1);
        }
        line.clone_into(&mut previous);
    }
    Ok(0)
}

fn compare(keys: &[Key], a: &[u8], b: &[u8]) -> Ordering {
    keys.iter().map(|key| key.compare(a, b)).find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}

impl Sorter<'_> {
    fn text(&self, line: &Line) -> &[u8] {
        &self.text[line.start as usize..][..line.length as usize]
    }

    fn sort(&self, lines: &mut [Line], level: Level, threads: usize) -> Result<()> {
        self.budget.check_stack()?;
        if level.key == self.keys.len() || level.offset > DEEPEST || lines.len() < 4 {
            return self.sort_by_comparing(lines, level.key, threads);
        }
        self.digest(lines, level, threads)?;
        self.sort_by_digest(lines, level, threads)
    }

    fn digest(&self, lines: &mut [Line], level: Level, threads: usize) -> Result<()> {
        if threads > 1 && lines.len() > MANY {
            return both(lines.split_at_mut(lines.len() / 2), threads, |half, threads| {
                self.digest(half, level, threads)
            });
        }
        let key = &self.keys[level.key];
        lines.iter_mut().for_each(|line| line.digest = key.digest(self.text(line), level.offset));
        Ok(())
    }

    fn sort_by_digest(&self, lines: &mut [Line], level: Level, threads: usize) -> Result<()> {
        if threads > 1 && lines.len() > MANY {
            let pivot = lines.select_nth_unstable_by_key(lines.len() / 2, |line| line.digest).1.digest;
            // Lines that tie must stay on one side.
            let mut split = lines.len() / 2;
            for at in lines.len() / 2..lines.len() {
                if lines[at].digest == pivot {
                    lines.swap(at, split);
                    split += 1;
                }
            }
            if split < lines.len() / 8 * 7 {
                return both(lines.split_at_mut(split), threads, |half, threads| {
                    self.sort_by_digest(half, level, threads)
                });
            }
        }
        lines.sort_unstable_by_key(|line| line.digest);
        let key = &self.keys[level.key];
        for run in lines.chunk_by_mut(|a, b| a.digest == b.digest).filter(|run| run.len() > 1) {
            let ties = |line: &Line| key.compare(self.text(line), self.text(&run[0])).is_eq();
            if key.is_text() && key.continues(run[0].digest) {
                self.sort(run, Level { offset: level.offset + DIGEST_BYTES, ..level }, threads)?;
            } else if key.is_text() || run[1..].iter().all(ties) {
                self.sort(run, Level { key: level.key + 1, offset: 0 }, threads)?;
            } else {
                self.sort_by_comparing(run, level.key, threads)?;
            }
        }
        Ok(())
    }

    /// Equal lines keep their order. A long job is halved until each piece is quick.
    fn sort_by_comparing(&self, lines: &mut [Line], key: usize, threads: usize) -> Result<()> {
        let order = |a: &Line, b: &Line| {
            compare(&self.keys[key..], self.text(a), self.text(b)).then(a.start.cmp(&b.start))
        };
        if key == self.keys.len() {
            lines.sort_unstable_by_key(|line| line.start);
        } else if lines.len() <= MANY {
            lines.sort_unstable_by(order);
        } else {
            self.budget.check()?;
            let middle = lines.len() / 2;
            lines.select_nth_unstable_by(middle, order);
            both(lines.split_at_mut(middle), threads, |half, threads| {
                self.sort_by_comparing(half, key, threads)
            })?;
        }
        Ok(())
    }
}

/// Does a job on two halves, which share the threads.
fn both(
    (left, right): (&mut [Line], &mut [Line]),
    threads: usize,
    job: impl Fn(&mut [Line], usize) -> Result<()> + Sync,
) -> Result<()> {
    if threads < 2 {
        return job(left, 1).and_then(|()| job(right, 1));
    }
    std::thread::scope(|scope| {
        let other = std::thread::Builder::new()
            .stack_size(8 << 20)
            .spawn_scoped(scope, || job(right, threads / 2))?;
        job(left, threads - threads / 2)
            .and(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
