//! Where skills come from, and how each kind of source is read.

use std::fs::{self, FileType};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use strands_core::BoxError;
use strands_core::text::error_chain;
use strands_http::Client;
use url::{Host, Url};

use super::skill::Skill;
use crate::Setup;
use crate::config::document;

const DEFAULT_DIRECTORY: &str = ".agent/skills";
const USER_DIRECTORIES: [&str; 5] =
    [".agents/skills", ".claude/skills", ".codex/skills", ".strands/cli/skills", ".strands/skills"];
const PROJECT_DIRECTORIES: [&str; 5] =
    [".agents/skills", ".claude/skills", ".codex/skills", DEFAULT_DIRECTORY, ".strands/skills"];
const FILE_NAMES: [&str; 4] = ["SKILL.md", "skill.md", "Skill.md", "SKILL.MD"];
const MAX_BYTES: u64 = 1 << 20;
/// Parsing YAML is most of the cost of a skill, so a large directory is read on every core.
const MIN_SKILLS_PER_THREAD: usize = 32;
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq)]
pub(super) enum Source {
    Local(Local),
    Url(String),
}

/// A `SKILL.md`, its directory, or a directory of such directories.
#[derive(Clone, PartialEq)]
pub(super) struct Local {
    path: PathBuf,
    /// For a source that a project controls, the directory that its links must not leave.
    project: Option<PathBuf>,
    /// Whether the user named it, and so should hear if it holds nothing.
    expected: bool,
}

/// A skill, or the warning that says why there is none.
pub(super) type Found = Result<Skill, String>;

/// The sources in force, from general to specific.
pub(super) fn list(setup: &Setup) -> Vec<Source> {
    let Some(configured) = &setup.profile.skills else { return Vec::new() };
    let (home, workspace) = (&setup.host.home, setup.project());
    let users = USER_DIRECTORIES.map(|directory| home.join(directory));
    let local = |path: PathBuf, project: &Path, expected| {
        let project = (path.starts_with(project) && !users.contains(&path)).then(|| project.to_owned());
        Source::Local(Local { path, project, expected })
    };

    let mut sources = Vec::new();
    let switch = setup.host.env.get("STRANDS_CLI_SKILL_DISCOVERY");
    if setup.config.settings.skill_discovery
        && !switch.is_some_and(|value| value.trim().eq_ignore_ascii_case("off"))
    {
        sources.extend(users.iter().map(|path| local(path.clone(), workspace, false)));
        let up_to_root =
            workspace.ancestors().position(|directory| directory.join(".git").exists()).unwrap_or(0);
        for directory in workspace.ancestors().take(up_to_root + 1).collect::<Vec<_>>().into_iter().rev() {
            sources.extend(PROJECT_DIRECTORIES.map(|name| local(directory.join(name), directory, false)));
        }
    }
    let default = workspace.join(DEFAULT_DIRECTORY);
    sources.extend(configured.iter().map(|source| {
        let path = setup.profile_path(source);
        let (expected, outside) = (path != default, path.components().any(|part| part.as_os_str() == ".."));
        match path.canonicalize() {
            _ if source.contains("://") => Source::Url(source.clone()),
            // With `..`, the user has named a place that may be outside the project.
            Ok(real) if outside => local(real, workspace, expected),
            _ => local(path, workspace, expected),
        }
    }));
    if configured.is_empty() {
        sources.push(local(default, workspace, false));
    }
    // Only its last place in the order matters.
    let is_last = |&(index, source): &(usize, &Source)| !sources[index + 1..].contains(source);
    sources.iter().enumerate().filter(is_last).map(|(_, source)| source.clone()).collect()
}

impl Setup {
    /// The directories that hold the files of the skills on this machine, and the links that lead to them.
    pub fn skill_directories(&self) -> Vec<PathBuf> {
        let mut directories = Vec::new();
        for source in list(self) {
            let Source::Local(local) = source else { continue };
            let Ok(real) = local.confine(&local.path) else { continue };
            if real.is_file() {
                directories.extend(real.parent().map(Path::to_owned));
                continue;
            }
            let entries = fs::read_dir(&real).into_iter().flatten().flatten().map(|entry| entry.path());
            let is_skill =
                |link: &PathBuf| local.confine(link).is_ok_and(|real| local.skill_in(&real).is_some());
            directories.extend(entries.filter(|entry| entry.is_symlink()).filter(is_skill));
            directories.push(local.path);
        }
        directories
    }
}

impl Source {
    pub(super) async fn read(self, http: Client) -> Vec<Found> {
        match self {
            Self::Local(local) => local.read(),
            Self::Url(url) => vec![fetch(&url, &http).await],
        }
    }
}

impl Local {
    fn read(&self) -> Vec<Found> {
        match self.scan() {
            Ok(found) if found.is_empty() && self.expected => {
                vec![Err(skipped(&self.path, "it holds no SKILL.md"))]
            }
            Ok(found) => found,
            Err(error) if is_absent(&error) && !self.expected => Vec::new(),
            Err(error) => vec![Err(skipped(&self.path, error))],
        }
    }

    fn scan(&self) -> io::Result<Vec<Found>> {
        let path = self.confine(&self.path)?;
        if let Some(directory) = path.parent().filter(|_| path.is_file()) {
            return Ok(vec![load(&path, directory)]);
        }
        if let Some(skill) = self.skill_in(&path) {
            return Ok(vec![skill]);
        }
        let entries =
            fs::read_dir(&path)?.map(|entry| entry.and_then(|entry| Ok((entry.path(), entry.file_type()?))));
        let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
        entries.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        let read = |part: &[(PathBuf, FileType)]| -> Vec<Found> {
            part.iter().filter_map(|(path, kind)| self.skill_at(path, *kind)).collect()
        };
        if entries.len() < 2 * MIN_SKILLS_PER_THREAD {
            return Ok(read(&entries));
        }
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let parts = entries.chunks(entries.len().div_ceil(cores).max(MIN_SKILLS_PER_THREAD));
        thread::scope(|scope| {
            let readers: Vec<_> = parts.map(|part| scope.spawn(move || read(part))).collect();
            let mut found = Vec::new();
            for reader in readers {
                found.extend(reader.join().map_err(|_| io::Error::other("a reader thread failed"))?);
            }
            Ok(found)
        })
    }

    /// The skill that a directory's entry is or links to.
    fn skill_at(&self, path: &Path, kind: FileType) -> Option<Found> {
        match kind.is_symlink().then(|| self.confine(path)) {
            Some(Ok(real)) => self.skill_in(&real),
            Some(Err(error)) => Some(Err(skipped(path, error))),
            None => self.skill_in(path),
        }
    }

    /// The skill in a directory whose own path holds no link.
    fn skill_in(&self, directory: &Path) -> Option<Found> {
        FILE_NAMES.into_iter().find_map(|name| {
            let path = directory.join(name);
            let real = path
                .symlink_metadata()
                .and_then(|found| if found.is_symlink() { self.confine(&path) } else { Ok(path.clone()) });
            match real {
                Ok(real) => Some(load(&real, directory)),
                Err(error) if is_absent(&error) => None,
                Err(error) => Some(Err(skipped(&path, error))),
            }
        })
    }

    /// Resolves the links in `path`, which must not lead a project's source out of the project.
    fn confine(&self, path: &Path) -> io::Result<PathBuf> {
        let real = path.canonicalize()?;
        if self.project.as_ref().is_some_and(|project| !real.starts_with(project)) {
            return Err(io::Error::other(
                "it is a link that leads out of the project; to use it, give --skills its real path",
            ));
        }
        Ok(real)
    }
}

fn load(path: &Path, directory: &Path) -> Found {
    let text = document::read_text(path, MAX_BYTES).map_err(|error| format!("skipped a skill: {error}"))?;
    let location = directory.join(
        path.file_name().filter(|_| path.parent() == Some(directory)).unwrap_or(FILE_NAMES[0].as_ref()),
    );
    Skill::parse(&text.unwrap_or_default(), location.display().to_string(), Some(directory.to_owned()))
        .map_err(|cause| skipped(&location, cause))
}

async fn fetch(source: &str, http: &Client) -> Found {
    let url =
        Url::parse(source).map_err(|error| format!("skipped a skill whose URL is not valid: {error}"))?;
    // A password or a token in the query is for neither the model nor the log.
    let location =
        format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath]);
    let text = download(url, http).await.map_err(|error| error_chain(&*error));
    text.and_then(|text| Skill::parse(&text, location.clone(), None))
        .map_err(|cause| skipped(location.as_ref(), cause))
}

async fn download(url: Url, http: &Client) -> Result<String, BoxError> {
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    if url.scheme() != "https" && !(url.scheme() == "http" && is_local) {
        return Err("instructions are only fetched over https".into());
    }
    let request = http.shared()?.get(url).timeout(FETCH_TIMEOUT);
    let mut response = request.send().await.map_err(|error| error.without_url())?;
    match response.status() {
        status if status.is_success() => {}
        status if status.is_redirection() => {
            return Err("it redirects to another site; give the final URL".into());
        }
        status => return Err(format!("the server answered {status}").into()),
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| error.without_url())? {
        body.extend_from_slice(&chunk);
        if body.len() as u64 > MAX_BYTES {
            return Err(format!("it is larger than {} KiB", MAX_BYTES >> 10).into());
        }
    }
    Ok(strands_core::text::decode(&body)?)
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn skipped(path: &Path, cause: impl std::fmt::Display) -> String {
    format!("skipped the skill source `{}`: {cause}", path.display())
}
