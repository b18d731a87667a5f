//! Puts environment variables into a server's settings, and notes which of the values are secrets.

use std::sync::LazyLock;

use regex::Regex;
use strands_core::Env;

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let name = "[A-Za-z_][A-Za-z0-9_]*";
    Regex::new(&format!(r"\$(?:\{{(?:env:)?({name})(?::-([^}}]*))?\}}|({name}))")).expect("a valid pattern")
});

/// Which references a source can hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    /// None: a program wrote the values.
    Literal,
    /// `${NAME}`, `${env:NAME}` and `${NAME:-default}`.
    Braced,
    /// Those, and `$NAME` where it is set.
    Gemini,
}

/// The expansion of one server's settings.
pub(super) struct Variables<'a> {
    env: &'a Env,
    syntax: Syntax,
    /// The values whose field or variable has a name such as `Authorization` or `NOTES_TOKEN`.
    pub(super) secrets: Vec<String>,
}

impl<'a> Variables<'a> {
    pub(super) fn new(env: &'a Env, syntax: Syntax) -> Self {
        Self { env, syntax, secrets: Vec::new() }
    }

    pub(super) fn expand(&mut self, text: &str) -> Result<String, String> {
        self.expand_field("", text)
    }

    /// Expands the value of a header, variable or key called `field`. Values are not expanded again.
    pub(super) fn expand_field(&mut self, field: &str, text: &str) -> Result<String, String> {
        let is_secret = holds_credential(field);
        if self.syntax == Syntax::Literal || !text.contains('$') {
            // The last word leaves out a scheme, such as `Bearer`.
            self.secrets.extend(text.split_whitespace().last().filter(|_| is_secret).map(str::to_owned));
            return Ok(text.to_owned());
        }
        let (mut expanded, mut end) = (String::new(), 0);
        for found in REFERENCE.captures_iter(text) {
            let part = |index| found.get(index).map(|part| part.as_str());
            let value = match (part(1), part(2), part(3)) {
                (Some(name), Some(default), _) => Some(self.env.get(name).unwrap_or(default)),
                (Some(name), ..) => {
                    let set = self.env.iter().find(|(known, _)| *known == name);
                    Some(set.ok_or_else(|| format!("the variable `{name}` is not set"))?.1)
                }
                (.., bare) => {
                    bare.filter(|_| self.syntax == Syntax::Gemini).and_then(|name| self.env.get(name))
                }
            };
            if let Some(value) = value {
                let whole = found.get_match();
                expanded.extend([&text[end..whole.start()], value]);
                end = whole.end();
                let is_secret = is_secret || part(1).or(part(3)).is_some_and(holds_credential);
                self.secrets.extend(is_secret.then(|| value.to_owned()));
            }
        }
        Ok(expanded + &text[end..])
    }
}

fn holds_credential(name: &str) -> bool {
    const ENDINGS: [&str; 9] = [
        "accesskey",
        "apikey",
        "authorization",
        "cookie",
        "password",
        "privatekey",
        "secret",
        "secretkey",
        "token",
    ];
    let name = name.to_ascii_lowercase().replace(['_', '-'], "");
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}
