//! Files from a Hugging Face hub, kept in the cache that `huggingface_hub` uses. It knows nothing of models.
//!
//! Invariant: a file appears in a snapshot only when it is whole and matches the hub's checksum.

mod download;
mod error;

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use error::HubError;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use strands_core::Env;
use strands_core::text::error_chain;
use strands_http::Client;
use strands_http::reqwest::{Response, Url, header};

use crate::Notify;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;
const MAX_PAGES: usize = 100;
const MAX_PAGE_BYTES: usize = 16 << 20;

/// A hub and its cache, as the `HF_*` variables describe them.
#[derive(Clone)]
pub struct Hub {
    env: Env,
    client: Client,
    home: PathBuf,
}

/// The files of a repository's main branch.
#[derive(Debug, Clone)]
pub struct Listing {
    repo: String,
    commit: String,
    files: Vec<Entry>,
}

#[derive(Debug, Clone, Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    path: String,
    #[serde(default)]
    size: u64,
    /// Git's hash of the file.
    oid: String,
    /// For a large file, its SHA-256.
    lfs: Option<Pointer>,
}

#[derive(Debug, Clone, Deserialize)]
struct Pointer {
    oid: String,
}

/// A number of bytes, for people.
#[derive(Debug, Clone, Copy)]
pub struct Size(pub u64);

impl Hub {
    /// `home` is the user's home directory. Nothing is read yet.
    pub fn new(env: Env, client: Client, home: impl Into<PathBuf>) -> Self {
        Self { env, client, home: home.into() }
    }

    /// A directory that holds these files of `repo`. If the cache has them all, no request is made.
    pub async fn fetch(&self, repo: &str, files: &[&str], notify: &Notify) -> Result<PathBuf, HubError> {
        match self.cached(repo).filter(|dir| files.iter().all(|file| dir.join(file).is_file())) {
            Some(dir) => Ok(dir),
            None => self.download(&self.list(repo).await?, files, notify).await,
        }
    }

    /// The cached snapshot of `repo`, which may have only some of its files.
    pub fn cached(&self, repo: &str) -> Option<PathBuf> {
        let root = is_repo(repo).then(|| self.cache_dir().join(folder(repo)))?;
        let commit = fs::read_to_string(root.join("refs/main")).ok()?;
        is_hex(commit.trim(), 40).then(|| root.join("snapshots").join(commit.trim()))
    }

    /// The repositories that the cache knows.
    pub fn cached_repos(&self) -> Vec<String> {
        let entries = fs::read_dir(self.cache_dir()).into_iter().flatten().flatten();
        let repo = |name: &str| Some(name.strip_prefix("models--")?.replacen("--", "/", 1));
        entries.filter_map(|entry| repo(entry.file_name().to_str()?)).collect()
    }

    /// Asks the hub what `repo` holds.
    pub async fn list(&self, repo: &str) -> Result<Listing, HubError> {
        #[derive(Deserialize)]
        struct Revision {
            sha: String,
        }
        if !is_repo(repo) {
            return Err(HubError::Name(repo.to_owned()));
        }
        if self.is_on("HF_HUB_OFFLINE") {
            return Err(HubError::Offline(repo.to_owned()));
        }
        let api = format!("api/models/{repo}");
        let (Revision { sha: commit }, _) =
            self.json(repo, self.url(&format!("{api}/revision/main"))?).await?;
        if !is_hex(&commit, 40) {
            return Err(HubError::Protocol("its revision is not a commit".into()));
        }
        let (mut files, mut url) = (Vec::new(), self.url(&format!("{api}/tree/{commit}?recursive=true"))?);
        for _ in 0..MAX_PAGES {
            let (page, next): (Vec<Entry>, _) = self.json(repo, url).await?;
            let is_inside = |path: &str| path.split('/').all(|part| !matches!(part, "" | "." | ".."));
            files.extend(page.into_iter().filter(|entry| entry.kind == "file" && is_inside(&entry.path)));
            let Some(next) = next else { return Ok(Listing { repo: repo.to_owned(), commit, files }) };
            url = next;
        }
        Err(HubError::Protocol("its list of files has no end".into()))
    }

    /// Where this program keeps files that it derives from the hub's.
    pub fn assets_dir(&self) -> PathBuf {
        self.path("HF_ASSETS_CACHE").unwrap_or_else(|| self.hf_home().join("assets")).join("strands-rs")
    }

    fn cache_dir(&self) -> PathBuf {
        let chosen = self.path("HF_HUB_CACHE").or_else(|| self.path("HUGGINGFACE_HUB_CACHE"));
        chosen.unwrap_or_else(|| self.hf_home().join("hub"))
    }

    fn hf_home(&self) -> PathBuf {
        let caches = || self.path("XDG_CACHE_HOME").unwrap_or_else(|| self.home.join(".cache"));
        self.path("HF_HOME").unwrap_or_else(|| caches().join("huggingface"))
    }

    fn path(&self, variable: &str) -> Option<PathBuf> {
        self.env.get(variable).map(|path| self.expand(path))
    }

    /// `path` with a leading `~` expanded.
    pub(crate) fn expand(&self, path: &str) -> PathBuf {
        Path::new(path).strip_prefix("~").map_or_else(|_| path.into(), |rest| self.home.join(rest))
    }

    fn is_on(&self, variable: &str) -> bool {
        let value = self.env.get(variable).unwrap_or_default().trim();
        ["1", "on", "yes", "true"].iter().any(|on| on.eq_ignore_ascii_case(value))
    }

    fn timeout(&self, variable: &str) -> Duration {
        let seconds = self.env.get(variable).and_then(|seconds| seconds.trim().parse::<u32>().ok());
        seconds.filter(|&seconds| seconds > 0).map_or(DEFAULT_TIMEOUT, |n| Duration::from_secs(n.into()))
    }

    fn token(&self) -> Option<String> {
        let file = || self.path("HF_TOKEN_PATH").unwrap_or_else(|| self.hf_home().join("token"));
        let token = self.env.get("HF_TOKEN").map(String::from).or_else(|| fs::read_to_string(file()).ok())?;
        let token = token.trim_start_matches('\u{feff}').trim();
        (!token.is_empty() && !self.is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")).then(|| token.to_owned())
    }

    fn url(&self, route: &str) -> Result<Url, HubError> {
        let endpoint = self.env.get("HF_ENDPOINT").unwrap_or(DEFAULT_ENDPOINT).trim().trim_end_matches('/');
        Url::parse(&format!("{endpoint}/{route}"))
            .map_err(|error| HubError::Network(format!("HF_ENDPOINT is not a URL: {error}")))
    }

    /// One page of the API, and the address of the next.
    async fn json<T: DeserializeOwned>(&self, repo: &str, url: Url) -> Result<(T, Option<Url>), HubError> {
        let timeout = self.timeout("HF_HUB_ETAG_TIMEOUT");
        let mut response = self.get(repo, url, 0, timeout).await?;
        let links = response.headers().get(header::LINK).and_then(|links| links.to_str().ok());
        let next = links.and_then(|links| {
            let link = links.split(',').find(|link| link.contains(r#"rel="next""#))?;
            response.url().join(link.split_once('<')?.1.split_once('>')?.0).ok()
        });
        let mut body = Vec::new();
        while let Some(chunk) = within(timeout, response.chunk()).await? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_PAGE_BYTES {
                return Err(HubError::Protocol("its answer has no end".into()));
            }
        }
        Ok((serde_json::from_slice(&body).map_err(|error| HubError::Protocol(error.to_string()))?, next))
    }

    /// Asks for the bytes from `offset` on. Large files are on other hosts, which never see the token.
    async fn get(
        &self,
        repo: &str,
        mut url: Url,
        offset: u64,
        timeout: Duration,
    ) -> Result<Response, HubError> {
        let client = self.client.shared().map_err(|error| HubError::Network(error.to_string()))?;
        let origin = self.url("")?.origin();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = client.get(url.clone());
            if let Some(token) = self.token().filter(|_| url.origin() == origin) {
                request = request.bearer_auth(token);
            }
            if offset > 0 {
                request = request.header(header::RANGE, format!("bytes={offset}-"));
            }
            let response = within(timeout, request.send()).await?;
            let location = response.headers().get(header::LOCATION).and_then(|to| to.to_str().ok());
            match (response.status().as_u16(), location.and_then(|to| response.url().join(to).ok())) {
                (200 | 206, _) => return Ok(response),
                (300..=399, Some(next)) => url = next,
                (status @ (401 | 403 | 404 | 410 | 451), _) => {
                    return Err(HubError::NotServed { repo: repo.to_owned(), status });
                }
                (status, _) => return Err(HubError::Network(format!("it answered with HTTP {status}"))),
            }
        }
        Err(HubError::Protocol("it redirects without end".into()))
    }
}

impl Listing {
    /// The path and size of each file.
    pub fn files(&self) -> impl Iterator<Item = (&str, u64)> {
        self.files.iter().map(|entry| (entry.path.as_str(), entry.size))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes @ 0..1_000_000 => write!(f, "{} kB", bytes.div_ceil(1_000)),
            bytes @ 0..1_000_000_000 => write!(f, "{} MB", bytes / 1_000_000),
            bytes => write!(f, "{:.1} GB", bytes as f64 / 1e9),
        }
    }
}

/// Whether `name` has the form `owner/name`.
pub(crate) fn is_repo(name: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && !word.contains("--")
    };
    name.split_once('/').is_some_and(|(owner, name)| is_word(owner) && is_word(name))
}

fn folder(repo: &str) -> String {
    format!("models--{}", repo.replace('/', "--"))
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

async fn within<T>(
    timeout: Duration,
    step: impl Future<Output = strands_http::reqwest::Result<T>>,
) -> Result<T, HubError> {
    let silent = |_| HubError::Network(format!("it was silent for {} s", timeout.as_secs()));
    // A download's address is signed, so it stays out of messages.
    let result = tokio::time::timeout(timeout, step).await.map_err(silent)?;
    result.map_err(|error| HubError::Network(error_chain(&error.without_url())))
}
