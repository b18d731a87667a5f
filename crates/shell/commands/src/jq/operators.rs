//! Arithmetic on values, and reading and changing them by path.

use std::mem::take;
use std::ops::Range;
use std::rc::Rc;

use jaq_core::ops::Math;
use strands_shell_kit::text::{char_count, char_offset, show};

use super::strings::split;
use super::value::{Entries, List, Map, Step, Value, throw};
use crate::heap::Meter;
use crate::merge_sort::merge_sort;

#[inline]
pub(super) fn arithmetic(operator: Math, left: Value, right: &Value, meter: &Meter) -> Step<Value> {
    let Some((a, b)) = left.as_number().zip(right.as_number()) else {
        return combine(operator, left, right, meter);
    };
    Ok(Value::Number(match operator {
        Math::Add => a + b,
        Math::Sub => a - b,
        Math::Mul => a * b,
        Math::Div if b != 0.0 => a / b,
        Math::Rem if let Some(rest) = (a as i64).checked_rem(b as i64) => rest as f64,
        _ => throw!("{left} and {right} cannot be divided because the divisor is zero"),
    }))
}

fn combine(operator: Math, mut left: Value, right: &Value, meter: &Meter) -> Step<Value> {
    meter.check()?;
    match (operator, &mut left, right) {
        (Math::Add, Value::Null, _) => return Ok(right.clone()),
        (Math::Add, _, Value::Null) => {}
        (Math::Add, Value::String(text), Value::String(more)) => text.append(more, meter)?,
        (Math::Add, Value::Array(list), Value::Array(more)) => {
            meter.fits(size_of_val(&more[..]) + size_of_val(&list[..]))?;
            Rc::make_mut(list).change(|values| values.extend_from_slice(more));
        }
        (Math::Add | Math::Mul, Value::Object(map), Value::Object(more)) => {
            Rc::make_mut(map).change(|entries| {
                more.iter().try_for_each(|(key, new)| {
                    let old = entries.entry(key.clone()).or_default();
                    *old = match (operator, &*old, new) {
                        (Math::Mul, Value::Object(_), Value::Object(_)) => {
                            combine(operator, take(old), new, meter)?
                        }
                        _ => new.clone(),
                    };
                    Step::<()>::Ok(())
                })
            })?
        }
        (Math::Sub, Value::Array(list), Value::Array(unwanted)) => {
            let (unwanted, mut kept) = (sort(unwanted.to_vec(), |it| it, meter)?, List::default());
            for value in list.iter() {
                if search(&unwanted, value, meter)?.is_err() {
                    kept.push(value.clone());
                }
            }
            return Ok(kept.into());
        }
        (Math::Mul, Value::Number(_), Value::String(_)) => {
            return combine(operator, right.clone(), &left, meter);
        }
        (Math::Mul, Value::String(_), Value::Number(times)) if *times <= 0.0 => return Ok(Value::Null),
        (Math::Mul, Value::String(text), Value::Number(times)) => {
            let times = (*times as usize).max(1);
            meter.fits(text.len().saturating_mul(times))?;
            return Ok(text.repeat(times).into());
        }
        (Math::Div, Value::String(text), Value::String(separator)) => return split(text, separator, meter),
        _ => throw!(
            "{left} and {right} cannot be {}",
            ["added", "subtracted", "multiplied", "divided", "divided"][operator as usize]
        ),
    }
    Ok(left)
}

pub(super) fn sort<T>(items: Vec<T>, key: impl Fn(&T) -> &Value, meter: &Meter) -> Step<Vec<T>> {
    meter.fits(2 * size_of_val(&items[..]))?;
    let mut count = 0_usize;
    merge_sort(items, &mut |a, b| {
        count += 1;
        if count.is_multiple_of(1024) {
            meter.check()?;
        }
        Ok(key(a).compare(key(b), meter)?.is_gt())
    })
}

/// As `slice::binary_search`.
pub(super) fn search(sorted: &[Value], wanted: &Value, meter: &Meter) -> Step<Result<usize, usize>> {
    let mut failure = Ok(());
    let found = sorted.binary_search_by(|value| {
        value.compare(wanted, meter).unwrap_or_else(|stop| {
            failure = Err(stop);
            std::cmp::Ordering::Equal
        })
    });
    failure.map(|()| found)
}

/// `value[key]`. A slice is a key with `start` and `end`.
#[inline]
pub(super) fn index(value: &Value, key: &Value, meter: &Meter) -> Step<Value> {
    Ok(match (value, key) {
        (Value::Object(map), Value::String(name)) => map.get(name).cloned().unwrap_or_default(),
        (Value::Array(list), Value::Number(at)) => {
            position(*at, list.len()).and_then(|at| list.get(at)).cloned().unwrap_or_default()
        }
        (Value::Null, Value::String(_) | Value::Number(_) | Value::Object(_)) => Value::Null,
        (Value::Array(list), Value::Object(ends)) => list[slice(ends, list.len())?].to_vec().into(),
        (Value::String(text), Value::Object(ends)) => {
            let range = slice(ends, char_count(text))?;
            let rest = &text[char_offset(text, range.start)..];
            rest[..char_offset(rest, range.len())].into()
        }
        (Value::Array(list), Value::Array(part)) => {
            let mut found = List::default();
            for (at, window) in list.windows(part.len().max(1)).enumerate() {
                if Value::from(window.to_vec()).equals(key, meter)? {
                    found.push(at.into());
                }
            }
            found.into()
        }
        _ => return cannot_index(value, key),
    })
}

/// Replaces what is at a path, making the containers on the way.
pub(super) fn update(
    value: &mut Value,
    path: &[Value],
    meter: &Meter,
    change: &mut dyn FnMut(Value) -> Step<Value>,
) -> Step {
    meter.check()?;
    let [key, rest @ ..] = path else { return change(take(value)).map(|new| *value = new) };
    if let Value::Null = value {
        *value = if let Value::String(_) = key { Entries::default().into() } else { List::default().into() };
    }
    match (&mut *value, key) {
        (Value::Object(map), Value::String(name)) => Rc::make_mut(map)
            .change(|entries| update(entries.entry(name.clone()).or_default(), rest, meter, change)),
        (Value::Array(list), Value::Number(at)) => {
            let Some(at) = position(*at, list.len()) else { throw!("Out of bounds negative array index") };
            if at >= list.len() {
                meter.fits(at.saturating_mul(size_of::<Value>()))?;
                Rc::make_mut(list).change(|values| values.resize(at + 1, Value::Null));
            }
            Rc::make_mut(list).change(|values| update(&mut values[at], rest, meter, change))
        }
        (Value::Array(list), Value::Object(ends)) => {
            let range = slice(ends, list.len())?;
            let mut part = list[range.clone()].to_vec().into();
            update(&mut part, rest, meter, change)?;
            let Value::Array(part) = part else {
                throw!("A slice of an array can only be assigned another array")
            };
            Rc::make_mut(list).change(|values| drop(values.splice(range, part.iter().cloned())));
            Ok(())
        }
        _ => cannot_index(value, key),
    }
}

/// Removes what is at the paths. Indices are those from before any removal.
pub(super) fn delete(value: &mut Value, paths: &[Value], meter: &Meter) -> Step {
    let paths = sort(paths.to_vec(), |it| it, meter)?;
    delete_sorted(value, &paths.iter().map(Value::list).collect::<Step<Vec<_>>>()?, meter)
}

fn delete_sorted(value: &mut Value, mut paths: &[&[Value]], meter: &Meter) -> Step {
    let mut doomed = Vec::new();
    while let [first, ..] = paths {
        meter.check()?;
        let Some(key) = first.first() else {
            *value = Value::Null;
            return Ok(());
        };
        let mut count = 1;
        while count < paths.len() && paths[count][0].equals(key, meter)? {
            count += 1;
        }
        let is_missing = matches!(index(value, key, meter)?, Value::Null);
        if first.len() == 1 {
            doomed.push(key);
        } else if !is_missing {
            let below: Vec<_> = paths[..count].iter().map(|path| &path[1..]).collect();
            update(value, &first[..1], meter, &mut |mut part| {
                delete_sorted(&mut part, &below, meter).map(|()| part)
            })?;
        }
        paths = &paths[count..];
    }
    match value {
        _ if doomed.is_empty() => {}
        Value::Object(map) => {
            let names = doomed.into_iter().map(Value::text).collect::<Step<foldhash::HashSet<_>>>()?;
            Rc::make_mut(map).change(|entries| entries.retain(|name, _| !names.contains(name)));
        }
        Value::Array(list) => {
            let mut kept = vec![true; list.len()];
            for key in doomed {
                let range = match key {
                    Value::Object(ends) => slice(ends, list.len())?,
                    _ => position(key.number()?, list.len())
                        .filter(|&at| at < list.len())
                        .map_or(0..0, |at| at..at + 1),
                };
                kept[range].fill(false);
            }
            let mut kept = kept.into_iter();
            Rc::make_mut(list).change(|values| values.retain(|_| kept.next() == Some(true)));
        }
        Value::Null => {}
        _ => throw!("Cannot delete fields from {}", value.kind()),
    }
    Ok(())
}

fn position(at: f64, length: usize) -> Option<usize> {
    Some(if at < 0.0 { at + length as f64 } else { at }).filter(|at| *at >= 0.0).map(|at| at as usize)
}

fn slice(ends: &Map, length: usize) -> Step<Range<usize>> {
    let end = |name: &[u8], default: usize, round: fn(f64) -> f64| match ends.get(name) {
        Some(Value::Null) => Ok(default),
        Some(Value::Number(at)) => Ok(position(round(*at), length).unwrap_or(0).min(length)),
        _ => throw!("Start and end indices of an array slice must be numbers"),
    };
    let start = end(b"start", 0, f64::floor)?;
    Ok(start..end(b"end", length, f64::ceil)?.max(start))
}

#[cold]
fn cannot_index<T>(value: &Value, key: &Value) -> Step<T> {
    match key {
        Value::String(name) => throw!("Cannot index {} with string \"{}\"", value.kind(), show(name)),
        _ => throw!("Cannot index {} with {}", value.kind(), key.kind()),
    }
}
