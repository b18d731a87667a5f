//! The functions of the `string` library that take patterns.

use strands_shell_kit::{Lease, fail};

use crate::call::{Call, Native, Outcome, Value};
use crate::pattern::{Capture, Matcher};

pub(crate) const NATIVES: &[Native] = &[
    (c"find", |call| find(call, true)),
    (c"match", |call| find(call, false)),
    (c"gmatch", next_match),
    (c"gsub", substitute),
];

/// A string that is built within the budget.
pub(crate) struct Text {
    pub(crate) bytes: Vec<u8>,
    memory: Lease,
}

impl Text {
    pub(crate) fn new(call: &Call) -> Self {
        Self { bytes: Vec::new(), memory: call.host.cx.budget.lease() }
    }

    pub(crate) fn add(&mut self, call: &Call, bytes: &[u8]) -> Outcome<()> {
        call.make_room(bytes.len())?;
        self.memory.grow(bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }
}

fn find(call: &mut Call, gives_positions: bool) -> Outcome {
    let (subject, pattern) = (call.bytes(1)?, call.bytes(2)?);
    let start = offset(call.optional_integer(3)?, subject);
    let mut matcher = Matcher::new(subject, call.host.cx.budget);
    let is_plain =
        gives_positions && (call.is_true(4) || !pattern.iter().any(|it| b"^$*+?.([%-".contains(it)));
    let found = if is_plain {
        let found = subject.get(start..).and_then(|rest| memchr::memmem::find(rest, pattern));
        found.map(|at| (start + at, start + at + pattern.len()))
    } else {
        let rest = pattern.strip_prefix(b"^");
        matcher.search(rest.unwrap_or(pattern), start, rest.is_some(), None)?
    };
    match found {
        None => call.give([Value::Nil]),
        Some((start, end)) if gives_positions => {
            Ok(call.give([start + 1, end])? + push_captures(call, &matcher, None)?)
        }
        whole => push_captures(call, &matcher, whole),
    }
}

/// Takes a subject, a pattern, a first position and the last match's end. Gives the next's, and its captures.
fn next_match(call: &mut Call) -> Outcome {
    let (subject, pattern) = (call.bytes(1)?, call.bytes(2)?);
    let last = call.optional_integer(4)?.map(|end| end as usize);
    let start = last.unwrap_or(offset(call.optional_integer(3)?, subject));
    let mut matcher = Matcher::new(subject, call.host.cx.budget);
    let Some(whole) = matcher.search(pattern, start, false, last)? else { return Ok(0) };
    Ok(call.give([whole.1])? + push_captures(call, &matcher, Some(whole))?)
}

fn substitute(call: &mut Call) -> Outcome {
    let (subject, pattern) = (call.bytes(1)?, call.bytes(2)?);
    let template = match call.argument(3) {
        Value::Table | Value::Function => None,
        _ => Some(call.bytes(3).map_err(|_| call.expected(3, "string/function/table"))?),
    };
    let unanchored = pattern.strip_prefix(b"^");
    let most = call.optional_integer(4)?.unwrap_or(i64::MAX).min(unanchored.map_or(i64::MAX, |_| 1));
    let (mut matcher, mut text) = (Matcher::new(subject, call.host.cx.budget), Text::new(call));
    let (mut last, mut count) = (None, 0);
    while count < most {
        let done = last.unwrap_or(0);
        let found = matcher.search(unanchored.unwrap_or(pattern), done, unanchored.is_some(), last)?;
        let Some(whole) = found else { break };
        text.add(call, &subject[done..whole.0])?;
        match template {
            Some(template) => expand(call, &mut text, template, &matcher, whole)?,
            None => compute(call, &mut text, &matcher, whole)?,
        }
        (last, count) = (Some(whole.1), count + 1);
    }
    match last {
        None => call.push_copy(1)?,
        Some(done) => text.add(call, &subject[done..]).and_then(|()| call.push(text.bytes.as_slice()))?,
    }
    call.push(Value::Integer(count)).map(|()| 2)
}

fn expand(
    call: &Call,
    text: &mut Text,
    mut template: &[u8],
    matcher: &Matcher,
    whole: (usize, usize),
) -> Outcome<()> {
    while let Some(at) = memchr::memchr(b'%', template) {
        call.check()?;
        text.add(call, &template[..at])?;
        let piece = match template.get(at + 1) {
            Some(b'%') => Value::String(b"%"),
            Some(b'0') => Value::String(&matcher.subject[whole.0..whole.1]),
            Some(digit @ b'1'..=b'9') => capture(matcher, usize::from(digit - b'1'), whole)?,
            _ => fail!("invalid use of '%' in replacement string"),
        };
        match piece {
            Value::Integer(position) => text.add(call, position.to_string().as_bytes())?,
            Value::String(bytes) => text.add(call, bytes)?,
            _ => {}
        }
        template = &template[at + 2..];
    }
    text.add(call, template)
}

/// Adds what the table or function in the third argument has for a match.
fn compute(call: &mut Call, text: &mut Text, matcher: &Matcher, whole: (usize, usize)) -> Outcome<()> {
    let arguments = if call.argument(3) == Value::Table {
        call.push_indexer()?;
        call.push_copy(3)?;
        call.push(capture(matcher, 0, whole)?)?;
        2
    } else {
        call.push_copy(3)?;
        push_captures(call, matcher, Some(whole))?
    };
    call.apply(arguments)?;
    call.top_as_bytes();
    match call.value(-1) {
        Value::Nil | Value::Boolean(false) => text.add(call, &matcher.subject[whole.0..whole.1])?,
        Value::String(bytes) => text.add(call, bytes)?,
        _ => fail!("invalid replacement value (a {})", call.type_name(-1)),
    }
    call.pop();
    Ok(())
}

/// Pushes the captures or, if there are none, `whole`.
fn push_captures(call: &mut Call, matcher: &Matcher, whole: Option<(usize, usize)>) -> Outcome {
    let count = matcher.captures.len().max(whole.is_some().into());
    (0..count).try_for_each(|index| call.push(capture(matcher, index, whole.unwrap_or_default())?))?;
    Ok(count as i32)
}

fn capture<'a>(matcher: &Matcher<'a>, index: usize, whole: (usize, usize)) -> Outcome<Value<'a>> {
    Ok(match matcher.captures.get(index) {
        Some(&Capture::Text(start, end)) => matcher.subject[start..end].into(),
        Some(&Capture::Position(at)) => (at + 1).into(),
        Some(Capture::Open(_)) => fail!("unfinished capture"),
        None if index == 0 => matcher.subject[whole.0..whole.1].into(),
        None => fail!("invalid capture index %{} in replacement string", index + 1),
    })
}

/// From a position, which counts from 1 or back from the end.
fn offset(position: Option<i64>, subject: &[u8]) -> usize {
    match position.unwrap_or(1) {
        position @ 0.. => (position as usize).saturating_sub(1),
        position => subject.len().saturating_sub(position.unsigned_abs() as usize),
    }
}
