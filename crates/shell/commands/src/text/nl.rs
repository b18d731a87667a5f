//! `nl`

use strands_shell_kit::printf::Conversion;
use strands_shell_kit::regex::{Flags, Regex, Syntax};
use strands_shell_kit::text::show;
use strands_shell_kit::{Context, Options, Result, fail};

use super::records::{each_record, repeat};

const OPTIONS: &str = "b,body-numbering= d,section-delimiter= f,footer-numbering= h,header-numbering= \
    i,line-increment= l,join-blank-lines= n,number-format= p,no-renumber s,number-separator= \
    v,starting-line-number= w,number-width=";

/// Which lines get a number.
enum Style {
    All,
    NonEmpty,
    None,
    Matching(Regex),
}

pub(crate) fn nl(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let style = |name, default: &'static [u8]| -> Result<Style> {
        Ok(match options.value(name).unwrap_or(default) {
            b"a" => Style::All,
            b"t" => Style::NonEmpty,
            b"n" => Style::None,
            [b'p', pattern @ ..] => Style::Matching(Regex::new(pattern, Syntax::Basic, Flags::default())?),
            other => fail!("invalid numbering style: '{}'", show(other)),
        })
    };
    let styles = [style("f", b"n")?, style("b", b"t")?, style("h", b"n")?];
    let width = usize::from(options.number::<u16>("w", "line number field width")?.unwrap_or(6));
    let (left, zero) = match options.value("n").unwrap_or(b"rn") {
        b"ln" => (true, false),
        b"rn" => (false, false),
        b"rz" => (false, true),
        other => fail!("invalid line numbering format: '{}'", show(other)),
    };
    let format = Conversion { left, zero, width, letter: b'd', ..Conversion::default() };
    let start: i64 = options.number("v", "starting line number")?.unwrap_or(1);
    let step: i64 = options.number("i", "line number increment")?.unwrap_or(1);
    let joined: u64 = options.number("l", "line number of blank lines")?.unwrap_or(1);
    let separator = options.value("s").unwrap_or(b"\t");
    let mark = match options.value("d").unwrap_or(b"\\:") {
        &[first] => vec![first, b':'],
        mark => mark.to_vec(),
    };
    let marks = [1, 2, 3].map(|count| mark.repeat(count));
    let (mut number, mut section, mut blanks) = (start, 1, 0);

    cx.each_input(&options.operands, |cx, _, mut input| {
        each_record(&mut input, &mut cx.out, b'\n', |out, line| {
            if let Some(next) = marks.iter().position(|mark| mark == line && !line.is_empty()) {
                (section, number) = (next, if options.has("p") { number } else { start });
                return out.byte(b'\n');
            }
            blanks = if line.is_empty() { blanks + 1 } else { 0 };
            let numbered = match &styles[section] {
                Style::All => blanks % joined.max(1) == 0,
                Style::NonEmpty => !line.is_empty(),
                Style::None => false,
                Style::Matching(pattern) => pattern.is_match(line)?,
            };
            if numbered {
                format.integer(out.buffer(), number);
                out.write(separator)?;
                number = number.saturating_add(step);
            } else {
                repeat(out, b' ', width + separator.len())?;
            }
            out.line(line)
        })
    })
}
