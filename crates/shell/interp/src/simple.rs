//! Simple commands and functions.

use std::mem::{replace, take};
use std::sync::{Arc, OnceLock};

use strands_shell_kit::text::show;
use strands_shell_kit::{Bytes, Lease, fail};
use strands_shell_syntax::{Argument, Assignment, Command, HereDocument, Value};

use crate::assign::Item;
use crate::builtins::{self, Builtin};
use crate::expand::Fields;
use crate::flow::{Flow, Outcome};
use crate::settings::{Setting, Settings};
use crate::signals::Trap;
use crate::variables::{self, Arguments, Attributes};
use crate::{Interpreter, quote};

/// The elements of each `name=(…)` among a declaration's arguments, with its position. The argument itself
/// is just `name=`.
pub(crate) type Arrays = Vec<(usize, Vec<Item>)>;

#[derive(Debug, Clone)]
pub(crate) struct Function {
    pub(crate) body: Arc<Command>,
    /// The here-documents that follow the body's own text.
    documents: Bytes,
    /// The file that defined it.
    source: Bytes,
    pub(crate) exported: bool,
    pub(crate) readonly: bool,
    _lease: Arc<Lease>,
}

/// A call of a function, or of `source`.
#[derive(Debug)]
pub(crate) struct Frame {
    pub(crate) name: Bytes,
    pub(crate) source: Bytes,
    /// Of the call.
    pub(crate) line: u32,
    pub(crate) caller: Option<Arc<Frame>>,
    /// False for the frame of a whole script.
    pub(crate) returns: bool,
    /// The `set` options to go back to, after `local -`.
    pub(crate) settings: OnceLock<Settings>,
}

impl Function {
    /// Text that would define it again.
    pub(crate) fn definition(&self, name: &[u8]) -> Vec<u8> {
        [name, b" () \n", &self.body.source, &self.documents].concat()
    }
}

impl Interpreter {
    pub(crate) fn run_simple(
        &mut self,
        command: &Command,
        assignments: &[Assignment],
        arguments: &[Argument],
    ) -> Outcome {
        self.announce(command)?;
        self.substitution_status = None;
        let (mut fields, mut arrays) = (Fields::split(), Arrays::new());
        fields.done.reserve_exact(arguments.len());
        for argument in arguments {
            match argument {
                Argument::Word(word) => self.expand_word(word, &mut fields)?,
                Argument::Assignment(assignment) => {
                    self.expand_declaration(assignment, &mut fields, &mut arrays)?
                }
            }
        }
        if fields.done.is_empty() {
            assignments.iter().try_for_each(|assignment| self.assign(assignment))?;
            self.last_argument = Bytes::new();
            return Ok(if self.redirect(&command.redirects)? {
                self.substitution_status.unwrap_or(0)
            } else {
                1
            });
        }
        if assignments.is_empty() {
            return self.run_expanded(command, take(&mut fields.done), arrays);
        }
        self.variables.enter(false);
        let bound = assignments.iter().try_for_each(|assignment| self.bind_temporary(assignment));
        let outcome = bound.and_then(|()| self.run_expanded(command, take(&mut fields.done), arrays));
        self.variables.leave();
        outcome
    }

    /// Runs a builtin or a program, but no function.
    pub(crate) fn run_unshadowed(&mut self, argv: &[Vec<u8>], arrays: Arrays) -> Outcome {
        let outcome = match builtins::find(&argv[0]) {
            Some(Builtin::Plain(run)) => run(self, &argv[1..]),
            Some(Builtin::Declaration(kind)) => builtins::declare(self, kind, &argv[1..], arrays),
            None => return self.run_program(argv),
        };
        outcome.or_else(|flow| self.reported(&show(&argv[0]), Err(flow)))
    }

    pub(crate) fn define_function(
        &mut self,
        name: &Bytes,
        body: &Arc<Command>,
        documents: &[(Bytes, HereDocument)],
    ) -> Outcome {
        let old = self.functions.get(name);
        if name.iter().any(|byte| b"$`'\"\\".contains(byte)) {
            fail!("`{}': not a valid identifier", show(name));
        }
        if old.is_some_and(|old| old.readonly) {
            fail!("{}: readonly function", show(name));
        }
        let lines = documents.iter().flat_map(|(end, document)| [&b"\n"[..], &document.body().source, end]);
        let documents = self.budget.hold(lines.collect::<Vec<_>>().concat())?;
        // A tree takes some tens of bytes for each byte of source.
        let lease = self.budget.reserve(1024 + 64 * body.source.len() + name.len())?;
        let source = self.frame.as_ref().map_or_else(|| self.name.clone(), |frame| frame.source.clone());
        let exported = old.is_some_and(|old| old.exported) || self.is(Setting::AllExport);
        let function = Function {
            body: body.clone(),
            documents,
            source,
            exported,
            readonly: false,
            _lease: lease.into(),
        };
        Arc::make_mut(&mut self.functions).insert(name.clone(), function);
        Ok(0)
    }

    /// Runs a function's body or a sourced file: something that `return` ends.
    pub(crate) fn in_frame(
        &mut self,
        name: Bytes,
        source: Bytes,
        run: impl FnOnce(&mut Self) -> Outcome,
    ) -> Outcome {
        let (line, caller) = (self.line, self.frame.clone());
        let outer = self.frame.replace(Arc::new(Frame {
            name,
            source,
            line,
            caller,
            returns: true,
            settings: OnceLock::new(),
        }));
        let outcome = match self.deeper(run) {
            Ok(status) | Err(Flow::Return(status)) => self.run_trap(Trap::RETURN).map(|()| status),
            outcome => outcome,
        };
        if let Some(&settings) = self.frame.as_ref().and_then(|frame| frame.settings.get()) {
            self.settings.take_set_options(settings);
        }
        (self.frame, self.line) = (outer, line);
        outcome
    }

    fn run_expanded(&mut self, command: &Command, mut argv: Vec<Vec<u8>>, arrays: Arrays) -> Outcome {
        self.trace(|| {
            argv.iter().map(|argument| quote::if_needed(argument)).collect::<Vec<_>>().join(&b' ')
        })?;
        let mark = self.descriptors.mark();
        if !command.redirects.is_empty() && !self.redirect(&command.redirects)? {
            return Ok(1);
        }
        if let Some((name, function)) = self.functions.get_key_value(&argv[0][..]) {
            let (name, body, source) = (name.clone(), function.body.clone(), function.source.clone());
            let last = self.share(argv[argv.len() - 1].clone())?;
            argv.remove(0);
            let outcome = self.call(name, &body, source, argv);
            self.last_argument = last;
            return outcome;
        }
        if matches!(&argv[..], [only] if only == b"exec")
            || matches!(&argv[..], [a, b] if a == b"command" && b == b"exec")
        {
            self.descriptors.keep(mark);
        }
        let outcome = self.run_unshadowed(&argv, arrays);
        self.last_argument = self.share(argv.pop().unwrap_or_default())?;
        outcome
    }

    /// Bytes that subshells share, charged for if they are many.
    fn share(&self, bytes: Vec<u8>) -> Outcome<Bytes> {
        Ok(match self.retain(bytes.len())? {
            Some(lease) => lease.attach(bytes),
            None => bytes.into(),
        })
    }

    fn call(&mut self, name: Bytes, body: &Command, source: Bytes, arguments: Vec<Vec<u8>>) -> Outcome {
        let limit = self.value(b"FUNCNEST").and_then(|limit| strands_shell_kit::text::parse::<usize>(&limit));
        if let Some(limit @ 1..) = limit
            && self.frames().filter(|frame| frame.returns).count() >= limit
        {
            fail!("{}: maximum function nesting level exceeded ({limit})", show(&name));
        }
        let arguments = replace(&mut self.arguments, Arguments::new(arguments, &self.budget)?);
        let (loops, hidden) = (take(&mut self.loops), self.hide_traps_from_function());
        self.variables.enter(true);
        let outcome = self.in_frame(name, source, |shell| shell.run_command(body));
        self.variables.leave();
        self.restore_traps(hidden);
        (self.arguments, self.loops) = (arguments, loops);
        outcome
    }

    /// The `name=value` of `name=value command`.
    fn bind_temporary(&mut self, assignment: &Assignment) -> Outcome<()> {
        let mut value = match &assignment.value {
            Value::Scalar(word) => self.expand_text(word)?,
            Value::Array(_) => {
                assignment.source.splitn(2, |&byte| byte == b'=').last().unwrap_or_default().to_vec()
            }
        };
        self.trace_assignment(assignment, &value)?;
        let name = self.follow(&assignment.name)?;
        if assignment.subscript.is_some() {
            return self.warn(format_args!("`{}': not a valid identifier", show(&assignment.source)));
        }
        if let Err(error) = self.check_writable(&name) {
            return self.warn(error);
        }
        if assignment.append {
            value.splice(..0, self.get(&name).unwrap_or_default());
        }
        let variable = self.variables.bind(&name);
        (variable.value, variable.attributes) = (variables::Value::Scalar(value), Attributes::EXPORTED);
        Ok(variable.settle(&self.budget)?)
    }

    fn expand_declaration(
        &mut self,
        assignment: &Assignment,
        fields: &mut Fields,
        arrays: &mut Arrays,
    ) -> Outcome<()> {
        let Assignment { name, subscript, append, value, source } = assignment;
        let mut prefix = name.to_vec();
        if let Some(subscript) = subscript {
            prefix.extend([b"[", &subscript.text.source[..], b"]"].concat());
        }
        prefix.extend(if *append { &b"+="[..] } else { b"=" });
        match value {
            Value::Scalar(word) => return self.expand_declared(&prefix, word, fields),
            Value::Array(_) if fields.done.first().is_some_and(|it| it == b"eval" || it == b"let") => {
                prefix = source.to_vec()
            }
            Value::Array(elements) => {
                let associative =
                    fields.done.iter().any(|flag| flag.starts_with(b"-") && flag.contains(&b'A'));
                let items = self.expand_items(elements, associative)?;
                fields.charge(items.iter().map(Item::size).sum(), &self.budget)?;
                arrays.push((fields.done.len().saturating_sub(1), items));
            }
        }
        Ok(fields.push(prefix, &self.budget)?)
    }
}
