//! Patterns for URLs: `docs.rs`, `*.example.com`, `github.com/rust-lang/*`.

use percent_encoding::percent_decode_str;
use url::Url;

use super::rule::Wildcard;

/// A host, and optionally a scheme, a port and a path. The path covers everything below it.
pub(super) struct SitePattern {
    scheme: Option<String>,
    host: Wildcard,
    port: Option<u16>,
    path: String,
}

impl SitePattern {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (scheme, rest) =
            text.split_once("://").map_or((None, text), |(scheme, rest)| (Some(scheme), rest));
        let scheme = scheme.map(str::to_ascii_lowercase);
        let bad = || "needs a host and at most a port and a path, as in `example.com/docs/*`".to_owned();
        let url = Url::parse(&format!("http://{rest}")).map_err(|_| bad())?;
        let is_web = matches!(scheme.as_deref(), None | Some("http" | "https"));
        if !is_web || rest.starts_with('/') || !url.username().is_empty() || rest.contains(['?', '#']) {
            return Err(bad());
        }
        // The parser drops a default port, which the rule may have meant.
        let port = rest.split('/').next().and_then(|authority| authority.rsplit_once(':')?.1.parse().ok());
        Ok(Self { scheme, host: Wildcard::new(host(&url)), port, path: url.path().to_owned() })
    }

    pub(super) fn allows(&self, url: &Url) -> bool {
        // Some servers decode these before they resolve `..`.
        let hides_a_slash =
            || ["%2f", "%5c"].iter().any(|code| url.path().to_ascii_lowercase().contains(code));
        self.scheme.as_ref().is_none_or(|scheme| scheme == url.scheme())
            && self.is_host(url)
            && covers(&self.path, url.path())
            && (matches!(self.path.as_str(), "/" | "/*") || !hides_a_slash())
    }

    /// Ignores the scheme, and the spellings of a path that servers ignore.
    pub(super) fn denies(&self, url: &Url) -> bool {
        let plain = |path: &str| {
            let decoded = percent_decode_str(path).decode_utf8_lossy().to_lowercase();
            decoded
                .split('/')
                .filter(|name| !name.is_empty())
                .flat_map(|name| ["/", name])
                .collect::<String>()
        };
        self.is_host(url) && covers(&plain(&self.path), &plain(url.path()))
    }

    fn is_host(&self, url: &Url) -> bool {
        self.host.matches(host(url)) && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}

pub(super) fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

fn covers(pattern: &str, path: &str) -> bool {
    let directory = pattern.strip_suffix("/*").unwrap_or(pattern).trim_end_matches('/');
    Wildcard::new(&format!("{directory}/*")).matches(&format!("{path}/"))
}
