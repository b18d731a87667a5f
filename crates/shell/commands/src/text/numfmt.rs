//! `numfmt`

use strands_shell_kit::printf::Conversion;
use strands_shell_kit::text::{parse, parse_size, show};
use strands_shell_kit::{Context, Error, Options, Result, fail};

use super::cut::ranges;
use super::generate::float_format;
use super::records::{is_blank, span, terminator};

// The locale has no thousands separator, so `--grouping` adds none.
const OPTIONS: &str = "d,delimiter= field= format= from= from-unit= grouping header? invalid= padding= round= \
    suffix= to= to-unit= z,zero-terminated";
const UNITS: &[u8] = b"KMGTPEZY";

struct Converter<'a> {
    from: &'a [u8],
    to: &'a [u8],
    factor: f64,
    round: fn(f64) -> f64,
    suffix: &'a [u8],
    format: (Vec<u8>, Conversion, Vec<u8>),
}

pub(crate) fn numfmt(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let converter = Converter::new(&options)?;
    let fields = options.value("field").map(|list| ranges(if list == b"-" { b"1-" } else { list }));
    let fields = fields.unwrap_or_else(|| ranges(b"1"))?;
    let delimiter = match options.value("d") {
        None => None,
        Some(&[delimiter]) => Some(delimiter),
        Some(_) => fail!("the delimiter must be a single character"),
    };
    let on_invalid = choice(&options, "invalid", &["abort", "fail", "warn", "ignore"])?;
    let (terminator, mut status) = (terminator(&options), 0);
    let mut convert_line = |cx: &mut Context, mut rest: &[u8]| -> Result<()> {
        for index in 0.. {
            let blanks = if delimiter.is_some() { 0 } else { span(rest, is_blank) };
            let length =
                blanks + span(&rest[blanks..], |it| delimiter.map_or(!is_blank(it), |end| *it != end));
            let field = &rest[..length];
            let width = if delimiter.is_none() && (blanks > 0 || index > 0) { length } else { 0 };
            match fields
                .iter()
                .any(|it| it.contains(&index))
                .then(|| converter.convert(&field[blanks..], width))
            {
                Some(Ok(text)) => cx.out.write(&text)?,
                Some(Err(error)) if on_invalid == b"abort" => return Err(error.with_status(2)),
                Some(Err(error)) if on_invalid != b"ignore" => {
                    status = if on_invalid == b"fail" { 2 } else { 0 };
                    cx.warn(error)?;
                    cx.out.write(field)?;
                }
                _ => cx.out.write(field)?,
            }
            let Some(next) = rest.get(length + 1..) else { break };
            cx.out.byte(delimiter.unwrap_or(b' '))?;
            rest = next;
        }
        cx.out.byte(terminator)
    };
    options.operands.iter().try_for_each(|operand| convert_line(cx, operand))?;
    let mut headers: u64 = options.number("header", "header value")?.unwrap_or(options.has("header").into());
    let mut input = cx.stdin();
    while options.operands.is_empty()
        && let Some(line) = input.record(terminator)?
    {
        match headers.checked_sub(1) {
            Some(left) => {
                headers = left;
                cx.out.write(line)?;
                cx.out.byte(terminator)?;
            }
            None => convert_line(cx, line)?,
        }
    }
    Ok(status)
}

/// An option's value, which must be one of these. The first is the default.
fn choice<'a>(options: &Options<'a>, name: &str, words: &[&'static str]) -> Result<&'a [u8]> {
    let word = options.value(name).unwrap_or(words[0].as_bytes());
    if !words.iter().any(|it| it.as_bytes() == word) {
        fail!("invalid argument '{}' for '--{name}'; valid arguments are {}", show(word), words.join(", "));
    }
    Ok(word)
}

impl<'a> Converter<'a> {
    fn new(options: &Options<'a>) -> Result<Self> {
        let unit = |name| {
            let text = options.value(name).unwrap_or(b"1");
            let bytes = if text.last().is_some_and(u8::is_ascii_alphabetic) {
                [text, b"B"].concat()
            } else {
                text.to_vec()
            };
            let size = parse_size(&bytes).filter(|&size| size > 0).map(|size| size as f64);
            size.ok_or_else(|| Error::new(format_args!("invalid unit size: '{}'", show(text))))
        };
        let given = options
            .value("format")
            .map(|it| it.iter().copied().filter(|&byte| byte != b'\'').collect::<Vec<_>>());
        let mut format = float_format(given.as_deref().unwrap_or(b"%f"))?;
        if let Some(padding) = options.number::<i16>("padding", "padding value")? {
            (format.1.width, format.1.left) = (padding.unsigned_abs().into(), padding < 0);
        }
        Ok(Self {
            from: choice(options, "from", &["none", "auto", "si", "iec", "iec-i"])?,
            to: choice(options, "to", &["none", "si", "iec", "iec-i"])?,
            factor: unit("from-unit")? / unit("to-unit")?,
            round: match choice(options, "round", &["from-zero", "up", "down", "towards-zero", "nearest"])? {
                b"up" => f64::ceil,
                b"down" => f64::floor,
                b"towards-zero" => f64::trunc,
                b"nearest" => f64::round,
                _ => |value| value.abs().ceil().copysign(value),
            },
            suffix: options.value("suffix").unwrap_or_default(),
            format,
        })
    }

    fn convert(&self, given: &[u8], width: usize) -> Result<Vec<u8>> {
        let text = given.strip_suffix(self.suffix).unwrap_or(given);
        let (digits, unit) = text.split_at(span(text, |it| it.is_ascii_digit() || b"-.".contains(it)));
        let Some(value) = parse::<f64>(digits) else { fail!("invalid number: '{}'", show(given)) };
        let power = unit.first().and_then(|first| UNITS.iter().position(|it| it == first));
        let scale = match (power, self.from, unit.get(1..).unwrap_or_default()) {
            _ if unit.is_empty() => 1.0,
            (Some(_), b"none", _) => {
                fail!("rejecting suffix in input: '{}' (consider using --from)", show(given))
            }
            (Some(power), b"si" | b"auto", b"") => 1000_f64.powi(power as i32 + 1),
            (Some(power), b"iec", b"") | (Some(power), b"iec-i" | b"auto", b"i") => {
                1024_f64.powi(power as i32 + 1)
            }
            _ => fail!("invalid suffix in input: '{}'", show(given)),
        };
        let (before, conversion, after) = &self.format;
        let mut value = value * scale * self.factor;
        let round = |value: f64, decimals: usize| {
            let scale = 10_f64.powi(decimals.min(15) as i32);
            // What is within an error of arithmetic of a whole number is that number.
            let scaled = value * scale;
            (if (scaled - scaled.round()).abs() <= scaled.abs() * 1e-15 {
                scaled.round()
            } else {
                (self.round)(scaled)
            }) / scale
        };
        let (base, mut power) = (if self.to == b"si" { 1000.0 } else { 1024.0 }, 0);
        let decimals = if self.to == b"none" {
            let own = digits.iter().position(|&it| it == b'.').filter(|_| unit.is_empty());
            let decimals = conversion.precision.or(own.map(|at| digits.len() - at - 1)).unwrap_or(0);
            value = round(value, decimals);
            decimals
        } else {
            while value.abs() >= base && power < UNITS.len() {
                (value, power) = (value / base, power + 1);
            }
            value = round(
                value,
                conversion.precision.map_or(usize::from(value.abs() < 10.0), |it| it.min(power * 3)),
            );
            if value.abs() >= base && power < UNITS.len() {
                (value, power) = (value / base, power + 1);
            }
            conversion.precision.unwrap_or(usize::from(power > 0 && value.abs() < 10.0))
        };
        let mut number = Vec::new();
        let zeros = if conversion.zero { conversion.width } else { 0 };
        let format = Conversion { precision: None, width: zeros, ..*conversion };
        match decimals {
            0 if value.abs() < 1e15 => format.integer(&mut number, value as i64),
            _ => Conversion { letter: b'f', precision: Some(decimals), ..format }.float(&mut number, value),
        }
        number.extend(power.checked_sub(1).map(|index| UNITS[index]));
        number.extend((power > 0 && self.to == b"iec-i").then_some(b'i'));
        number.extend(self.suffix);
        let mut text = before.clone();
        let width = if conversion.width > 0 { conversion.width } else { width };
        Conversion { precision: None, zero: false, width, ..*conversion }.bytes(&mut text, &number);
        text.extend(after);
        Ok(text)
    }
}
