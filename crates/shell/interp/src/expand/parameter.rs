//! `$name` and `${…}`: finding the value, and the operators that choose or count.

use std::borrow::Cow;
use std::sync::Arc;

use strands_shell_kit::fail;
use strands_shell_kit::text::{char_count, char_offset, parse, show};
use strands_shell_syntax::{Arithmetic, Fallback, Operator, Parameter, Subscript, Word};

use super::{Fields, Quoting};
use crate::Interpreter;
use crate::assign::{Location, is_name};
use crate::flow::{Flow, Outcome};
use crate::settings::Setting;
use crate::variables::{Arguments, Attributes, Key, Value, Variable, decimal};

/// What a parameter refers to. It holds the data, which therefore outlasts whatever an operand does.
pub(super) struct Subject<'a> {
    pub(super) name: Cow<'a, [u8]>,
    pub(super) variable: Option<Arc<Variable>>,
    pub(super) selection: Selection,
}

pub(super) enum Selection {
    /// A variable, or one element of it.
    One(Option<Key>),
    /// `[@]`, or `[*]` if joined.
    All {
        joined: bool,
    },
    /// `$@`, or `$*` if joined.
    Arguments {
        arguments: Arc<Arguments>,
        joined: bool,
    },
    Special(Option<Vec<u8>>),
}

/// A parameter's value.
pub(super) enum Strings<'a> {
    One(Option<Cow<'a, [u8]>>),
    Many(Vec<Cow<'a, [u8]>>),
}

impl Interpreter {
    #[inline]
    pub(super) fn expand_parameter(
        &mut self,
        parameter: &Parameter,
        quoting: Quoting,
        fields: &mut Fields,
    ) -> Outcome<()> {
        if let Parameter { name, indirect: false, subscript: None, operator: None, .. } = parameter {
            let plain = match name[..] {
                [digit @ b'1'..=b'9'] => {
                    self.arguments.all().get(usize::from(digit - b'1')).map(Vec::as_slice)
                }
                _ => self
                    .variables
                    .get(name)
                    .filter(|it| !it.has(Attributes::NAMEREF))
                    .and_then(|it| it.value.get(None)),
            };
            if let Some(value) = plain {
                return self.emit(value, quoting, fields);
            }
        }
        self.expand_any_parameter(parameter, quoting, fields)
    }

    pub(crate) fn unbound(&self, name: &[u8]) -> Flow {
        self.fatal(format_args!("{}{}: unbound variable", if is_name(name) { "" } else { "$" }, show(name)))
    }

    /// `test -v`
    pub(crate) fn is_set(&mut self, reference: &[u8]) -> Outcome<bool> {
        let (Some(Parameter { name, subscript, .. }), _held) = self.parse_reference(reference)? else {
            return Ok(false);
        };
        Ok(match self.subject(&name, subscript.as_ref())?.strings() {
            Strings::One(value) => value.is_some(),
            Strings::Many(values) => !values.is_empty(),
        })
    }

    fn expand_any_parameter(
        &mut self,
        parameter: &Parameter,
        quoting: Quoting,
        fields: &mut Fields,
    ) -> Outcome<()> {
        self.budget.check_stack()?;
        if let Some(Operator::Names { joined }) = parameter.operator {
            let all = self.variables.sorted().into_iter();
            let named = all
                .filter(|(name, it)| name.starts_with(&parameter.name) && !matches!(it.value, Value::Unset));
            return self.emit_all(
                &named.map(|(name, _)| name.into()).collect::<Vec<_>>(),
                joined,
                quoting,
                fields,
            );
        }
        let subject = match parameter.indirect {
            true => self.indirect_subject(parameter)?,
            false => self.subject(&parameter.name, parameter.subscript.as_ref())?,
        };
        let _held = self.retain(match &subject.selection {
            Selection::Special(Some(copy)) | Selection::One(Some(Key::Name(copy))) => copy.len(),
            _ if *subject.name == *b"_" => self.last_argument.len(),
            _ => 0,
        })?;
        let strings = match &parameter.operator {
            Some(Operator::Fallback { kind, colon, word }) => {
                return self.fall_back(subject, (*kind, *colon, word), quoting, fields);
            }
            Some(Operator::Keys) => Strings::Many(subject.value().keys()),
            _ if self.is(Setting::NoUnset) && subject.is_unbound(&parameter.operator) => {
                return Err(self.unbound(&subject.name));
            }
            None => subject.strings(),
            Some(Operator::Length) => Strings::One(Some(decimal(subject.length(self)).into())),
            Some(Operator::Slice { offset, length }) => self.slice(&subject, offset, length.as_deref())?,
            Some(operator) => self.transform(&subject, operator)?,
        };
        self.emit_strings(&strings, subject.is_joined(), quoting, fields)
    }

    fn subject<'a>(&mut self, name: &'a [u8], subscript: Option<&Subscript>) -> Outcome<Subject<'a>> {
        let selection = match name {
            b"@" | b"*" => Selection::Arguments { arguments: self.arguments.clone(), joined: name == b"*" },
            b"#" => Selection::Special(Some(decimal(self.arguments.all().len()))),
            b"?" => Selection::Special(Some(decimal(self.status))),
            b"$" => Selection::Special(Some(decimal(self.identity.shell_pid))),
            b"!" => Selection::Special(self.jobs.last_pid.map(decimal)),
            b"-" => Selection::Special(Some(self.settings.letters())),
            [b'0'..=b'9', ..] => Selection::Special(match parse::<usize>(name) {
                Some(0) => Some(self.name.to_vec()),
                position => position.and_then(|position| self.arguments.all().get(position - 1).cloned()),
            }),
            _ => return self.variable_subject(name, subscript),
        };
        Ok(Subject { name: name.into(), variable: None, selection })
    }

    fn variable_subject<'a>(
        &mut self,
        name: &'a [u8],
        subscript: Option<&Subscript>,
    ) -> Outcome<Subject<'a>> {
        let name = match self.follow(name) {
            Ok(element) if element.ends_with(b"]") && subscript.is_none() => {
                return self.named_subject(&element);
            }
            Ok(name) => name,
            Err(circular) => {
                self.warn(format_args!("warning: {circular}"))?;
                return Ok(Subject { name: name.into(), variable: None, selection: Selection::One(None) });
            }
        };
        let selection = match subscript {
            None => Selection::One(None),
            Some(Subscript::Index(index)) => Selection::One(Some(self.key(&name, index)?)),
            Some(all) => Selection::All { joined: *all == Subscript::Joined },
        };
        if let Selection::One(Some(Key::Index(..0))) = selection {
            self.warn(format_args!("{}: bad array subscript", show(&name)))?;
        }
        Ok(Subject { variable: self.variable(&name).map(Cow::into_owned), name, selection })
    }

    fn named_subject(&mut self, reference: &[u8]) -> Outcome<Subject<'static>> {
        let (Some(Parameter { name, subscript, .. }), _held) = self.parse_reference(reference)? else {
            fail!("{}: invalid variable name", show(reference));
        };
        let Subject { name, variable, selection } = self.subject(&name, subscript.as_ref())?;
        Ok(Subject { name: name.into_owned().into(), variable, selection })
    }

    fn indirect_subject<'a>(&mut self, parameter: &'a Parameter) -> Outcome<Subject<'a>> {
        let Parameter { name, subscript, .. } = parameter;
        let special = |value| {
            Ok(Subject { name: name[..].into(), variable: None, selection: Selection::Special(value) })
        };
        if subscript.is_none() && self.variables.get(name).is_some_and(|it| it.referent().is_some()) {
            return special(Some(self.follow(name)?.into_owned()));
        }
        let holder = self.subject(name, subscript.as_ref())?;
        match holder.strings() {
            Strings::One(Some(reference)) => self.named_subject(&reference),
            Strings::Many(references) if !references.is_empty() => {
                self.named_subject(&references.join(&b' '))
            }
            _ if holder.variable.is_none() && is_name(name) => {
                fail!("{}: invalid indirect expansion", show(name))
            }
            _ => special(None),
        }
    }

    fn fall_back(
        &mut self,
        subject: Subject,
        (kind, colon, word): (Fallback, bool, &Word),
        quoting: Quoting,
        fields: &mut Fields,
    ) -> Outcome<()> {
        let (strings, joined) = (subject.strings(), subject.is_joined());
        let present = match &strings {
            Strings::One(value) => value.as_ref().is_some_and(|value| !(colon && value.is_empty())),
            Strings::Many(values) if colon => {
                let unseparated =
                    joined && quoting == Quoting::Double && self.separators().joiner().is_empty();
                values.iter().any(|value| !value.is_empty()) || (values.len() > 1 && !unseparated)
            }
            Strings::Many(values) => !values.is_empty(),
        };
        match (kind, present) {
            (Fallback::Default, false) | (Fallback::Alternative, true) => self.expand_parts(
                &word.parts,
                if quoting == Quoting::Double { quoting } else { Quoting::Operand },
                fields,
            ),
            (Fallback::Alternative, false) | (_, true) => {
                self.emit_strings(&strings, joined, quoting, fields)
            }
            (Fallback::Assign, false) => {
                let Subject { name, selection: Selection::One(key), variable } = subject else {
                    fail!("${}: cannot assign in this way", show(&subject.name));
                };
                // While it is held, storing would copy the whole array.
                drop(variable);
                let (value, location) =
                    (self.expand_text(word)?, || Location { name: name.clone(), key: key.clone() });
                self.store(location(), value, false)?;
                self.load(&location(), |value| self.emit(value, quoting, fields)).unwrap_or(Ok(()))
            }
            (Fallback::Error, false) => {
                let usual = if colon { "parameter null or not set" } else { "parameter not set" };
                let message = if word.parts.is_empty() { usual.into() } else { self.expand_text(word)? };
                Err(self.fatal(format_args!("{}: {}", show(&subject.name), show(&message))))
            }
        }
    }

    fn slice<'a>(
        &mut self,
        subject: &'a Subject,
        offset: &Arithmetic,
        length: Option<&Arithmetic>,
    ) -> Outcome<Strings<'a>> {
        let (offset, length) =
            (self.evaluate(offset)?, length.map(|length| self.evaluate(length)).transpose()?);
        let start = |end: i64| usize::try_from(if offset < 0 { end + offset } else { offset }).ok();
        let count = || match length {
            Some(negative @ ..0) => fail!("{negative}: substring expression < 0"),
            _ => Outcome::Ok(length.map_or(usize::MAX, |length| length as usize)),
        };
        match (&subject.selection, subject.value()) {
            (Selection::Arguments { arguments, .. }, _) => {
                let (all, count) = (arguments.all(), count()?);
                let with_name = [self.name.to_vec().into()].into_iter().chain(all.iter().map(Cow::from));
                Ok(Strings::Many(
                    with_name.skip(start(all.len() as i64 + 1).unwrap_or(usize::MAX)).take(count).collect(),
                ))
            }
            (Selection::All { .. }, value @ Value::Indexed(array)) => {
                let from =
                    start(value.end()).into_iter().flat_map(|start| array.elements.range(start as i64..));
                Ok(Strings::Many(from.take(count()?).map(|(_, value)| value.into()).collect()))
            }
            (Selection::All { .. }, value @ Value::Associative(_)) => {
                let skipped = start(value.end() + 1).map_or(usize::MAX, |start| start.saturating_sub(1));
                Ok(Strings::Many(value.values().into_iter().skip(skipped).take(count()?).collect()))
            }
            _ => {
                let Some(text) = subject.text() else { return Ok(subject.strings()) };
                let bytes = self.counts_bytes();
                let char_count = |text: &[u8]| if bytes { text.len() } else { char_count(text) };
                let char_offset = |text: &[u8], count: usize| {
                    if bytes { count.min(text.len()) } else { char_offset(text, count) }
                };
                let start = start(if offset < 0 { char_count(text) as i64 } else { 0 });
                let rest = &text[start.map_or(text.len(), |start| char_offset(text, start))..];
                let kept = match length {
                    Some(_) if start.is_none_or(|start| rest.is_empty() && start > char_count(text)) => 0,
                    Some(from_end @ ..0) => {
                        usize::try_from(char_count(rest) as i64 + from_end).or_else(|_| count())?
                    }
                    _ => count()?,
                };
                Ok(Strings::One(Some(rest[..char_offset(rest, kept)].into())))
            }
        }
    }

    fn emit_strings(
        &self,
        strings: &Strings,
        joined: bool,
        quoting: Quoting,
        fields: &mut Fields,
    ) -> Outcome<()> {
        match strings {
            Strings::One(value) => self.emit(value.as_deref().unwrap_or_default(), quoting, fields),
            Strings::Many(values) => self.emit_all(values, joined, quoting, fields),
        }
    }

    fn emit_all(
        &self,
        values: &[Cow<[u8]>],
        joined: bool,
        quoting: Quoting,
        fields: &mut Fields,
    ) -> Outcome<()> {
        let (quoted, joiner) = (quoting == Quoting::Double, self.separators().joiner());
        let separate = fields.splits() && if quoted { !joined } else { joiner.is_empty() };
        let joiner = if joined || fields.splits() { joiner } else { b" " };
        fields.vanished |= values.is_empty() && !joined;
        for (index, value) in values.iter().enumerate() {
            match (index, separate) {
                (0, _) => {}
                (_, true) => fields.end_field(&self.budget)?,
                (_, false) => self.emit(joiner, quoting, fields)?,
            }
            fields.started |= quoted;
            self.emit(value, quoting, fields)?;
        }
        Ok(())
    }
}

impl Subject<'_> {
    pub(super) fn strings(&self) -> Strings<'_> {
        match &self.selection {
            Selection::All { .. } => Strings::Many(self.value().values()),
            Selection::Arguments { arguments, .. } => {
                Strings::Many(arguments.all().iter().map(Cow::from).collect())
            }
            _ => Strings::One(self.text().map(Cow::from)),
        }
    }

    pub(super) fn value(&self) -> &Value {
        self.variable.as_ref().map_or(&Value::Unset, |variable| &variable.value)
    }

    fn text(&self) -> Option<&[u8]> {
        match &self.selection {
            Selection::One(key) => self.value().get(key.as_ref()),
            Selection::Special(value) => value.as_deref(),
            _ => self.value().get(None),
        }
    }

    fn length(&self, shell: &Interpreter) -> usize {
        match &self.selection {
            Selection::All { .. } => self.value().count(),
            Selection::Arguments { arguments, .. } => arguments.all().len(),
            _ => self.text().map_or(0, |text| {
                if text.is_ascii() || shell.counts_bytes() { text.len() } else { char_count(text) }
            }),
        }
    }

    fn is_joined(&self) -> bool {
        matches!(self.selection, Selection::All { joined: true } | Selection::Arguments { joined: true, .. })
    }

    /// Whether `set -u` refuses it.
    fn is_unbound(&self, operator: &Option<Operator>) -> bool {
        match (&self.selection, operator) {
            (Selection::One(Some(_)) | Selection::All { .. }, Some(Operator::Length)) => {
                self.variable.is_none()
            }
            (Selection::One(_) | Selection::Special(_), _) => self.text().is_none(),
            _ => false,
        }
    }
}
