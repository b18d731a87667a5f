//! The report for a terminal, and for CI in JUnit's XML.

use strands_core::Spend;
use strands_core::text::{clip, printable};
use unicode_width::UnicodeWidthStr;

use super::{CaseResult, Comparison, Report, escape};
use crate::case::text_of;

/// With more runs than this, only those that did not pass are listed, and no more of them than this.
const MAX_ROWS: usize = 40;
const MAX_NAME_CHARS: usize = 40;
const MAX_REASON_CHARS: usize = 100;

impl Report {
    /// Tables of the cases, the evaluators and the comparison. Nothing in them can act on a terminal.
    pub fn to_table(&self, comparison: Option<&Comparison>) -> String {
        let listed =
            || self.results.iter().filter(|result| self.results.len() <= MAX_ROWS || !result.passed());
        let has_repeats = self.has_repeats();
        let case = |result: &CaseResult| {
            let failed = result.verdicts.iter().find(|verdict| !verdict.passed);
            let why = result
                .error
                .clone()
                .or(failed.map(|verdict| format!("{}: {}", verdict.evaluator, verdict.reason)));
            let title = clip(&result.title(has_repeats), MAX_NAME_CHARS).into();
            vec![title, result.status().into(), figure(result.score()), why.unwrap_or_default()]
        };
        let mut sections = vec![table(["Case", "Result", "Score", "Why"], listed().take(MAX_ROWS).map(case))];
        if let Some(more @ 1..) = listed().count().checked_sub(MAX_ROWS) {
            sections[0] += &format!("and {more} more that did not pass\n");
        }
        let advice = listed().take(MAX_ROWS).filter_map(|result| {
            Some(format!(
                "{}: {}\n",
                line(&result.title(has_repeats)),
                line(&result.diagnosis.as_ref()?.recommendation()?)
            ))
        });
        sections.push(advice.collect());
        let evaluators = self.summaries().into_iter().map(|it| {
            let interval =
                it.score.map(|score| format!("{:.2} to {:.2}", score.low, score.high)).unwrap_or_default();
            vec![
                it.evaluator,
                format!("{}/{}", it.passed, it.total),
                figure(it.score.map(|it| it.value)),
                interval,
            ]
        });
        sections.push(table(["Evaluator", "Passed", "Score", "95% interval"], evaluators));
        let differences = comparison.iter().flat_map(|comparison| comparison.differences()).map(|it| {
            let change = format!("{:+.2} ({:+.2} to {:+.2})", it.change.value, it.change.low, it.change.high);
            let (before, after) = (figure(Some(it.before)), figure(Some(it.after)));
            vec![it.name.clone(), it.cases.to_string(), before, after, change, it.verdict().into()]
        });
        sections.push(table(
            ["Against baseline", "Cases", "Before", "After", "Change (95% interval)", ""],
            differences,
        ));

        let [passed, failed, errors] = self.counts();
        let spend = spend_text(self.spend()).map(|spend| format!(" {spend}.")).unwrap_or_default();
        sections.push(format!(
            "Score {:.3}: {passed} passed, {failed} failed, {errors} with errors.{spend}",
            self.overall_score()
        ));
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }

    /// A test suite for each evaluator, with a test for each run of a case.
    pub fn to_junit(&self) -> String {
        let has_repeats = self.has_repeats();
        let mut xml =
            String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"strands eval\">\n");
        for (evaluator, rows) in self.by_evaluator() {
            let count = |holds: fn(&super::Verdict) -> bool| {
                rows.iter().filter(|(_, verdict)| holds(verdict)).count()
            };
            let (evaluator, errors) = (escape(evaluator), count(|it| it.is_error()));
            xml += &format!(
                "  <testsuite name=\"{evaluator}\" tests=\"{}\" failures=\"{}\" errors=\"{errors}\" skipped=\"{}\">\n",
                rows.len(),
                count(|it| !it.passed) - errors,
                count(|it| it.counted_score().is_none()),
            );
            for (result, verdict) in &rows {
                let (message, answer) = (escape(&verdict.reason), || escape(&text_of(&result.output.output)));
                let body = match verdict {
                    _ if verdict.is_error() => format!("<error message=\"{message}\"/>"),
                    _ if !verdict.passed => format!("<failure message=\"{message}\">{}</failure>", answer()),
                    _ if verdict.counted_score().is_none() => format!("<skipped message=\"{message}\"/>"),
                    _ => String::new(),
                };
                xml += &format!(
                    "    <testcase classname=\"{evaluator}\" name=\"{}\" time=\"{:.3}\">{body}</testcase>\n",
                    escape(&result.title(has_repeats)),
                    result.seconds,
                );
            }
            xml += "  </testsuite>\n";
        }
        xml + "</testsuites>\n"
    }
}

pub(super) fn figure(score: Option<f64>) -> String {
    score.map_or_else(|| "n/a".into(), |score| format!("{score:.2}"))
}

/// The tokens and the cost, as far as they are known.
pub(super) fn spend_text(spend: Spend) -> Option<String> {
    let tokens = spend.usage.total_tokens().map(|tokens| format!("{tokens} tokens"));
    tokens.into_iter().chain(spend.cost.map(|cost| format!("${cost:.4}"))).reduce(|a, b| format!("{a}, {b}"))
}

fn line(text: &str) -> String {
    printable(text).replace(char::is_whitespace, " ")
}

/// Empty if there are no rows.
fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows = [header.map(String::from).to_vec()].into_iter().chain(rows);
    let rows: Vec<Vec<_>> =
        rows.map(|row| row.iter().map(|cell| line(&clip(cell, MAX_REASON_CHARS))).collect()).collect();
    let widths: Vec<_> =
        (0..N).map(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0)).collect();
    let row = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.width())));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().filter(|_| rows.len() > 1).map(row).collect()
}
