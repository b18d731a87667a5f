//! The built-in slash commands.

use strands_core::text::clip;

use crate::{Error, SandboxMode, Setup};

/// A built-in command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    /// Shows the commands and the agent's tools.
    Help,
    /// Shows context usage, cache activity and cost.
    Context,
    /// Summarizes the older messages now.
    Compact,
    /// Starts a fresh conversation. This one stays saved.
    Clear,
    /// Lists the models, or changes the model.
    Model,
    /// Shows or sets the reasoning effort.
    Effort,
    /// Switches plan mode, in which nothing may change.
    Plan,
    /// Switches approving without asking, for this run. The sandbox stays.
    Approve,
    /// Shows or changes the permission mode and the saved rules.
    Permissions,
    /// Lists the turns, or takes back files and conversation.
    Rewind,
    /// Shows what the agent has changed.
    Diff,
    /// Writes the changes that wait in the shell sandbox.
    Apply,
    /// Forgets the changes that wait in the shell sandbox.
    Discard,
    /// Shows the todo list.
    Todos,
    /// Shows or cancels background tasks, or switches waiting for them.
    Tasks,
    /// Copies this conversation into an independent agent.
    Fork,
    /// Shows the conversations and live subagents.
    Agents,
    /// Names this conversation.
    Rename,
    /// Lists the saved sessions, or resumes one.
    Sessions,
    /// Shows this session, or deletes it and starts afresh.
    Session,
    /// Lists the files in the workspace.
    Files,
    /// Shows a file, without calling the model.
    Read,
    /// Shows the available and the active skills.
    Skills,
    /// Shows the MCP servers, their tools and their prompts.
    Mcp,
    /// Lists, searches or deletes long-term memories.
    Memory,
    /// Shows the state of caching, eviction and summarizing.
    Features,
    /// Switches prompt caching for this run.
    Cache,
    /// Switches the offloading of large results for this run.
    Eviction,
    /// Switches automatic summarizing for this run.
    Summarize,
    /// Takes an API key for this run. It is never saved.
    ApiKey,
    /// Saves this agent as a TypeScript, Python or Rust project.
    Export,
    /// Opens the voice controls, or starts or stops listening.
    Voice,
    /// Shows or saves preferences.
    Settings,
    /// Lets the user choose the providers and the default agent.
    Setup,
    /// Leaves the program.
    Exit,
}

/// How a command is typed, and what it is for.
#[derive(Debug, PartialEq, Eq)]
pub struct Spec {
    /// The command that it describes.
    pub builtin: Builtin,
    /// Without the slash, like the aliases.
    pub name: &'static str,
    /// Other names that run the same command.
    pub aliases: &'static [&'static str],
    /// Such as `[on|off]`. Empty if it takes none.
    pub arguments: &'static str,
    /// What it does, in one line for a person.
    pub help: &'static str,
}

const fn spec(
    builtin: Builtin,
    names: &'static [&'static str],
    arguments: &'static str,
    help: &'static str,
) -> Spec {
    Spec { builtin, name: names[0], aliases: names.split_at(1).1, arguments, help }
}

/// In the order in which help lists them.
#[rustfmt::skip]
pub static BUILTINS: [Spec; 35] = {
    use Builtin::*;
    [
        spec(Help, &["help", "h", "?"], "", "Show the commands and the agent's tools"),
        spec(Context, &["context", "tokens", "tok"], "", "Show context usage, cache activity and cost"),
        spec(Compact, &["compact"], "", "Summarize the older messages now"),
        spec(Clear, &["clear", "c"], "", "Start a fresh conversation; this one stays saved"),
        spec(Model, &["model"], "[model]", "List the models, or change the model"),
        spec(Effort, &["effort"], "[level]", "Show or set the reasoning effort"),
        spec(Plan, &["plan"], "[on|off]", "Switch plan mode, in which nothing may change"),
        spec(Approve, &["approve"], "[on|off]", "Stop asking for approval in this run; the sandbox stays"),
        spec(Permissions, &["permissions"], "[mode|allow|revoke …]", "Show or change the mode and the saved rules"),
        spec(Rewind, &["rewind"], "[turn|last|undo] [--force]", "List the turns, or take back files and conversation"),
        spec(Diff, &["diff"], "[turn]", "Show what the agent has changed"),
        spec(Apply, &["apply"], "[path] [--force]", "Write the changes that wait in the shell sandbox"),
        spec(Discard, &["discard"], "[path]", "Forget the changes that wait in the shell sandbox"),
        spec(Todos, &["todos", "todo", "t"], "", "Show the todo list"),
        spec(Tasks, &["tasks"], "[cancel <id>|wait on|off]", "Show or cancel background tasks"),
        spec(Fork, &["fork"], "[request]", "Copy this conversation into an independent agent"),
        spec(Agents, &["agents"], "", "Show the conversations and live subagents"),
        spec(Rename, &["rename"], "<name>", "Name this conversation"),
        spec(Sessions, &["sessions", "session-list"], "[id|name]", "List the saved sessions, or resume one"),
        spec(Session, &["session"], "[clear]", "Show this session, or delete it and start afresh"),
        spec(Files, &["files", "f", "file"], "[directory]", "List the files in the workspace"),
        spec(Read, &["read", "r"], "<path>[:from-to]", "Show a file, without calling the model"),
        spec(Skills, &["skills"], "", "Show the available and the active skills"),
        spec(Mcp, &["mcp"], "", "Show the MCP servers, their tools and their prompts"),
        spec(Memory, &["memory"], "[search <words>|forget <name>]", "List, search or delete long-term memories"),
        spec(Features, &["features", "feat"], "", "Show the state of caching, eviction and summarizing"),
        spec(Cache, &["cache"], "[on|off]", "Switch prompt caching for this run"),
        spec(Eviction, &["eviction", "evict"], "[on|off]", "Switch the offloading of large results for this run"),
        spec(Summarize, &["summarize", "sum"], "[on|off]", "Switch automatic summarizing for this run"),
        spec(ApiKey, &["apikey", "key", "api"], "[provider]", "Enter an API key for this run; it is never saved"),
        spec(Export, &["export"], "[language] [path]", "Save this agent as a TypeScript, Python or Rust project"),
        spec(Voice, &["voice"], "[on|off|status]", "Open the voice controls, or start or stop listening"),
        spec(Settings, &["settings"], "[name value]", "Show or save preferences"),
        spec(Setup, &["setup"], "", "Choose the providers and the default agent"),
        spec(Exit, &["exit", "quit", "q"], "", "Leave"),
    ]
};

/// The services whose key can be entered, each with its variable.
pub const API_KEYS: [(&str, &str); 8] = [
    ("anthropic", "ANTHROPIC_API_KEY"),
    ("openai", "OPENAI_API_KEY"),
    ("google", "GEMINI_API_KEY"),
    ("bedrock", "AWS_BEARER_TOKEN_BEDROCK"),
    ("litellm", "LITELLM_API_KEY"),
    ("ollama", "OLLAMA_API_KEY"),
    ("exa", "EXA_API_KEY"),
    ("tavily", "TAVILY_API_KEY"),
];

impl Spec {
    /// The command with this name or alias, in any case and without the slash.
    pub fn named(name: &str) -> Option<&'static Self> {
        BUILTINS.iter().find(|spec| spec.names().any(|own| own.eq_ignore_ascii_case(name)))
    }

    /// Whether it has a use in the session that `setup` describes, and so is worth listing.
    pub fn fits(&self, setup: &Setup) -> bool {
        !matches!(self.builtin, Builtin::Apply | Builtin::Discard)
            || setup.options.sandbox == SandboxMode::Shell
    }

    /// The name, then the aliases.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    /// Such as `/cache [on|off]`.
    pub fn signature(&self) -> String {
        format!("/{} {}", self.name, self.arguments).trim_end().to_owned()
    }

    /// Whether this use needs the agent to itself, and so waits for the running turn. Others answer at once.
    pub fn waits(&self, arguments: &str) -> bool {
        use Builtin::*;
        let starts = |word: &str| super::split_word(arguments).0.eq_ignore_ascii_case(word);
        match self.builtin {
            Compact | Clear | Plan | Rewind | Diff | Apply | Discard | Cache | Eviction | Summarize => true,
            Model | Effort | Sessions | Session | Settings => !arguments.is_empty(),
            Permissions => starts("mode"),
            Tasks => starts("wait"),
            _ => false,
        }
    }

    pub(crate) fn misuse(&self, arguments: &str) -> Error {
        let cause = match arguments {
            "" => format!("/{} needs an argument", self.name),
            _ => format!("/{} cannot take `{}`", self.name, clip(arguments, 60)),
        };
        Error::new(cause).hint(format!("type {}", self.signature()))
    }
}
