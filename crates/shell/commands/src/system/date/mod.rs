//! `date`, and the reading and printing of dates for other commands.

mod parse;

use std::time::SystemTime;

use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
pub(crate) use parse::parse_date;
use strands_shell_kit::text::show;
use strands_shell_kit::{About, Context, Error, Options, Result, fail};

use crate::text::records::{at_most, span};

const OPTIONS: &str =
    "d,date= f,file= I,iso-8601? r,reference= R,rfc-email,rfc-2822 rfc-3339= u,utc,universal";

pub(crate) fn date(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    at_most(&options, 1)?;
    let style = options.last_of(&["I", "R", "rfc-3339"]);
    let format: &[u8] = match (options.operands.first(), style) {
        (Some([b'+', format @ ..]), None) => format,
        (Some([b'+', ..]), _) => fail!("multiple output formats specified"),
        (Some(other), _) => fail!("invalid date '{}'", show(other)),
        (None, None) => b"%a %b %e %T %Z %Y",
        (None, Some("R")) => b"%a, %d %b %Y %T %z",
        (None, Some(style)) => {
            let given = options.value(style).unwrap_or(b"date");
            let mut units = ["date", "hours", "minutes", "seconds", "ns"].into_iter();
            match (style, units.find(|unit| unit.as_bytes().starts_with(given))) {
                (_, Some("date")) => b"%F",
                ("I", Some("hours")) => b"%FT%H%:z",
                ("I", Some("minutes")) => b"%FT%R%:z",
                ("I", Some("seconds")) => b"%FT%T%:z",
                ("I", Some("ns")) => b"%FT%T,%N%:z",
                (_, Some("seconds")) => b"%F %T%:z",
                (_, Some("ns")) => b"%F %T.%N%:z",
                _ => fail!("invalid argument '{}' for the precision", show(given)),
            }
        }
    };
    let time = options.value("r").map(|file| cx.fs.metadata(file).about(file)).transpose()?;
    let zone = if options.has("u") { TimeZone::UTC } else { zone(cx) };
    let now = moment(time.map_or_else(SystemTime::now, |file| file.modified), &zone);
    let print = |cx: &mut Context, text: &[u8]| {
        let invalid = || Error::new(format_args!("invalid date '{}'", show(text)));
        cx.budget.fits(format.len() * 64)?;
        format_date(cx.out.buffer(), format, &parse_date(&show(text), &now).ok_or_else(invalid)?);
        cx.out.byte(b'\n').map(|()| 0)
    };
    let Some(list) = options.value("f") else { return print(cx, options.value("d").unwrap_or(b"now")) };
    let (mut input, mut status) = (cx.open(list).about(list)?, 0);
    while let Some(line) = input.record(b'\n')? {
        status |= print(cx, line).or_else(|error| cx.report(error))?;
    }
    Ok(status)
}

/// The zone that `TZ` names, or UTC. The host's own is never used.
pub(crate) fn zone(cx: &Context) -> TimeZone {
    cx.env("TZ").map_or(TimeZone::UTC, |name| named_zone(&show(&name)))
}

fn named_zone(name: &str) -> TimeZone {
    match name.trim_start_matches(':') {
        "" | "UTC" | "localtime" => TimeZone::UTC,
        name => TimeZone::get(name).or_else(|_| TimeZone::posix(name)).unwrap_or(TimeZone::UTC),
    }
}

pub(crate) fn moment(time: SystemTime, zone: &TimeZone) -> ZonedDateTime {
    Timestamp::try_from(time).unwrap_or_default().to_zoned_datetime(zone.clone())
}

/// `strftime` in the C locale. What is no conversion stays as it is.
pub(crate) fn format_date(out: &mut Vec<u8>, mut format: &[u8], time: &ZonedDateTime) {
    while let Some(percent) = format.iter().position(|&byte| byte == b'%') {
        out.extend(&format[..percent]);
        let flags =
            &format[percent + 1..][..span(&format[percent + 1..], |it| b"_-^#:0123456789".contains(it))];
        let mut end = percent + 1 + flags.len();
        end += usize::from(matches!(format.get(end), Some(b'E' | b'O')));
        let Some(&letter) = format.get(end) else { return out.extend(&format[percent..]) };
        let conversion = match letter {
            b'c' => b"%a %b %e %T %Y".to_vec(),
            b'r' => b"%I:%M:%S %p".to_vec(),
            b'D' | b'x' => b"%m/%d/%y".to_vec(),
            b'X' => b"%T".to_vec(),
            _ => [b"%", flags, &[letter]].concat(),
        };
        match strtime::format(conversion, time).ok().filter(|_| !b"fQ.".contains(&letter)) {
            Some(text) => out.extend(text.bytes()),
            None => out.extend(&format[percent..=end]),
        }
        format = &format[end + 1..];
    }
    out.extend(format);
}
