//! Visiting everything in a tree.

use crate::{
    Argument, Arithmetic, Assignment, Command, CommandKind, Condition, Operator, Part, Statement, Subscript,
    Value, Word,
};

/// What [`walk`] reports.
#[derive(Debug, Clone, Copy)]
pub enum Node<'a> {
    Command(&'a Command),
    Word(&'a Word),
    Part(&'a Part),
}

/// Reports every command, word and part, each before those inside it: in substitutions, function bodies,
/// subscripts and here-documents too.
pub fn walk<'a>(list: &'a [Statement], visit: &mut dyn FnMut(Node<'a>)) {
    Walker(visit).list(list);
}

struct Walker<'a, 'v>(&'v mut dyn FnMut(Node<'a>));

impl<'a> Walker<'a, '_> {
    fn list(&mut self, list: &'a [Statement]) {
        for Statement { first, rest, .. } in list {
            let pipelines = [first].into_iter().chain(rest.iter().map(|(_, pipeline)| pipeline));
            pipelines.flat_map(|pipeline| &pipeline.commands).for_each(|command| self.command(command));
        }
    }

    fn command(&mut self, command: &'a Command) {
        (self.0)(Node::Command(command));
        match &command.kind {
            CommandKind::Simple { assignments, arguments } => {
                assignments.iter().for_each(|assignment| self.assignment(assignment));
                for argument in arguments {
                    match argument {
                        Argument::Word(word) => self.words([word]),
                        Argument::Assignment(assignment) => self.assignment(assignment),
                    }
                }
            }
            CommandKind::Group(body) | CommandKind::Subshell(body) => self.list(body),
            CommandKind::If { branches, otherwise } => {
                branches
                    .iter()
                    .flat_map(|(condition, body)| [condition, body])
                    .for_each(|list| self.list(list));
                self.list(otherwise);
            }
            CommandKind::While { condition, body, .. } => {
                self.list(condition);
                self.list(body);
            }
            CommandKind::For { words, body, .. } => {
                self.words(words.iter().flatten());
                self.list(body);
            }
            CommandKind::ArithmeticFor { clauses, body } => {
                self.words(clauses.iter().flatten().map(|clause| &clause.text));
                self.list(body);
            }
            CommandKind::Case { subject, arms } => {
                self.words([subject]);
                for arm in arms {
                    self.words(&arm.patterns);
                    self.list(&arm.body);
                }
            }
            CommandKind::Arithmetic(expression) => self.words([&expression.text]),
            CommandKind::Condition(condition) => self.condition(condition),
            CommandKind::Function { body, .. } => self.command(body),
            CommandKind::Coprocess { name, body } => {
                self.words(name);
                self.command(body);
            }
        }
        self.words(command.redirects.iter().map(|redirect| redirect.target.word()));
    }

    fn assignment(&mut self, assignment: &'a Assignment) {
        self.expression(assignment.subscript.as_deref());
        match &assignment.value {
            Value::Scalar(word) => self.words([word]),
            Value::Array(elements) => {
                for element in elements {
                    self.expression(element.subscript.as_deref());
                    self.words([&element.value]);
                }
            }
        }
    }

    fn condition(&mut self, condition: &'a Condition) {
        match condition {
            Condition::Unary(_, word) => self.words([word]),
            Condition::Binary(left, _, right) => self.words([left, right]),
            Condition::Not(inner) => self.condition(inner),
            Condition::All(inner) | Condition::Any(inner) => {
                inner.iter().for_each(|inner| self.condition(inner))
            }
        }
    }

    fn expression(&mut self, expression: Option<&'a Arithmetic>) {
        self.words(expression.map(|expression| &expression.text));
    }

    fn words(&mut self, words: impl IntoIterator<Item = &'a Word>) {
        for word in words {
            (self.0)(Node::Word(word));
            self.parts(&word.parts);
        }
    }

    fn parts(&mut self, parts: &'a [Part]) {
        for part in parts {
            (self.0)(Node::Part(part));
            match part {
                Part::DoubleQuoted(inner) => self.parts(inner),
                Part::Alternatives(choices) => choices.iter().for_each(|choice| self.parts(choice)),
                Part::Command(list) | Part::ProcessOutput(list) | Part::ProcessInput(list) => self.list(list),
                Part::Arithmetic(expression) => self.words([&expression.text]),
                Part::Parameter(parameter) => {
                    if let Some(Subscript::Index(index)) = &parameter.subscript {
                        self.words([&index.text]);
                    }
                    parameter.operator.iter().for_each(|operator| self.operator(operator));
                }
                Part::Literal(_)
                | Part::Quoted(_)
                | Part::Tilde(_)
                | Part::Sequence(_)
                | Part::Invalid(_) => {}
            }
        }
    }

    fn operator(&mut self, operator: &'a Operator) {
        match operator {
            Operator::Fallback { word, .. } => self.words([word]),
            Operator::RemovePrefix { pattern, .. }
            | Operator::RemoveSuffix { pattern, .. }
            | Operator::Case { pattern, .. } => self.words([pattern]),
            Operator::Replace { pattern, replacement, .. } => self.words([pattern, replacement]),
            Operator::Slice { offset, length } => {
                self.words([&offset.text]);
                self.expression(length.as_deref());
            }
            Operator::Length | Operator::Keys | Operator::Names { .. } | Operator::Transform(_) => {}
        }
    }
}
