//! Reading and writing variables as the language does: through namerefs, subscripts and attributes.

use std::borrow::Cow;
use std::mem::{replace, swap, take};

use strands_shell_kit::text::{lower, map_chars, show, upper};
use strands_shell_kit::{Error, Lease, Result, fail};
use strands_shell_syntax as syntax;
use strands_shell_syntax::{Arithmetic, Assignment, Element, Parameter, Subscript};

use crate::expand::Fields;
use crate::flow::Outcome;
use crate::settings::Setting;
use crate::variables::{Associative, Attributes, Key, Value, decimal};
use crate::{Interpreter, quote};

const MAX_REFERENCES: usize = 8;
/// The attributes that make an assignment more than a store.
const SPECIAL: Attributes = Attributes(!(Attributes::EXPORTED.0 | Attributes::TRACE.0));

/// A variable or one element of it, after namerefs have been followed.
#[derive(Debug)]
pub(crate) struct Location<'a> {
    pub(crate) name: Cow<'a, [u8]>,
    pub(crate) key: Option<Key>,
}

/// An expanded element of `name=(…)`. A key is text until the kind of array is known.
#[derive(Debug)]
pub(crate) struct Item {
    key: Option<Vec<u8>>,
    append: bool,
    value: Vec<u8>,
}

impl Interpreter {
    /// A variable's value, or an array's first. It follows namerefs to whole variables.
    pub(crate) fn value(&self, name: &[u8]) -> Option<Cow<'_, [u8]>> {
        match self.variable(&self.follow(name).ok()?)? {
            Cow::Borrowed(variable) => variable.value.get(None).map(Cow::from),
            Cow::Owned(variable) => variable.value.get(None).map(|value| value.to_vec().into()),
        }
    }

    /// The end of a chain of namerefs: a name, perhaps with a subscript.
    #[inline]
    pub(crate) fn follow<'a>(&self, name: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let referent = |name: &[u8]| self.variables.get(name).and_then(|variable| variable.referent());
        match std::iter::successors(referent(name), |name| referent(name))
            .take(MAX_REFERENCES + 1)
            .enumerate()
            .last()
        {
            None => Ok(name.into()),
            Some((MAX_REFERENCES, _)) => fail!("{}: circular name reference", show(name)),
            Some((_, last)) => Ok(last.to_vec().into()),
        }
    }

    pub(crate) fn locate<'a>(
        &mut self,
        name: &'a [u8],
        subscript: Option<&Arithmetic>,
    ) -> Outcome<Location<'a>> {
        let name = self.follow(name)?;
        if name.ends_with(b"]") {
            if subscript.is_some() {
                return Err(invalid_name(&name).into());
            }
            return self.locate_text(&name);
        }
        let key = subscript.map(|subscript| self.key(&name, subscript)).transpose()?;
        Ok(Location { name, key })
    }

    /// For `name` or `name[subscript]` given as text.
    pub(crate) fn locate_text(&mut self, text: &[u8]) -> Outcome<Location<'static>> {
        let (parsed, _held) = if is_name(text) { (None, None) } else { self.parse_reference(text)? };
        let Location { name, key } = match &parsed {
            None if is_name(text) => self.locate(text, None)?,
            Some(Parameter { name, subscript: Some(Subscript::Index(index)), .. }) => {
                self.locate(name, Some(index))?
            }
            _ => return Err(invalid_name(text).into()),
        };
        Ok(Location { name: name.into_owned().into(), key })
    }

    pub(crate) fn parse_reference(&self, text: &[u8]) -> Outcome<(Option<Parameter>, Option<Lease>)> {
        self.check_parsable(text).map(|held| (syntax::parse_reference(text), held))
    }

    /// A negative index counts from the end. It stays negative if that is out of range.
    pub(crate) fn key(&mut self, name: &[u8], subscript: &Arithmetic) -> Outcome<Key> {
        if self.is_associative(name) {
            return Ok(Key::Name(self.expand_text(&subscript.text)?));
        }
        if subscript.parsed.is_some() && subscript.text.source.contains(&b'\'') {
            fail!("{}: syntax error: operand expected", show(&subscript.text.source));
        }
        let index = self.evaluate(subscript)?;
        let end = || self.variable(name).map_or(0, |variable| variable.value.end());
        Ok(Key::Index(if index < 0 { index + end() } else { index }))
    }

    pub(crate) fn load<T>(&self, location: &Location, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        self.variable(&location.name)?.value.get(location.key.as_ref()).map(read)
    }

    /// Sets `name` or `name[subscript]`.
    pub(crate) fn set(&mut self, reference: &[u8], mut value: Vec<u8>) -> Outcome<()> {
        if self.set_plain(reference, |old| swap(old, &mut value))? {
            return Ok(());
        }
        let location = self.locate_text(reference)?;
        self.store(location, value, false)
    }

    /// Sets a variable that has nothing special about it, and tells whether it is one.
    #[inline]
    pub(crate) fn set_plain(&mut self, name: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> Outcome<bool> {
        if !self.is(Setting::AllExport)
            && name != b"OPTIND"
            && let Some(variable) = self.variables.get_mut(name)
        {
            let plain = match (variable.has(SPECIAL), &mut variable.value) {
                (false, Value::Scalar(value)) => Some(value),
                _ => None,
            };
            let changed = plain.map(change).is_some();
            variable.settle(&self.budget)?;
            return Ok(changed);
        }
        Ok(false)
    }

    pub(crate) fn store(&mut self, location: Location, mut value: Vec<u8>, mut append: bool) -> Outcome<()> {
        let name = &*location.name;
        if self.variables.get(name).is_none() && self.assign_computed(name, &value) {
            return Ok(());
        }
        let attributes = self.variable(name).map_or(Attributes::default(), |variable| variable.attributes);
        match &location.key {
            _ if attributes.has(Attributes::READONLY) => return Err(readonly(name).into()),
            Some(Key::Index(..0)) => fail!("{}: bad array subscript", show(name)),
            Some(Key::Name(key)) if key.is_empty() => fail!("{}: bad array subscript", show(name)),
            None if attributes.has(Attributes::NAMEREF) => self.check_referent(name, &value)?,
            _ => {}
        }
        if attributes.has(Attributes::INTEGER) {
            let old = self.load(&location, <[u8]>::to_vec).filter(|_| take(&mut append));
            value = decimal(
                self.evaluate_text(&old.unwrap_or_default())?.wrapping_add(self.evaluate_text(&value)?),
            );
        } else if attributes.has(Attributes::LOWER) {
            value = map_chars(&value, lower);
        } else if attributes.has(Attributes::UPPER) {
            value = map_chars(&value, upper);
        }
        if name == b"OPTIND" {
            self.option_offset = 0;
        }
        let exports = self.is(Setting::AllExport) && location.key.is_none();
        let variable = self.variables.entry(name);
        variable.attributes.set(Attributes::DECLARED, false);
        variable.attributes.set(Attributes::EXPORTED, exports || attributes.has(Attributes::EXPORTED));
        variable.value.update(location.key, |old| if append { old.extend(value) } else { *old = value });
        Ok(variable.settle(&self.budget)?)
    }

    pub(crate) fn assign(&mut self, assignment: &Assignment) -> Outcome<()> {
        let Assignment { name, subscript, append, value, source } = assignment;
        match value {
            syntax::Value::Scalar(word) => {
                let mut value = self.expand_text(word)?;
                self.trace_assignment(assignment, &value)?;
                let change =
                    |old: &mut Vec<u8>| if *append { old.append(&mut value) } else { swap(old, &mut value) };
                if subscript.is_none() && self.set_plain(name, change)? {
                    return Ok(());
                }
                if subscript.as_ref().is_some_and(|subscript| subscript.text.parts.is_empty()) {
                    fail!("{}[]: bad array subscript", show(name));
                }
                let location =
                    self.retain(value.len()).and_then(|_held| self.locate(name, subscript.as_deref()))?;
                self.store(location, value, *append)
            }
            syntax::Value::Array(_) if subscript.is_some() => {
                fail!("{}: cannot assign list to array member", show(name))
            }
            syntax::Value::Array(elements) => {
                self.trace(|| source.to_vec())?;
                let name = self.follow(name)?;
                let items = self.expand_items(elements, self.is_associative(&name))?;
                self.store_items(&name, items, *append)
            }
        }
    }

    pub(crate) fn trace_assignment(&mut self, assignment: &Assignment, value: &[u8]) -> Outcome<()> {
        self.trace(|| {
            let index = assignment.subscript.as_ref().map(|it| [b"[", &it.text.source[..], b"]"].concat());
            let value = if value.is_empty() { Vec::new() } else { quote::if_needed(value) };
            let operator = if assignment.append { "+=" } else { "=" };
            [&assignment.name[..], &index.unwrap_or_default(), operator.as_bytes(), &value].concat()
        })
    }

    pub(crate) fn expand_items(&mut self, elements: &[Element], associative: bool) -> Outcome<Vec<Item>> {
        let (mut items, mut lease) = (Vec::new(), self.budget.lease());
        for Element { subscript, append, value } in elements {
            let before = items.len();
            if subscript.is_some() || associative {
                let key =
                    subscript.as_ref().map(|subscript| self.expand_text(&subscript.text)).transpose()?;
                let _held = self.retain(key.as_ref().map_or(0, Vec::len))?;
                items.push(Item { key, append: *append, value: self.expand_text(value)? });
            } else {
                let mut fields = Fields::split();
                self.expand_word(value, &mut fields)?;
                items.extend(fields.done.into_iter().map(Item::from));
            }
            lease.grow(items[before..].iter().map(Item::size).sum())?;
        }
        Ok(items)
    }

    /// `name=(items)`, where namerefs have been followed.
    pub(crate) fn store_items(&mut self, name: &[u8], items: Vec<Item>, append: bool) -> Outcome<()> {
        check_name(name)?;
        self.check_writable(name)?;
        let associative = self.is_associative(name);
        let variable = self.variables.entry(name);
        variable.attributes.set(Attributes(Attributes::DECLARED.0 | Attributes::NAMEREF.0), false);
        let plain = !variable.has(SPECIAL) && items.iter().all(|item| item.key.is_none());
        match (append, associative) {
            (false, false) if plain => {
                variable.value = Value::list(items.into_iter().map(|item| item.value));
                return Ok(variable.settle(&self.budget)?);
            }
            (false, false) => variable.value = Value::list([]),
            (false, true) => variable.value = Value::Associative(Associative::default()),
            (true, false) => _ = variable.value.make_indexed(),
            (true, true) => {}
        }
        variable.settle(&self.budget)?;
        let (mut next, paired) = (variable.value.end(), items.first().is_some_and(|item| item.key.is_none()));
        // A key is evaluated, which may run anything.
        let keyed = items.iter().any(|item| item.key.is_some());
        let _held = self.retain(if keyed { items.iter().map(Item::size).sum() } else { 0 })?;
        let mut items = items.into_iter();
        while let Some(Item { key, append, mut value }) = items.next() {
            self.budget.check()?;
            let key = match key {
                Some(key) if associative => Key::Name(key),
                None if associative && paired => {
                    Key::Name(replace(&mut value, items.next().map(|item| item.value).unwrap_or_default()))
                }
                None if associative => {
                    self.warn(format_args!(
                        "{}: must use subscript when assigning associative array",
                        show(name)
                    ))?;
                    continue;
                }
                _ => {
                    let index = key.map_or(Ok(next), |key| self.evaluate_text(&key))?;
                    let index =
                        if index < 0 { index + self.variables.entry(name).value.end() } else { index };
                    next = index.wrapping_add(1);
                    Key::Index(index)
                }
            };
            self.store(Location { name: name.into(), key: Some(key) }, value, append)?;
        }
        Ok(())
    }

    pub(crate) fn set_list(&mut self, name: &[u8], values: impl IntoIterator<Item = Vec<u8>>) -> Outcome<()> {
        let name = self.follow(name)?;
        if self.is_associative(&name) {
            fail!("{}: not an indexed array", show(&name));
        }
        self.store_items(&name, values.into_iter().map(Item::from).collect(), false)
    }

    pub(crate) fn is_associative(&self, name: &[u8]) -> bool {
        self.variables.get(name).is_some_and(|variable| matches!(variable.value, Value::Associative(_)))
    }

    pub(crate) fn check_writable(&self, name: &[u8]) -> Result<()> {
        if self.variable(name).is_some_and(|it| it.has(Attributes::READONLY)) {
            Err(readonly(name))
        } else {
            Ok(())
        }
    }

    pub(crate) fn check_referent(&self, name: &[u8], referent: &[u8]) -> Outcome<()> {
        if !self.parse_reference(referent)?.0.is_some_and(|it| is_name(&it.name)) {
            fail!("`{}': invalid variable name for name reference", show(referent));
        }
        if name == referent && self.variables.function_level() == 0 {
            fail!("{}: nameref variable self references not allowed", show(name));
        }
        Ok(())
    }
}

impl Item {
    pub(crate) fn size(&self) -> usize {
        self.value.len() + self.key.as_ref().map_or(0, Vec::len) + size_of::<Self>()
    }
}

impl From<Vec<u8>> for Item {
    fn from(value: Vec<u8>) -> Self {
        Self { key: None, append: false, value }
    }
}

pub(crate) fn is_name(text: &[u8]) -> bool {
    text.first().is_some_and(|first| !first.is_ascii_digit())
        && text.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub(crate) fn check_name(text: &[u8]) -> Result<()> {
    if is_name(text) { Ok(()) } else { Err(invalid_name(text)) }
}

fn readonly(name: &[u8]) -> Error {
    Error::new(format_args!("{}: readonly variable", show(name)))
}

fn invalid_name(text: &[u8]) -> Error {
    Error::new(format_args!("`{}': not a valid identifier", show(text)))
}
