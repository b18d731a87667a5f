//! The `json` module. Values go straight between text and tables, so the budget sees all their memory.

use std::ffi::CStr;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use strands_shell_kit::text::show;
use strands_shell_kit::{Error, fail};

use crate::call::{Call, Native, Outcome, Raise, Value};
use crate::strings::Text;

pub(crate) const NATIVES: &[Native] =
    &[(c"decode", decode), (c"encode", encode), (c"null", |call| call.give([Value::Null]))];
/// The metatable of tables that are arrays even when they are empty.
pub(crate) const ARRAY: &CStr = c"json.array";
const MAX_DEPTH: usize = 127;
/// What it takes to keep a member aside for sorting, beyond its text.
const MEMBER_OVERHEAD: usize = 128;

/// An argument as JSON.
pub(crate) fn text_of(call: &mut Call, at: i32, indent: usize) -> Outcome<Text> {
    let mut text = Text::new(call);
    if at > call.count { call.push(Value::Nil) } else { call.push_copy(at) }?;
    write(call, &mut text, indent, 0)?;
    call.pop();
    Ok(text)
}

pub(crate) fn push<'de>(call: &mut Call, source: impl Deserializer<'de>) -> Outcome<()> {
    let mut builder = Builder { call, raised: None };
    let built = source.deserialize_any(&mut builder);
    built.map_err(|error| builder.raised.unwrap_or_else(|| invalid(error)))
}

fn decode(call: &mut Call) -> Outcome {
    let text = call.bytes(1)?;
    call.make_room(text.len())?;
    let mut source = serde_json::Deserializer::from_slice(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text));
    push(call, &mut source)?;
    source.end().map(|()| 1).map_err(invalid)
}

fn invalid(error: impl fmt::Display) -> Raise {
    Error::new(format_args!("invalid JSON: {error}")).into()
}

fn encode(call: &mut Call) -> Outcome {
    let indent = call.optional_integer(2)?.unwrap_or(0);
    if !(0..=16).contains(&indent) {
        return Err(call.bad_argument(2, "the indent must be from 0 to 16"));
    }
    let text = text_of(call, 1, indent as usize)?;
    call.give([text.bytes.as_slice()])
}

/// Adds the value on top of the stack.
fn write(call: &mut Call, text: &mut Text, indent: usize, depth: usize) -> Outcome<()> {
    call.check()?;
    match call.value(-1) {
        Value::Nil | Value::Null => text.add(call, b"null"),
        Value::Boolean(value) => text.add(call, if value { b"true" } else { b"false" }),
        Value::Integer(value) => text.add(call, value.to_string().as_bytes()),
        Value::Float(value) => match serde_json::Number::from_f64(value) {
            Some(number) => text.add(call, number.to_string().as_bytes()),
            None => fail!("cannot encode {value} as JSON"),
        },
        Value::String(bytes) => write_string(call, text, bytes),
        Value::Table if depth == MAX_DEPTH => {
            fail!("cannot encode a table that holds itself, or is over {MAX_DEPTH} deep")
        }
        Value::Table => write_table(call, text, indent, depth),
        _ => fail!("cannot encode a {} as JSON", call.type_name(-1)),
    }
}

fn write_string(call: &Call, text: &mut Text, bytes: &[u8]) -> Outcome<()> {
    let string =
        str::from_utf8(bytes).map_err(|_| Error::new("cannot encode a string that is not UTF-8 as JSON"))?;
    call.make_room(bytes.len() + 5 * bytes.iter().filter(|&&byte| byte < b' ').count())?;
    text.add(call, &serde_json::to_vec(string).map_err(Error::new)?)
}

fn write_table(call: &mut Call, text: &mut Text, indent: usize, depth: usize) -> Outcome<()> {
    let (mut count, mut highest) = (0, 0);
    call.each_pair(|call| {
        count += 1;
        highest = highest.max(if let Value::Integer(key @ 1..) = call.value(-2) { key } else { i64::MAX });
        Ok(())
    })?;
    let line = |depth| if indent == 0 { String::new() } else { format!("\n{}", " ".repeat(indent * depth)) };
    let (inner, outer) = (line(depth + 1), line(depth));
    if count == 0 {
        let is_array = call.is_marked(ARRAY)?;
        return text.add(call, if is_array { b"[]" } else { b"{}" });
    }
    if count == highest {
        for index in 1..=count {
            text.add(call, if index == 1 { b"[" } else { b"," })?;
            text.add(call, inner.as_bytes())?;
            call.push_item(index)?;
            write(call, text, indent, depth + 1)?;
            call.pop();
        }
        return text.add(call, format!("{outer}]").as_bytes());
    }
    // Lua's order changes from run to run, so members are sorted.
    let (mut members, mut memory) = (Vec::new(), call.host.cx.budget.lease());
    call.each_pair(|call| {
        let key = match call.value(-2) {
            Value::String(key) => key.to_vec(),
            Value::Integer(key) => key.to_string().into(),
            _ => fail!("cannot encode a {} key as JSON", call.type_name(-2)),
        };
        memory.grow(key.len() + MEMBER_OVERHEAD)?;
        let mut value = Text::new(call);
        write(call, &mut value, indent, depth + 1).map(|()| members.push((key, value)))
    })?;
    members.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        fail!("cannot encode both {0} and \"{0}\" as keys", show(&pair[0].0));
    }
    for (index, (key, value)) in members.into_iter().enumerate() {
        text.add(call, if index == 0 { b"{" } else { b"," })?;
        text.add(call, inner.as_bytes())?;
        write_string(call, text, &key)?;
        text.add(call, if indent == 0 { b":" } else { b": " })?;
        text.add(call, &value.bytes)?;
    }
    text.add(call, format!("{outer}}}").as_bytes())
}

/// Pushes each value that it visits.
struct Builder<'c, 'a> {
    call: &'c mut Call<'a>,
    raised: Option<Raise>,
}

impl<'a> Builder<'_, 'a> {
    fn step<E: de::Error>(&mut self, step: impl FnOnce(&mut Call<'a>) -> Outcome<()>) -> Result<(), E> {
        self.raised = self.call.check().and_then(|()| step(self.call)).err();
        if self.raised.is_none() { Ok(()) } else { Err(E::custom("stopped")) }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Builder<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Builder<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.step(|call| call.push(Value::Null))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.step(|call| call.push(Value::Boolean(value)))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.step(|call| call.push(Value::Integer(value)))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.step(|call| call.push(i64::try_from(value).map_or(Value::Float(value as f64), Value::Integer)))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.step(|call| call.push(Value::Float(value)))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.step(|call| call.push(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.step(|call| call.push_table().and_then(|()| call.mark(ARRAY)))?;
        let mut index = 0;
        while items.next_element_seed(&mut *self)?.is_some() {
            index += 1;
            self.call.set_index(index);
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        self.step(Call::push_table)?;
        while members.next_key_seed(&mut *self)?.is_some() {
            members.next_value_seed(&mut *self)?;
            self.call.set_field();
        }
        Ok(())
    }
}
