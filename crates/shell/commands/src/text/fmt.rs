//! `fmt`. Lines are broken where a whole paragraph costs least, with the weights that give GNU's breaks.

use strands_shell_kit::{Context, Options, Result, Writer, fail};

use super::records::{each_record, repeat, span};
use crate::locale::Locale;

const OPTIONS: &str =
    "c,crown-margin g,goal= p,prefix= s,split-only t,tagged-paragraph u,uniform-spacing w,#,width=";
/// A longer paragraph is set in parts, which bounds memory and the time between checks.
const MOST_WORDS: usize = 5000;

struct Word {
    start: usize,
    end: usize,
    width: usize,
    /// The columns after it.
    space: usize,
    ends_sentence: bool,
    /// Of the best setting from this word on: its cost, its first line's width, and its second line's word.
    best: (i64, usize, usize),
}

#[derive(Default)]
struct Paragraph {
    text: Vec<u8>,
    words: Vec<Word>,
    lines: usize,
    /// What comes before the first line's words, and before the others'.
    margins: [Vec<u8>; 2],
    width: usize,
    goal: usize,
    locale: Locale,
}

pub(crate) fn fmt(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let goal = options.number::<u16>("g", "width")?.map(usize::from);
    let width =
        options.number::<u16>("w", "width")?.map(usize::from).or(goal.map(|it| it + 10)).unwrap_or(75);
    let goal = goal.unwrap_or(width * 187 / 200);
    if width > 2500 || goal > width {
        fail!("invalid width: '{}'", width.max(goal));
    }
    let prefix = options.value("p").unwrap_or_default().trim_ascii();
    let [crown, tagged, split, uniform] = ["c", "t", "s", "u"].map(|name| options.has(name));
    let mut paragraph = Paragraph { width, goal, locale: Locale::of(cx), ..Paragraph::default() };

    cx.each_input(&options.operands, |cx, _, mut input| {
        each_record(&mut input, &mut cx.out, b'\n', |out, line| {
            let body = line.trim_ascii_start().strip_prefix(prefix).map(<[u8]>::trim_ascii_start);
            let Some(body) = body.filter(|body| !body.is_empty()) else {
                paragraph.print(out)?;
                return out.line(if body.is_some() { line.trim_ascii_end() } else { line });
            };
            let margin = &line[..line.len() - body.len()];
            let same = columns(margin, 0) == columns(&paragraph.margins[usize::from(paragraph.lines > 1)], 0);
            match paragraph.lines {
                1 if !split && (crown || tagged && !same) => paragraph.margins[1] = margin.to_vec(),
                lines if lines > 0 && !split && same && !(tagged && lines == 1) => {}
                _ => {
                    paragraph.print(out)?;
                    // Until a second line says otherwise, a tagged paragraph hangs as the last one did.
                    let hanging: &[u8] = match &paragraph.margins[1] {
                        _ if split || crown || !tagged => margin,
                        last if columns(last, 0) != columns(margin, 0) => last,
                        _ if margin.is_empty() => b"   ",
                        _ => b"",
                    };
                    paragraph.margins = [margin.to_vec(), hanging.to_vec()];
                }
            }
            paragraph.add(out, body.trim_ascii_end(), columns(margin, 0), uniform)
        })?;
        paragraph.print(&mut cx.out)
    })
}

/// The column that text reaches.
fn columns(text: &[u8], start: usize) -> usize {
    text.iter().fold(start, |column, &byte| if byte == b'\t' { column + 8 - column % 8 } else { column + 1 })
}

impl Paragraph {
    fn add(&mut self, out: &mut Writer, mut rest: &[u8], mut column: usize, uniform: bool) -> Result<()> {
        while !rest.is_empty() {
            if self.words.len() == MOST_WORDS {
                self.print(out)?;
                self.margins[0] = self.margins[1].clone();
            }
            let (word, after) = rest.split_at(span(rest, |byte| !byte.is_ascii_whitespace()));
            let gap;
            (gap, rest) = after.split_at(span(after, u8::is_ascii_whitespace));
            let width = self.locale.count(word);
            let space = columns(gap, column + width) - column - width;
            column += width + space;
            let ends_sentence = has_period(word) && (rest.is_empty() || space > 1);
            let space = if uniform || rest.is_empty() { 1 + usize::from(ends_sentence) } else { space };
            let start = self.text.len();
            self.text.extend_from_slice(word);
            self.words.push(Word {
                start,
                end: self.text.len(),
                width,
                space,
                ends_sentence,
                best: (0, 0, 0),
            });
        }
        self.lines += 1;
        Ok(())
    }

    fn print(&mut self, out: &mut Writer) -> Result<()> {
        if let Some(last) = self.words.last_mut() {
            last.ends_sentence = true;
        }
        self.choose_breaks();
        let mut at = 0;
        while let Some(first) = self.words.get(at) {
            out.write(&self.margins[usize::from(at > 0)])?;
            let mut space = 0;
            for word in &self.words[at..first.best.2] {
                repeat(out, b' ', std::mem::replace(&mut space, word.space))?;
                out.write(&self.text[word.start..word.end])?;
            }
            out.byte(b'\n')?;
            at = first.best.2;
        }
        self.words.clear();
        self.text.clear();
        self.lines = 0;
        Ok(())
    }

    fn choose_breaks(&mut self) {
        let (count, indents) = (self.words.len(), self.margins.each_ref().map(|margin| columns(margin, 0)));
        let squared = |a: usize, b: usize| (a.abs_diff(b).min(1 << 16) as i64).pow(2);
        for first in (0..count).rev() {
            let mut length = indents[usize::from(first > 0)] + self.words[first].width;
            let mut best = (i64::MAX, 0, 0);
            for next in first + 1..=count {
                let cost = self.words.get(next).map_or(0, |word| {
                    let (cost, next_length, after) = word.best;
                    let ragged = if after < count { 50 * squared(length, next_length) } else { 0 };
                    cost + 100 * squared(length, self.goal) + ragged
                });
                if cost < best.0 {
                    best = (cost, length, next);
                }
                length += self.words[next - 1].space + self.words.get(next).map_or(0, |word| word.width);
                if length >= self.width {
                    break;
                }
            }
            self.words[first].best = (best.0 + self.break_cost(first), best.1, best.2);
        }
    }

    /// What it costs to start a line with this word.
    fn break_cost(&self, index: usize) -> i64 {
        let text = |word: &Word| &self.text[word.start..word.end];
        let back = |count: usize| index.checked_sub(count).map(|at| &self.words[at]);
        let before = match back(1) {
            Some(word) if word.ends_sentence => -2500,
            Some(word) if has_period(text(word)) => 360_000,
            Some(word) if text(word).last().is_some_and(u8::is_ascii_punctuation) => -1600,
            Some(word) if back(2).is_some_and(|it| it.ends_sentence) => 40_000 / (word.width as i64 + 2),
            _ => 0,
        };
        let after = match &self.words[index] {
            word if b"(['`\"".contains(&text(word)[0]) => -1600,
            word if word.ends_sentence => 22_500 / (word.width as i64 + 2),
            _ => 0,
        };
        4900 + before + after
    }
}

fn has_period(word: &[u8]) -> bool {
    word.iter().rfind(|byte| !b")]'\"".contains(byte)).is_some_and(|byte| b".?!".contains(byte))
}
