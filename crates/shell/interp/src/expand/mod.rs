//! From words to strings: braces, tildes, parameters, substitutions, splitting and file names.

mod brace;
mod fields;
mod operator;
mod parameter;
mod pathname;

pub(crate) use fields::{Fields, Purpose, Separators};
use strands_shell_kit::fail;
use strands_shell_kit::glob::{self, Glob};
use strands_shell_kit::text::parse;
use strands_shell_kit::vfs::{HOME, USER};
use strands_shell_syntax::{ErrorKind, Part, Word};

use crate::Interpreter;
use crate::flow::Outcome;
use crate::variables::decimal;

/// Where a part stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Quoting {
    Bare,
    /// In an unquoted `${name:-word}`, where even plain text is split.
    Operand,
    Double,
}

impl Interpreter {
    /// Adds the arguments that a word stands for.
    pub(crate) fn expand_word(&mut self, word: &Word, fields: &mut Fields) -> Outcome<()> {
        match &word.parts[..] {
            [Part::Literal(text)] if !fields::could_be_wild(text) || text == "[" => {
                Ok(fields.push(text.to_vec(), &self.budget)?)
            }
            [Part::Quoted(text)] => Ok(fields.push(text.to_vec(), &self.budget)?),
            parts if brace::has_braces(parts) => self.expand_braces(parts, fields),
            parts => self.expand_parts_to_fields(parts, fields),
        }
    }

    pub(crate) fn expand_words(&mut self, words: &[Word]) -> Outcome<Fields> {
        let mut fields = Fields::split();
        words.iter().try_for_each(|word| self.expand_word(word, &mut fields))?;
        Ok(fields)
    }

    /// One string, neither split nor globbed.
    pub(crate) fn expand_text(&mut self, word: &Word) -> Outcome<Vec<u8>> {
        match &word.parts[..] {
            [Part::Literal(text) | Part::Quoted(text)] => Ok(text.to_vec()),
            [Part::Arithmetic(arithmetic)] => self.evaluate(arithmetic).map(decimal),
            [Part::Command(list)] => self.substitute(list),
            parts => self.append_text(Vec::new(), parts),
        }
    }

    pub(crate) fn append_text(&mut self, text: Vec<u8>, parts: &[Part]) -> Outcome<Vec<u8>> {
        let mut fields = Fields::new(Purpose::Text, text);
        self.expand_parts(parts, Quoting::Bare, &mut fields)?;
        Ok(fields.current)
    }

    /// One string, with what was quoted escaped for its purpose.
    pub(crate) fn expand_for(&mut self, purpose: Purpose, word: &Word) -> Outcome<Vec<u8>> {
        let mut fields = Fields::new(purpose, Vec::new());
        self.expand_parts(&word.parts, Quoting::Bare, &mut fields)?;
        Ok(fields.current)
    }

    /// Whether a text matches a word that is a pattern.
    pub(crate) fn matches(&mut self, text: &[u8], pattern: &Word, flags: glob::Flags) -> Outcome<bool> {
        match &pattern.parts[..] {
            [Part::Literal(star)] if star == "*" => Ok(true),
            [Part::Literal(plain)] if !flags.ignore_case && !fields::could_be_wild(plain) => {
                Ok(plain == text)
            }
            [Part::Quoted(_) | Part::DoubleQuoted(_)] if !flags.ignore_case => {
                Ok(self.expand_text(pattern)? == text)
            }
            _ => {
                let pattern = self.expand_for(Purpose::Pattern, pattern)?;
                Ok(self.compile_glob(&pattern, flags)?.matches(text))
            }
        }
    }

    pub(crate) fn separators(&self) -> Separators<'_> {
        Separators(
            self.variables.get(b"IFS").and_then(|variable| variable.value.get(None)).unwrap_or(b" \t\n"),
        )
    }

    fn compile_glob(&self, pattern: &[u8], flags: glob::Flags) -> Outcome<Glob> {
        // A wildcard's token is far larger than its byte.
        if pattern.len() > 4096 {
            self.budget
                .fits(16 * pattern.len() + 128 * pattern.iter().filter(|it| b"*?[|".contains(it)).count())?;
        }
        Ok(Glob::with_flags(pattern, flags))
    }

    fn expand_parts_to_fields(&mut self, parts: &[Part], fields: &mut Fields) -> Outcome<()> {
        self.expand_parts(parts, Quoting::Bare, fields)?;
        fields.end_field(&self.budget)?;
        if fields.patterns.is_empty() { Ok(()) } else { self.expand_pathnames(fields) }
    }

    fn expand_parts(&mut self, parts: &[Part], quoting: Quoting, fields: &mut Fields) -> Outcome<()> {
        for part in parts {
            match part {
                Part::Literal(text) if quoting == Quoting::Bare => fields.literal(text, &self.budget)?,
                Part::Literal(text) => self.emit(text, quoting, fields)?,
                Part::Quoted(text) => {
                    fields.started |= quoting != Quoting::Double;
                    fields.quoted(text, &self.budget)?;
                }
                Part::DoubleQuoted(inner) => {
                    fields.vanished = false;
                    self.expand_parts(inner, Quoting::Double, fields)?;
                    fields.started |= !fields.vanished;
                }
                Part::Tilde(user) => match self.home_of(user) {
                    Some(home) => {
                        fields.started = true;
                        fields.quoted(&home, &self.budget)?;
                    }
                    None => fields.literal(&[b"~", &user[..]].concat(), &self.budget)?,
                },
                Part::Parameter(parameter) => self.expand_parameter(parameter, quoting, fields)?,
                Part::Command(list) => {
                    let output = self.substitute(list)?;
                    self.emit(&output, quoting, fields)?;
                }
                Part::Arithmetic(arithmetic) => {
                    let number = self.evaluate(arithmetic)?;
                    self.emit(itoa::Buffer::new().format(number).as_bytes(), quoting, fields)?;
                }
                Part::ProcessOutput(list) | Part::ProcessInput(list) => {
                    let path = self.substitute_process(list, matches!(part, Part::ProcessInput(_)))?;
                    fields.quoted(&path, &self.budget)?;
                }
                Part::Alternatives(_) | Part::Sequence(_) => {
                    self.expand_braces_as_text(part, quoting, fields)?
                }
                Part::Invalid(error) if matches!(error.kind, ErrorKind::BadSubstitution(_)) => {
                    fail!("{}", error.kind)
                }
                // As in bash, a syntax error between backticks fails only that substitution.
                Part::Invalid(error) => {
                    self.warn(&error.kind)?;
                    (self.status, self.substitution_status) = (2, Some(2));
                }
            }
        }
        Ok(())
    }

    /// Adds the result of an expansion.
    #[inline]
    fn emit(&self, text: &[u8], quoting: Quoting, fields: &mut Fields) -> Outcome<()> {
        Ok(match quoting {
            Quoting::Double => fields.quoted(text, &self.budget),
            _ if fields.splits() => fields.expanded(text, self.separators(), &self.budget),
            _ => fields.literal(text, &self.budget),
        }?)
    }

    fn home_of(&self, user: &[u8]) -> Option<Vec<u8>> {
        match user {
            b"" => Some(self.get(b"HOME").unwrap_or(HOME.into())),
            b"+" => self.get(b"PWD"),
            b"-" => self.get(b"OLDPWD"),
            b"root" => Some(b"/root".to_vec()),
            _ if user == USER.as_bytes() => Some(HOME.into()),
            [b'-', digits @ ..] => self.directory_stack().into_iter().nth_back(parse(digits)?),
            _ => self.directory_stack().into_iter().nth(parse(user)?),
        }
    }
}
