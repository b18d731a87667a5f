//! Expressions. Each is evaluated as what its user needs (a number, a truth, bytes), which saves copies.

use std::cmp::Ordering;
use std::mem::{replace, take};

use strands_shell_kit::regex::Regex;
use strands_shell_kit::text::{lower, map_chars};
use strands_shell_kit::{Result, fail};

use super::machine::{Flow, Machine, Step};
use super::record::Field;
use super::tree::{Expression, Place, SPECIALS, slot};
use super::value::{Array, Key, Value, number_prefix};
use crate::heap::{Charge, Text};

/// A place whose subscripts have been evaluated.
pub(super) enum Address {
    Global(usize),
    Local(usize),
    Field(usize),
    Element(Array, Key),
}

impl Machine<'_, '_> {
    pub(super) fn value(&mut self, expression: &Expression) -> Step<Value> {
        Ok(match expression {
            Expression::Number(number) => Value::Number(*number),
            Expression::String(text) => Value::String(text.clone()),
            Expression::Get(place) => match self.get(place)? {
                Value::Array(_) => fail!("attempt to use an array in a scalar context"),
                value => value,
            },
            Expression::Assign(place, value) => {
                let value = self.value(value)?;
                self.assign(place, value.clone()).map(|()| value)?
            }
            Expression::Append(place, parts) => self.append(place, parts)?,
            Expression::Update { .. } | Expression::Arithmetic(..) => Value::Number(self.number(expression)?),
            Expression::Conditional(parts) => {
                let branch = if self.truth(&parts[0])? { 1 } else { 2 };
                self.value(&parts[branch])?
            }
            Expression::Concatenate(parts) => {
                let text = self.join(parts)?;
                self.string(text)?
            }
            Expression::Group(inside) if inside.len() == 1 => self.value(&inside[0])?,
            Expression::Group(_) => fail!("a list in parentheses is not a value"),
            Expression::Call(function, arguments) => self.call(*function, arguments)?,
            Expression::Builtin(builtin, arguments) => self.builtin(*builtin, arguments)?,
            Expression::Getline(source, target) => {
                Value::Number(self.getline(source.as_ref(), target.as_ref())?)
            }
            _ => self.truth(expression)?.into(),
        })
    }

    /// The common cases are inlined into the caller.
    #[inline(always)]
    pub(super) fn number(&mut self, expression: &Expression) -> Step<f64> {
        match *expression {
            Expression::Number(number) => Ok(number),
            Expression::Get(Place::Global(slot))
                if let Value::Number(number) = self.globals[slot]
                    && slot != slot::NF =>
            {
                Ok(number)
            }
            Expression::Get(Place::Local(slot))
                if let Value::Number(number) = self.locals[self.frame + slot] =>
            {
                Ok(number)
            }
            _ => self.calculate(expression),
        }
    }

    fn calculate(&mut self, expression: &Expression) -> Step<f64> {
        match expression {
            Expression::Arithmetic(operator, operands) => {
                let left = self.number(&operands[0])?;
                arithmetic(*operator, left, self.number(&operands[1])?)
            }
            Expression::Get(Place::Field(index)) => {
                let index = self.field_index(index)?;
                Ok(match self.field(index)? {
                    Field::Bytes(text) => number_prefix(text).0,
                    Field::Value(value) => value.number(),
                })
            }
            Expression::Update { place, operator, by, gives_old } => {
                let by = self.number(by)?;
                let update = |value: &mut Value| {
                    let old = match value {
                        Value::Array(_) => fail!("attempt to use an array in a scalar context"),
                        _ => value.number(),
                    };
                    let new = arithmetic(*operator, old, by)?;
                    *value = Value::Number(new);
                    Ok(if *gives_old { old } else { new })
                };
                match place {
                    Place::Global(slot) if *slot >= SPECIALS.len() => update(&mut self.globals[*slot]),
                    Place::Local(slot) => update(&mut self.locals[self.frame + slot]),
                    Place::Element(array, subscripts) => {
                        let key = self.key(subscripts)?;
                        update(self.array(array)?.borrow_mut().slot(key))
                    }
                    _ => {
                        let address = self.address(place)?;
                        let mut value = self.load(&address)?;
                        let result = update(&mut value)?;
                        self.store(address, value).map(|()| result)
                    }
                }
            }
            _ => Ok(self.value(expression)?.number()),
        }
    }

    pub(super) fn truth(&mut self, expression: &Expression) -> Step<bool> {
        Ok(match expression {
            Expression::Compare(outcomes, operands) => {
                let outcome = if self.is_number(&operands[0]) && self.is_number(&operands[1]) {
                    let left = self.number(&operands[0])?;
                    outcome(left.partial_cmp(&self.number(&operands[1])?))
                } else {
                    let (left, right) = (self.value(&operands[0])?, self.value(&operands[1])?);
                    self.compare(left, right)
                };
                // What is not a number is only unequal.
                outcomes & outcome != 0 || (outcome == 0 && *outcomes == 5)
            }
            Expression::Regex(pattern) if !self.ignore_case => pattern.regex.is_match(self.line()?)?,
            Expression::Regex(_) => self.regex(expression)?.is_match(self.line()?)?,
            Expression::Matches(operands) => match &operands[1] {
                Expression::Regex(pattern) if !self.ignore_case => {
                    self.with_bytes(&operands[0], |text| pattern.regex.is_match(text))??
                }
                pattern => {
                    let text = self.text(&operands[0])?;
                    self.regex(pattern)?.is_match(&text)?
                }
            },
            Expression::Logical(stop, operands) => {
                for operand in operands {
                    if self.truth(operand)? == *stop {
                        return Ok(*stop);
                    }
                }
                !stop
            }
            Expression::Not(operand) => !self.truth(operand)?,
            Expression::In(subscripts, array) => {
                let key = self.key(subscripts)?;
                self.array(array)?.borrow().entries.contains_key(&key)
            }
            Expression::Range(index, ends) => {
                let is_inside = self.ranges[*index] || self.truth(&ends[0])?;
                self.ranges[*index] = is_inside && !self.truth(&ends[1])?;
                is_inside
            }
            _ => self.value(expression)?.is_true(),
        })
    }

    #[inline]
    fn is_number(&self, expression: &Expression) -> bool {
        match *expression {
            Expression::Number(_) | Expression::Arithmetic(..) | Expression::Get(Place::Global(slot::NF)) => {
                true
            }
            Expression::Get(Place::Global(slot)) => matches!(self.globals[slot], Value::Number(_)),
            Expression::Get(Place::Local(slot)) => matches!(self.locals[self.frame + slot], Value::Number(_)),
            _ => false,
        }
    }

    /// 1 for less, 2 for equal and 4 for greater.
    #[inline]
    pub(super) fn compare(&self, left: Value, right: Value) -> u8 {
        if let Some(right) = right.as_numeric()
            && let Some(left) = left.as_numeric()
        {
            return outcome(left.partial_cmp(&right));
        }
        let (left, right) = (self.to_text(left), self.to_text(right));
        outcome(Some(match self.ignore_case {
            true => map_chars(&left, lower).cmp(&map_chars(&right, lower)),
            false => left.cmp(&right),
        }))
    }

    #[inline]
    pub(super) fn to_text(&self, value: Value) -> Text {
        value.into_text(&self.globals[slot::CONVFMT])
    }

    #[inline]
    pub(super) fn text(&mut self, expression: &Expression) -> Step<Text> {
        let value = self.value(expression)?;
        Ok(self.to_text(value))
    }

    /// Shows a function the text of an expression. That of a field is not copied.
    #[inline]
    pub(super) fn with_bytes<T>(
        &mut self,
        expression: &Expression,
        look: impl FnOnce(&[u8]) -> T,
    ) -> Step<T> {
        let Expression::Get(Place::Field(index)) = expression else {
            return Ok(look(&self.text(expression)?));
        };
        let index = self.field_index(index)?;
        let value = match self.field(index)? {
            Field::Bytes(text) => return Ok(look(text)),
            Field::Value(value) => value.clone(),
        };
        Ok(look(&self.to_text(value)))
    }

    /// Adds the text of an expression to `out`. `format` is the slot of `CONVFMT` or `OFMT`.
    #[inline]
    pub(super) fn write(&mut self, expression: &Expression, out: &mut Vec<u8>, format: usize) -> Step<()> {
        // Evaluating it may recurse, while `out` is held.
        let _charge = (out.len() > 4096).then(|| Charge::new(out.len()));
        match expression {
            Expression::String(text) => out.extend_from_slice(text),
            Expression::Concatenate(parts) => {
                parts.iter().try_for_each(|it| self.write(it, out, slot::CONVFMT))?
            }
            Expression::Get(Place::Field(_)) => {
                self.with_bytes(expression, |text| out.extend_from_slice(text))?
            }
            _ => self.value(expression)?.write(out, &self.globals[format]),
        }
        Ok(self.meter.fits(out.len())?)
    }

    fn join(&mut self, parts: &[Expression]) -> Step<Vec<u8>> {
        let mut text = self.buffer();
        parts.iter().try_for_each(|part| self.write(part, &mut text, slot::CONVFMT)).map(|()| text)
    }

    #[inline(never)]
    fn append(&mut self, place: &Place, parts: &[Expression]) -> Step<Value> {
        let more = self.join(parts)?;
        let old = match *place {
            Place::Local(slot) => take(&mut self.locals[self.frame + slot]),
            Place::Global(slot) => take(&mut self.globals[slot]),
            _ => self.get(place)?,
        };
        let mut text = self.to_text(old);
        text.append(&more, &self.meter)?;
        self.recycle(more);
        self.assign(place, Value::String(text.clone())).map(|()| Value::String(text))
    }

    pub(super) fn regex(&mut self, expression: &Expression) -> Step<Regex> {
        match expression {
            Expression::Regex(pattern) if !self.ignore_case => Ok(pattern.regex.clone()),
            Expression::Regex(pattern) => self.compile(&pattern.source),
            _ => self.text(expression).and_then(|source| self.compile(&source)),
        }
    }

    /// As [`Machine::value`], but an array is a value too.
    pub(super) fn argument(&mut self, expression: &Expression) -> Step<Value> {
        if let Expression::Get(place) = expression { self.get(place) } else { self.value(expression) }
    }

    #[inline]
    fn get(&mut self, place: &Place) -> Step<Value> {
        match place {
            Place::Global(slot) if *slot != slot::NF => Ok(self.globals[*slot].clone()),
            Place::Local(slot) => Ok(self.locals[self.frame + slot].clone()),
            Place::Element(array, subscripts) => {
                let key = self.key(subscripts)?;
                Ok(self.array(array)?.borrow_mut().slot(key).clone())
            }
            _ => self.address(place).and_then(|address| self.load(&address)),
        }
    }

    #[inline]
    pub(super) fn assign(&mut self, place: &Place, value: Value) -> Step<()> {
        let address = self.address(place)?;
        self.store(address, value)
    }

    #[inline]
    pub(super) fn address(&mut self, place: &Place) -> Step<Address> {
        Ok(match place {
            Place::Global(slot) => Address::Global(*slot),
            Place::Local(slot) => Address::Local(self.frame + slot),
            Place::Field(index) => Address::Field(self.field_index(index)?),
            Place::Element(array, subscripts) => {
                let key = self.key(subscripts)?;
                Address::Element(self.array(array)?, key)
            }
        })
    }

    #[inline]
    pub(super) fn load(&mut self, address: &Address) -> Step<Value> {
        Ok(match address {
            Address::Global(slot::NF) => self.record.count(&self.meter)?.into(),
            Address::Global(slot) => self.globals[*slot].clone(),
            Address::Local(slot) => self.locals[*slot].clone(),
            Address::Element(array, key) => array.borrow_mut().slot(key.clone()).clone(),
            Address::Field(index) => {
                let value = match self.field(*index)? {
                    Field::Bytes(text) => Value::Input(text.into()),
                    Field::Value(value) => value.clone(),
                };
                self.meter.fits(value.bytes().len()).map(|()| value)?
            }
        })
    }

    #[inline]
    pub(super) fn store(&mut self, address: Address, value: Value) -> Step<()> {
        let old = match address {
            Address::Global(slot) if slot < SPECIALS.len() => return self.set_global(slot, value),
            Address::Global(slot) => replace(&mut self.globals[slot], value),
            Address::Local(slot) => replace(&mut self.locals[slot], value),
            Address::Element(array, key) => replace(array.borrow_mut().slot(key), value),
            Address::Field(0) => {
                let mut text = self.buffer();
                value.write(&mut text, &self.globals[slot::CONVFMT]);
                self.record.replace(&mut text);
                self.recycle(text);
                return Ok(());
            }
            Address::Field(index) => {
                replace(&mut self.record.fields_mut(index, &self.meter)?[index - 1], value)
            }
        };
        if let Value::Array(_) = old {
            fail!("attempt to use an array in a scalar context");
        }
        Ok(())
    }

    #[inline]
    pub(super) fn array(&mut self, place: &Place) -> Step<Array> {
        match *place {
            Place::Global(slot) => as_array(&mut self.globals[slot]),
            Place::Local(slot) => as_array(&mut self.locals[self.frame + slot]),
            _ => self.subarray(place),
        }
    }

    #[inline(never)]
    fn subarray(&mut self, place: &Place) -> Step<Array> {
        let Address::Element(array, key) = self.address(place)? else { fail!("a field is not an array") };
        as_array(array.borrow_mut().slot(key))
    }

    pub(super) fn key(&mut self, subscripts: &[Expression]) -> Step<Key> {
        if let [only] = subscripts {
            return Ok(match self.value(only)? {
                Value::Number(number) if number.abs() < 1e18 && number == (number as i64) as f64 => {
                    Key::Integer(number as i64)
                }
                value => Key::new(self.to_text(value)),
            });
        }
        let mut text = self.buffer();
        for (index, subscript) in subscripts.iter().enumerate() {
            if index > 0 {
                self.globals[slot::SUBSEP].write(&mut text, &self.globals[slot::CONVFMT]);
            }
            self.write(subscript, &mut text, slot::CONVFMT)?;
        }
        let text = self.string(text)?;
        Ok(Key::new(self.to_text(text)))
    }

    #[inline]
    fn field_index(&mut self, index: &Expression) -> Step<usize> {
        match self.number(index)? {
            index if index <= -1.0 => fail!("attempt to access field {index}"),
            index => Ok(index as usize),
        }
    }

    #[inline]
    fn field(&mut self, index: usize) -> Result<Field<'_>> {
        if index == 0 { self.line().map(Field::Bytes) } else { self.record.field(index, &self.meter) }
    }

    /// `$0`
    #[inline]
    pub(super) fn line(&mut self) -> Result<&[u8]> {
        self.record.text([&self.globals[slot::OFS], &self.globals[slot::CONVFMT]], &self.meter)
    }

    #[inline(never)]
    fn call(&mut self, index: usize, arguments: &[Expression]) -> Step<Value> {
        let (function, frame) = (&self.program.functions[index], self.locals.len());
        if arguments.len() > function.parameters.len() {
            fail!("function `{}' called with more arguments than declared", function.name);
        }
        for (argument, &is_array) in arguments.iter().zip(&function.parameters) {
            let value = match argument {
                Expression::Get(place) if is_array => match self.get(place)? {
                    Value::Unset => Value::Array(self.array(place)?),
                    value => value,
                },
                _ => self.argument(argument)?,
            };
            self.locals.push(value);
        }
        self.enter(index, frame)
    }

    /// Runs a function whose arguments are the locals from `frame` on.
    pub(super) fn enter(&mut self, index: usize, frame: usize) -> Step<Value> {
        let function = &self.program.functions[index];
        self.locals.resize(frame + function.parameters.len(), Value::Unset);
        self.locals_charge.set(self.locals.capacity() * size_of::<Value>());
        self.meter.check()?;
        let caller = replace(&mut self.frame, frame);
        let flow = self.block(function.body.as_deref().unwrap_or_default());
        self.frame = caller;
        self.locals.truncate(frame);
        Ok(if flow? == Flow::Return { take(&mut self.returned) } else { Value::Unset })
    }
}

#[inline]
fn as_array(value: &mut Value) -> Step<Array> {
    if let Value::Unset = value {
        *value = Value::Array(Array::default());
    }
    let Value::Array(array) = value else { fail!("attempt to use a scalar as an array") };
    Ok(array.clone())
}

#[inline]
fn outcome(order: Option<Ordering>) -> u8 {
    order.map_or(0, |order| 1 << (order as i8 + 1))
}

#[inline]
fn arithmetic(operator: u8, left: f64, right: f64) -> Step<f64> {
    Ok(match operator {
        b'+' => left + right,
        b'-' => left - right,
        b'*' => left * right,
        b'^' => left.powf(right),
        _ if right == 0.0 => fail!("division by zero attempted"),
        b'/' => left / right,
        // Dividing integers is several times quicker than `fmod`.
        _ if f64::from(left as u32) == left && f64::from(right as u32) == right => {
            (left as u32 % right as u32).into()
        }
        _ => left % right,
    })
}
