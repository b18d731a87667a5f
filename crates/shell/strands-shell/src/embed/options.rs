//! A shell's settings, as a program gives them and as it reads them back.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use strands_shell_kit::vfs::{HOME, path};

use super::value::Argument;
use super::{Error, ErrorKind, Result, Style, Value};
use crate::config::{check_destination, check_url, check_variable};
use crate::{Bind, Config, ConfigError, CredentialConfig, Injection, Limits, Mode, Network, Secret};

type Cap = (&'static str, fn(&mut Limits) -> &mut usize);

const KEYS: [&str; 9] =
    ["binds", "credentials", "allowed_urls", "env", "umask", "timeout", "limits", "config_file", "network"];
const CAPS: [Cap; 9] = [
    ("max_output", |it| &mut it.max_output),
    ("max_file_size", |it| &mut it.max_file_size),
    ("max_fds", |it| &mut it.max_fds),
    ("max_bg_jobs", |it| &mut it.max_bg_jobs),
    ("max_pipeline", |it| &mut it.max_pipeline),
    ("max_input", |it| &mut it.max_input),
    ("max_inodes", |it| &mut it.max_inodes),
    ("max_depth", |it| &mut it.max_depth),
    ("max_memory", |it| &mut it.max_memory),
];

/// Each cap by name.
pub fn default_limits() -> Value {
    describe_limits(Limits::default())
}

/// The config file comes first. Lists and variables add to it, and other settings replace its own.
pub(super) fn read(options: &Value, style: Style) -> Result<Config> {
    let options = Argument::new("config", options).fields(&KEYS, style)?.unprefixed();
    let mut config = match options.get("config_file").optional(host_path)? {
        None => Config::default(),
        Some(file) => Config::load(&file).map_err(|error| match error {
            ConfigError::Read { .. } => error.into(),
            _ => Error::new(ErrorKind::Runtime, format_args!("{}: {error}", file.display())),
        })?,
    };
    let mut taken: BTreeSet<_> =
        config.binds.iter().map(|bind| path::normalize(HOME.as_bytes(), &bind.destination)).collect();
    for bind in options.get("binds").items()? {
        config.binds.push(read_bind(&bind, style, &mut taken)?);
    }
    for credential in options.get("credentials").items()? {
        config.credentials.push(read_credential(&credential, style)?);
    }
    for url in options.get("allowed_urls").items()? {
        config.allowed_urls.push(url.checked(check_url)?);
    }
    for (name, value) in options.get("env").entries()? {
        config.env.insert(name.into(), value.checked(|_| check_variable(name))?);
    }
    config.umask =
        options.get("umask").optional(|it| it.whole(0, 0o777))?.map_or(config.umask, |it| it as u32);
    config.network = options.get("network").optional(read_network)?.unwrap_or(config.network);
    config.limits.timeout =
        options.get("timeout").optional(Argument::seconds)?.unwrap_or(config.limits.timeout);
    if let Some(limits) = options.get("limits").optional(|it| it.fields(&CAPS.map(|cap| cap.0), style))? {
        for (name, field) in CAPS {
            let (least, cap) = (usize::from(name == "max_memory"), field(&mut config.limits));
            *cap = limits.get(name).optional(|it| it.whole(least, usize::MAX))?.unwrap_or(*cap);
        }
    }
    Ok(config)
}

/// Holds no secret.
pub(super) fn describe(config: &Config) -> Value {
    let env = config.env.iter().map(|(name, value)| (name.clone(), value.as_str().into()));
    Value::Record(vec![
        ("binds", Value::list(config.binds.iter().map(describe_bind))),
        ("credentials", Value::list(config.credentials.iter().map(describe_credential))),
        ("allowed_urls", Value::list(config.allowed_urls.clone())),
        ("env", Value::Map(env.collect())),
        ("umask", Value::Integer(config.umask.into())),
        ("timeout", Value::Number(config.limits.timeout.as_secs_f64())),
        ("limits", describe_limits(config.limits)),
        ("network", if config.network == Network::Public { "public" } else { "listed" }.into()),
    ])
}

fn host_path(path: &Argument) -> Result<PathBuf> {
    Ok(OsStr::from_bytes(&path.data()?).into())
}

fn read_bind(bind: &Argument, style: Style, taken: &mut BTreeSet<Vec<u8>>) -> Result<Bind> {
    let bind = bind.fields(&["source", "destination", "mode", "readonly"], style)?;
    let (source, destination) = (host_path(&bind.get("source"))?, bind.get("destination"));
    let path = destination.data()?;
    check_destination(&path, taken).map_err(|message| destination.invalid(message))?;
    let mode =
        bind.get("mode").optional(|it| it.text()?.parse().map_err(|error: String| it.invalid(error)))?;
    let readonly = bind.get("readonly").optional(Argument::flag)?.unwrap_or(false);
    Ok(Bind { source, destination: path.into(), mode: mode.unwrap_or(Mode::Direct), readonly })
}

fn read_credential(credential: &Argument, style: Style) -> Result<CredentialConfig> {
    let fields = credential.fields(&["url", "token", "env_var"], style)?;
    let text = |key| fields.get(key).optional(|it| it.text().map(String::from));
    let secret = match (text("token")?, text("env_var")?) {
        (Some(token), None) => Secret::Literal(token),
        (None, Some(name)) => Secret::Variable(name),
        _ => {
            return Err(
                credential.invalid(format!("needs exactly one of `token` and `{}`", style.name("env_var")))
            );
        }
    };
    let url = fields.get("url").checked(check_url)?;
    Ok(CredentialConfig { url, injection: Injection::Bearer, methods: Vec::new(), secret })
}

fn read_network(network: &Argument) -> Result<Network> {
    match network.text()? {
        "listed" => Ok(Network::Listed),
        "public" => Ok(Network::Public),
        _ => Err(network.invalid("expected `listed` or `public`")),
    }
}

fn describe_bind(bind: &Bind) -> Value {
    let mode = match bind.mode {
        Mode::Copy => "copy",
        Mode::Direct => "direct",
        Mode::Overlay => "overlay",
    };
    Value::Record(vec![
        ("source", bind.source.display().to_string().into()),
        ("destination", Value::text(bind.destination.clone())),
        ("mode", mode.into()),
        ("readonly", Value::Bool(bind.readonly)),
    ])
}

fn describe_credential(credential: &CredentialConfig) -> Value {
    let (kind, param) = match &credential.injection {
        Injection::Bearer => ("bearer", None),
        Injection::Query(name) => ("query", Some(name.as_str())),
    };
    let variable = if let Secret::Variable(name) = &credential.secret { Some(name.as_str()) } else { None };
    Value::Record(vec![
        ("url", credential.url.as_str().into()),
        ("kind", kind.into()),
        ("methods", Value::list(credential.methods.clone())),
        ("param", param.into()),
        ("env_var", variable.into()),
        ("from_literal", Value::Bool(variable.is_none())),
    ])
}

fn describe_limits(mut limits: Limits) -> Value {
    let caps = CAPS.map(|(name, field)| (name, i64::try_from(*field(&mut limits)).unwrap_or(i64::MAX)));
    Value::Record(caps.map(|(name, cap)| (name, Value::Integer(cap))).into())
}
