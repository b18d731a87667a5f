//! JSON values. Clones share their content, and a value with one owner is changed in place.

use std::cmp::Ordering;
use std::ops::Deref;
use std::rc::Rc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use strands_shell_kit::Error;

use crate::heap::{Charge, Meter, Text};

#[derive(Clone, Default)]
pub(super) enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(f64),
    /// An integer too long for a double. It keeps its digits until it is computed with.
    Long(Rc<(f64, Text)>),
    String(Text),
    Array(Rc<List>),
    Object(Rc<Map>),
}

#[derive(Clone, Default)]
pub(super) struct List(Vec<Value>, Charge);

#[derive(Clone, Default)]
pub(super) struct Map(Entries, Charge);

pub(super) type Entries = IndexMap<Text, Value, RandomState>;

/// Why a filter stopped giving values.
pub(super) enum Stop {
    /// What `try` catches.
    Thrown(Box<Value>),
    /// With what identifies the label or the built-in that it goes to.
    Break(usize),
    Halt(i32),
    Fatal(Box<Error>),
}

pub(super) type Step<T = ()> = Result<T, Stop>;

/// Returns an error that a program can catch.
macro_rules! throw {
    ($($message:tt)*) => {
        return Err($crate::jq::value::Stop::Thrown(Box::new(format!($($message)*).as_str().into())))
    };
}
pub(super) use throw;

impl From<Error> for Stop {
    #[cold]
    fn from(error: Error) -> Self {
        match error.is_fatal() {
            true => Self::Fatal(error.into()),
            false => Self::Thrown(Box::new(error.to_string().as_str().into())),
        }
    }
}

impl Value {
    pub(super) fn kind(&self) -> &'static str {
        ["null", "boolean", "number", "string", "array", "object"][self.rank()]
    }

    pub(super) fn is_true(&self) -> bool {
        !matches!(self, Self::Null | Self::Bool(false))
    }

    #[inline]
    pub(super) fn as_number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Long(long) => Some(long.0),
            _ => None,
        }
    }

    pub(super) fn number(&self) -> Step<f64> {
        let Some(number) = self.as_number() else { throw!("{self} number required") };
        Ok(number)
    }

    pub(super) fn text(&self) -> Step<&Text> {
        let Self::String(text) = self else { throw!("{self} is not a string") };
        Ok(text)
    }

    pub(super) fn list(&self) -> Step<&[Self]> {
        let Self::Array(list) = self else { throw!("{self} is not an array") };
        Ok(list)
    }

    /// What `.[]` gives.
    pub(super) fn children(&self) -> Step<impl Iterator<Item = &Self>> {
        let (list, map) = match self {
            Self::Array(list) => (&list[..], None),
            Self::Object(map) => (&[][..], Some(map.values())),
            _ => throw!("Cannot iterate over {self}"),
        };
        Ok(list.iter().chain(map.into_iter().flatten()))
    }

    pub(super) fn object<const N: usize>(entries: [(&str, Self); N]) -> Self {
        entries.into_iter().map(|(key, value)| (key.into(), value)).collect::<Entries>().into()
    }

    /// jq's total order. Shared parts can make it take exponential time, hence the meter.
    #[inline]
    pub(super) fn compare(&self, other: &Self, meter: &Meter) -> Step<Ordering> {
        Ok(match (self, other) {
            (Self::Number(a), Self::Number(b)) if let Some(order) = a.partial_cmp(b) => order,
            (Self::String(a), Self::String(b)) => a.cmp(b),
            _ => self.compare_slowly(other, meter)?,
        })
    }

    pub(super) fn equals(&self, other: &Self, meter: &Meter) -> Step<bool> {
        Ok(self.compare(other, meter)?.is_eq())
    }

    fn compare_slowly(&self, other: &Self, meter: &Meter) -> Step<Ordering> {
        let mut pairs: Box<dyn Iterator<Item = (&Self, &Self)>> = match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => return Ok(a.cmp(b)),
            (Self::Long(a), Self::Long(b)) if a.0 == b.0 => {
                let order = (a.1.len(), &*a.1).cmp(&(b.1.len(), &*b.1));
                return Ok(if a.0 < 0.0 { order.reverse() } else { order });
            }
            (Self::Array(a), Self::Array(b)) => Box::new(a.iter().zip(b.iter())),
            (Self::Object(a), Self::Object(b)) => {
                let (a, b) = (a.sorted(), b.sorted());
                match a.iter().map(|it| &**it.0).cmp(b.iter().map(|it| &**it.0)) {
                    Ordering::Equal => Box::new(a.into_iter().zip(b).map(|(a, b)| (a.1, b.1))),
                    order => return Ok(order),
                }
            }
            _ => {
                return Ok(match self.as_number().zip(other.as_number()) {
                    Some((a, b)) => a.partial_cmp(&b).unwrap_or(if a.is_nan() {
                        Ordering::Less
                    } else {
                        Ordering::Greater
                    }),
                    None => self.rank().cmp(&other.rank()),
                });
            }
        };
        meter.check()?;
        let difference =
            pairs.find_map(|(a, b)| a.compare(b, meter).map(|it| it.is_ne().then_some(it)).transpose());
        difference.unwrap_or_else(|| match (self, other) {
            (Self::Array(a), Self::Array(b)) => Ok(a.len().cmp(&b.len())),
            _ => Ok(Ordering::Equal),
        })
    }

    fn rank(&self) -> usize {
        match self {
            Self::Null => 0,
            Self::Bool(_) => 1,
            Self::Number(_) | Self::Long(_) => 2,
            Self::String(_) => 3,
            Self::Array(_) => 4,
            Self::Object(_) => 5,
        }
    }
}

impl List {
    #[inline]
    pub(super) fn change<T>(&mut self, change: impl FnOnce(&mut Vec<Value>) -> T) -> T {
        let result = change(&mut self.0);
        self.1.set(self.0.capacity() * size_of::<Value>());
        result
    }

    #[inline]
    pub(super) fn push(&mut self, value: Value) {
        self.change(|values| values.push(value));
    }
}

impl Map {
    #[inline]
    pub(super) fn change<T>(&mut self, change: impl FnOnce(&mut Entries) -> T) -> T {
        let result = change(&mut self.0);
        self.1.set(size_of::<Self>() + self.0.capacity() * (size_of::<(Text, Value)>() + 24));
        result
    }

    pub(super) fn sorted(&self) -> Vec<(&Text, &Value)> {
        let mut entries: Vec<_> = self.iter().collect();
        entries.sort_unstable_by(|a, b| a.0.cmp(b.0));
        entries
    }
}

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

impl Deref for Map {
    type Target = Entries;

    fn deref(&self) -> &Entries {
        &self.0
    }
}

impl Drop for List {
    fn drop(&mut self) {
        dismantle(self.0.iter_mut());
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        dismantle(self.0.values_mut());
    }
}

/// A program can nest values as deep as memory allows, so they are not dropped by recursion.
fn dismantle<'a>(values: impl Iterator<Item = &'a mut Value>) {
    let container =
        |it: &mut Value| matches!(it, Value::Array(_) | Value::Object(_)).then(|| std::mem::take(it));
    let mut pending = Vec::new();
    for value in values.filter_map(container) {
        let mut next = Some(value);
        while let Some(mut value) = next {
            match &mut value {
                Value::Array(list) => pending
                    .extend(Rc::get_mut(list).into_iter().flat_map(|it| &mut it.0).filter_map(container)),
                Value::Object(map) => pending.extend(
                    Rc::get_mut(map).into_iter().flat_map(|it| it.0.values_mut()).filter_map(container),
                ),
                _ => {}
            }
            next = pending.pop();
        }
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Number(count as f64)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<&[u8]> for Value {
    fn from(text: &[u8]) -> Self {
        Self::String(text.into())
    }
}

impl From<Vec<u8>> for Value {
    fn from(text: Vec<u8>) -> Self {
        Self::String(text.into())
    }
}

impl From<List> for Value {
    fn from(list: List) -> Self {
        Self::Array(list.into())
    }
}

impl From<Vec<Value>> for Value {
    fn from(values: Vec<Value>) -> Self {
        let charge = Charge::new(values.capacity() * size_of::<Self>());
        List(values, charge).into()
    }
}

impl From<Entries> for Value {
    fn from(entries: Entries) -> Self {
        let mut map = Map(entries, Charge::default());
        map.change(|_| ());
        Self::Object(map.into())
    }
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}
