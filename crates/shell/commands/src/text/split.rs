//! `split`

use memchr::{memchr, memchr_iter};
use strands_shell_kit::text::{parse, parse_size, show};
use strands_shell_kit::vfs::{Metadata, Open};
use strands_shell_kit::{About, Context, Options, Reader, Result, Writer, fail};

use super::records::{only_input, records};

const OPTIONS: &str = "a,suffix-length= additional-suffix= b,bytes= C,line-bytes= d e,elide-empty-files \
    l,#,lines= n,number= numeric-suffixes? t,separator= verbose x";

/// The output files.
struct Parts<'a> {
    options: &'a Options<'a>,
    alphabet: &'static [u8],
    length: usize,
    /// Whether names grow when they run out, in a way that keeps their order.
    widens: bool,
    stem: Vec<u8>,
    next: u64,
    input: Option<Metadata>,
}

pub(crate) fn split(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let mut ways = options.flags.iter().filter(|flag| matches!(flag.name, "b" | "C" | "l" | "n"));
    let (way, amount) =
        ways.next().map_or(("l", &b"1000"[..]), |flag| (flag.name, flag.value.unwrap_or_default()));
    if ways.next().is_some() {
        fail!("cannot split in more than one way");
    }
    let &[terminator] = options.value("t").map_or(&b"\n"[..], |it| if it == b"\\0" { b"\0" } else { it })
    else {
        fail!("the separator must be a single character");
    };
    let mut input = only_input(cx, &options, 2)?;
    let mut parts = Parts {
        options: &options,
        alphabet: match options.last_of(&["d", "numeric-suffixes", "x"]) {
            Some("x") => b"0123456789abcdef",
            Some(_) => b"0123456789",
            None => b"abcdefghijklmnopqrstuvwxyz",
        },
        length: options.number::<u8>("a", "suffix length")?.map_or(2, usize::from),
        widens: !options.has("a") && options.value("numeric-suffixes").is_none() && way != "n",
        stem: options.operands.get(1).copied().unwrap_or(b"x").to_vec(),
        next: options.number::<u32>("numeric-suffixes", "start value")?.map_or(0, u64::from),
        input: input.metadata(),
    };
    if way == "n" {
        return by_number(cx, &mut parts, &mut input, amount, terminator).map(|()| 0);
    }
    let Some(size) = parse_size(amount).filter(|&size| size > 0).map(|size| size as usize) else {
        fail!("invalid number of {}: '{}'", if way == "l" { "lines" } else { "bytes" }, show(amount));
    };
    if way == "C" {
        let (mut out, mut room) = (None::<Writer>, 0);
        while let Some(line) = input.line(terminator)? {
            for piece in line.chunks(size) {
                if piece.len() > room {
                    out.take().map_or(Ok(()), |mut out| out.flush())?;
                    (out, room) = (Some(parts.open(cx)?), size);
                }
                out.as_mut().map_or(Ok(()), |out| out.write(piece))?;
                room -= piece.len();
            }
        }
        return out.map_or(Ok(()), |mut out| out.flush()).map(|()| 0);
    }
    while !input.is_at_end()? {
        let (mut out, mut left) = (parts.open(cx)?, size);
        while left > 0 && !input.is_at_end()? {
            let block = input.peek()?;
            let (length, count) = match way {
                "b" => (left.min(block.len()), left.min(block.len())),
                _ => match memchr_iter(terminator, block).take(left).zip(1..).last() {
                    Some((end, count)) if count == left => (end + 1, count),
                    found => (block.len(), found.map_or(0, |(_, count)| count)),
                },
            };
            out.write(&block[..length])?;
            input.consume(length);
            left -= count;
        }
        out.flush()?;
    }
    Ok(0)
}

/// `-n [l/|r/][K/]N`
fn by_number(
    cx: &mut Context,
    parts: &mut Parts,
    input: &mut Reader,
    given: &[u8],
    terminator: u8,
) -> Result<()> {
    let (how, numbers) =
        if let [how @ (b'l' | b'r'), b'/', rest @ ..] = given { (*how, rest) } else { (0, given) };
    let (only, count) = match numbers.split(|&byte| byte == b'/').map(parse::<usize>).collect::<Vec<_>>()[..]
    {
        [Some(count @ 1..)] => (None, count),
        [Some(only @ 1..), Some(count)] if only <= count => (Some(only - 1), count),
        _ => fail!("invalid number of chunks: '{}'", show(given)),
    };
    if !parts.options.has("a") {
        parts.length = parts.length.max((count.max(2) - 1).ilog(parts.alphabet.len()) as usize + 1);
    }
    let text = input.read_all()?;
    let boundary = |index: usize| match index.saturating_mul((text.len() / count).max(1)) {
        at if index == count || at >= text.len() => text.len(),
        at if how == b'l' && at > 0 => memchr(terminator, &text[at - 1..]).map_or(text.len(), |end| at + end),
        at => at,
    };
    for index in only.map_or(0..count, |only| only..only + 1) {
        cx.budget.check()?;
        let mut lines = records(&text, terminator).skip(index).step_by(count).peekable();
        let piece = text.slice(boundary(index)..boundary(index + 1));
        if parts.options.has("e") && if how == b'r' { lines.peek().is_none() } else { piece.is_empty() } {
            continue;
        }
        let mut file = only.is_none().then(|| parts.open(cx)).transpose()?;
        let out = file.as_mut().unwrap_or(&mut cx.out);
        match how {
            b'r' => lines.try_for_each(|line| out.write(line).and_then(|()| out.byte(terminator)))?,
            _ => out.write_shared(piece)?,
        }
        out.flush()?;
    }
    Ok(())
}

impl Parts<'_> {
    fn open(&mut self, cx: &mut Context) -> Result<Writer> {
        let base = self.alphabet.len() as u64;
        if self.widens && self.next == (base - 1) * base.pow(self.length as u32 - 1) {
            self.stem.extend(self.alphabet.last());
            (self.length, self.next) = (self.length + 1, 0);
        }
        let (mut suffix, mut number) = (vec![0; self.length], self.next);
        for digit in suffix.iter_mut().rev() {
            (*digit, number) = (self.alphabet[(number % base) as usize], number / base);
        }
        if number > 0 {
            fail!("output file suffixes exhausted");
        }
        self.next += 1;
        let name =
            [&self.stem, &suffix, self.options.value("additional-suffix").unwrap_or_default()].concat();
        if self.input.is_some_and(|input| cx.fs.metadata(&name).is_ok_and(|it| it.is_same_file(&input))) {
            fail!("'{}' would overwrite input; aborting", show(&name));
        }
        if self.options.has("verbose") {
            writeln!(cx.out, "creating file '{}'", show(&name))?;
        }
        cx.create(&name, Open::Write).about(&name)
    }
}
