//! The inside of `[[ ]]`.

use crate::error::Result;
use crate::word::{Context, Tildes};
use crate::{Parser, Word};

/// A test, or several combined.
#[derive(Debug, Clone, PartialEq)]
pub enum Condition {
    /// `-f word`, with the operator's letter. A lone word is stored as `-n word`.
    Unary(char, Word),
    Binary(Word, Comparison, Word),
    Not(Box<Condition>),
    /// Two or more joined by `&&`.
    All(Vec<Condition>),
    /// Two or more joined by `||`.
    Any(Vec<Condition>),
}

/// An operator between two words.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    /// `==` or `=`, with a pattern on the right.
    Matches,
    /// `!=`, with a pattern on the right.
    Differs,
    /// `=~`
    Regex,
    /// `<`
    SortsBefore,
    /// `>`
    SortsAfter,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    NewerFile,
    OlderFile,
    SameFile,
}

const COMPARISONS: [(&str, Comparison); 13] = [
    ("==", Comparison::Matches),
    ("=", Comparison::Matches),
    ("!=", Comparison::Differs),
    ("=~", Comparison::Regex),
    ("-eq", Comparison::Equal),
    ("-ne", Comparison::NotEqual),
    ("-lt", Comparison::Less),
    ("-le", Comparison::LessOrEqual),
    ("-gt", Comparison::Greater),
    ("-ge", Comparison::GreaterOrEqual),
    ("-nt", Comparison::NewerFile),
    ("-ot", Comparison::OlderFile),
    ("-ef", Comparison::SameFile),
];

impl Parser {
    /// What follows `[[`, with the closing `]]`.
    pub(crate) fn condition(&mut self) -> Result<Condition> {
        let condition = self.alternatives()?;
        self.expect_word("]]")?;
        Ok(condition)
    }

    fn alternatives(&mut self) -> Result<Condition> {
        self.joined("||", Condition::Any, |parser| parser.joined("&&", Condition::All, Self::test))
    }

    fn joined(
        &mut self,
        operator: &str,
        combine: fn(Vec<Condition>) -> Condition,
        operand: fn(&mut Self) -> Result<Condition>,
    ) -> Result<Condition> {
        let mut operands = Vec::new();
        while operands.is_empty() || self.eat(operator) {
            operands.push(operand(self)?);
            self.skip_newlines()?;
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { combine(operands) })
    }

    fn test(&mut self) -> Result<Condition> {
        self.skip_newlines()?;
        if self.eat_word("!") {
            return Ok(Condition::Not(Box::new(self.nested(Self::test)?)));
        }
        if self.eat("(") {
            let inner = self.nested(Self::alternatives)?;
            self.expect(")")?;
            return Ok(inner);
        }
        let left = self.tested_word(Context::WORD)?;
        if let &[b'-', letter] = &left.source[..]
            && b"abcdefghknoprstuvwxzGLNORS".contains(&letter)
        {
            return Ok(Condition::Unary(letter.into(), self.tested_word(Context::WORD)?));
        }
        let named = COMPARISONS.into_iter().find(|(text, _)| self.eat_word(text)).map(|(_, named)| named);
        let comparison = named
            .or_else(|| self.eat_one_of(&[("<", Comparison::SortsBefore), (">", Comparison::SortsAfter)]));
        let Some(comparison) = comparison else { return Ok(Condition::Unary('n', left)) };

        let extglob = self.extglob;
        self.extglob |= matches!(comparison, Comparison::Matches | Comparison::Differs);
        let right =
            self.tested_word(if comparison == Comparison::Regex { Context::REGEX } else { Context::WORD });
        self.extglob = extglob;
        Ok(Condition::Binary(left, comparison, right?))
    }

    fn tested_word(&mut self, context: Context) -> Result<Word> {
        if self.reserved() == Some("]]") {
            return Err(self.unexpected("a word"));
        }
        Ok(self.required_word(context)?.with_tildes(Tildes::Leading))
    }
}
