//! Evaluating arithmetic, in 64 bits that wrap.

use strands_shell_kit::text::show;
use strands_shell_kit::{Result, fail};
use strands_shell_syntax::{Arithmetic, Binary, Expr, Part, Unary, Variable, parse_arithmetic};

use crate::Interpreter;
use crate::assign::Location;
use crate::flow::Outcome;
use crate::settings::Setting;
use crate::variables::{Attributes, Value, decimal};

/// How deeply variables may hold expressions that name other variables.
const MAX_RECURSION: usize = 1024;

/// What an evaluation carries along.
#[derive(Clone, Copy, Default)]
struct Scope<'a> {
    /// The values of a template's holes.
    holes: &'a [i64],
    recursion: usize,
}

impl Interpreter {
    #[inline]
    pub(crate) fn evaluate(&mut self, arithmetic: &Arithmetic) -> Outcome<i64> {
        match &arithmetic.parsed {
            Some(parsed) => self.expression(parsed, Scope::default()),
            None => self.expand_and_evaluate(arithmetic),
        }
    }

    pub(crate) fn evaluate_text(&mut self, text: &[u8]) -> Outcome<i64> {
        self.text_in(text, Scope::default())
    }

    fn expand_and_evaluate(&mut self, arithmetic: &Arithmetic) -> Outcome<i64> {
        self.budget.check_stack()?;
        let (mut text, mut holes, mut all_numbers, mut brackets) = (Vec::with_capacity(32), [0; 64], true, 0);
        for (index, part) in arithmetic.text.parts.iter().enumerate() {
            if let Part::Literal(plain) | Part::Quoted(plain) = part {
                brackets +=
                    plain.iter().map(|&it| isize::from(it == b'[') - isize::from(it == b']')).sum::<isize>();
                text.extend_from_slice(plain);
                continue;
            }
            let (start, _held) = (text.len(), self.retain(text.len())?);
            text = self.append_text(text, std::slice::from_ref(part))?;
            match (plain_number(&text[start..]), holes.get_mut(index)) {
                (Some(number), Some(hole)) => *hole = number,
                _ => all_numbers = false,
            }
            // A key that came from an expansion must not be expanded again.
            for byte in if brackets > 0 { text.split_off(start) } else { Vec::new() } {
                text.extend(b"\\$`'\"[]".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
            }
        }
        match &arithmetic.template {
            Some(template) if all_numbers => self.expression(template, Scope { holes: &holes, recursion: 0 }),
            _ => self.evaluate_text(&text),
        }
    }

    fn text_in(&mut self, text: &[u8], scope: Scope) -> Outcome<i64> {
        if let Some(number) = plain_number(text) {
            return Ok(number);
        }
        if scope.recursion >= MAX_RECURSION {
            fail!("{}: expression recursion level exceeded (limit of {MAX_RECURSION})", show(text));
        }
        let _held = self.check_parsable(text)?;
        match parse_arithmetic(text.to_vec()) {
            Ok(parsed) => self.expression(&parsed, Scope { holes: &[], recursion: scope.recursion + 1 }),
            Err(error) => fail!("{}: {}", show(&text[..text.len().min(200)]), error.kind),
        }
    }

    fn expression(&mut self, expression: &Expr, scope: Scope) -> Outcome<i64> {
        Ok(match expression {
            Expr::Number(number) => *number,
            Expr::Hole(index) => scope.holes[*index],
            Expr::Variable(variable) => match self.plain_value(variable) {
                Some(number) => number,
                None => self.read_for_update(variable, scope)?.0,
            },
            Expr::Unary(operator, operand) => {
                let operand = self.expression(operand, scope)?;
                match operator {
                    Unary::Plus => operand,
                    Unary::Minus => operand.wrapping_neg(),
                    Unary::Not => i64::from(operand == 0),
                    Unary::Complement => !operand,
                }
            }
            Expr::Chain(first, rest) => {
                let mut value = self.expression(first, scope)?;
                for (operator, operand) in rest {
                    value = match (operator, value != 0) {
                        (Binary::And, false) => 0,
                        (Binary::Or, true) => 1,
                        _ => apply(*operator, value, self.expression(operand, scope)?)?,
                    };
                }
                value
            }
            Expr::Conditional(parts) => {
                let branch = if self.expression(&parts[0], scope)? == 0 { &parts[2] } else { &parts[1] };
                self.expression(branch, scope)?
            }
            Expr::Assign(variable, None, value) => {
                let value = self.expression(value, scope)?;
                self.assign_number(variable, None, value)?
            }
            Expr::Assign(variable, Some(operator), operand) => {
                let (old, location) = self.read_for_update(variable, scope)?;
                let new = apply(*operator, old, self.expression(operand, scope)?)?;
                self.assign_number(variable, location, new)?
            }
            Expr::Increment { variable, by, postfix } => {
                let (old, location) = self.read_for_update(variable, scope)?;
                let new = self.assign_number(variable, location, old.wrapping_add(*by))?;
                if *postfix { old } else { new }
            }
        })
    }

    #[inline]
    fn plain_value(&self, variable: &Variable) -> Option<i64> {
        let found = self.variables.get(&variable.name).filter(|_| variable.subscript.is_none())?;
        match &found.value {
            Value::Scalar(value) if !found.has(Attributes::NAMEREF) => plain_number(value),
            _ => None,
        }
    }

    /// The location is kept, so that a subscript is evaluated once.
    fn read_for_update<'a>(
        &mut self,
        variable: &'a Variable,
        scope: Scope,
    ) -> Outcome<(i64, Option<Location<'a>>)> {
        if let Some(number) = self.plain_value(variable) {
            return Ok((number, None));
        }
        let location = self.locate(&variable.name, variable.subscript.as_deref())?;
        let number = match self.load(&location, |value| plain_number(value).ok_or_else(|| value.to_vec())) {
            Some(Ok(number)) => number,
            Some(Err(text)) => self.text_in(&text, scope)?,
            None if self.is(Setting::NoUnset)
                && !self.variable(&location.name).is_some_and(|it| it.value.is_array()) =>
            {
                return Err(self.unbound(&location.name));
            }
            None => 0,
        };
        Ok((number, Some(location)))
    }

    fn assign_number(
        &mut self,
        variable: &Variable,
        location: Option<Location>,
        number: i64,
    ) -> Outcome<i64> {
        let write = |value: &mut Vec<u8>| {
            value.clear();
            value.shrink_to(32);
            value.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        };
        if variable.subscript.is_some() || !self.set_plain(&variable.name, write)? {
            let location = match location {
                Some(location) => location,
                None => self.locate(&variable.name, variable.subscript.as_deref())?,
            };
            self.store(location, decimal(number), false)?;
        }
        Ok(number)
    }
}

/// A decimal that needs no parser: no leading zero, and too short to overflow.
#[inline]
pub(crate) fn plain_number(text: &[u8]) -> Option<i64> {
    let (sign, digits) = if let [b'-', digits @ ..] = text { (-1, digits) } else { (1, text) };
    if matches!(digits, [] | [b'0', _, ..]) || digits.len() > 18 {
        return None;
    }
    digits
        .iter()
        .try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + sign * i64::from(digit - b'0')))
}

#[inline]
fn apply(operator: Binary, left: i64, right: i64) -> Result<i64> {
    Ok(match operator {
        Binary::Comma => right,
        Binary::Or | Binary::And => i64::from(right != 0),
        Binary::BitOr => left | right,
        Binary::BitXor => left ^ right,
        Binary::BitAnd => left & right,
        Binary::Equal => i64::from(left == right),
        Binary::NotEqual => i64::from(left != right),
        Binary::Less => i64::from(left < right),
        Binary::LessOrEqual => i64::from(left <= right),
        Binary::Greater => i64::from(left > right),
        Binary::GreaterOrEqual => i64::from(left >= right),
        Binary::ShiftLeft => left.wrapping_shl(right as u32),
        Binary::ShiftRight => left.wrapping_shr(right as u32),
        Binary::Add => left.wrapping_add(right),
        Binary::Subtract => left.wrapping_sub(right),
        Binary::Multiply => left.wrapping_mul(right),
        Binary::Divide | Binary::Remainder if right == 0 => fail!("division by 0"),
        Binary::Divide => left.wrapping_div(right),
        Binary::Remainder => left.wrapping_rem(right),
        Binary::Power if right < 0 => fail!("exponent less than 0"),
        Binary::Power => (0..64 - right.leading_zeros()).rev().fold(1_i64, |power, bit| {
            power.wrapping_mul(power).wrapping_mul(if right >> bit & 1 == 1 { left } else { 1 })
        }),
    })
}
