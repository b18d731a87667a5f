//! Another language's values, and reading them with errors that name the argument.

use std::borrow::Cow;
use std::fmt::Display;
use std::time::Duration;

use strands_shell_kit::Bytes;

use super::{Error, ErrorKind, Object, Result};

/// An argument or a result.
#[derive(Clone)]
pub enum Value {
    Null,
    Bool(bool),
    Integer(i64),
    Number(f64),
    Text(String),
    Bytes(Bytes),
    List(Vec<Value>),
    /// With keys as the user wrote them.
    Map(Vec<(String, Value)>),
    /// Only in results. Its keys are to be spelt by [`Style::name`].
    Record(Vec<(&'static str, Value)>),
    Object(Object),
    /// Something that no call accepts, by the name of its type.
    Other(String),
}

/// How a language spells names of several words.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Snake,
    Camel,
}

/// A value, and what to call it in an error. Errors never quote the value, which may be a secret.
pub(super) struct Argument<'a> {
    name: Cow<'a, str>,
    pub(super) value: &'a Value,
}

/// A map whose keys are all known.
pub(super) struct Fields<'a> {
    prefix: String,
    entries: &'a [(String, Value)],
    style: Style,
}

impl Value {
    /// No argument is nested deeper, so a binding stops converting there, and a cycle ends.
    pub const MAX_DEPTH: usize = 3;
    /// A longer list is refused, so a binding converts at most one item more, and an endless iterator ends.
    pub const MAX_ITEMS: usize = 100_000;

    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    /// With U+FFFD for bytes that are not UTF-8.
    pub fn text(bytes: Vec<u8>) -> Self {
        Self::Text(
            String::from_utf8(bytes).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into()),
        )
    }

    fn type_name(&self) -> &str {
        match self {
            Self::Null => "nothing",
            Self::Bool(_) => "a boolean",
            Self::Integer(_) | Self::Number(_) => "a number",
            Self::Text(_) => "a string",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "a list",
            Self::Map(_) | Self::Record(_) | Self::Object(_) => "an object",
            Self::Other(name) => name,
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl Style {
    /// Spells a name that is given in snake case.
    pub fn name(self, name: &str) -> Cow<'_, str> {
        match name.split_once('_') {
            Some((first, rest)) if self == Self::Camel => {
                let (initial, rest) = rest.split_at_checked(1).unwrap_or(("", rest));
                format!("{first}{}{}", initial.to_ascii_uppercase(), self.name(rest)).into()
            }
            _ => name.into(),
        }
    }
}

impl<'a> Argument<'a> {
    pub(super) fn new(name: impl Into<Cow<'a, str>>, value: &'a Value) -> Self {
        Self { name: name.into(), value }
    }

    pub(super) fn at(arguments: &'a [Value], index: usize, name: &'a str) -> Self {
        Self::new(name, arguments.get(index).unwrap_or(&Value::Null))
    }

    pub(super) fn optional<T>(&self, read: impl FnOnce(&Self) -> Result<T>) -> Result<Option<T>> {
        if matches!(self.value, Value::Null) { Ok(None) } else { read(self).map(Some) }
    }

    pub(super) fn flag(&self) -> Result<bool> {
        if let Value::Bool(flag) = self.value { Ok(*flag) } else { Err(self.expected("a boolean")) }
    }

    pub(super) fn text(&self) -> Result<&'a str> {
        if let Value::Text(text) = self.value { Ok(text) } else { Err(self.expected("a string")) }
    }

    /// A string that passes `check`.
    pub(super) fn checked(&self, check: impl FnOnce(&str) -> Result<(), &'static str>) -> Result<String> {
        let text = self.text()?;
        check(text).map(|()| text.into()).map_err(|message| self.invalid(message))
    }

    pub(super) fn bytes(&self) -> Result<Bytes> {
        if let Value::Bytes(bytes) = self.value { Ok(bytes.clone()) } else { Err(self.expected("bytes")) }
    }

    /// Bytes, or a string as UTF-8.
    pub(super) fn data(&self) -> Result<Bytes> {
        match self.value {
            Value::Text(text) => Ok(Bytes::copy_from_slice(text.as_bytes())),
            _ => self.bytes().map_err(|_| self.expected("a string or bytes")),
        }
    }

    pub(super) fn whole(&self, least: usize, most: usize) -> Result<usize> {
        match self.number()? {
            number if number.fract() == 0.0 && (least as f64..=most as f64).contains(&number) => {
                Ok(number as usize)
            }
            _ if most == usize::MAX => {
                Err(self.invalid(format_args!("expected a whole number, {least} or more")))
            }
            _ => Err(self.invalid(format_args!("expected a whole number from {least} to {most}"))),
        }
    }

    pub(super) fn seconds(&self) -> Result<Duration> {
        let seconds = self.number()?;
        if seconds.is_finite() && seconds > 0.0 {
            return Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        }
        let message = format_args!("{} must be a positive, finite number of seconds", self.name);
        Err(Error::new(ErrorKind::Value, message))
    }

    /// None if the list is left out.
    pub(super) fn items(&self) -> Result<Vec<Self>> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::List(items) if items.len() > Value::MAX_ITEMS => {
                Err(self.invalid(format_args!("more than {} items", Value::MAX_ITEMS)))
            }
            Value::List(items) => Ok((0_usize..)
                .zip(items)
                .map(|(at, item)| Self::new(format!("{}[{at}]", self.name), item))
                .collect()),
            _ => Err(self.expected("a list")),
        }
    }

    pub(super) fn entries(&self) -> Result<impl Iterator<Item = (&'a str, Self)>> {
        Ok(self.map()?.iter().map(|(key, value)| (&**key, Self::new(format!("{}.{key}", self.name), value))))
    }

    /// Refuses a key that is not `known`, since a misspelt `readonly` must not pass.
    pub(super) fn fields(&self, known: &[&str], style: Style) -> Result<Fields<'a>> {
        let (entries, names) = (self.map()?, || known.iter().map(|name| style.name(name)));
        if let Some((key, _)) = entries.iter().find(|(key, _)| names().all(|name| name != key.as_str())) {
            let expected = names().collect::<Vec<_>>().join(", ");
            let message = format!("{}: unknown key `{key}`; expected {expected}", self.name);
            return Err(Error::new(ErrorKind::Type, message));
        }
        Ok(Fields { prefix: format!("{}.", self.name), entries, style })
    }

    pub(super) fn expected(&self, wanted: &str) -> Error {
        Error::new(
            ErrorKind::Type,
            format!("{}: expected {wanted}, got {}", self.name, self.value.type_name()),
        )
    }

    pub(super) fn invalid(&self, message: impl Display) -> Error {
        Error::new(ErrorKind::Value, format!("{}: {message}", self.name))
    }

    fn number(&self) -> Result<f64> {
        match *self.value {
            Value::Integer(number) => Ok(number as f64),
            Value::Number(number) => Ok(number),
            _ => Err(self.expected("a number")),
        }
    }

    fn map(&self) -> Result<&'a [(String, Value)]> {
        match self.value {
            Value::Null => Ok(&[]),
            Value::Map(entries) => Ok(entries),
            _ => Err(self.expected("keys with values")),
        }
    }
}

impl<'a> Fields<'a> {
    /// Names the fields alone, as for keyword arguments.
    pub(super) fn unprefixed(self) -> Self {
        Self { prefix: String::new(), ..self }
    }

    pub(super) fn get(&self, key: &'a str) -> Argument<'a> {
        let key = self.style.name(key);
        let value = self.entries.iter().find(|entry| entry.0 == key).map_or(&Value::Null, |entry| &entry.1);
        Argument::new(
            if self.prefix.is_empty() { key } else { format!("{}{key}", self.prefix).into() },
            value,
        )
    }
}
