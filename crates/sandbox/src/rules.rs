//! A [`Policy`] worked out into what may be done at each path.
//!
//! File operations, mounts, Landlock, the supervisor and Seatbelt all take their answers from here.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::git::{self, Repository};
use crate::links;
use crate::policy::{Mode, Policy};

/// In the workspace: what tells an agent which programs to start.
const PROJECT_PROTECTED: &[&str] =
    &[".mcp.json", ".strands", ".kiro/settings/mcp.json", ".gemini/settings.json", ".codex/config.toml"];

/// In the home directory, should it be writable: what runs at the next login or the next command.
#[rustfmt::skip]
const HOME_PROTECTED: &[&str] = &[
    ".bash_login", ".bash_logout", ".bash_profile", ".bashrc", ".profile", ".zlogin", ".zprofile", ".zshenv",
    ".zshrc", ".gitconfig", ".config/autostart", ".config/fish", ".config/git", ".config/systemd",
    ".local/bin", ".cargo/bin", ".cargo/config.toml", ".cargo/env", ".kiro/settings/mcp.json",
    ".gemini/settings.json", ".codex/config.toml", "Library/LaunchAgents",
];

/// In the home directory: credentials, and histories that collect them.
#[rustfmt::skip]
const HOME_HIDDEN: &[&str] = &[
    ".strands", ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".oci", ".docker/config.json", ".netrc",
    ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".vault-token", ".password-store",
    ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".terraform.d/credentials.tfrc.json",
    ".cache/huggingface/token", ".cache/huggingface/stored_tokens", ".claude.json",
    ".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".local/share/keyrings",
    ".local/share/kwalletd", ".mozilla", ".bash_history", ".zsh_history", "Library/Keychains",
    "Library/Cookies", "Library/Application Support/Google/Chrome", "Library/Application Support/Firefox",
];

/// The same in `~/.config` and `XDG_CONFIG_HOME`.
const CONFIG_HIDDEN: &[&str] =
    &["gcloud", "gh", "glab-cli", "git/credentials", "op", "rclone", "sops", "google-chrome", "chromium"];

/// Variables that move a credential store.
#[rustfmt::skip]
const VARIABLES_HIDDEN: &[&str] = &[
    "AWS_CONFIG_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE", "AZURE_CONFIG_DIR", "CLOUDSDK_CONFIG", "GH_CONFIG_DIR", "GNUPGHOME",
    "GOOGLE_APPLICATION_CREDENTIALS", "HF_TOKEN_PATH", "KUBECONFIG", "NETRC",
];

const SYSTEM_HIDDEN: &[&str] = &["/etc/shadow", "/etc/gshadow", "/etc/ssl/private", "/run/secrets"];

const SHM: &str = "/dev/shm";

pub(crate) const HOME_READABLE: &[&str] = &[".strands/skills", ".strands/cli/skills"];

/// What may be done at a path. Of two claims on the same path, the earlier variant wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Hidden,
    /// Only readable, though what surrounds it is writable.
    Protected,
    Write,
    Read,
}

/// The access to a resolved path and everything under it, up to the next layer.
#[derive(Debug)]
pub(crate) struct Layer {
    pub(crate) path: PathBuf,
    pub(crate) access: Access,
    /// The access to what surrounds it.
    pub(crate) within: Access,
    folded: String,
}

/// Everything is readable, and layers say otherwise. All paths given to it must be resolved.
#[derive(Debug)]
pub(crate) struct Rules {
    /// Sorted, so a layer comes after those around it.
    pub(crate) layers: Vec<Layer>,
    /// What is hidden by its own name, and not only along with all of the host.
    stores: Vec<PathBuf>,
    pub(crate) temp: PathBuf,
    /// The workspace's git directory, whatever it is called.
    git_dir: Option<PathBuf>,
    workspace: PathBuf,
    /// This file would make git take the workspace itself for a git directory.
    pub(crate) head: PathBuf,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub(crate) root_links: BTreeMap<PathBuf, PathBuf>,
}

impl Rules {
    pub(crate) fn new(policy: &Policy, temp: &Path) -> Self {
        let workspace = &policy.workspace;
        let home = policy.home.as_ref().and_then(|home| links::resolve(&workspace.join(home)).ok());
        let repository = Repository::find(workspace, home.as_deref());
        let git_dir = repository.as_ref().map(|repository| repository.common.clone());
        let in_home =
            |names: &'static [&str]| home.iter().flat_map(|home| names.iter().map(|name| home.join(name)));
        let variable = |name: &str| policy.var(name).map(PathBuf::from).filter(|path| path.is_absolute());

        // Commands could point such a link anywhere, and so open what they like to the next sandbox.
        let is_loose = |link: &Path| policy.is_added_for_writing(link) && policy.hides_host();
        let mut claims = Vec::new();
        let mut claim = |access, paths: &mut dyn Iterator<Item = PathBuf>| {
            for path in paths {
                // A link on the way must stay as it is, and stay visible if the path is to be readable.
                let link_access = if access == Access::Read { access } else { Access::Protected };
                let mut on_the_way = Vec::new();
                let read_link =
                    |link: &Path| fs::read_link(link).inspect(|_| on_the_way.push(link.to_owned()));
                let resolved = links::resolve_from(workspace.clone(), &path, read_link);
                if access == Access::Read && on_the_way.iter().any(|link| is_loose(link)) {
                    continue;
                }
                claims.extend(on_the_way.into_iter().map(|link| (link, link_access)));
                claims.push((resolved.unwrap_or_else(|_| workspace.join(path)), access));
            }
        };
        let project = if policy.mode == Mode::ReadOnly { Access::Protected } else { Access::Write };
        claim(project, &mut git_dir.iter().chain([workspace]).cloned());
        // A protected workspace would not show through a hidden directory.
        claim(Access::Read, &mut [workspace.clone()].into_iter());
        claim(Access::Write, &mut policy.allow_write.iter().cloned().chain([temp.to_owned()]));

        let mut protected = policy.protected.clone();
        protected.extend(PROJECT_PROTECTED.iter().map(PathBuf::from).chain(in_home(HOME_PROTECTED)));
        for root in policy.allow_write.iter().chain([workspace]) {
            protected.extend(git::entry_points(&root.join(".git")));
        }
        protected.extend(repository.iter().flat_map(|repository| repository.protected(home.as_deref())));
        claim(Access::Protected, &mut protected.into_iter());

        let mut hidden = policy.hidden.clone();
        hidden.extend(in_home(HOME_HIDDEN).chain(SYSTEM_HIDDEN.iter().map(PathBuf::from)));
        hidden.extend(in_home(&[".config"]).flat_map(in_config));
        hidden.extend(credential_stores(&variable));
        claim(Access::Hidden, &mut hidden.into_iter());
        claim(Access::Read, &mut policy.readable.iter().cloned().chain(in_home(HOME_READABLE)));

        // `KUBECONFIG=/dev/null` and `--env-file /dev/stdin` name nothing that could be hidden.
        claims
            .retain(|(path, access)| *access == Access::Write || !is_kernels(path) || path.starts_with(SHM));
        claims.sort();
        claims.dedup_by(|later, first| later.0 == first.0 && first.1 == Access::Hidden);
        let stores =
            claims.iter().filter(|(path, access)| *access == Access::Hidden && path.parent().is_some());
        let mut stores: Vec<_> = stores.map(|(path, _)| path.clone()).collect();
        stores.dedup_by(|inner, outer| inner.starts_with(outer));

        Self {
            layers: layers(claims),
            stores,
            temp: temp.to_owned(),
            git_dir,
            workspace: workspace.clone(),
            head: workspace.join("HEAD"),
            root_links: policy.root_links.clone(),
        }
    }

    /// Whether `/` is hidden, so that only what the other layers open is readable.
    pub(crate) fn hides_host(&self) -> bool {
        self.layers
            .first()
            .is_some_and(|layer| layer.access == Access::Hidden && layer.path.parent().is_none())
    }

    pub(crate) fn access(&self, path: &Path) -> Access {
        let access = layer_access(&self.layers, path);
        // No command can do without these. The file tools can.
        if access == Access::Hidden && self.hides_host() && is_kernels(path) && !self.is_in_store(path) {
            return Access::Read;
        }
        let is_entry_point = || path == self.head || self.inside_git(path).is_some_and(git::is_entry_point);
        if access == Access::Write && is_entry_point() { Access::Protected } else { access }
    }

    /// Whether a directory or link that came or went at `path` could stand in for something protected.
    #[cfg(any(target_os = "linux", feature = "shell"))]
    pub(crate) fn is_pinned(&self, path: &Path) -> bool {
        let folded = fold(path);
        self.inside_git(path).is_some() || self.layers.iter().any(|layer| contains(&folded, &layer.folded))
    }

    /// Repositories in the temporary directory are the commands' own: they end with the session.
    fn inside_git<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        // A worktree may itself lie inside a git directory.
        let below = path.strip_prefix(&self.workspace).ok();
        let git_dir = self.git_dir.as_ref().filter(|dir| below.is_none() || dir.starts_with(&self.workspace));
        let known = git_dir.and_then(|dir| path.strip_prefix(dir).ok());
        known.or_else(|| git::inside_dot_git(below.unwrap_or(path))).filter(|_| !path.starts_with(&self.temp))
    }

    pub(crate) fn paths(&self, access: Access) -> impl Iterator<Item = &Path> {
        self.layers.iter().filter(move |layer| layer.access == access).map(|layer| &*layer.path)
    }

    pub(crate) fn check_read(&self, path: &Path) -> io::Result<()> {
        let process = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next()?.to_str());
        if process.is_some_and(|name| name == "kcore" || name.parse::<u32>().is_ok()) {
            return denied("the sandbox hides other processes");
        }
        match layer_access(&self.layers, path) {
            Access::Hidden if self.hides_host() && !self.is_in_store(path) => {
                denied("it is outside the directories that the sandbox lets you use")
            }
            Access::Hidden => denied("the sandbox hides it, as it may hold credentials"),
            _ => Ok(()),
        }
    }

    fn is_in_store(&self, path: &Path) -> bool {
        self.stores.iter().any(|store| path.starts_with(store))
    }

    pub(crate) fn check_write(&self, path: &Path) -> io::Result<()> {
        match self.access(path) {
            Access::Write => Ok(()),
            Access::Hidden => self.check_read(path),
            Access::Protected => denied("the sandbox protects it, as it has effect outside the sandbox"),
            Access::Read => {
                denied("it is outside the directories that the sandbox lets you write, such as $TMPDIR")
            }
        }
    }

    /// Refuses a file that is hidden under another name.
    pub(crate) fn check_read_links(&self, file: &Metadata) -> io::Result<()> {
        let mut names = self.stores.iter().flat_map(|root| links::names_under(root, file));
        if file.nlink() > 1 && names.any(|name| self.access(&name) == Access::Hidden) {
            return denied("it is a hard link to a file that the sandbox hides");
        }
        Ok(())
    }

    /// Refuses a file unless every one of its names is writable.
    pub(crate) fn check_write_links(&self, file: &Metadata) -> io::Result<()> {
        let count = file.nlink() as usize;
        let writable_under = |root| {
            let is_own = move |name: &PathBuf| {
                self.paths(Access::Write).filter(|r| name.starts_with(r)).last() == Some(root)
            };
            links::names_under(root, file)
                .filter(move |name| is_own(name) && self.access(name) == Access::Write)
        };
        if count > 1 && self.paths(Access::Write).flat_map(writable_under).take(count).count() < count {
            return denied("it is a hard link to a file that the sandbox does not let you write");
        }
        Ok(())
    }
}

/// The credential stores that variables such as `KUBECONFIG` name. Those of [`Policy::env`] are always hidden. Add
/// the host's to [`Policy::hidden`] if commands do not get its variables.
pub fn credential_stores(variable: &dyn Fn(&str) -> Option<PathBuf>) -> Vec<PathBuf> {
    let named = VARIABLES_HIDDEN.iter().filter_map(|name| variable(name));
    let cargo = variable("CARGO_HOME").map(|cargo| cargo.join("credentials.toml"));
    let hub = variable("HF_HOME").or_else(|| Some(variable("XDG_CACHE_HOME")?.join("huggingface")));
    let hub = hub.into_iter().flat_map(|hub| ["token", "stored_tokens"].map(|name| hub.join(name)));
    named.chain(cargo).chain(hub).chain(variable("XDG_CONFIG_HOME").into_iter().flat_map(in_config)).collect()
}

fn in_config(config: PathBuf) -> impl Iterator<Item = PathBuf> {
    CONFIG_HIDDEN.iter().map(move |name| config.join(name))
}

fn is_kernels(path: &Path) -> bool {
    path.starts_with("/dev") || path.starts_with("/proc")
}

/// Keeps the claims that make a difference. They must be sorted.
fn layers(claims: Vec<(PathBuf, Access)>) -> Vec<Layer> {
    let mut layers: Vec<Layer> = Vec::new();
    for (path, access) in claims {
        let within = layer_access(&layers, &path);
        let matters = match access {
            Access::Hidden | Access::Write => within != access,
            Access::Protected => within == Access::Write,
            Access::Read => within == Access::Hidden,
        };
        if matters && layers.last().is_none_or(|last| last.path != path) {
            layers.push(Layer { folded: fold(&path), path, access, within });
        }
    }
    layers
}

/// A layer that forbids matches in any case, since the file system may; one that allows, only exactly.
fn layer_access(layers: &[Layer], path: &Path) -> Access {
    let folded = fold(path);
    let matches = |layer: &&Layer| {
        contains(&layer.folded, &folded) && (layer.access < Access::Write || path.starts_with(&layer.path))
    };
    layers.iter().rev().find(matches).map_or(Access::Read, |layer| layer.access)
}

fn fold(path: &Path) -> String {
    let folded = path.to_string_lossy().to_uppercase();
    // macOS shows the same files again under this name.
    let folded = folded.strip_prefix("/SYSTEM/VOLUMES/DATA").unwrap_or(&folded);
    folded.trim_end_matches('/').to_lowercase()
}

fn contains(dir: &str, path: &str) -> bool {
    path.strip_prefix(dir).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn denied(reason: &str) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::PermissionDenied, reason))
}
