//! The table of variables. A name leads straight to its innermost binding, which holds the one it hides, so
//! a look-up costs the same at any depth of calls.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use strands_shell_kit::{Budget, Lease, Result};

use crate::Map;

/// What a string costs in memory beyond its bytes, roughly.
pub(crate) const OVERHEAD: usize = 64;

#[derive(Debug, Clone, Default)]
pub(crate) struct Variables {
    table: Arc<Map<Arc<[u8]>, Arc<Variable>>>,
    scope: Option<Arc<Scope>>,
}

#[derive(Debug, Clone)]
struct Scope {
    level: usize,
    /// The level of the innermost function: this one, unless it is that of `name=value command`.
    function: usize,
    names: Vec<Arc<[u8]>>,
    outer: Option<Arc<Scope>>,
}

#[derive(Debug, Default)]
pub(crate) struct Variable {
    pub(crate) value: Value,
    pub(crate) attributes: Attributes,
    /// 0 for a global.
    pub(crate) level: usize,
    pub(crate) hidden: Option<Arc<Variable>>,
    name_size: usize,
    lease: Option<Lease>,
}

#[derive(Debug, Clone, Default)]
pub(crate) enum Value {
    #[default]
    Unset,
    Scalar(Vec<u8>),
    Indexed(Indexed),
    Associative(Associative),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Indexed {
    pub(crate) elements: BTreeMap<i64, Vec<u8>>,
    size: usize,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Associative {
    /// Each value with the count of insertions before its own.
    elements: Map<Vec<u8>, (usize, Vec<u8>)>,
    insertions: usize,
    size: usize,
}

/// Which element of an array.
#[derive(Debug, Clone)]
pub(crate) enum Key {
    Index(i64),
    Name(Vec<u8>),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Attributes(pub(crate) u8);

/// The positional parameters.
#[derive(Debug, Default)]
pub(crate) struct Arguments {
    values: Vec<Vec<u8>>,
    shifted: usize,
    _lease: Option<Lease>,
}

impl Attributes {
    pub(crate) const INTEGER: Self = Self(1);
    pub(crate) const NAMEREF: Self = Self(2);
    pub(crate) const READONLY: Self = Self(4);
    pub(crate) const TRACE: Self = Self(8);
    pub(crate) const EXPORTED: Self = Self(16);
    pub(crate) const LOWER: Self = Self(32);
    pub(crate) const UPPER: Self = Self(64);
    /// An array that was declared and never assigned.
    pub(crate) const DECLARED: Self = Self(128);
    /// For the bits above, in order.
    pub(crate) const LETTERS: &[u8] = b"inrtxlu";

    pub(crate) fn has(self, any: Self) -> bool {
        self.0 & any.0 != 0
    }

    pub(crate) fn set(&mut self, these: Self, on: bool) {
        self.0 = if on { self.0 | these.0 } else { self.0 & !these.0 };
    }
}

impl Variables {
    #[inline]
    pub(crate) fn get(&self, name: &[u8]) -> Option<&Arc<Variable>> {
        self.table.get(name)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, name: &[u8]) -> Option<&mut Variable> {
        Arc::make_mut(&mut self.table).get_mut(name).map(Arc::make_mut)
    }

    /// The innermost binding, or a new global. Call [`Variable::settle`] after changing it.
    pub(crate) fn entry(&mut self, name: &[u8]) -> &mut Variable {
        if !self.table.contains_key(name) {
            let variable = Variable { name_size: name.len(), ..Variable::default() };
            Arc::make_mut(&mut self.table).insert(name.into(), variable.into());
        }
        self.get_mut(name).expect("it was just inserted")
    }

    /// Sorted by name.
    pub(crate) fn sorted(&self) -> Vec<(&[u8], &Variable)> {
        let mut all: Vec<_> = self.table.iter().map(|(name, variable)| (&**name, &**variable)).collect();
        all.sort_unstable_by_key(|(name, _)| *name);
        all
    }

    /// 0 outside any function.
    pub(crate) fn function_level(&self) -> usize {
        self.scope.as_ref().map_or(0, |scope| scope.function)
    }

    pub(crate) fn enter(&mut self, is_function: bool) {
        let level = self.scope.as_ref().map_or(0, |scope| scope.level) + 1;
        let function = if is_function { level } else { self.function_level() };
        self.scope = Some(Arc::new(Scope { level, function, names: Vec::new(), outer: self.scope.take() }));
    }

    pub(crate) fn leave(&mut self) {
        let Some(scope) = self.scope.take() else { return };
        for name in &scope.names {
            if self.get(name).is_some_and(|variable| variable.level == scope.level) {
                self.uncover(name);
            }
        }
        self.scope = scope.outer.clone();
    }

    pub(crate) fn leave_all(&mut self) {
        while self.scope.is_some() {
            self.leave();
        }
    }

    /// Binds a name in the innermost scope, unless it is bound there already.
    pub(crate) fn bind(&mut self, name: &[u8]) -> &mut Variable {
        self.bind_at(name, self.scope.as_ref().map_or(0, |scope| scope.level))
    }

    /// Binds a name in the innermost function. A binding of `name=value local name` becomes that one.
    pub(crate) fn bind_local(&mut self, name: &[u8]) -> &mut Variable {
        self.bind_at(name, self.function_level())
    }

    /// Takes away the bindings that hide a global, for [`Variables::cover`] to put back.
    pub(crate) fn expose_global(&mut self, name: &[u8]) -> Vec<Arc<Variable>> {
        let mut locals = Vec::new();
        while let Some(local) = self.get(name).filter(|variable| variable.level > 0) {
            locals.push(local.clone());
            self.uncover(name);
        }
        for local in &mut locals {
            Arc::make_mut(local).hidden = None;
        }
        locals
    }

    pub(crate) fn cover(&mut self, name: &[u8], locals: Vec<Arc<Variable>>) {
        for mut local in locals.into_iter().rev() {
            let table = Arc::make_mut(&mut self.table);
            Arc::make_mut(&mut local).hidden = table.remove(name);
            table.insert(name.into(), local);
        }
    }

    /// A local of the running function stays local. Any other binding goes, and shows the one it hid.
    pub(crate) fn unset(&mut self, name: &[u8]) {
        let function = self.function_level();
        match self.get_mut(name) {
            Some(local) if local.level == function && function > 0 => {
                (local.value, local.attributes, local.lease) = Default::default();
            }
            _ => self.uncover(name),
        }
    }

    pub(crate) fn uncover(&mut self, name: &[u8]) {
        let table = Arc::make_mut(&mut self.table);
        if let Some((name, variable)) = table.remove_entry(name) {
            table.extend(variable.hidden.clone().map(|hidden| (name, hidden)));
        }
    }

    fn bind_at(&mut self, name: &[u8], level: usize) -> &mut Variable {
        let existing = self.get(name).map(|variable| variable.level);
        if existing != Some(level) && level > 0 {
            let name: Arc<[u8]> = name.into();
            let mut scope = self.scope.as_mut();
            while let Some(inner) = scope.map(Arc::make_mut) {
                if inner.level == level {
                    inner.names.push(name.clone());
                    break;
                }
                scope = inner.outer.as_mut();
            }
            if existing < Some(level) {
                let table = Arc::make_mut(&mut self.table);
                let variable =
                    Variable { hidden: table.remove(&name), name_size: name.len(), ..Variable::default() };
                table.insert(name, variable.into());
            }
        }
        let variable = self.entry(name);
        variable.level = level;
        variable
    }
}

impl Variable {
    pub(crate) fn of(value: Value, attributes: Attributes) -> Self {
        Self { value, attributes, ..Self::default() }
    }

    #[inline]
    pub(crate) fn has(&self, attributes: Attributes) -> bool {
        self.attributes.has(attributes)
    }

    /// The value that a child process sees, which may be that of a hidden binding.
    pub(crate) fn exported(&self) -> Option<&[u8]> {
        std::iter::successors(Some(self), |variable| variable.hidden.as_deref()).find_map(|it| {
            match &it.value {
                Value::Scalar(value) if it.has(Attributes::EXPORTED) => Some(&value[..]),
                _ => None,
            }
        })
    }

    /// The name that it refers to, if it is a nameref that has one.
    #[inline]
    pub(crate) fn referent(&self) -> Option<&[u8]> {
        if self.has(Attributes::NAMEREF) { self.value.get(None) } else { None }
    }

    /// As `declare -p` shows them, without the dash.
    pub(crate) fn letters(&self) -> Vec<u8> {
        let kind = match self.value {
            Value::Indexed(_) => Some(b'a'),
            Value::Associative(_) => Some(b'A'),
            _ => None,
        };
        let set = Attributes::LETTERS.iter().enumerate().filter(|(bit, _)| self.has(Attributes(1 << bit)));
        kind.into_iter().chain(set.map(|(_, &letter)| letter)).collect()
    }

    /// Charges the budget for its present size. A value that does not fit is dropped.
    #[inline]
    pub(crate) fn settle(&mut self, budget: &Budget) -> Result<()> {
        let size = match &self.value {
            Value::Unset => 0,
            Value::Scalar(value) => value.len(),
            Value::Indexed(Indexed { size, .. }) | Value::Associative(Associative { size, .. }) => *size,
        };
        self.lease.take_if(|lease| !lease.is_from(budget));
        let lease = self.lease.get_or_insert_with(|| budget.lease());
        lease
            .set(size + self.name_size + 4 * OVERHEAD)
            .inspect_err(|_| (self.value, self.lease) = Default::default())
    }
}

impl Clone for Variable {
    /// The copy is about to be changed, and is charged then.
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), hidden: self.hidden.clone(), lease: None, ..*self }
    }
}

impl Value {
    pub(crate) fn list(values: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let elements: BTreeMap<_, _> = (0..).zip(values).collect();
        Self::Indexed(Indexed { size: elements.values().map(|value| value.len() + OVERHEAD).sum(), elements })
    }

    pub(crate) fn is_array(&self) -> bool {
        matches!(self, Self::Indexed(_) | Self::Associative(_))
    }

    /// Without a key, an array gives its element 0.
    #[inline]
    pub(crate) fn get(&self, key: Option<&Key>) -> Option<&[u8]> {
        match (self, key) {
            (Self::Scalar(value), None | Some(Key::Index(0))) => Some(value),
            (Self::Indexed(array), None) => array.elements.get(&0).map(Vec::as_slice),
            (Self::Indexed(array), Some(Key::Index(index))) => array.elements.get(index).map(Vec::as_slice),
            (Self::Associative(array), None) => array.elements.get(&b"0"[..]).map(|it| &it.1[..]),
            (Self::Associative(array), Some(Key::Name(name))) => array.elements.get(name).map(|it| &it.1[..]),
            _ => None,
        }
    }

    /// Changes one element, making it if need be. A scalar that is given a key becomes an array.
    #[inline]
    pub(crate) fn update(&mut self, key: Option<Key>, change: impl FnOnce(&mut Vec<u8>)) {
        let (element, size) = match (&mut *self, key) {
            (Self::Scalar(value), None) => return change(value),
            (Self::Unset, None) => {
                let mut value = Vec::new();
                change(&mut value);
                *self = Self::Scalar(value);
                return;
            }
            (Self::Associative(Associative { elements, insertions, size }), key) => {
                let name = key.map_or_else(|| b"0".to_vec(), Key::into_text);
                let (_, element) = elements.entry(name).or_insert_with_key(|name| {
                    (*insertions, *size) = (*insertions + 1, *size + name.len() + 2 * OVERHEAD);
                    (*insertions, Vec::new())
                });
                (element, size)
            }
            (value, key) => {
                let Indexed { elements, size } = value.make_indexed();
                let element = elements.entry(if let Some(Key::Index(index)) = key { index } else { 0 });
                let element = element.or_insert_with(|| {
                    *size += OVERHEAD;
                    Vec::new()
                });
                (element, size)
            }
        };
        *size -= element.len();
        change(element);
        *size += element.len();
    }

    pub(crate) fn remove(&mut self, key: &Key) {
        match (self, key) {
            (Self::Indexed(array), Key::Index(index)) => {
                array.size -= array.elements.remove(index).map_or(0, |value| value.len() + OVERHEAD);
            }
            (Self::Associative(array), Key::Name(name)) => {
                array.size -=
                    array.elements.remove(name).map_or(0, |it| it.1.len() + name.len() + 2 * OVERHEAD);
            }
            _ => {}
        }
    }

    pub(crate) fn make_indexed(&mut self) -> &mut Indexed {
        match self {
            Self::Indexed(_) => {}
            Self::Scalar(value) => *self = Self::list([std::mem::take(value)]),
            _ => *self = Self::Indexed(Indexed::default()),
        }
        if let Self::Indexed(array) = self { array } else { unreachable!("it was just made an array") }
    }

    pub(crate) fn count(&self) -> usize {
        match self {
            Self::Unset => 0,
            Self::Scalar(_) => 1,
            Self::Indexed(array) => array.elements.len(),
            Self::Associative(array) => array.elements.len(),
        }
    }

    /// One past the highest index.
    pub(crate) fn end(&self) -> i64 {
        match self {
            Self::Indexed(array) => {
                array.elements.last_key_value().map_or(0, |(last, _)| last.saturating_add(1))
            }
            other => other.count() as i64,
        }
    }

    pub(crate) fn values(&self) -> Vec<Cow<'_, [u8]>> {
        match self {
            Self::Indexed(array) => array.elements.values().map(Cow::from).collect(),
            Self::Associative(array) => array.in_order().map(|(_, value)| value.into()).collect(),
            other => other.get(None).map(Cow::from).into_iter().collect(),
        }
    }

    pub(crate) fn keys(&self) -> Vec<Cow<'_, [u8]>> {
        match self {
            Self::Indexed(array) => array.elements.keys().map(|&index| decimal(index).into()).collect(),
            Self::Associative(array) => array.in_order().map(|(key, _)| key.into()).collect(),
            other => other.get(None).map(|_| Cow::from(&b"0"[..])).into_iter().collect(),
        }
    }
}

impl Associative {
    /// In the order of bash's hash table, so that a script prints what it prints there.
    fn in_order(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut buckets = 1024;
        while self.elements.len() > 2 * buckets {
            buckets *= 4;
        }
        let fnv = |hash: u32, &byte: &u8| {
            hash.wrapping_mul(16_777_619) ^ i32::from(byte.cast_signed()).cast_unsigned()
        };
        let mut all: Vec<_> = self.elements.iter().collect();
        all.sort_by_cached_key(|(key, (age, _))| {
            (key.iter().fold(2_166_136_261, fnv) as usize % buckets, Reverse(*age))
        });
        all.into_iter().map(|(key, (_, value))| (&key[..], &value[..]))
    }
}

impl Key {
    pub(crate) fn into_text(self) -> Vec<u8> {
        match self {
            Self::Index(index) => decimal(index),
            Self::Name(name) => name,
        }
    }
}

impl Arguments {
    pub(crate) fn new(values: Vec<Vec<u8>>, budget: &Budget) -> Result<Arc<Self>> {
        let size: usize = values.iter().map(|value| value.len() + OVERHEAD).sum();
        let lease = (size > 4096).then(|| budget.reserve(size)).transpose()?;
        Ok(Arc::new(Self { values, shifted: 0, _lease: lease }))
    }

    pub(crate) fn all(&self) -> &[Vec<u8>] {
        &self.values[self.shifted..]
    }

    pub(crate) fn shift(self: &mut Arc<Self>, count: usize, budget: &Budget) -> Result<()> {
        match Arc::get_mut(self) {
            Some(unique) => unique.shifted += count,
            None => *self = Self::new(self.all()[count..].to_vec(), budget)?,
        }
        Ok(())
    }
}

pub(crate) fn decimal(number: impl itoa::Integer) -> Vec<u8> {
    itoa::Buffer::new().format(number).into()
}
