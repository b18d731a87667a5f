//! A home and a workspace for each test.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;
use strands_harness::config::{Config, Profile};
use strands_harness::{Host, Result, Setup};
use strands_project::{Language, Project, export};
use tempfile::TempDir;

pub(crate) struct World {
    pub(crate) host: Host,
    _directory: TempDir,
}

impl World {
    pub(crate) fn new() -> Self {
        let directory = tempfile::tempdir().expect("a temporary directory");
        let root = directory.path().canonicalize().expect("it exists");
        let [home, workspace] = ["home", "workspace"].map(|name| {
            fs::create_dir(root.join(name)).expect("a new directory");
            root.join(name)
        });
        let (env, opaque_env) = Default::default();
        let host = Host { workspace, home, temp_dir: root, executable: PathBuf::new(), env, opaque_env };
        Self { host, _directory: directory }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.host.workspace.join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("a file has a parent")).expect("its parents");
        fs::write(&path, content).expect("a writable file");
        path
    }

    #[track_caller]
    pub(crate) fn setup(&self, profile: &Value) -> Setup {
        let (profile, _) = Profile::from_json(profile).expect("a valid profile");
        let (options, parts) = Default::default();
        Setup { host: self.host.clone(), config: Config::default(), profile, options, parts }
    }

    pub(crate) fn export(&self, profile: &Value, language: Language) -> Result<PathBuf> {
        export(&self.setup(profile), None, Some(language), None).map(|exported| exported.path)
    }

    pub(crate) fn open(&self, path: impl AsRef<Path>) -> Result<Project> {
        Project::open(path.as_ref(), &self.host)
    }

    /// The profile of a source, or null if it is code.
    #[track_caller]
    pub(crate) fn profile_of(&self, name: &str, source: &str) -> Value {
        self.open(self.write(name, source)).expect("a project").profile().cloned().into()
    }
}

/// The text of each file in a ZIP.
#[track_caller]
pub(crate) fn contents(path: &Path) -> BTreeMap<String, String> {
    let mut zip = zip::ZipArchive::new(File::open(path).expect("a file")).expect("a ZIP");
    let count = zip.len();
    let entry = |index| {
        let (mut entry, mut text) = (zip.by_index(index).expect("an entry"), String::new());
        entry.read_to_string(&mut text).expect("text");
        (entry.name().expect("a name").into_owned(), text)
    };
    (0..count).map(entry).collect()
}

#[track_caller]
pub(crate) fn fails_with<T>(outcome: Result<T>, cause: &str) {
    let error = outcome.err().unwrap_or_else(|| panic!("no failure with `{cause}`"));
    assert!(error.message.contains(cause) && error.hint.is_some(), "expected `{cause}` in {error:?}");
}
