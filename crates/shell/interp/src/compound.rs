//! Compound commands.

use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{Bytes, Error};
use strands_shell_syntax::{Arithmetic, CaseArm, CaseEnd, Command, CommandKind, Statement, Word};

use crate::Interpreter;
use crate::assign::check_name;
use crate::flow::{Flow, Outcome};
use crate::settings::Setting;
use crate::variables::{Arguments, Attributes, Value};

/// Whether a loop has another round, or else the status that it ends with, if that is not its body's.
type Round = Outcome<Result<(), Option<i32>>>;

impl Interpreter {
    pub(crate) fn run_compound(&mut self, command: &Command) -> Outcome {
        match &command.kind {
            CommandKind::Simple { .. } => self.run_command(command),
            CommandKind::Group(body) => self.run_list(body),
            CommandKind::Subshell(body) => {
                self.note_command(command);
                Ok(self.subshell().live(|shell| shell.run_list(body))?)
            }
            CommandKind::If { branches, otherwise } => {
                for (condition, body) in branches {
                    if self.tested(|shell| shell.run_list(condition))? == 0 {
                        return self.run_list(body);
                    }
                }
                self.run_list(otherwise)
            }
            CommandKind::While { until, condition, body } => self.repeat(body, |shell| {
                let holds = shell.tested(|shell| shell.run_list(condition))? == 0;
                Ok(if holds == *until { Err(None) } else { Ok(()) })
            }),
            CommandKind::For { select, name, words, body } => {
                self.run_for(command, *select, name, words.as_deref(), body)
            }
            CommandKind::ArithmeticFor { clauses, body } => {
                let ([start, test, step], mut first) = (&**clauses, true);
                self.repeat(body, |shell| {
                    let before = if std::mem::take(&mut first) { start } else { step };
                    if before.as_ref().map(|clause| shell.run_arithmetic(clause)).transpose()? == Some(None) {
                        return Ok(Err(Some(1)));
                    }
                    Ok(match test.as_ref().map_or(Ok(Some(1)), |test| shell.run_arithmetic(test))? {
                        Some(0) => Err(None),
                        Some(_) => Ok(()),
                        None => Err(Some(1)),
                    })
                })
            }
            CommandKind::Case { subject, arms } => {
                self.announce(command)?;
                self.run_case(subject, arms)
            }
            CommandKind::Arithmetic(arithmetic) => {
                self.announce(command)?;
                Ok(i32::from(self.run_arithmetic(arithmetic)?.unwrap_or(0) == 0))
            }
            CommandKind::Condition(condition) => {
                self.announce(command)?;
                self.trace(|| command.source.to_vec())?;
                self.run_condition(condition)
            }
            CommandKind::Function { name, body, documents } => {
                let defined = self.define_function(name, body, documents);
                self.reported("", defined)
            }
            CommandKind::Coprocess { name, body } => self.start_coprocess(name.as_ref(), body),
        }
    }

    /// `None` after an error, which is printed.
    fn run_arithmetic(&mut self, arithmetic: &Arithmetic) -> Outcome<Option<i64>> {
        self.trace(|| [b"(( ", &arithmetic.text.source[..], b" ))"].concat())?;
        self.evaluate(arithmetic).map(Some).or_else(|flow| self.reported("((", Err(flow)).map(|_| None))
    }

    fn repeat(&mut self, body: &[Statement], mut next: impl FnMut(&mut Self) -> Round) -> Outcome {
        let mut status = 0;
        self.loops += 1;
        let outcome = loop {
            let ran = match self.budget.check().map_err(Flow::from).and_then(|()| next(self)) {
                Ok(Ok(())) if !self.is(Setting::NoExec) => self.run_list(body),
                Ok(ending) => break Ok(ending.err().flatten().unwrap_or(status)),
                Err(flow) => Err(flow),
            };
            status = match ran {
                Ok(status) => status,
                Err(Flow::Continue(1)) => self.status,
                Err(Flow::Break(1)) => break Ok(self.status),
                Err(Flow::Continue(more)) => break Err(Flow::Continue(more - 1)),
                Err(Flow::Break(more)) => break Err(Flow::Break(more - 1)),
                Err(flow) => break Err(flow),
            };
        };
        self.loops -= 1;
        outcome
    }

    fn run_for(
        &mut self,
        command: &Command,
        select: bool,
        name: &Bytes,
        words: Option<&[Word]>,
        body: &[Statement],
    ) -> Outcome {
        if let Err(error) = check_name(name) {
            return self.reported("", Err(error.into()));
        }
        let values = match words {
            Some(words) => {
                let fields = self.expand_words(words)?.done;
                Arguments::new(fields, &self.budget)?
            }
            None => self.arguments.clone(),
        };
        let (mut rest, mut show_menu) = (values.all().iter(), true);
        self.repeat(body, |shell| {
            let value = match select {
                true if !values.all().is_empty() => shell.choose(values.all(), &mut show_menu)?,
                _ => rest.next().cloned(),
            };
            let Some(value) = value else { return Ok(Err(select.then_some(1))) };
            shell.line = command.line;
            shell.announce(command)?;
            // The loop's own variable is pointed elsewhere if it is a nameref, rather than followed.
            let set = match shell.variables.get(name).is_some_and(|it| it.has(Attributes::NAMEREF)) {
                true => shell.check_referent(name, &value).and_then(|()| {
                    let variable = shell.variables.entry(name);
                    variable.value = Value::Scalar(value);
                    Ok(variable.settle(&shell.budget)?)
                }),
                false => shell.set(name, value),
            };
            Ok(if shell.reported("", set.map(|()| 0))? == 0 { Ok(()) } else { Err(Some(1)) })
        })
    }

    /// One round of `select`. `None` at the end of the input.
    fn choose(&mut self, choices: &[Vec<u8>], show_menu: &mut bool) -> Outcome<Option<Vec<u8>>> {
        loop {
            for (number, choice) in (1..).zip(choices).filter(|_| *show_menu) {
                self.print_error(format!("{number}) {}\n", show(choice)).as_bytes())?;
            }
            self.print_error(&self.get(b"PS3").unwrap_or(b"#? ".into()))?;
            if crate::builtins::read(self, &[])? != 0 {
                return self.print(b"\n").map(|()| None);
            }
            let reply = self.get(b"REPLY").ok_or_else(|| Error::new("REPLY is not set"))?;
            *show_menu = reply.is_empty();
            if !reply.is_empty() {
                let chosen =
                    parse::<usize>(reply.trim_ascii()).and_then(|number| choices.get(number.checked_sub(1)?));
                return Ok(Some(chosen.cloned().unwrap_or_default()));
            }
        }
    }

    fn run_case(&mut self, subject: &Word, arms: &[CaseArm]) -> Outcome {
        self.trace(|| [b"case ", &subject.source[..], b" in"].concat())?;
        let subject = self.expand_text(subject)?;
        let _held = self.retain(subject.len())?;
        let (mut status, mut falling) = (0, false);
        for CaseArm { patterns, body, end } in arms {
            let (flags, mut matched) = (self.settings.glob_flags(Some(Setting::NoCaseMatch)), falling);
            for pattern in patterns {
                matched = matched || self.matches(&subject, pattern, flags)?;
            }
            if matched {
                status = self.run_list(body)?;
                if *end == CaseEnd::Stop {
                    break;
                }
                falling = *end == CaseEnd::FallThrough;
            }
        }
        Ok(status)
    }
}
