//! What programs need of the host, for a policy that hides the rest of it.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::git::{self, Repository};
use crate::links;
use crate::policy::Policy;

/// The files in `/etc` are named because they are often links that lead out of it.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/sys", "/etc", "/etc/resolv.conf",
    "/etc/localtime", "/etc/ssl/certs", "/nix/store", "/gnu/store", "/snap", "/var/lib/snapd/snap",
    "/System/Library", "/System/Volumes/Preboot", "/Library/Apple", "/Library/Developer", "/Library/Frameworks",
    "/Library/Java", "/Applications/Xcode.app", "/var/db/dyld", "/var/db/timezone", "/var/select",
];

/// In the home directory: toolchains, their packages, and the settings without which they fail.
#[rustfmt::skip]
const HOME: &[&str] = &[
    ".rustup", ".pyenv", ".python-version", ".local/lib", ".local/pipx/venvs", ".local/share/pipx/venvs",
    ".local/share/uv/python", ".local/share/uv/tools", ".nvm", ".nvmrc", ".volta", ".fnm", ".local/share/fnm",
    ".nodenv", ".cache/node/corepack", ".asdf", ".local/share/mise/installs", ".tool-versions", ".rbenv",
    ".sdkman/candidates", ".m2/repository", "go/pkg/mod", ".config/git/ignore", ".config/git/attributes",
];

/// In `~/.cargo` or `CARGO_HOME`.
const CARGO: &[&str] = &["bin", "registry", "git", "config.toml", "config"];

/// Variables that name a toolchain, or certificates.
#[rustfmt::skip]
const VARIABLES: &[&str] = &[
    "RUSTUP_HOME", "PYENV_ROOT", "VIRTUAL_ENV", "CONDA_PREFIX", "NVM_DIR", "VOLTA_HOME", "ASDF_DATA_DIR", "GOROOT",
    "GOMODCACHE", "JAVA_HOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
];

/// What an installation has beside its `bin`. The directory that holds them may hold anything else too.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "Cellar", "opt"];
/// With one of these beside `bin`, the whole directory is an installation: conda's, Go's or Java's.
const WHOLE_INSTALLATION: &[&str] = &["conda-meta", "go.env", "lib/jvm.cfg"];
const MAX_ETC_DEPTH: usize = 4;

impl Policy {
    /// Hides all of the host but for the system's directories, the toolchains that [`Policy::env`] leads to, the
    /// workspace with its repository, and what is already readable or writable. It looks at the host as it is now.
    ///
    /// Nothing that holds the home directory is opened unasked. With `/` readable, this has no effect.
    pub fn hide_host(&mut self) {
        if self.readable.iter().chain(&self.allow_write).any(|path| path == Path::new("/")) {
            return;
        }
        let home = self.home.as_deref().and_then(|home| links::resolve(home).ok());
        let repository = Repository::find(&self.workspace, home.as_deref());
        let mut open = Opened { home, paths: Vec::new(), reached: BTreeSet::new() };
        open.extend(SYSTEM.iter().map(PathBuf::from));
        open.extend(repository.into_iter().flat_map(|repository| [repository.root, repository.common]));
        open.extend([self.workspace.clone()]);
        open.extend(self.toolchains());
        let search_path = self.var("PATH").into_iter().flat_map(std::env::split_paths);
        // What commands can change must not decide what they may read.
        let is_fixed = |dir: &Path| dir.is_absolute() && !self.is_added_for_writing(dir);
        let is_trusted =
            |dir: &PathBuf| is_fixed(dir) && dir.canonicalize().is_ok_and(|real| is_fixed(&real));
        search_path.filter(is_trusted).for_each(|dir| open.add_programs(&dir));
        self.readable.extend(open.paths);
        self.hidden.push("/".into());
        find_private(Path::new("/etc"), MAX_ETC_DEPTH, &mut self.hidden);
    }

    fn toolchains(&self) -> Vec<PathBuf> {
        let variable = |name: &str| self.var(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let in_home = |name: &str| self.home.as_ref().map(|home| home.join(name));
        let mut paths: Vec<_> = VARIABLES.iter().filter_map(|name| variable(name)).collect();
        paths.extend(HOME.iter().filter_map(|name| in_home(name)));
        for cargo in variable("CARGO_HOME").into_iter().chain(in_home(".cargo")) {
            paths.extend(CARGO.iter().map(|name| cargo.join(name)));
        }
        let moved = variable("XDG_CONFIG_HOME").map(|config| config.join("git/config"));
        let settings =
            [in_home(".gitconfig"), in_home(".config/git/config"), moved, variable("GIT_CONFIG_GLOBAL")];
        for config in settings.into_iter().flatten() {
            paths.extend(git::with_named_files(config, self.home.as_deref()));
        }
        paths
    }
}

/// Readable paths, of which none is needless: each costs every sandbox a mount.
struct Opened {
    home: Option<PathBuf>,
    paths: Vec<PathBuf>,
    /// Where they lead, and the links on the way.
    reached: BTreeSet<PathBuf>,
}

impl Opened {
    fn extend(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths.into_iter().filter(|path| path.exists()) {
            let mut steps = Vec::new();
            let read_link = |link: &Path| fs::read_link(link).inspect(|_| steps.push(link.to_owned()));
            let Ok(real) = links::resolve_from(PathBuf::new(), &path, read_link) else { continue };
            if self.is_too_wide(&real) {
                continue;
            }
            steps.push(real);
            if !steps.iter().all(|step| step.ancestors().any(|dir| self.reached.contains(dir))) {
                self.reached.extend(steps);
                self.paths.push(path);
            }
        }
    }

    /// A directory of `PATH`, its installation, and those of the programs that it links to.
    fn add_programs(&mut self, dir: &Path) {
        self.extend([dir.to_owned()]);
        let Ok(dir) = dir.canonicalize() else { return };
        // These have thousands of links, which stay within the system.
        if self.is_too_wide(&dir)
            || ["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|it| dir == Path::new(it))
        {
            return;
        }
        self.add_installation(&dir);
        for link in entries(&dir).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let is_program =
                |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
            if let Some(program) = link.path().canonicalize().ok().filter(is_program) {
                program.parent().into_iter().for_each(|dir| self.add_installation(dir));
                self.extend([link.path()]);
            }
        }
    }

    fn add_installation(&mut self, bin: &Path) {
        let Some(prefix) = bin.parent().filter(|prefix| bin.ends_with("bin") && !self.is_too_wide(prefix))
        else {
            return;
        };
        if prefix.ancestors().any(|dir| self.reached.contains(dir)) {
            return;
        }
        if WHOLE_INSTALLATION.iter().any(|name| prefix.join(name).exists()) {
            return self.extend([prefix.to_owned()]);
        }
        let parts = BESIDE_BIN.iter().map(|name| prefix.join(name));
        // Those two are where programs keep their users' data.
        let parts = parts.filter(|part| !part.ends_with(".local/share") && part != Path::new("/var/lib"));
        self.extend(parts.chain([bin.to_owned()]));
    }

    fn is_too_wide(&self, real: &Path) -> bool {
        real.parent().is_none() || self.home.as_ref().is_some_and(|home| home.starts_with(real))
    }
}

/// What this user can read under `dir` although others cannot, such as a service's keys.
fn find_private(dir: &Path, depth: usize, found: &mut Vec<PathBuf>) {
    for entry in entries(dir).filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
        let Ok(metadata) = entry.metadata() else { continue };
        if metadata.mode() & 0o004 == 0 {
            // An empty one, such as a lock, is not worth a mount.
            let can_read = metadata.len() > 0 || metadata.is_dir();
            let can_read = can_read && rustix::fs::access(entry.path(), rustix::fs::Access::READ_OK).is_ok();
            found.extend(can_read.then(|| entry.path()));
        } else if metadata.is_dir() && depth > 1 {
            find_private(&entry.path(), depth - 1, found);
        }
    }
}

fn entries(dir: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn what_others_cannot_read_is_private() {
        let etc = tempfile::tempdir().unwrap();
        fs::create_dir(etc.path().join("app")).unwrap();
        for (name, mode) in [("app/key", 0o640), ("app/settings", 0o644)] {
            fs::write(etc.path().join(name), "x").unwrap();
            fs::set_permissions(etc.path().join(name), fs::Permissions::from_mode(mode)).unwrap();
        }
        fs::set_permissions(etc.path().join("app"), fs::Permissions::from_mode(0o755)).unwrap();
        let mut found = Vec::new();
        find_private(etc.path(), MAX_ETC_DEPTH, &mut found);
        assert_eq!(found, [etc.path().join("app/key")]);
    }
}
