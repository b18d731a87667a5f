//! Which URLs a shell may request, and which credential goes with each.

use percent_encoding::percent_decode_str;
use strands_shell_kit::{Credential, Grants, Network};
use url::Url;

/// What the grants say about one request.
pub(crate) struct Access<'a> {
    /// Whether it is in `allowed_urls`, and so may go to a private address.
    pub(crate) listed: bool,
    pub(crate) credential: Option<&'a Credential>,
}

impl<'a> Access<'a> {
    /// `None` if the request may not be made. No name is resolved to decide that.
    pub(crate) fn to(url: &Url, method: &str, grants: &'a Grants) -> Option<Self> {
        let listed = grants.allowed_urls.iter().any(|prefix| covers(prefix, url));
        let credential = grants.credentials.iter().find(|credential| {
            let methods = &credential.methods;
            covers(&credential.url, url)
                && (methods.is_empty() || methods.iter().any(|allowed| allowed.eq_ignore_ascii_case(method)))
        });
        (listed || credential.is_some() || grants.network == Network::Public)
            .then_some(Self { listed, credential })
    }
}

/// The secrets that the server at `url` may have been sent, at any time.
pub(crate) fn secrets_known_to<'a>(url: &Url, grants: &'a Grants) -> impl Iterator<Item = &'a str> {
    let is_there = |prefix: &str| Url::parse(prefix).is_ok_and(|prefix| prefix.host() == url.host());
    grants.credentials.iter().filter(move |it| is_there(&it.url)).map(|it| it.secret.as_str())
}

/// Whether `url` has the prefix's scheme, host and port, and begins with its whole path segments and query.
fn covers(prefix: &str, url: &Url) -> bool {
    let Ok(prefix) = Url::parse(prefix) else { return false };
    let base = prefix.path().trim_end_matches('/');
    let Some(rest) = url.path().strip_prefix(base) else { return false };
    let mut pairs = url.query_pairs();
    prefix.origin() == url.origin()
        && (rest.is_empty() || rest.starts_with('/'))
        && (base.is_empty() || !climbs(rest))
        && prefix.query_pairs().all(|pair| pairs.next() == Some(pair))
}

/// Parsing removes plain `..` segments, but some servers also see one in `..%2f`, `..%5c` or `..;`.
fn climbs(path: &str) -> bool {
    let decoded: Vec<u8> = percent_decode_str(path).collect();
    decoded.split(|byte| b"/\\;".contains(byte)).any(|segment| segment == b"..")
}
