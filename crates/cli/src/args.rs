//! The command line.

use std::env;
use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::error::{ContextKind, ErrorKind};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use strands_harness::permissions::PermissionMode;
use strands_harness::{Error, Result, SandboxMode};

use crate::commands::Command;
use crate::context_args::ContextArgs;

/// A coding agent for your terminal.
#[derive(Parser)]
#[command(name = "strands", version, args_override_self = true)]
pub(crate) struct Cli {
    /// What to ask. Without it, piped input is the request
    pub(crate) request: Option<String>,
    /// The same as REQUEST
    #[arg(long, value_name = "TEXT", conflicts_with = "request", allow_hyphen_values = true)]
    pub(crate) prompt: Option<String>,
    /// Answer once and exit
    #[arg(short, long)]
    pub(crate) print: bool,
    /// What to print; implies --print
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    pub(crate) output_format: Option<OutputFormat>,
    /// With --sandbox shell, write the changes once the request is answered; implies --print
    #[arg(long, conflicts_with = "acp_server")]
    pub(crate) apply: bool,
    /// Serve the Agent Client Protocol on standard input and output
    #[arg(long, conflicts_with_all = ["request", "prompt", "print", "output_format", "session_id", "continue_latest"])]
    pub(crate) acp_server: bool,
    /// Choose the providers and the default agent, and then chat
    #[arg(long, conflicts_with_all = ["print", "output_format", "acp_server"])]
    pub(crate) setup: bool,
    /// Serve NeMo Fabric's adapter contract; Fabric supplies all configuration
    #[arg(long, exclusive = true)]
    pub(crate) fabric_adapter: bool,
    #[command(flatten)]
    pub(crate) agent: AgentArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum OutputFormat {
    Text,
    Json,
    StreamJson,
}

/// The flags that every mode and subcommand takes.
#[derive(Args, Clone)]
pub(crate) struct AgentArgs {
    /// Whether the run is `--setup`.
    #[arg(skip)]
    pub(crate) in_setup: bool,
    /// provider/model, or a bare Bedrock id
    #[arg(short, long, global = true, help_heading = "Model")]
    pub(crate) model: Option<String>,
    /// auto, off, minimal, low, medium, high, xhigh or max
    #[arg(long, global = true, value_name = "LEVEL", help_heading = "Model")]
    pub(crate) effort: Option<String>,
    /// Prompt caching: auto or off
    #[arg(long, global = true, value_name = "MODE", value_parser = caching, help_heading = "Model")]
    pub(crate) caching: Option<bool>,
    /// The same as --caching auto
    #[arg(long, global = true, overrides_with_all = ["no_cache", "caching"], help_heading = "Model")]
    pub(crate) cache: bool,
    /// The same as --caching off
    #[arg(long, global = true, overrides_with = "caching", help_heading = "Model")]
    pub(crate) no_cache: bool,

    /// Run the agent in a ZIP, a folder, an agent.ts or an agent.py
    #[arg(long, global = true, value_name = "PATH", help_heading = "Agent")]
    pub(crate) agent: Option<PathBuf>,
    /// Agree, without being asked, to install and run the agent's code as it is now
    #[arg(long, global = true, help_heading = "Agent")]
    pub(crate) trust_agent: bool,
    /// Drive the Agent Client Protocol agent that this shell command starts
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["agent", "trust_agent", "acp_server"], help_heading = "Agent")]
    pub(crate) acp_agent: Option<String>,
    /// The agent's name
    #[arg(long, global = true, help_heading = "Agent")]
    pub(crate) name: Option<String>,
    /// What the agent is for
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Agent")]
    pub(crate) description: Option<String>,
    /// Append to the system prompt
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Agent")]
    pub(crate) instructions: Option<String>,
    /// Replace the system prompt
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Agent")]
    pub(crate) system_prompt: Option<String>,
    /// Comma-separated built-in tools, or "" for none
    #[arg(long, global = true, value_name = "TOOLS", help_heading = "Agent")]
    pub(crate) builtin_tools: Option<String>,
    /// Comma-separated, of todos and environment, or "" for none
    #[arg(long, global = true, value_name = "PLUGINS", help_heading = "Agent")]
    pub(crate) builtin_plugins: Option<String>,
    /// Comma-separated skill directories or URLs, or off
    #[arg(long, global = true, value_name = "SOURCES", help_heading = "Agent")]
    pub(crate) skills: Option<String>,
    /// Add a file of MCP servers; repeatable
    #[arg(long, global = true, value_name = "PATH", help_heading = "Agent")]
    pub(crate) mcp_config: Vec<PathBuf>,
    /// Override a profile field; repeatable, and JSON where the value parses
    #[arg(long, global = true, value_name = "FIELD=VALUE", help_heading = "Agent")]
    pub(crate) set: Vec<String>,
    /// Load variables from a file that you trust; repeatable, and later files win
    #[arg(long, global = true, value_name = "PATH", help_heading = "Agent")]
    pub(crate) env_file: Vec<PathBuf>,
    /// Work in this directory
    #[arg(short, long, global = true, help_heading = "Agent")]
    pub(crate) dir: Option<PathBuf>,

    /// Resume the latest session in this workspace
    #[arg(
        short,
        long = "continue",
        global = true,
        conflicts_with = "session_id",
        help_heading = "Conversation"
    )]
    pub(crate) continue_latest: bool,
    /// Resume the session with this id, or start it
    #[arg(long, global = true, value_name = "ID", help_heading = "Conversation")]
    pub(crate) session_id: Option<String>,
    /// Save the conversation: on or off
    #[arg(long, global = true, value_name = "MODE", value_parser = session, help_heading = "Conversation")]
    pub(crate) session: Option<bool>,
    /// Long-term memory: on or off
    #[arg(long, global = true, value_name = "MODE", value_parser = on_or_off, help_heading = "Conversation")]
    pub(crate) memory: Option<bool>,
    /// auto, agentic or off
    #[arg(long, global = true, value_name = "MODE", help_heading = "Conversation")]
    pub(crate) context_manager: Option<String>,
    #[command(flatten)]
    pub(crate) context: ContextArgs,

    /// default, auto, plan or bypassPermissions
    #[arg(long, global = true, value_name = "MODE", help_heading = "Safety")]
    pub(crate) permission_mode: Option<PermissionMode>,
    /// Where commands and file tools act: workspace, read-only, off, shell, docker:NAME or ssh:HOST
    #[arg(long, global = true, value_name = "MODE", help_heading = "Safety")]
    pub(crate) sandbox: Option<SandboxMode>,
    /// Let commands use the network
    #[arg(long, global = true, help_heading = "Safety")]
    pub(crate) allow_network: bool,
    /// Let commands and file tools also write here; repeatable
    #[arg(long, global = true, value_name = "DIR", help_heading = "Safety")]
    pub(crate) allow_write: Vec<PathBuf>,
    /// Give commands a variable that looks secret; repeatable
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',', help_heading = "Safety")]
    pub(crate) pass_env: Vec<String>,
    /// Gate tool calls with ask, smart, a .cedar file or a rule in words; repeatable
    #[arg(long, global = true, value_name = "POLICY", help_heading = "Safety")]
    pub(crate) interventions: Vec<String>,

    /// Stop a turn after this many model calls
    #[arg(short = 's', long, global = true, value_name = "N", value_parser = count, help_heading = "Limits")]
    pub(crate) max_steps: Option<NonZeroU64>,
    /// Stop a turn once its model calls have used this many tokens, in and out
    #[arg(long, global = true, value_name = "N", value_parser = count, help_heading = "Limits")]
    pub(crate) max_tokens: Option<NonZeroU64>,
    /// Stop a turn once it has cost this many US dollars
    #[arg(long, global = true, value_name = "USD", value_parser = dollars, help_heading = "Limits")]
    pub(crate) max_cost: Option<f64>,
}

/// Reads the process's arguments. `None` if they only asked for help or the version, which is then printed.
pub(crate) fn parse() -> Result<Option<(Cli, Option<Command>)>> {
    // In print mode a lone word is a request, even if a subcommand has that name.
    let prints = env::args_os().any(|arg| arg == "-p" || arg == "--print");
    let parser = if prints { Cli::command().about(ABOUT) } else { whole_command() };
    let parsed = parser.try_get_matches().and_then(|matches| {
        let command = matches.subcommand().map(|_| Command::from_arg_matches(&matches)).transpose()?;
        Ok((Cli::from_arg_matches(&matches)?, command))
    });
    match parsed {
        Ok((cli, Some(_)))
            if cli.request.is_some() || cli.prompt.is_some() || cli.output_format.is_some() =>
        {
            Err(Error::new("a subcommand takes no request and no --output-format").hint(QUOTE))
        }
        Ok((cli, Some(_))) if cli.apply => Err(Error::new("a subcommand takes no --apply").hint(QUOTE)),
        Ok((cli, Some(_))) if cli.acp_server || cli.fabric_adapter => {
            Err(Error::new("a server takes no subcommand").hint("see `strands --help`"))
        }
        Ok(parsed) => Ok(Some(parsed)),
        Err(error)
            if error.use_stderr() && error.kind() != ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            Err(usage_error(&error))
        }
        Err(help) => {
            let _ = help.print();
            Ok(None)
        }
    }
}

/// Whether the subcommand is `eval`, which has exit statuses of its own, even if the rest cannot be parsed.
pub(crate) fn names_eval() -> bool {
    let matches = whole_command().ignore_errors(true).try_get_matches();
    matches.is_ok_and(|matches| matches.subcommand_name() == Some("eval") && !matches.get_flag("print"))
}

/// The parser with its subcommands.
pub(crate) fn whole_command() -> clap::Command {
    Command::augment_subcommands(Cli::command()).about(ABOUT)
}

const ABOUT: &str = "A coding agent for your terminal";
const QUOTE: &str = "put a request of several words in quotes";

/// Clap's report as one line and a hint.
fn usage_error(error: &clap::Error) -> Error {
    let report = error.render().to_string();
    let cause = report.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    let stray =
        error.get(ContextKind::InvalidArg).is_some_and(|arg| !arg.to_string().starts_with(['-', '[', '<']));
    let hint = match error.get(ContextKind::SuggestedArg).or(error.get(ContextKind::SuggestedValue)) {
        Some(similar) => format!("did you mean `{similar}`?"),
        None if report.contains("as a value, use") => {
            "see `strands --help`; put `--` before a request that starts with `-`".to_owned()
        }
        None if stray || error.kind() == ErrorKind::InvalidSubcommand => QUOTE.to_owned(),
        None => "see `strands --help`".to_owned(),
    };
    Error::new(cause.split_whitespace().collect::<Vec<_>>().join(" ")).hint(hint)
}

fn on_or_off(text: &str) -> Result<bool, &'static str> {
    match text.trim().to_lowercase().as_str() {
        "on" => Ok(true),
        "off" => Ok(false),
        _ => Err("expected on or off"),
    }
}

fn session(text: &str) -> Result<bool, &'static str> {
    on_or_off(text).map_err(|_| "expected on or off; to name a session, use --session-id")
}

fn caching(text: &str) -> Result<bool, &'static str> {
    if text.trim().eq_ignore_ascii_case("auto") {
        Ok(true)
    } else {
        on_or_off(text).map_err(|_| "expected auto or off")
    }
}

pub(crate) fn count(text: &str) -> Result<NonZeroU64, &'static str> {
    text.trim().parse().map_err(|_| "expected a whole number above 0")
}

pub(crate) fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|amount| amount.is_finite() && *amount > 0.0)
        .ok_or("expected an amount above 0, such as 0.50")
}
