//! `strands man`.

use std::io::{self, Write};

use clap_mangen::Man;
use strands_harness::Result;

use crate::{args, console};

/// What the parser does not know, in roff.
const CLOSING: &str = r".SH ENVIRONMENT
.TP
ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, AWS_BEARER_TOKEN_BEDROCK
Provider credentials. Bedrock also takes the AWS credential chain. They are never saved.
.TP
OLLAMA_HOST, LITELLM_BASE_URL, COSMOS3_BASE_URL
Where your own model servers run.
.TP
STRANDS_CLI_LOG
Turns the log on.
.SH FILES
.TP
~/.strands/cli.toml, ~/.strands/cli/config.json
The configuration. The first that exists is used.
.TP
\&.agent/sessions, .agent/memory, .agent/skills
A workspace's conversations, long-term memory and skills.
";

pub(super) fn run() -> Result<()> {
    console::listed(write(&mut io::stdout().lock()))
}

/// One page. The library's own list of subcommands would point at a page for each.
fn write(out: &mut impl Write) -> io::Result<()> {
    let command = args::whole_command();
    let page = Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_options_section(out)?;
    writeln!(out, ".SH SUBCOMMANDS")?;
    subcommands(out, "strands", &command)?;
    out.write_all(CLOSING.as_bytes())
}

fn subcommands(out: &mut impl Write, path: &str, command: &clap::Command) -> io::Result<()> {
    use clap_mangen::roff::{Roff, bold, roman};
    for command in command.get_subcommands().filter(|command| !command.is_hide_set()) {
        let path = format!("{path} {}", command.get_name());
        let usage = command.clone().bin_name(&path).render_usage().to_string();
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        if !command.has_subcommands() {
            let usage = usage.trim_start_matches("Usage: ").lines().next().unwrap_or_default();
            Roff::new().control("TP", []).text([bold(usage)]).text([roman(about)]).to_writer(out)?;
        }
        subcommands(out, &path, command)?;
    }
    Ok(())
}
