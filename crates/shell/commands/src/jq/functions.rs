//! The built-in functions that give one value. The others are in `library.jq`.

use std::cmp::Ordering;

use jaq_core::ops::Math;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use memchr::memmem;
use strands_shell_kit::Error;
use strands_shell_kit::text::char_count;

use super::evaluate::Machine;
use super::operators::{arithmetic, delete, index, search, sort, update};
use super::strings::{self, to_text};
use super::value::{Entries, List, Step, Stop, Value, throw};
use crate::heap::Meter;

/// It is given the input and the values of the arguments.
pub(super) type Function = fn(&Machine, Value, &[Value]) -> Step<Value>;

macro_rules! math {
    ($function:expr) => {
        |_, input, _| Ok((($function) as fn(f64) -> f64)(input.number()?).into())
    };
}

pub(super) fn function(name: &str, count: usize) -> Option<Function> {
    Some(match (name, count) {
        ("not", 0) => |_, input, _| Ok((!input.is_true()).into()),
        ("type", 0) => |_, input, _| Ok(input.kind().into()),
        ("error", 0) => |_, input, _| Err(Stop::Thrown(input.into())),
        ("length", 0) => |_, input, _| length(&input),
        ("keys", 0) => |m, input, _| Ok(sort(keys(&input)?, |it| it, m.meter)?.into()),
        ("keys_unsorted", 0) => |_, input, _| Ok(keys(&input)?.into()),
        ("has", 1) => |_, input, key| has(&input, &key[0]),
        ("contains", 1) => |m, input, part| match input.kind() == part[0].kind() {
            true => Ok(contains(&input, &part[0], m.meter)?.into()),
            false => throw!("{input} and {} cannot have their containment checked", part[0]),
        },
        ("add", 0) => |m, input, _| {
            input.children()?.try_fold(Value::Null, |sum, it| arithmetic(Math::Add, sum, it, m.meter))
        },
        ("to_entries", 0) => |m, input, _| {
            let keys = keys(&input)?;
            m.meter.fits(keys.len() * 512)?;
            let entry =
                |(key, value): (Value, &Value)| Value::object([("key", key), ("value", value.clone())]);
            Ok(keys.into_iter().zip(input.children()?).map(entry).collect())
        },
        ("from_entries", 0) => |m, input, _| from_entries(&input, m.meter),
        ("reverse", 0) => |_, input, _| match &input {
            Value::Null => Ok(List::default().into()),
            Value::String(text) => {
                Ok(String::from_utf8_lossy(text).chars().rev().collect::<String>().as_str().into())
            }
            _ => Ok(input.list()?.iter().rev().cloned().collect()),
        },
        ("flatten", 1) => |m, input, depth| match depth[0].number()? {
            ..0.0 => throw!("flatten depth must not be negative"),
            depth => {
                let mut flat = List::default();
                flatten(&input, depth, &mut flat, m.meter).map(|()| flat.into())
            }
        },
        ("indices", 1) => |m, input, part| indices(&input, &part[0], m.meter),
        ("bsearch", 1) => |m, input, wanted| {
            Ok(search(input.list()?, &wanted[0], m.meter)?
                .map_or_else(|at| -1.0 - at as f64, |at| at as f64)
                .into())
        },
        ("_sort_by", 1) => |m, input, keys| {
            Ok(sorted(&input, &keys[0], m.meter)?.into_iter().map(|it| it.1.clone()).collect())
        },
        ("_group_by", 1) => |m, input, keys| group(&input, &keys[0], m.meter),
        ("_min_by", 1) => |m, input, keys| extreme(&input, &keys[0], Ordering::is_lt, m.meter),
        ("_max_by", 1) => |m, input, keys| extreme(&input, &keys[0], Ordering::is_ge, m.meter),
        ("setpath", 2) => |m, mut input, it| {
            update(&mut input, it[0].list()?, m.meter, &mut |_| Ok(it[1].clone())).map(|()| input)
        },
        ("delpaths", 1) => {
            |m, mut input, paths| delete(&mut input, paths[0].list()?, m.meter).map(|()| input)
        }

        ("halt", 0) => |_, _, _| Err(Stop::Halt(0)),
        ("halt_error", 1) => |m, input, status| {
            let end: &[u8] = if let Value::String(_) = input { b"" } else { b"\n" };
            m.stderr.borrow_mut().write(&[&to_text(&input, m.meter)?, end].concat())?;
            Err(Stop::Halt(status[0].number()? as i32 & 0xff))
        },
        ("stderr", 0) => |m, input, _| {
            let mut stderr = m.stderr.borrow_mut();
            stderr.write(&to_text(&input, m.meter)?)?;
            Ok(stderr.flush().map(|()| input)?)
        },
        ("input_filename", 0) => |m, _, _| Ok(m.inputs.borrow().name().map(Value::from).unwrap_or_default()),
        ("input_line_number", 0) => |m, _, _| Ok(m.inputs.borrow().line().into()),

        ("now", 0) => |_, _, _| Ok(Timestamp::now().as_duration().as_secs_f64().into()),
        ("mktime", 0) => {
            |_, input, _| Ok((input.list().and_then(|_| time(&input))?.timestamp().as_second() as f64).into())
        }
        ("gmtime", 0) => {
            |_, input, _| Ok(broken_down(time(&input)?.datetime(), input.number()?.rem_euclid(1.0)))
        }
        ("strftime", 1) => |m, input, format| {
            m.meter.fits(format[0].text()?.len().saturating_mul(64))?;
            let mut text = Vec::new();
            crate::system::date::format_date(&mut text, format[0].text()?, &time(&input)?);
            Ok(text.into())
        },
        ("strptime", 1) => |_, input, format| parse_time(&input, &format[0]),

        ("infinite", 0) => |_, _, _| Ok(f64::INFINITY.into()),
        ("nan", 0) => |_, _, _| Ok(f64::NAN.into()),
        ("isinfinite", 0) => |_, input, _| Ok(input.number()?.is_infinite().into()),
        ("isnan", 0) => |_, input, _| Ok(input.number()?.is_nan().into()),
        ("isnormal", 0) => |_, input, _| Ok(input.number()?.is_normal().into()),
        ("floor", 0) => math!(f64::floor),
        ("ceil", 0) => math!(f64::ceil),
        ("round", 0) => math!(f64::round),
        ("rint" | "nearbyint", 0) => math!(f64::round_ties_even),
        ("trunc", 0) => math!(f64::trunc),
        ("fabs", 0) => math!(f64::abs),
        ("sqrt", 0) => math!(f64::sqrt),
        ("cbrt", 0) => math!(f64::cbrt),
        ("exp", 0) => math!(f64::exp),
        ("exp2", 0) => math!(f64::exp2),
        ("exp10", 0) => math!(|it| 10_f64.powf(it)),
        ("expm1", 0) => math!(f64::exp_m1),
        ("log", 0) => math!(f64::ln),
        ("log2", 0) => math!(f64::log2),
        ("log10", 0) => math!(f64::log10),
        ("log1p", 0) => math!(f64::ln_1p),
        ("sin", 0) => math!(f64::sin),
        ("cos", 0) => math!(f64::cos),
        ("tan", 0) => math!(f64::tan),
        ("asin", 0) => math!(f64::asin),
        ("acos", 0) => math!(f64::acos),
        ("atan", 0) => math!(f64::atan),
        ("sinh", 0) => math!(f64::sinh),
        ("cosh", 0) => math!(f64::cosh),
        ("tanh", 0) => math!(f64::tanh),
        ("pow", 2) => |_, _, it| Ok(it[0].number()?.powf(it[1].number()?).into()),
        ("atan2", 2) => |_, _, it| Ok(it[0].number()?.atan2(it[1].number()?).into()),
        ("hypot", 2) => |_, _, it| Ok(it[0].number()?.hypot(it[1].number()?).into()),
        ("fmin", 2) => |_, _, it| Ok(it[0].number()?.min(it[1].number()?).into()),
        ("fmax", 2) => |_, _, it| Ok(it[0].number()?.max(it[1].number()?).into()),
        ("fmod", 2) => |_, _, it| Ok((it[0].number()? % it[1].number()?).into()),
        _ => return strings::function(name, count),
    })
}

fn length(value: &Value) -> Step<Value> {
    Ok(match value {
        Value::Null => 0.0.into(),
        Value::Bool(_) => throw!("{value} has no length"),
        Value::String(text) => char_count(text).into(),
        Value::Array(list) => list.len().into(),
        Value::Object(map) => map.len().into(),
        _ => value.number()?.abs().into(),
    })
}

fn keys(value: &Value) -> Step<Vec<Value>> {
    match value {
        Value::Array(list) => Ok((0..list.len()).map(Value::from).collect()),
        Value::Object(map) => Ok(map.keys().cloned().map(Value::String).collect()),
        _ => throw!("{value} has no keys"),
    }
}

fn has(value: &Value, key: &Value) -> Step<Value> {
    Ok(Value::Bool(match (value, key) {
        (Value::Null, _) => false,
        (Value::Object(map), Value::String(name)) => map.contains_key(name),
        (Value::Array(list), Value::Number(at)) => (0.0..list.len() as f64).contains(at),
        _ => throw!("Cannot check whether {} has a {} key", value.kind(), key.kind()),
    }))
}

fn contains(whole: &Value, part: &Value, meter: &Meter) -> Step<bool> {
    fn any(mut tests: impl Iterator<Item = Step<bool>>, wanted: bool) -> Step<bool> {
        tests.find(|it| it.as_ref().map_or(true, |it| *it == wanted)).unwrap_or(Ok(!wanted))
    }
    meter.check()?;
    match (whole, part) {
        (Value::String(whole), Value::String(part)) => Ok(memmem::find(whole, part).is_some()),
        (Value::Array(whole), Value::Array(parts)) => {
            any(parts.iter().map(|part| any(whole.iter().map(|it| contains(it, part, meter)), true)), false)
        }
        (Value::Object(whole), Value::Object(parts)) => any(
            parts.iter().map(|(key, part)| whole.get(key).map_or(Ok(false), |it| contains(it, part, meter))),
            false,
        ),
        _ => whole.equals(part, meter),
    }
}

fn from_entries(list: &Value, meter: &Meter) -> Step<Value> {
    let mut entries = Entries::default();
    for entry in list.children()? {
        let Value::Object(map) = entry else { throw!("Cannot index {} with string \"key\"", entry.kind()) };
        let named = |names: &'static [&str]| names.iter().filter_map(|name| map.get(name.as_bytes()));
        let key =
            named(&["key", "k", "name", "Name", "K", "Key"]).find(|it| it.is_true()).unwrap_or(&Value::Null);
        entries.insert(
            to_text(key, meter)?,
            named(&["value", "v", "Value"]).next().cloned().unwrap_or_default(),
        );
    }
    Ok(entries.into())
}

fn flatten(list: &Value, depth: f64, flat: &mut List, meter: &Meter) -> Step {
    meter.check()?;
    for value in list.children()? {
        match value {
            Value::Array(_) if depth > 0.0 => flatten(value, depth - 1.0, flat, meter)?,
            _ => flat.push(value.clone()),
        }
    }
    Ok(())
}

fn indices(whole: &Value, part: &Value, meter: &Meter) -> Step<Value> {
    match (whole, part) {
        (Value::String(text), Value::String(part)) => {
            let (mut found, mut at, mut characters) = (List::default(), 0, 0);
            for start in memmem::find_iter(text, part).take_while(|_| !part.is_empty()) {
                (at, characters) = (start, characters + char_count(&text[at..start]));
                found.push(characters.into());
                meter.check()?;
            }
            Ok(found.into())
        }
        (Value::Array(_), Value::Array(_)) | (Value::Null, _) => index(whole, part, meter),
        _ => index(whole, &vec![part.clone()].into(), meter),
    }
}

/// Each key, with its value.
fn sorted<'a>(values: &'a Value, keys: &'a Value, meter: &Meter) -> Step<Vec<(&'a Value, &'a Value)>> {
    let Value::Array(values) = values else { throw!("{values} cannot be sorted, as it is not an array") };
    let keys = keys.list()?;
    let are_single = keys.iter().all(|key| matches!(key, Value::Array(list) if list.len() == 1));
    let keys = keys
        .iter()
        .map(|key| if let (true, Value::Array(list)) = (are_single, key) { &list[0] } else { key });
    sort(keys.zip(values.iter()).collect(), |it| it.0, meter)
}

fn group(values: &Value, keys: &Value, meter: &Meter) -> Step<Value> {
    let (pairs, mut groups, mut start) = (sorted(values, keys, meter)?, List::default(), 0);
    for end in 1..=pairs.len() {
        if end == pairs.len() || !pairs[end].0.equals(pairs[start].0, meter)? {
            groups.push(pairs[start..end].iter().map(|it| it.1.clone()).collect());
            start = end;
            meter.check()?;
        }
    }
    Ok(groups.into())
}

fn extreme(values: &Value, keys: &Value, is_better: fn(Ordering) -> bool, meter: &Meter) -> Step<Value> {
    let (keys, mut best) = (keys.list()?, 0);
    for (at, key) in keys.iter().enumerate() {
        if is_better(key.compare(&keys[best], meter)?) {
            best = at;
        }
    }
    Ok(values.list()?.get(best).cloned().unwrap_or_default())
}

/// From seconds, or from what `gmtime` gives.
fn time(value: &Value) -> Step<ZonedDateTime> {
    let Value::Array(parts) = value else {
        return Ok(Timestamp::from_second(value.number()?.floor() as i64)
            .map_err(Error::new)?
            .to_zoned_datetime(TimeZone::UTC));
    };
    let parts =
        parts.iter().map(|it| it.number().map(|it| i64::from(it as i32))).collect::<Step<Vec<_>>>()?;
    let [year, month, day, hour, minute, second, ..] = parts[..] else {
        throw!("a time needs an array of 6 numbers")
    };
    let year = (year + month.div_euclid(12)).clamp(-10_000, 10_000) as i16;
    let start = DateTime::new(year, month.rem_euclid(12) as i8 + 1, 1, 0, 0, 0, 0);
    let seconds = jiff::SignedDuration::from_secs((day - 1) * 86_400 + hour * 3600 + minute * 60 + second);
    Ok(start.and_then(|it| it.checked_add(seconds)?.to_zoned_datetime(TimeZone::UTC)).map_err(Error::new)?)
}

fn broken_down(time: DateTime, fraction: f64) -> Value {
    let parts: [f64; 8] = [
        time.year().into(),
        (time.month() - 1).into(),
        time.day().into(),
        time.hour().into(),
        time.minute().into(),
        f64::from(time.second()) + fraction,
        time.weekday().to_sunday_zero_offset().into(),
        (time.day_of_year() - 1).into(),
    ];
    parts.into_iter().map(Value::Number).collect()
}

fn parse_time(text: &Value, format: &Value) -> Step<Value> {
    let (text, format) = (text.text()?, format.text()?);
    let time = strtime::parse(&**format, &**text).and_then(|it| match it.to_timestamp() {
        Ok(instant) => Ok(TimeZone::UTC.to_datetime(instant)),
        Err(_) => it.to_datetime(),
    });
    let show = strands_shell_kit::text::show;
    let Ok(time) = time else { throw!("date \"{}\" does not match format \"{}\"", show(text), show(format)) };
    Ok(broken_down(time, 0.0))
}
