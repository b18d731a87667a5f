//! Gathers a [`Setup`] from the process, the user's configuration and the flags.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use serde_json::Value;
use strands_core::Limits;
use strands_harness::config::{Config, Profile, ProfileDraft, env_file};
use strands_harness::permissions::PermissionMode;
use strands_harness::{Error, Host, Options, Parts, Result, SandboxMode, Setup};

use crate::args::AgentArgs;
use crate::project::Origin;

/// `usual_mode` is the front end's, for when neither a flag nor the configuration chooses one.
pub(crate) fn gather(args: &AgentArgs, usual_mode: PermissionMode) -> Result<(Setup, Origin)> {
    let host = host(args)?;
    let config = Config::load(&host.home)?;
    gather_over(args, usual_mode, host, config)
}

/// The same, with this configuration in place of the saved one.
pub(crate) fn gather_over(
    args: &AgentArgs,
    usual_mode: PermissionMode,
    mut host: Host,
    mut config: Config,
) -> Result<(Setup, Origin)> {
    let origin = Origin::open(args, &mut config, &host)?;
    let mut warnings = config.warnings.clone();
    let absolute =
        |paths: &[PathBuf]| paths.iter().map(|path| host.absolute(&host.workspace, path)).collect::<Vec<_>>();
    let (env_files, mcp_configs) = (absolute(&args.env_file), absolute(&args.mcp_config));
    let allow_write = absolute(&args.allow_write)
        .iter()
        .map(|path| directory(path, "--allow-write"))
        .collect::<Result<_>>()?;

    let mut variables = Vec::new();
    for path in &env_files {
        variables.extend(env_file::read(path)?);
    }
    // A value that another overrides is a secret all the same.
    let parts = Parts::default();
    variables.iter().for_each(|(name, value)| parts.secrets.learn(name, value));
    variables.extend(config.variables().filter(|(_, value)| !value.is_empty()));
    let process = || host.env.iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
    // An empty variable of the process yields to a value from anywhere else.
    host.env = process().chain(variables).chain(process().filter(|(_, value)| !value.is_empty())).collect();

    for name in args.pass_env.iter().filter(|name| host.env.get(name.trim()).is_none()) {
        let name = name.split('=').next().unwrap_or_default();
        warnings.push(format!(
            "--pass-env has no effect for `{name}`: it takes just the name of a variable that is set"
        ));
    }

    let (profile, unused_keys) = profile(args, &config, &host)?;
    warnings.extend(unused_keys);

    let saved_mode = config.permissions.mode.filter(|&mode| mode != PermissionMode::Default);
    let options = Options {
        continue_latest: args.continue_latest,
        permission_mode: args.permission_mode.or(saved_mode).unwrap_or(usual_mode),
        sandbox: args
            .sandbox
            .clone()
            .or(sandbox_variable(&host)?)
            .or(config.permissions.sandbox.clone())
            .unwrap_or_default(),
        allow_network: args.allow_network,
        allow_write,
        pass_env: args.pass_env.clone(),
        env_files,
        mcp_configs,
        output_files: ["/dev/stdout", "/dev/stderr"]
            .into_iter()
            .chain(host.env.get("STRANDS_CLI_LOG_FILE"))
            .map(|path| host.absolute(&host.workspace, path))
            .collect(),
        limits: Limits {
            turns: args.max_steps.map(NonZeroU64::get),
            total_tokens: args.max_tokens.map(NonZeroU64::get),
            output_tokens: None,
            cost: args.max_cost,
        },
        context: args.context.overrides(),
        warnings,
        ..Options::default()
    };
    let mut setup = Setup { host, config, profile, options, parts };
    origin.attach(args, &mut setup);
    Ok((setup, origin))
}

pub(crate) fn host(args: &AgentArgs) -> Result<Host> {
    let mut host = Host::of_this_process()?;
    host.workspace =
        directory(&host.absolute(Path::new("."), args.dir.as_deref().unwrap_or(Path::new("."))), "--dir")?;
    Ok(host)
}

fn directory(path: &Path, flag: &str) -> Result<PathBuf> {
    // The trailing dot makes a file fail as "not a directory".
    path.join(".").canonicalize().map_err(|error| {
        Error::file("use the directory", path, error).hint(format!("give {flag} a directory that exists"))
    })
}

fn sandbox_variable(host: &Host) -> Result<Option<SandboxMode>> {
    const NAME: &str = "STRANDS_CLI_SANDBOX";
    let mode = host.env.get(NAME).map(str::parse).transpose();
    mode.map_err(|error| Error::new(format!("in {NAME}: {error}")).hint(format!("correct or unset {NAME}")))
}

/// The saved profile, then each `--set`, then the dedicated flags; and what in them has no effect.
fn profile(args: &AgentArgs, config: &Config, host: &Host) -> Result<(Profile, Vec<String>)> {
    let mut draft = ProfileDraft::new(config);
    for assignment in &args.set {
        draft.assign(assignment)?;
    }
    let text = |flag: &Option<String>| flag.as_deref().map(Value::from);
    let word = |flag: &Option<String>| flag.as_deref().map(|word| word.trim().to_lowercase().into());
    let list = |flag: &Option<String>| flag.as_deref().map(|names| items(names).collect::<Value>());
    // A path on the command line starts at the workspace, not at the saved profile's base directory.
    let path = |path: &str| Value::from(host.absolute(&host.workspace, path).to_string_lossy());
    let skills = args.skills.as_deref().map(|sources| match sources.trim() {
        off if off.eq_ignore_ascii_case("off") => false.into(),
        _ => items(sources)
            .map(|source| if source.contains("://") { source.into() } else { path(source) })
            .collect(),
    });
    let policy = |policy: &String| {
        if policy.trim().ends_with(".cedar") { path(policy.trim()) } else { policy.as_str().into() }
    };
    let caching = args.caching.or(args.cache.then_some(true)).or(args.no_cache.then_some(false));
    // Both flags together mean both texts, although a replaced prompt leaves out the profile's instructions.
    let (system_prompt, instructions) = match (&args.system_prompt, &args.instructions) {
        (Some(prompt), Some(more)) => (Some(format!("{prompt}\n\n{more}").into()), Some("".into())),
        (prompt, more) => (text(prompt), text(more)),
    };
    let flags: [(&[&str], Option<Value>); 13] = [
        (&["name"], text(&args.name)),
        (&["description"], text(&args.description)),
        (&["instructions"], instructions),
        (&["agentConfig", "systemPrompt"], system_prompt),
        (&["model"], text(&args.model)),
        (&["effort"], word(&args.effort)),
        (&["caching"], caching.map(Value::from)),
        (&["builtinTools"], list(&args.builtin_tools)),
        (&["builtinPlugins"], list(&args.builtin_plugins)),
        (&["contextManager"], word(&args.context_manager)),
        (&["skills"], skills),
        (
            &["interventions"],
            (!args.interventions.is_empty()).then(|| args.interventions.iter().map(policy).collect()),
        ),
        (&["session", "id"], text(&args.session_id)),
    ];
    for (keys, value) in flags {
        if let Some(value) = value {
            draft.set(keys, value);
        }
    }
    for (field, on) in [("session", args.session), ("memory", args.memory)] {
        if let Some(on) = on {
            draft.switch(field, on);
        }
    }
    draft.finish()
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
