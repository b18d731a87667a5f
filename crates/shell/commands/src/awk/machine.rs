//! The state of a running program, and its statements.

use foldhash::HashMap;
use strands_shell_kit::regex::{Flags, Regex, Syntax};
use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{Context, Error, Options, Result, fail};

use super::io::{Input, Streams};
use super::lexer::decode;
use super::record::{Record, Splitter};
use super::tree::{Expression, Place, Program, Statement, slot};
use super::value::{Array, Key, Value};
use crate::heap::{Charge, Meter, Text};
use crate::locale::Locale;

pub(super) struct Machine<'a, 'cx> {
    pub(super) cx: &'a mut Context<'cx>,
    pub(super) program: &'a Program,
    pub(super) meter: Meter<'cx>,
    pub(super) globals: Vec<Value>,
    pub(super) locals: Vec<Value>,
    /// Where the locals of the running function begin.
    pub(super) frame: usize,
    pub(super) locals_charge: Charge,
    pub(super) record: Record,
    pub(super) input: Input,
    pub(super) streams: Streams,
    pub(super) ranges: Vec<bool>,
    pub(super) ignore_case: bool,
    pub(super) is_csv: bool,
    pub(super) returned: Value,
    pub(super) random: (fastrand::Rng, f64),
    regexes: HashMap<Text, (Regex, Charge)>,
    /// Buffers to use again.
    spare: Vec<Vec<u8>>,
    status: i32,
}

/// What ends more than a statement. It is small, since every step returns one.
pub(super) enum Stop {
    Next,
    NextFile,
    Exit,
    Failed(Box<Error>),
}

pub(super) type Step<T> = Result<T, Stop>;

#[derive(PartialEq)]
pub(super) enum Flow {
    Onward,
    Break,
    Continue,
    Return,
}

impl From<Error> for Stop {
    #[cold]
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) fn run(cx: &mut Context, program: &Program, options: &Options) -> Result<i32> {
    let mut machine = Machine {
        program,
        meter: Meter::new(cx.budget),
        globals: vec![Value::Unset; program.globals.len()],
        locals: Vec::new(),
        frame: 0,
        locals_charge: Charge::default(),
        record: Record::default(),
        input: Input::new(options.has("i")),
        streams: Streams::default(),
        ranges: vec![false; program.ranges],
        ignore_case: false,
        is_csv: options.has("k"),
        returned: Value::Unset,
        random: (fastrand::Rng::with_seed(0), 0.0),
        regexes: HashMap::default(),
        spare: Vec::new(),
        status: 0,
        cx,
    };
    let ended = |step: Step<()>| match step {
        Ok(()) | Err(Stop::Exit) => Ok(()),
        Err(Stop::Failed(error)) => Err(*error),
        Err(_) => fail!("`next' and `nextfile' cannot be used in BEGIN or END"),
    };
    let outcome = ended(machine.prepare(options).and_then(|()| machine.process()))
        .and_then(|()| ended(machine.block(&program.end).map(drop)));
    let closed = machine.finish(outcome.is_ok());
    outcome.and(closed).map(|()| machine.status)
}

impl Machine<'_, '_> {
    fn prepare(&mut self, options: &Options) -> Step<()> {
        for (slot, text) in [
            (slot::FS, " "),
            (slot::OFS, " "),
            (slot::ORS, "\n"),
            (slot::RS, "\n"),
            (slot::SUBSEP, "\x1c"),
            (slot::CONVFMT, "%.6g"),
            (slot::OFMT, "%.6g"),
            (slot::FPAT, "[^[:space:]]+"),
        ] {
            self.globals[slot] = Value::String(text.into());
        }
        for slot in [slot::NR, slot::FNR, slot::RSTART, slot::ARGIND] {
            self.globals[slot] = Value::Number(0.0);
        }
        self.globals[slot::RLENGTH] = Value::Number(-1.0);
        self.globals[slot::ARGC] = (options.operands.len() + 1).into();
        let arguments = self.array(&Place::Global(slot::ARGV))?;
        for (index, argument) in [&b"awk"[..]].iter().chain(&options.operands).enumerate() {
            *arguments.borrow_mut().slot(Key::Integer(index as i64)) = Value::Input((*argument).into());
        }
        if self.program.uses_environment {
            let environment = self.array(&Place::Global(slot::ENVIRON))?;
            for (name, value) in self.cx.process.environment() {
                *environment.borrow_mut().slot(Key::new(name.into())) = Value::Input(value.into());
            }
        }
        if self.is_csv {
            self.record.splitter = Splitter::Csv;
        }
        for flag in &options.flags {
            let value = flag.value.unwrap_or_default();
            match flag.name {
                "F" => self.set_global(slot::FS, Value::String(decode(value).into()))?,
                "v" if !self.assign_argument(value)? => {
                    fail!("`{}' argument to `-v' not in `var=value' form", show(value))
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Carries out `NAME=VALUE`, and tells whether the argument is that.
    pub(super) fn assign_argument(&mut self, argument: &[u8]) -> Step<bool> {
        let length = argument.iter().take_while(|it| it.is_ascii_alphanumeric() || **it == b'_').count();
        let (name @ [b'A'..=b'z', ..], [b'=', value @ ..]) = argument.split_at(length) else {
            return Ok(false);
        };
        if let Some(slot) = self.program.globals.iter().position(|global| global.as_bytes() == name) {
            self.set_global(slot, Value::Input(decode(value).into()))?;
        }
        Ok(true)
    }

    fn process(&mut self) -> Step<()> {
        let program = self.program;
        self.block(&program.begin)?;
        let mut text = Vec::new();
        while program.reads_input && self.next_record(&mut text)? {
            self.record.replace(&mut text);
            self.meter.check()?;
            match self.block(&program.rules) {
                Ok(_) | Err(Stop::Next) => {}
                Err(Stop::NextFile) => self.end_file()?,
                Err(stop) => return Err(stop),
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn block(&mut self, statements: &[Statement]) -> Step<Flow> {
        for statement in statements {
            let flow = self.execute(statement)?;
            if flow != Flow::Onward {
                return Ok(flow);
            }
        }
        Ok(Flow::Onward)
    }

    fn execute(&mut self, statement: &Statement) -> Step<Flow> {
        match statement {
            Statement::Expression(expression @ Expression::Update { .. }) => drop(self.number(expression)?),
            Statement::Expression(expression) => drop(self.value(expression)?),
            Statement::Print { formatted, arguments, target } => {
                self.print(*formatted, arguments, target.as_ref())?
            }
            Statement::Block(statements) => return self.block(statements),
            Statement::If(branches, otherwise) => {
                for (condition, branch) in branches {
                    if self.truth(condition)? {
                        return self.execute(branch);
                    }
                }
                return otherwise.as_ref().map_or(Ok(Flow::Onward), |branch| self.execute(branch));
            }
            Statement::Loop { tests_first, condition, step, body } => {
                let mut tests = *tests_first;
                while !tests || condition.as_ref().map_or(Ok(true), |condition| self.truth(condition))? {
                    match self.execute(body)? {
                        Flow::Break => break,
                        Flow::Return => return Ok(Flow::Return),
                        _ => tests = true,
                    }
                    if let Some(step) = step {
                        self.number(step)?;
                    }
                    self.meter.check()?;
                }
            }
            Statement::ForIn(variable, array, body) => return self.for_in(variable, array, body),
            Statement::Switch(subject, cases) => return self.switch(subject, cases),
            Statement::Delete(Place::Element(array, subscripts)) => {
                let key = self.key(subscripts)?;
                self.array(array)?.borrow_mut().entries.swap_remove(&key);
            }
            Statement::Delete(array) => self.array(array)?.borrow_mut().entries.clear(),
            Statement::Break => return Ok(Flow::Break),
            Statement::Continue => return Ok(Flow::Continue),
            Statement::Next => return Err(Stop::Next),
            Statement::NextFile => return Err(Stop::NextFile),
            Statement::Exit(status) => {
                if let Some(status) = status {
                    self.status = self.number(status)? as i32 & 0xff;
                }
                return Err(Stop::Exit);
            }
            Statement::Return(value) => {
                self.returned = value.as_ref().map_or(Ok(Value::Unset), |value| self.value(value))?;
                return Ok(Flow::Return);
            }
        }
        Ok(Flow::Onward)
    }

    #[inline(never)]
    fn for_in(&mut self, variable: &Place, array: &Place, body: &Statement) -> Step<Flow> {
        let array = self.array(array)?;
        let order = match &self.globals[slot::PROCINFO] {
            Value::Array(settings) => settings.borrow().entries.get(&Key::new("sorted_in".into())).cloned(),
            _ => None,
        };
        let entries = self.sorted(&array, order.unwrap_or_default().bytes())?;
        let _charge = Charge::new(size_of_val(&entries[..]));
        for (key, _) in entries {
            self.assign(variable, key.into_value())?;
            match self.execute(body)? {
                Flow::Break => break,
                Flow::Return => return Ok(Flow::Return),
                _ => self.meter.check()?,
            }
        }
        Ok(Flow::Onward)
    }

    /// The entries in one of gawk's named orders, or by a function. Without either, integers rise, and
    /// other keys are in the order of their making.
    pub(super) fn sorted(&mut self, array: &Array, order: &[u8]) -> Step<Vec<(Key, Value)>> {
        self.meter.fits(array.borrow().entries.len() * 2 * size_of::<(Key, Value)>())?;
        let mut entries: Vec<_> =
            array.borrow().entries.iter().map(|it| (it.0.clone(), it.1.clone())).collect();
        let format = &self.globals[slot::CONVFMT];
        let by_key = |a: &(Key, Value), b: &(Key, Value)| a.0.text().cmp(&b.0.text());
        let text = |it: &(Key, Value)| it.1.clone().into_text(format);
        let index = |it: &(Key, Value)| it.0.clone().into_value().number();
        match order.strip_suffix(b"_asc").or(order.strip_suffix(b"_desc")).unwrap_or(order) {
            b"" | b"@unsorted" => {
                entries.sort_by_key(|it| if let Key::Integer(it) = it.0 { it } else { i64::MAX });
            }
            b"@ind_str" => entries.sort_by(by_key),
            b"@ind_num" => entries.sort_by(|a, b| index(a).total_cmp(&index(b)).then_with(|| by_key(a, b))),
            b"@val_str" => entries.sort_by(|a, b| text(a).cmp(&text(b)).then_with(|| by_key(a, b))),
            b"@val_num" => entries.sort_by(|a, b| {
                let order = a.1.number().total_cmp(&b.1.number());
                order.then_with(|| a.1.bytes().cmp(b.1.bytes())).then_with(|| by_key(a, b))
            }),
            b"@val_type" => entries.sort_by(|a, b| a.1.sort_order(&b.1).then_with(|| by_key(a, b))),
            _ => {
                let function = self.program.functions.iter().position(|it| it.name.as_bytes() == order);
                let Some(function) = function else {
                    fail!("sort comparison function `{}' is not defined", show(order))
                };
                return crate::merge_sort::merge_sort(entries, &mut |a, b| {
                    let frame = self.locals.len();
                    self.locals.extend([
                        a.0.clone().into_value(),
                        a.1.clone(),
                        b.0.clone().into_value(),
                        b.1.clone(),
                    ]);
                    Ok(self.enter(function, frame)?.number() > 0.0)
                });
            }
        }
        if order.ends_with(b"_desc") {
            entries.reverse();
        }
        Ok(entries)
    }

    #[inline(never)]
    fn switch(&mut self, subject: &Expression, cases: &[(Option<Expression>, Vec<Statement>)]) -> Step<Flow> {
        let (subject, mut first) = (self.value(subject)?, cases.iter().position(|case| case.0.is_none()));
        for (index, case) in cases.iter().enumerate() {
            let matches = match &case.0 {
                None => false,
                Some(regex @ Expression::Regex(_)) => {
                    self.regex(regex)?.is_match(&self.to_text(subject.clone()))?
                }
                Some(constant) => {
                    let constant = self.value(constant)?;
                    self.compare(subject.clone(), constant) == 2
                }
            };
            if matches {
                first = Some(index);
                break;
            }
        }
        for (_, statements) in &cases[first.unwrap_or(cases.len())..] {
            match self.block(statements)? {
                Flow::Onward => {}
                Flow::Break => break,
                flow => return Ok(flow),
            }
        }
        Ok(Flow::Onward)
    }

    /// Assigns to a variable, with the effect that a special one has.
    pub(super) fn set_global(&mut self, slot: usize, value: Value) -> Step<()> {
        if let Value::Array(_) = self.globals[slot] {
            fail!("attempt to use array `{}' in a scalar context", self.program.globals[slot]);
        }
        match slot {
            slot::NF if value.number() < 0.0 => fail!("NF set to negative value"),
            slot::NF => {
                let count = value.number() as usize;
                self.record.fields_mut(count, &self.meter)?.truncate(count);
            }
            slot::OFS => drop(self.line()?),
            slot::IGNORECASE => {
                self.ignore_case = value.is_true();
                self.regexes.clear();
            }
            _ => {}
        }
        self.globals[slot] = value;
        if matches!(slot, slot::FS | slot::RS | slot::FPAT | slot::FIELDWIDTHS) {
            self.reconfigure(slot)?;
        }
        Ok(())
    }

    fn reconfigure(&mut self, slot: usize) -> Step<()> {
        let text = self.to_text(self.globals[slot].clone());
        if slot == slot::RS {
            self.input.separator = self.record_separator(&text)?;
        }
        let by_separator = matches!(self.record.splitter, Splitter::Byte(_) | Splitter::Separator(_));
        if self.is_csv || (slot == slot::RS && !by_separator) {
            return Ok(());
        }
        // The change is for the next record.
        self.record.count(&self.meter)?;
        self.record.splitter = match slot {
            slot::FPAT => Splitter::Content(self.compile(&text)?),
            slot::FIELDWIDTHS => {
                let width = |word: &[u8]| {
                    let mut parts = word.rsplitn(2, |&byte| byte == b':');
                    let width =
                        parts.next().and_then(|it| if it == b"*" { Some(usize::MAX) } else { parse(it) });
                    parts.next().map_or(Some(0), parse).zip(width)
                };
                let words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
                let Some(widths) = words.map(width).collect() else { fail!("invalid FIELDWIDTHS value") };
                Splitter::Widths(self.program.locale, widths)
            }
            _ => {
                let separator = self.to_text(self.globals[slot::FS].clone());
                let in_paragraphs =
                    matches!(&self.globals[slot::RS], Value::String(it) | Value::Input(it) if it.is_empty());
                match self.splitter(&separator)? {
                    Splitter::Byte(byte) if in_paragraphs => {
                        Splitter::Separator(self.compile(format!("[\\{byte:03o}\n]").as_bytes())?)
                    }
                    splitter => splitter,
                }
            }
        };
        Ok(())
    }

    pub(super) fn splitter(&mut self, separator: &[u8]) -> Step<Splitter> {
        Ok(match *separator {
            [] if self.program.locale == Locale::Bytes => Splitter::Content(self.compile(b".")?),
            [] => Splitter::Characters,
            [b' '] => Splitter::Blanks,
            [byte] => Splitter::Byte(byte),
            _ => Splitter::Separator(self.compile(separator)?),
        })
    }

    pub(super) fn compile(&mut self, source: &[u8]) -> Step<Regex> {
        if let Some((regex, _)) = self.regexes.get(source) {
            return Ok(regex.clone());
        }
        let regex = Regex::new(
            source,
            Syntax::Awk,
            Flags {
                ignore_case: self.ignore_case,
                bytes: self.program.locale == Locale::Bytes,
                ..Flags::default()
            },
        )?;
        if self.regexes.len() >= 1024 {
            self.regexes.clear();
        }
        self.regexes.insert(source.into(), (regex.clone(), Charge::new(regex.memory_usage())));
        self.meter.check()?;
        Ok(regex)
    }

    /// An empty buffer. Give it to [`Machine::recycle`] afterwards.
    #[inline]
    pub(super) fn buffer(&mut self) -> Vec<u8> {
        self.spare.pop().unwrap_or_default()
    }

    #[inline]
    pub(super) fn recycle(&mut self, mut buffer: Vec<u8>) {
        if buffer.capacity() <= 1 << 16 && self.spare.len() < 16 {
            buffer.clear();
            self.spare.push(buffer);
        }
    }

    /// The text in a buffer, which is recycled.
    #[inline]
    pub(super) fn string(&mut self, buffer: Vec<u8>) -> Step<Value> {
        self.meter.fits(buffer.len())?;
        let text = buffer[..].into();
        self.recycle(buffer);
        Ok(Value::String(text))
    }
}
