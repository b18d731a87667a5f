//! JavaScript's values.

use napi::bindgen_prelude::{
    Array, External, FromNapiValue, JsValue, Null, Object, ToNapiValue, Uint8Array, Uint8ArraySlice, Unknown,
};
use napi::{Env, Result, ValueType, sys};
use strands_shell::embed::{self, Style, Value};

/// Any value. One that no call accepts is refused by the call, which knows the argument's name.
pub struct Js(pub Value);

impl FromNapiValue for Js {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> Result<Self> {
        // SAFETY: the caller's promise is the one that this needs.
        from_js(unsafe { Unknown::from_napi_value(env, value) }?, Value::MAX_DEPTH).map(Self)
    }
}

impl ToNapiValue for Js {
    unsafe fn to_napi_value(env: sys::napi_env, value: Self) -> Result<sys::napi_value> {
        to_js(&Env::from_raw(env), value.0).map(|value| value.raw())
    }
}

fn from_js(value: Unknown, depth: usize) -> Result<Value> {
    Ok(match value.get_type()? {
        ValueType::Undefined | ValueType::Null => Value::Null,
        ValueType::Boolean => Value::Bool(FromNapiValue::from_unknown(value)?),
        ValueType::Number => Value::Number(FromNapiValue::from_unknown(value)?),
        ValueType::String => Value::Text(FromNapiValue::from_unknown(value)?),
        ValueType::External => Value::Object((**<&External<embed::Object>>::from_unknown(value)?).clone()),
        ValueType::Object if value.is_typedarray()? => match Uint8Array::from_unknown(value) {
            Ok(bytes) => Value::Bytes(bytes.to_vec().into()),
            Err(_) => Value::Other("another typed array".into()),
        },
        ValueType::Object if depth > 0 => collection(value, depth - 1)?,
        other => Value::Other(other.to_string()),
    })
}

fn collection(value: Unknown, depth: usize) -> Result<Value> {
    let convert = |item: Option<Unknown>| item.map_or(Ok(Value::Null), |item| from_js(item, depth));
    if value.is_array()? {
        let items = Array::from_unknown(value)?;
        let items = (0..items.len()).take(Value::MAX_ITEMS + 1).map(|index| convert(items.get(index)?));
        return items.collect::<Result<_>>().map(Value::List);
    }
    let object = Object::from_unknown(value)?;
    let keys = Object::keys(&object)?;
    // A `Map` or a `Promise` has no keys, and must not pass for an empty object.
    if keys.is_empty()
        && let Some(class) = object.get::<Object>("constructor")?
        && let Some(name) = class.get::<String>("name")?.filter(|name| name != "Object")
    {
        return Ok(Value::Other(name));
    }
    let entries = keys.into_iter().map(|key| convert(object.get(&key)?).map(|value| (key, value)));
    entries.collect::<Result<_>>().map(Value::Map)
}

fn to_js(env: &Env, value: Value) -> Result<Unknown<'_>> {
    match value {
        Value::Null | Value::Other(_) => Null.into_unknown(env),
        Value::Bool(flag) => flag.into_unknown(env),
        Value::Integer(number) => number.into_unknown(env),
        Value::Number(number) => number.into_unknown(env),
        Value::Text(text) => text.into_unknown(env),
        Value::Bytes(bytes) => ToNapiValue::into_unknown(Uint8ArraySlice::copy_from(env, &bytes)?, env),
        Value::List(items) => items.into_iter().map(Js).collect::<Vec<_>>().into_unknown(env),
        Value::Map(entries) => record(env, entries),
        Value::Record(fields) => {
            record(env, fields.into_iter().map(|(key, it)| (Style::Camel.name(key), it)))
        }
        Value::Object(object) => External::new(object).into_unknown(env),
    }
}

fn record(env: &Env, entries: impl IntoIterator<Item = (impl AsRef<str>, Value)>) -> Result<Unknown<'_>> {
    let mut object = Object::new(env)?;
    entries.into_iter().try_for_each(|(key, value)| object.set(key, Js(value)))?;
    ToNapiValue::into_unknown(object, env)
}
