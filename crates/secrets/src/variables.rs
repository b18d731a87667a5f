//! Tells which variables hold secrets, and which parts of their values are the secret.

use std::collections::HashSet;
use std::path::Path;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::MIN_BYTES;

/// The variables that hold provider credentials. They are never read from the config or stored in it.
pub const CREDENTIAL_VARIABLES: [&str; 14] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "OPENAI_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "LITELLM_API_KEY",
    "OLLAMA_API_KEY",
    "COSMOS3_API_KEY",
    "EXA_API_KEY",
    "TAVILY_API_KEY",
];

/// A name looks secret if one of its words ends like this, as in `PGPASSWORD`.
const SECRET_ENDINGS: [&str; 12] = [
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIALS",
    "APIKEY",
    "ACCESSKEY",
    "ACCOUNTKEY",
    "PRIVATEKEY",
    "SECRETKEY",
];
/// Or if one of its words is one of these.
const SECRET_WORDS: [&str; 12] = [
    "KEY",
    "KEYS",
    "AUTH",
    "AUTHORIZATION",
    "PASS",
    "SSHPASS",
    "PWD",
    "PAT",
    "JWT",
    "COOKIE",
    "CREDENTIAL",
    "CREDS",
];
/// Unless its last word says that it only describes a secret.
const DESCRIPTIVE_WORDS: [&str; 26] = [
    "FILE", "PATH", "DIR", "SOCK", "SOCKET", "URL", "URI", "ENDPOINT", "HOST", "PORT", "DOMAIN", "NAME",
    "USER", "USERNAME", "ID", "ARN", "TYPE", "MODE", "METHOD", "PROVIDER", "HELPER", "COMMAND", "BACKEND",
    "LIMIT", "TTL", "TIMEOUT",
];
const SWITCHES: [&str; 9] = ["", "0", "1", "true", "false", "yes", "no", "on", "off"];
/// How well-known services start their tokens.
const TOKEN_PREFIXES: [&str; 20] = [
    "sk-",
    "sk_live_",
    "sk_test_",
    "rk_live_",
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "ASIA",
    "AIza",
    "hf_",
    "npm_",
    "pypi-",
    "eyJ",
];
const MIN_TOKEN_BYTES: usize = 20;
/// The least that a real token has of letters and digits in a row, and of different ones among them.
const MIN_RANDOM_RUN: usize = 16;
const MIN_RANDOM_VARIETY: usize = 10;
const AUTH_SCHEMES: [&str; 3] = ["bearer", "basic", "token"];

/// Whether commands must go without this variable.
pub fn is_withheld(name: &str, value: &str) -> bool {
    !is_needed(name) && !secrets_in(name, value).is_empty()
}

/// Without its proxy a tool reaches nothing, and git fails outright if one of its numbered pairs is missing.
pub(super) fn is_needed(name: &str) -> bool {
    name.to_ascii_uppercase().ends_with("_PROXY") || name.starts_with("GIT_CONFIG_")
}

/// The secrets that a variable holds, short ones included.
pub(super) fn secrets_in(name: &str, value: &str) -> Vec<String> {
    let value = value.trim();
    let mut secrets = embedded(value);
    let is_setting = || {
        SWITCHES.iter().any(|switch| value.eq_ignore_ascii_case(switch))
            || value.starts_with('/') && Path::new(value).exists()
    };
    let by_name = CREDENTIAL_VARIABLES.contains(&name) || is_secret_name(name) && !is_setting();
    if by_name || value.contains("PRIVATE KEY-----") {
        secrets.push(value.to_owned());
    }
    secrets
}

/// Whether any text holds a well-known service's token. Names and documentation's placeholders do not count.
pub fn holds_token(text: &str) -> bool {
    let is_random = |run: &str| {
        run.len() >= MIN_RANDOM_RUN
            && run.contains(|c: char| c.is_ascii_digit())
            && run.bytes().collect::<HashSet<_>>().len() >= MIN_RANDOM_VARIETY
            && !["123456", "EXAMPLE"].iter().any(|filler| run.to_ascii_uppercase().contains(filler))
    };
    // Base64 stays one word, and any JSON in it starts as a JWT does.
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '_' | '+' | '/'));
    words.any(|word| {
        let prefixes = TOKEN_PREFIXES.iter().filter(|prefix| **prefix != "eyJ");
        prefixes
            .filter_map(|prefix| word.strip_prefix(prefix))
            .any(|rest| rest.split(['-', '_', '/']).any(is_random))
    })
}

/// The shapes in which a secret may be printed: whole, in its parts, and escaped as in JSON.
pub(super) fn forms(secret: &str) -> Vec<String> {
    let mut forms = vec![secret.to_owned()];
    match serde_json::from_str(secret) {
        Ok(document @ Value::Object(_)) => {
            secret_fields(&document).into_iter().for_each(|field| forms.extend(self::forms(field)));
        }
        // Tools number, indent and cut lines, so each must be known by itself.
        _ if secret.contains('\n') => {
            forms.extend(
                secret.lines().map(str::trim).filter(|line| !line.starts_with("-----")).map(String::from),
            );
        }
        _ => {
            if let Some((_, credentials)) =
                secret.split_once(' ').filter(|(scheme, _)| is_auth_scheme(scheme))
            {
                forms = vec![credentials.trim().to_owned()];
            }
        }
    }
    let quoted = Value::from(forms[0].as_str()).to_string();
    forms.push(quoted[1..quoted.len() - 1].to_owned());
    forms
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words = || name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let secret = |word: &str| SECRET_WORDS.contains(&word) || has_secret_ending(word);
    let ordinary = name == "PWD" || name.starts_with("GIT_CONFIG_");
    let descriptive = || words().next_back().is_some_and(|last| DESCRIPTIVE_WORDS.contains(&last));
    // These carry a collector's key, under any name.
    if name.starts_with("OTEL_") && name.ends_with("_HEADERS") {
        return true;
    }
    // Whoever has a webhook's URL can post to it.
    name.contains("WEBHOOK") && name.ends_with("URL") || !ordinary && words().any(secret) && !descriptive()
}

fn has_secret_ending(upper_case: &str) -> bool {
    SECRET_ENDINGS.iter().any(|ending| upper_case.ends_with(ending))
}

fn is_auth_scheme(word: &str) -> bool {
    AUTH_SCHEMES.iter().any(|scheme| word.eq_ignore_ascii_case(scheme))
}

/// Secrets that show by their shape, whatever the variable is called.
fn embedded(value: &str) -> Vec<String> {
    let (mut secrets, mut previous) = (Vec::new(), "");
    for word in value.split(|c: char| c.is_whitespace() || matches!(c, ';' | '&' | '?' | ',' | '"' | '\'')) {
        let (key, assigned) = word.split_once('=').unwrap_or(("", word));
        let key = key.replace(['-', '_'], "").to_ascii_uppercase();
        let is_random =
            |text: &str| text.len() >= MIN_TOKEN_BYTES && text.contains(|c: char| c.is_ascii_digit());
        let is_token =
            |text: &str| is_random(text) && TOKEN_PREFIXES.iter().any(|start| text.starts_with(start));
        if is_token(word) || is_auth_scheme(previous) && is_random(word) {
            secrets.push(word.to_owned());
        } else if is_token(assigned) || has_secret_ending(&key) && !SWITCHES.contains(&assigned) {
            secrets.push(assigned.to_owned());
        }
        previous = word.rsplit(['=', ':']).next().unwrap_or(word);
    }
    for url in value.split_whitespace() {
        let authorities = url.split("://").skip(1).filter_map(|rest| rest.split('/').next());
        for (user, _) in authorities.filter_map(|authority| authority.rsplit_once('@')) {
            match user.split_once(':').filter(|(_, password)| !password.is_empty()) {
                // Too short to be masked by itself.
                Some((_, password)) if password.len() < MIN_BYTES => secrets.push(url.to_owned()),
                Some((_, password)) => {
                    secrets
                        .extend([password.into(), percent_decode_str(password).decode_utf8_lossy().into()]);
                }
                None if user.len() >= MIN_TOKEN_BYTES => secrets.push(user.trim_end_matches(':').to_owned()),
                None => {}
            }
        }
    }
    secrets
}

/// The strings that a document, such as a service account's key, keeps under secret-looking names.
fn secret_fields<'a>(document: &'a Value) -> Vec<&'a str> {
    let fields = |(name, value): (&String, &'a Value)| match value {
        Value::String(text) if is_secret_name(name) => vec![text.trim()],
        other => secret_fields(other),
    };
    document.as_object().into_iter().flatten().flat_map(fields).collect()
}
