//! Brace expansion. The results are counted first, so that too many are refused at once.

use strands_shell_kit::Bytes;
use strands_shell_syntax::{Part, Sequence, Word};

use super::fields::could_be_wild;
use super::{Fields, Quoting};
use crate::Interpreter;
use crate::flow::Outcome;
use crate::settings::Setting;
use crate::variables::{OVERHEAD, decimal};

/// Parts still to be expanded, and those that follow the braces around them.
struct Rest<'a> {
    parts: &'a [Part],
    outer: Option<&'a Rest<'a>>,
}

type Visit<'a> = &'a mut dyn FnMut(&mut Interpreter, &[Part]) -> Outcome<()>;

pub(super) fn has_braces(parts: &[Part]) -> bool {
    parts.iter().any(|part| matches!(part, Part::Alternatives(_) | Part::Sequence(_)))
}

impl Interpreter {
    pub(super) fn expand_braces(&mut self, parts: &[Part], fields: &mut Fields) -> Outcome<()> {
        self.each_combination(parts, &mut |shell, parts| match parts {
            [Part::Literal(text)]
                if text.last().is_some_and(u8::is_ascii_digit) && !could_be_wild(text) && text[0] != b'~' =>
            {
                Ok(fields.push(text.to_vec(), &shell.budget)?)
            }
            _ if parts.iter().any(depends_on_neighbours) => {
                shell.expand_parts_to_fields(&Word::from_expanded(parts.iter().cloned()).parts, fields)
            }
            _ => shell.expand_parts_to_fields(parts, fields),
        })
    }

    /// Adds `prefix` and the value for each value of `declare name={a,b}`.
    pub(crate) fn expand_declared(&mut self, prefix: &[u8], word: &Word, fields: &mut Fields) -> Outcome<()> {
        self.each_combination(&word.parts, &mut |shell, parts| {
            let text = shell.append_text(prefix.to_vec(), parts)?;
            Ok(fields.push(text, &shell.budget)?)
        })
    }

    /// After `set +B`, braces stand for themselves.
    pub(super) fn expand_braces_as_text(
        &mut self,
        part: &Part,
        quoting: Quoting,
        fields: &mut Fields,
    ) -> Outcome<()> {
        fields.literal(b"{", &self.budget)?;
        if let Part::Alternatives(choices) = part {
            for (index, choice) in choices.iter().enumerate() {
                fields.literal(&b","[..index.min(1)], &self.budget)?;
                self.expand_parts(choice, quoting, fields)?;
            }
        } else if let Part::Sequence(sequence) = part {
            let step = (sequence.step > 1).then(|| decimal(sequence.step));
            let ends = [sequence.first, sequence.last].map(|value| text(sequence, value));
            fields
                .literal(&ends.into_iter().chain(step).collect::<Vec<_>>().join(&b".."[..]), &self.budget)?;
        }
        Ok(fields.literal(b"}", &self.budget)?)
    }

    fn each_combination(&mut self, parts: &[Part], visit: Visit) -> Outcome<()> {
        if !self.is(Setting::BraceExpand) || !has_braces(parts) {
            return visit(self, parts);
        }
        self.budget.fits(count(parts).saturating_mul(OVERHEAD))?;
        self.combine(&mut Vec::new(), &Rest { parts, outer: None }, visit)
    }

    fn combine(&mut self, chosen: &mut Vec<Part>, rest: &Rest, visit: Visit) -> Outcome<()> {
        self.budget.check_stack()?;
        let before = chosen.len();
        let plain = rest.parts.chunks(1).position(has_braces).unwrap_or(rest.parts.len());
        chosen.extend_from_slice(&rest.parts[..plain]);
        let after = Rest { parts: rest.parts.get(plain + 1..).unwrap_or_default(), outer: rest.outer };
        match (rest.parts.get(plain), rest.outer) {
            (Some(Part::Alternatives(choices)), _) => {
                for parts in choices {
                    self.combine(chosen, &Rest { parts, outer: Some(&after) }, visit)?;
                }
            }
            (Some(Part::Sequence(sequence)), _) => {
                let step = i128::from(sequence.step) * if sequence.last < sequence.first { -1 } else { 1 };
                for index in 0..length(sequence) {
                    let value = (i128::from(sequence.first) + index as i128 * step) as i64;
                    chosen.push(Part::Literal(Bytes::from(text(sequence, value))));
                    self.combine(chosen, &after, visit)?;
                    chosen.pop();
                }
            }
            (_, Some(outer)) => self.combine(chosen, outer, visit)?,
            (_, None) => visit(self, chosen)?,
        }
        chosen.truncate(before);
        Ok(())
    }
}

fn depends_on_neighbours(part: &Part) -> bool {
    match part {
        Part::Literal(text) => text.contains(&b'~'),
        Part::Parameter(parameter) => !parameter.braced,
        _ => false,
    }
}

fn count(parts: &[Part]) -> usize {
    let each = parts.iter().map(|part| match part {
        Part::Alternatives(choices) => {
            choices.iter().map(|choice| count(choice)).fold(0, usize::saturating_add)
        }
        Part::Sequence(sequence) => length(sequence),
        _ => 1,
    });
    each.fold(1, usize::saturating_mul)
}

fn length(sequence: &Sequence) -> usize {
    usize::try_from(sequence.first.abs_diff(sequence.last) / sequence.step)
        .map_or(usize::MAX, |it| it.saturating_add(1))
}

fn text(sequence: &Sequence, value: i64) -> Vec<u8> {
    match (sequence.letters, sequence.width) {
        (true, _) if value == i64::from(b'\\') => Vec::new(),
        (true, _) => vec![value as u8],
        (_, 0) => decimal(value),
        (_, width) => format!("{value:0width$}").into(),
    }
}
