//! The report as one page. It has no script and loads nothing, and its policy forbids both.

use serde_json::{Value, json};
use strands_core::{CommandResult, StopReason};

use super::text::{figure, spend_text};
use super::{CaseResult, Comparison, Estimate, Report, escape};
use crate::NamedState;
use crate::case::text_of;
use crate::transcript::{self, Entry};

const STYLE: &str = include_str!("page.css");
const MAX_CHANGED: usize = 50;

impl Report {
    /// A page with the scores, the cost, the comparison and every trajectory.
    pub fn to_html(&self, title: &str, comparison: Option<&Comparison>) -> String {
        let ([passed, failed, errors], title) = (self.counts(), escape(title));
        let mut page = format!(
            "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
             <title>{title}</title><style>{STYLE}</style></head>\n<body><main><h1>{title}</h1>{}{}",
            self.cards(),
            self.evaluators(),
        );
        page.extend(comparison.map(compared));
        page += "<h2>Cases</h2>";
        let filters = [
            ("all", "All", self.results.len()),
            ("fail", "Failed", failed),
            ("error", "Errors", errors),
            ("pass", "Passed", passed),
        ];
        for (id, label, count) in filters {
            let checked = if id == "all" { " checked" } else { "" };
            page += &format!(
                "<input type=\"radio\" name=\"show\" id=\"{id}\"{checked}><label for=\"{id}\">{label} <b>{count}</b></label>"
            );
        }
        page += "<div class=\"cases\">\n";
        let mut results: Vec<_> = self.results.iter().collect();
        results.sort_by_key(|result| result.passed());
        let has_repeats = self.has_repeats();
        page.extend(results.into_iter().map(|result| case(result, has_repeats)));
        page + "</div></main></body></html>\n"
    }

    fn cards(&self) -> String {
        let ([passed, failed, errors], spend) = (self.counts(), self.spend());
        let sum = |part: fn(&CaseResult) -> f64| self.results.iter().map(part).sum::<f64>() + 0.0;
        let tokens = |count: Option<u64>| count.unwrap_or(0);
        let cards = [
            (
                "Score",
                format!("{:.3}", self.overall_score()),
                format!("mean of {} verdicts", self.verdicts().count()),
            ),
            (
                "Passed",
                format!("{passed} of {}", self.results.len()),
                format!("{failed} failed, {errors} with errors"),
            ),
            match spend.cost {
                Some(cost) => (
                    "Cost",
                    format!("${cost:.4}"),
                    format!("${:.4} of it for judges", sum(|it| it.judge_spend.cost.unwrap_or(0.0))),
                ),
                None => ("Cost", "n/a".into(), "no price is known".into()),
            },
            (
                "Tokens",
                spend.usage.total_tokens().map_or_else(|| "n/a".into(), |total| total.to_string()),
                format!("{} in, {} out", tokens(spend.usage.input_tokens), tokens(spend.usage.output_tokens)),
            ),
            (
                "Time per case",
                format!("{:.2} s", sum(|it| it.seconds) / self.results.len().max(1) as f64),
                format!("{} answers reused", self.results.iter().filter(|result| result.reused).count()),
            ),
        ];
        let cards = cards.map(|(name, value, note)| {
            format!("<div><small>{name}</small><b>{value}</b><small>{note}</small></div>")
        });
        format!("<div class=\"cards\">{}</div>", cards.concat())
    }

    fn evaluators(&self) -> String {
        let rows = self.summaries().into_iter().map(|it| {
            let interval =
                it.score.map(|score| format!("{:.2} to {:.2}", score.low, score.high)).unwrap_or_default();
            let (score, bar) =
                (figure(it.score.map(|it| it.value)), it.score.map(|score| bar(score, 0.0, "")));
            row(&[
                escape(&it.evaluator),
                format!("{}/{}", it.passed, it.total),
                score,
                interval,
                bar.unwrap_or_default(),
            ])
        });
        format!("<h2>Evaluators</h2>{}", table(&["Evaluator", "Passed", "Score", "95% interval", ""], rows))
    }
}

fn compared(comparison: &Comparison) -> String {
    let rows = comparison.differences().map(|it| {
        let class = if it.is_better() {
            "pass"
        } else if it.is_worse() {
            "fail"
        } else {
            ""
        };
        row(&[
            escape(&it.name),
            it.cases.to_string(),
            format!("{:.2} → {:.2}", it.before, it.after),
            format!(
                "{:+.2} <small>({:+.2} to {:+.2})</small>",
                it.change.value, it.change.low, it.change.high
            ),
            format!("<span class=\"tag {class}\">{}</span>", it.verdict()),
            bar(it.change, -1.0, class),
        ])
    });
    let mut html = format!(
        "<h2>Against the baseline</h2>{}",
        table(&["Measure", "Cases", "Score", "Change (95% interval)", "Verdict", ""], rows)
    );
    let changed = &comparison.changed;
    if !changed.is_empty() {
        let rows = changed.iter().take(MAX_CHANGED).map(|(name, before, after)| {
            row(&[escape(name), format!("{before:.2} → {after:.2}"), format!("{:+.2}", after - before)])
        });
        let worse = changed.iter().filter(|(_, before, after)| after < before).count();
        html += &format!(
            "<details class=\"changed\"><summary>{worse} got worse and {} got better</summary>{}</details>",
            changed.len() - worse,
            table(&["Case, worst first", "Score", "Change"], rows),
        );
    }
    html
}

fn case(result: &CaseResult, has_repeats: bool) -> String {
    let CaseResult { case, output, .. } = result;
    let status = result.status();
    let mut html = format!(
        "<details class=\"case {status}\"><summary><span class=\"tag {status}\">{status}</span>\
         <span class=\"name\">{}</span><small>{}</small><small>{:.2} s</small><b>{}</b></summary><div class=\"body\">",
        escape(&result.title(has_repeats)),
        spend_text(result.spend).unwrap_or_default(),
        result.seconds,
        figure(result.score()),
    );
    let verdicts = result.verdicts.iter().map(|it| {
        let class = if it.is_error() {
            "error"
        } else if it.passed {
            "pass"
        } else {
            "fail"
        };
        let score = format!("<span class=\"tag {class}\">{}</span>", figure(it.counted_score()));
        row(&[escape(&it.evaluator), score, format!("<pre>{}</pre>", escape(&it.reason))])
    });
    html += &table(&["Evaluator", "Score", "Reason"], verdicts);

    html += "<h3>Trajectory</h3>";
    for entry in transcript::of(case, output) {
        html += &match entry {
            Entry::User { text } => block("user", "User", &text),
            Entry::Agent { text, .. } => block("agent", "Agent", &text),
            Entry::Tool { name, input, result, failed, .. } => format!(
                "<div class=\"entry tool{}\"><small>Tool</small><details><summary><b>{}</b> {input}</summary>\
                 <pre>{input}</pre><pre>{}</pre></details></div>",
                if failed { " failed" } else { "" },
                escape(&name),
                escape(&readable(&result)),
                input = escape(&input),
            ),
        };
    }
    let facts = [
        ("Expected output", case.expected_output.clone()),
        ("Expected", json!(case.expected_assertion)),
        ("Expected steps", json!(case.expected_trajectory)),
        ("Expected state", states(&case.expected_environment_state)),
        ("State", states(&output.environment_state)),
        ("Warnings", (!result.warnings.is_empty()).then(|| result.warnings.join("\n")).into()),
        ("Interactions", json!(output.interactions)),
        ("Stopped by", json!(output.stop_reason.filter(|reason| *reason != StopReason::EndTurn))),
        ("Metadata", json!(case.metadata)),
    ];
    let facts = facts.iter().filter(|(_, value)| *value != Value::Null);
    let facts: String = facts.map(|(label, value)| block("", label, &text_of(value))).collect();
    if !facts.is_empty() {
        html += &format!("<h3>Details</h3>{facts}");
    }
    for cause in result.diagnosis.iter().flat_map(|diagnosis| &diagnosis.root_causes) {
        html += "<h3>Diagnosis</h3>";
        html += &(block("", "Cause", &cause.root_cause_explanation)
            + &block("", "Fix", &cause.fix_recommendation));
    }
    html + "</div></details>\n"
}

/// A command's result as its output and status, and any other as it is.
fn readable(result: &str) -> String {
    let json = serde_json::from_str(result).unwrap_or_default();
    match CommandResult::of(&json) {
        Some(it) => format!("{}{}{}[exit {}]", it.output, it.error, it.note, it.exit_code),
        None => result.to_owned(),
    }
}

fn states(states: &Option<Vec<NamedState>>) -> Value {
    let lines = states.iter().flatten().map(|it| format!("{} → {}", it.name, it.state));
    lines.reduce(|above, line| format!("{above}\n{line}")).into()
}

fn block(class: &str, label: &str, text: &str) -> String {
    format!("<div class=\"entry {class}\"><small>{label}</small><pre>{}</pre></div>", escape(text))
}

/// An interval and its estimate, on an axis from `lowest` to 1.
fn bar(Estimate { value, low, high }: Estimate, lowest: f64, class: &str) -> String {
    let at = |value: f64| (value - lowest) / (1.0 - lowest) * 100.0;
    let axis = if lowest < 0.0 { "signed" } else { "" };
    format!(
        "<div class=\"bar {axis} {class}\"><i style=\"left:{:.1}%;width:{:.1}%\"></i><u style=\"left:{:.1}%\"></u></div>",
        at(low),
        at(high) - at(low),
        at(value),
    )
}

/// The cells are markup.
fn row(cells: &[String]) -> String {
    format!("<tr><td>{}</td></tr>", cells.join("</td><td>"))
}

fn table(header: &[&str], rows: impl Iterator<Item = String>) -> String {
    format!("<table><tr><th>{}</th></tr>{}</table>", header.join("</th><th>"), rows.collect::<String>())
}
