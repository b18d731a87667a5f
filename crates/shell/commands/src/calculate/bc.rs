//! `bc`

use std::mem::replace;
use std::rc::Rc;

use foldhash::HashMap;
use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{About, Context, Lease, Options, Result, fail};

use super::decimal::{Decimal, MAX_DIGITS};
use super::program::{Expression, Function, Parser, Place, Statement};

const LIBRARY: &[u8] = include_bytes!("library.bc");

struct Calculator<'a, 'cx> {
    cx: &'a mut Context<'cx>,
    /// By name and whether it is an array. A plain variable is element 0.
    variables: HashMap<(&'a [u8], bool), Elements>,
    functions: HashMap<&'a [u8], Rc<Function<'a>>>,
    scale: usize,
    input_base: u32,
    output_base: u32,
    /// 0 for no limit.
    line_length: usize,
    column: usize,
    is_halted: bool,
    lease: Lease,
}

type Elements = HashMap<i64, Decimal>;

enum Flow {
    Onward,
    Break,
    Continue,
    Return(Decimal),
}

pub(super) fn bc(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "l,mathlib q,quiet")?;
    let (mut sources, mut lease) = (Vec::new(), cx.budget.lease());
    for &name in options.operands.iter().chain(&[&b"-"[..]]) {
        let text = cx.open(name).and_then(|mut file| file.read_all()).about(name)?;
        lease.grow(text.len().saturating_mul(64))?;
        sources.push(show(&text).replace("\\\n", ""));
    }
    let line_length =
        cx.env("BC_LINE_LENGTH").and_then(|it| parse(&it)).filter(|it| !matches!(it, 1 | 2)).unwrap_or(70);
    let (budget, variables, functions) = (cx.budget, HashMap::default(), HashMap::default());
    let mut calculator = Calculator {
        cx,
        variables,
        functions,
        scale: 0,
        input_base: 10,
        output_base: 10,
        line_length,
        column: 0,
        is_halted: false,
        lease,
    };
    for source in options.has("l").then_some(LIBRARY).into_iter().chain(sources.iter().map(String::as_bytes))
    {
        let mut parser = Parser::new(source, budget);
        while !calculator.is_halted
            && let Some(statement) = parser.next()
        {
            // As in GNU's, an error ends its statement and does not change the exit status.
            if let Err(error) = statement.and_then(|statement| calculator.execute(&statement)) {
                calculator.cx.report(error)?;
            }
        }
    }
    Ok(0)
}

impl<'a> Calculator<'a, '_> {
    fn execute(&mut self, statement: &Statement<'a>) -> Result<Flow> {
        self.cx.budget.check_stack()?;
        match statement {
            _ if self.is_halted => return Ok(Flow::Return(Decimal::default())),
            Statement::Expression(expression, false) => drop(self.value(expression)?),
            Statement::Expression(expression, true) | Statement::Print(expression) => {
                let value = self.value(expression)?;
                self.write(value.text(self.output_base)?.as_bytes())?;
                self.write(if let Statement::Print(_) = statement { b"" } else { b"\n" })?;
                self.store((b"last", false), 0, value)?;
            }
            Statement::Text(text) => self.write(text)?,
            Statement::Block(statements) => {
                for statement in statements {
                    match self.execute(statement)? {
                        Flow::Onward => {}
                        flow => return Ok(flow),
                    }
                }
            }
            Statement::If(condition, branches) => {
                let branch = usize::from(self.value(condition)?.is_zero());
                return self.execute(&branches[branch]);
            }
            Statement::Loop(condition, parts) => {
                while !self.value(condition)?.is_zero() {
                    match self.execute(&parts[0])? {
                        Flow::Break => break,
                        Flow::Return(value) => return Ok(Flow::Return(value)),
                        _ => self.execute(&parts[1])?,
                    };
                }
            }
            Statement::Define(name, function) => drop(self.functions.insert(name, function.clone())),
            Statement::Return(value) => return self.value(value).map(Flow::Return),
            Statement::Break => return Ok(Flow::Break),
            Statement::Continue => return Ok(Flow::Continue),
            Statement::Halt => self.is_halted = true,
        }
        Ok(Flow::Onward)
    }

    fn value(&mut self, expression: &Expression<'a>) -> Result<Decimal> {
        self.cx.budget.check_stack()?;
        match expression {
            Expression::Number(digits) => Decimal::parse(digits, self.input_base),
            Expression::Array(name) => fail!("the array {} is not a number", show(name)),
            Expression::Get(place) => {
                self.index(place).map(|index| self.load((place.0, place.1.is_some()), index))
            }
            Expression::Assign { place, operator, value, gives_old } => {
                let (name, index) = ((place.0, place.1.is_some()), self.index(place)?);
                let (value, old) = (self.value(value)?, self.load(name, index));
                let new = if *operator == b'=' { value } else { old.apply(*operator, &value, self.scale)? };
                self.store(name, index, new.clone()).map(|()| if *gives_old { old } else { new })
            }
            Expression::Chain(first, rest) => {
                rest.iter().try_fold(self.value(first)?, |left, (operator, right)| {
                    let _lease = (left.memory_usage() > 256)
                        .then(|| self.cx.budget.reserve(left.memory_usage()))
                        .transpose()?;
                    let holds = match *operator {
                        "||" => !left.is_zero() || !self.value(right)?.is_zero(),
                        "&&" => !left.is_zero() && !self.value(right)?.is_zero(),
                        "+" | "-" | "*" | "/" | "%" | "^" => {
                            return left.apply(operator.as_bytes()[0], &self.value(right)?, self.scale);
                        }
                        "!=" => left.compare(&self.value(right)?)?.is_ne(),
                        _ => operator.contains(
                            ['<', '=', '>'][(left.compare(&self.value(right)?)? as i8 + 1) as usize],
                        ),
                    };
                    Ok(usize::from(holds).into())
                })
            }
            Expression::Call(name, arguments) => match (*name, &arguments[..]) {
                (b"sqrt", [operand]) => self.value(operand)?.sqrt(self.scale),
                (b"length", [operand]) => Ok(self.value(operand)?.length().into()),
                (b"scale", [operand]) => Ok(self.value(operand)?.scale.into()),
                _ => self.call(name, arguments),
            },
        }
    }

    fn call(&mut self, name: &[u8], arguments: &[Expression<'a>]) -> Result<Decimal> {
        let Some(function) = self.functions.get(name).cloned() else {
            fail!("Function {} not defined.", show(name))
        };
        if arguments.len() != function.parameters {
            fail!("Parameter number mismatch in a call of {}", show(name));
        }
        let mut locals = vec![Elements::default(); function.locals.len()];
        for (local, argument) in locals.iter_mut().zip(arguments) {
            *local = match argument {
                Expression::Array(name) => self.variables.get(&(*name, true)).cloned().unwrap_or_default(),
                _ => [(0, self.value(argument)?)].into_iter().collect(),
            };
            self.lease.grow(size(local))?;
        }
        let _lease = self.cx.budget.reserve(256 * locals.len())?;
        for (name, local) in function.locals.iter().zip(&mut locals) {
            std::mem::swap(self.variables.entry(*name).or_default(), local);
        }
        let flow = self.execute(&function.body);
        for (name, outer) in function.locals.iter().zip(locals).rev() {
            self.lease.shrink(size(&replace(self.variables.entry(*name).or_default(), outer)));
        }
        Ok(if let Flow::Return(value) = flow? { value } else { Decimal::default() })
    }

    fn index(&mut self, (name, index): &Place<'a>) -> Result<i64> {
        match index.as_ref().map_or(Ok(0), |index| self.value(index)?.integer())? {
            ..0 => fail!("Array {} subscript out of bounds.", show(name)),
            index => Ok(index),
        }
    }

    fn load(&self, name: (&'a [u8], bool), index: i64) -> Decimal {
        match name {
            (b"scale", false) => self.scale.into(),
            (b"ibase", false) => (self.input_base as usize).into(),
            (b"obase", false) => (self.output_base as usize).into(),
            _ => self.variables.get(&name).and_then(|it| it.get(&index)).cloned().unwrap_or_default(),
        }
    }

    fn store(&mut self, name: (&'a [u8], bool), index: i64, value: Decimal) -> Result<()> {
        let within = |least: usize, most: usize| match usize::try_from(value.integer()?) {
            Ok(number) if (least..=most).contains(&number) => Result::<usize>::Ok(number),
            _ => fail!("{} must be from {least} to {most}", show(name.0)),
        };
        match name {
            (b"scale", false) => self.scale = within(0, MAX_DIGITS)?,
            (b"ibase", false) => self.input_base = within(2, 36)? as u32,
            (b"obase", false) => self.output_base = within(2, 256)? as u32,
            _ => {
                self.lease.grow(value.memory_usage())?;
                let old = self.variables.entry(name).or_default().insert(index, value);
                self.lease.shrink(old.map_or(0, |old| old.memory_usage()));
            }
        }
        Ok(())
    }

    fn write(&mut self, text: &[u8]) -> Result<()> {
        for &byte in text.iter().filter(|_| !self.is_halted) {
            if byte != b'\n' && self.column + 2 == self.line_length {
                self.cx.out.write(b"\\\n")?;
                self.column = 0;
            }
            self.column = if byte == b'\n' { 0 } else { self.column + 1 };
            self.cx.out.byte(byte)?;
        }
        Ok(())
    }
}

fn size(elements: &Elements) -> usize {
    elements.values().map(Decimal::memory_usage).sum()
}
