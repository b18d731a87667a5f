//! The `retrieve_context` tool, which reads the stash.

use std::fmt::Write;
use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use strands_core::text::{BYTES_PER_TOKEN, clip};
use strands_core::{
    Access, ResultBlock, Schema, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait, parse_input,
};

use crate::stash::{Stash, lines};

pub(crate) const NAME: &str = "retrieve_context";
const DESCRIPTION: &str = "Read or search stashed content by its ref.";
const MAX_BYTES: u64 = 40_000;
const DEFAULT_CONTEXT_LINES: usize = 5;

#[derive(Deserialize, JsonSchema)]
struct Input {
    reference: String,
    /// Regex
    pattern: Option<String>,
    #[serde(alias = "lineRange")]
    line_range: Option<LineRange>,
    #[serde(alias = "contextLines")]
    context_lines: Option<usize>,
}

#[derive(Default, Deserialize, JsonSchema)]
struct LineRange {
    start: Option<usize>,
    end: Option<usize>,
}

pub(crate) struct Retrieve {
    spec: ToolSpec,
    stash: Arc<Stash>,
}

impl Retrieve {
    pub(crate) fn new(stash: Arc<Stash>) -> Self {
        let input_schema = Schema::shared::<Input>();
        Self { spec: ToolSpec { name: NAME.into(), description: DESCRIPTION.into(), input_schema }, stash }
    }
}

#[async_trait]
impl Tool for Retrieve {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn aliases(&self) -> &[&str] {
        &["retrieve_offloaded_content"]
    }

    fn access(&self, _: &Value) -> Access {
        Access::Internal
    }

    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        let input: Input = parse_input(&input)?;
        let reference = input.reference.trim();
        match self.stash.get(reference).await? {
            None => Err(ToolError(format!("reference not found: {}", clip(reference, 100)))),
            Some(ResultBlock::Text(text)) => {
                let quarter = cx.model.context_window().await?.saturating_mul(BYTES_PER_TOKEN as u64) / 4;
                select(text, input, quarter.min(MAX_BYTES) as usize).map(Into::into)
            }
            Some(media) => Ok(ToolOutput::new(vec![media])),
        }
    }
}

/// The lines that `input` asks for, numbered as `grep -n` does.
fn select(text: String, input: Input, max_bytes: usize) -> Result<String, ToolError> {
    let pattern = input.pattern.filter(|pattern| !pattern.is_empty());
    if pattern.is_none() && input.line_range.is_none() && text.len() <= max_bytes {
        return Ok(text);
    }
    let all: Vec<_> = lines(&text).collect();
    let LineRange { start, end } = input.line_range.unwrap_or_default();
    let (first, last) = (start.unwrap_or(1).max(1), end.unwrap_or(usize::MAX).min(all.len()));
    if first > last {
        return Err(ToolError(format!("`line_range` holds no line; the content has lines 1-{}", all.len())));
    }
    let (mut page, hits, reach) = match pattern {
        Some(pattern) => {
            let mut hits = matching_lines(&compile(&pattern)?, &text, &all);
            hits.retain(|hit| (first..=last).contains(hit));
            let heading = format!("[{} of lines {first}-{last} match]", hits.len());
            (heading, hits, input.context_lines.unwrap_or(DEFAULT_CONTEXT_LINES))
        }
        None => (format!("[Lines {first}-{last} of {}]", all.len()), (first..=last).collect(), 0),
    };
    let mut shown = first - 1;
    for &hit in &hits {
        let from = hit.saturating_sub(reach).max(shown + 1);
        if from > shown + 1 && shown >= first {
            page.push_str("\n--");
        }
        for number in from..=hit.saturating_add(reach).min(last) {
            let line = all[number - 1].trim_end_matches(['\r', '\n']);
            if page.len() + line.len() > max_bytes && shown >= first {
                return Ok(format!("{page}\n[truncated] Go on with line_range.start {number}."));
            }
            let mark = if hits.binary_search(&number).is_ok() { ':' } else { '-' };
            write!(page, "\n{number}{mark}{line}")?;
            shown = number;
        }
    }
    Ok(page)
}

/// Models often send plain text such as `foo(`, so what is no regex is searched for literally.
fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    let build =
        |pattern: &str| RegexBuilder::new(pattern).case_insensitive(true).multi_line(true).crlf(true).build();
    build(pattern).or_else(|_| build(&regex::escape(pattern)))
}

/// The numbers of the lines in which a match starts. It may run on into the next piece of a long line.
fn matching_lines(regex: &Regex, text: &str, lines: &[&str]) -> Vec<usize> {
    let mut starts = regex.find_iter(text).map(|found| found.start()).peekable();
    let (mut hits, mut end) = (Vec::new(), 0);
    for (index, line) in lines.iter().enumerate() {
        end += line.len();
        if std::iter::from_fn(|| starts.next_if(|&start| start < end)).count() > 0 {
            hits.push(index + 1);
        }
    }
    hits
}
