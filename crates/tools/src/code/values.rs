//! Between Python's values and JSON.

use monty_types::MontyObject;
use serde_json::{Map, Number, Value};

/// Well within what the JSON parser on the other side accepts.
const MAX_DEPTH: usize = 100;

/// A tool's input, from keyword arguments. The error says what JSON cannot hold.
pub(super) fn to_input(arguments: Vec<(MontyObject, MontyObject)>) -> Result<Value, String> {
    to_json(MontyObject::dict(arguments), 0)
}

pub(super) fn to_python(value: Value) -> MontyObject {
    match value {
        Value::Null => MontyObject::None,
        Value::Bool(value) => MontyObject::Bool(value),
        Value::Number(number) => (number.as_i64().map(MontyObject::Int))
            .or_else(|| Some(MontyObject::BigInt(number.as_u64()?.into())))
            .unwrap_or_else(|| MontyObject::Float(number.as_f64().unwrap_or(f64::NAN))),
        Value::String(text) => MontyObject::String(text),
        Value::Array(items) => MontyObject::List(items.into_iter().map(to_python).collect()),
        Value::Object(fields) => {
            let field = |(key, value)| (MontyObject::String(key), to_python(value));
            MontyObject::Dict(fields.into_iter().map(field).collect())
        }
    }
}

/// Whether a value is shallow enough to cross to the worker.
pub(super) fn fits(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth < MAX_DEPTH && items.iter().all(|item| fits(item, depth + 1)),
        Value::Object(fields) => depth < MAX_DEPTH && fields.values().all(|item| fits(item, depth + 1)),
        _ => true,
    }
}

fn to_json(object: MontyObject, depth: usize) -> Result<Value, String> {
    if depth > MAX_DEPTH {
        return Err(format!("a value nested over {MAX_DEPTH} deep"));
    }
    Ok(match object {
        MontyObject::None => Value::Null,
        MontyObject::Bool(value) => value.into(),
        MontyObject::Int(value) => value.into(),
        MontyObject::BigInt(value) => u64::try_from(value).map_err(|_| "an int of over 64 bits")?.into(),
        MontyObject::Float(value) => Number::from_f64(value).ok_or("nan or inf")?.into(),
        MontyObject::String(text) | MontyObject::Path(text) => text.into(),
        MontyObject::List(items)
        | MontyObject::Tuple(items)
        | MontyObject::NamedTuple { values: items, .. }
        | MontyObject::Set(items)
        | MontyObject::FrozenSet(items) => {
            items.into_iter().map(|item| to_json(item, depth + 1)).collect::<Result<_, _>>()?
        }
        MontyObject::Dict(pairs) => {
            // Python prints a string bare and anything else as its literal, which suits a key.
            let field = |(key, value): (MontyObject, _)| Ok((key.to_string(), to_json(value, depth + 1)?));
            pairs.into_iter().map(field).collect::<Result<Map<_, _>, String>>()?.into()
        }
        MontyObject::Repr(text) if text.contains("coroutine") => {
            return Err("a call that lacks `await`".into());
        }
        other => return Err(format!("a value of type {}", other.type_name())),
    })
}
