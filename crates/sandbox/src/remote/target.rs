//! Which container or machine is meant, and the program that reaches it.

use std::ffi::OsString;
use std::fmt;
use std::str::FromStr;

/// Runs at the other end and reads `driver.sh`, then requests, from its input. Any login shell reads it
/// alike within single quotes.
const START: &str = "command -v bash >/dev/null && exec bash --norc --noprofile; exec sh";

/// Nothing may ask a question, and nothing of this machine's is offered to the other.
const SSH_OPTIONS: [&str; 6] = [
    "BatchMode=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "ServerAliveInterval=30",
];

/// A running container, `docker:[user@]name[:directory]`, or a machine, `ssh:[user@]host[:port][:directory]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Remote {
    transport: Transport,
    user: Option<String>,
    name: String,
    /// Where commands start. A relative one starts at the container's own, or at the user's home.
    pub directory: Option<String>,
    /// Further options for `docker exec` or `ssh`, such as `-i` and a key's path.
    pub options: Vec<OsString>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Transport {
    Docker,
    Ssh { port: Option<u16> },
}

impl Remote {
    /// `docker` or `ssh`.
    pub fn program(&self) -> &'static str {
        match self.transport {
            Transport::Docker => "docker",
            Transport::Ssh { .. } => "ssh",
        }
    }

    pub(super) fn arguments(&self) -> Vec<OsString> {
        let mut words: Vec<OsString> = Vec::new();
        let mut add = |more: &[&str]| words.extend(more.iter().map(OsString::from));
        let last = match self.transport {
            Transport::Docker => {
                add(&["exec", "--interactive"]);
                self.user.iter().for_each(|user| add(&["--user", user]));
                vec![self.name.clone(), "sh".into(), "-c".into(), START.into()]
            }
            Transport::Ssh { port } => {
                add(&["-T"]);
                SSH_OPTIONS.iter().for_each(|option| add(&["-o", option]));
                self.user.iter().for_each(|user| add(&["-l", user]));
                port.iter().for_each(|port| add(&["-p", &port.to_string()]));
                vec![self.name.trim_matches(['[', ']']).into(), format!("exec sh -c '{START}'")]
            }
        };
        words.extend(self.options.iter().cloned());
        words.push("--".into());
        words.extend(last.into_iter().map(OsString::from));
        words
    }
}

impl FromStr for Remote {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        let (is_ssh, form) = match scheme.to_ascii_lowercase().as_str() {
            "ssh" => (true, "ssh:[user@]host[:port][:directory]"),
            "docker" => (false, "docker:[user@]container[:directory]"),
            _ => return Err(format!("`{text}` starts with neither `docker:` nor `ssh:`")),
        };
        let malformed = || format!("`{text}` does not have the form {form}");
        // The colons of an IPv6 address stand in brackets.
        let first_colon = rest.find(':').unwrap_or(rest.len());
        let address_end = rest.find(']').filter(|_| rest[..first_colon].contains('[')).unwrap_or(0);
        let end = rest[address_end..].find(':').map_or(rest.len(), |colon| address_end + colon);
        let (place, mut directory) = (&rest[..end], rest.get(end + 1..).unwrap_or_default());
        let (user, name) = place.rsplit_once('@').map_or((None, place), |(user, name)| (Some(user), name));
        let address = name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).filter(|_| is_ssh);
        if !is_name(address.unwrap_or(name)) || !user.is_none_or(is_name) || directory.contains('\0') {
            return Err(malformed());
        }
        let mut port = None;
        let (first, after) = directory.split_once(':').unwrap_or((directory, ""));
        if is_ssh && !first.is_empty() && first.bytes().all(|byte| byte.is_ascii_digit()) {
            port = Some(first.parse().ok().filter(|&port| port != 0).ok_or_else(malformed)?);
            directory = after;
        }
        Ok(Self {
            transport: if is_ssh { Transport::Ssh { port } } else { Transport::Docker },
            user: user.map(String::from),
            name: name.into(),
            directory: (!directory.is_empty()).then(|| directory.into()),
            options: Vec::new(),
        })
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:", self.program())?;
        self.user.iter().try_for_each(|user| write!(f, "{user}@"))?;
        f.write_str(&self.name)?;
        if let Transport::Ssh { port: Some(port) } = self.transport {
            write!(f, ":{port}")?;
        }
        self.directory.iter().try_for_each(|directory| write!(f, ":{directory}"))
    }
}

/// Neither an option, nor syntax for a `ProxyCommand` that is given it.
fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-:@%".contains(c);
    !text.is_empty() && !text.starts_with('-') && text.chars().all(is_plain)
}
