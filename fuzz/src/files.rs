//! What the agent reads at start-up: a journal, `--set` and a project.

use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use strands_harness::config::{Config, Profile, ProfileDraft};
use strands_harness::session::Session;
use strands_harness::{Host, Setup};
use strands_project::Project;
use zip::write::{SimpleFileOptions, ZipWriter};

/// The input is what follows the first line. However damaged it is, the next record must be read back.
pub(crate) fn journal(records: &[u8]) {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let (profile, _) = Profile::from_json(&json!({"session": {"id": "s"}})).expect("a valid profile");
    let (config, options, parts) = Default::default();
    let setup = Setup { host: host(directory.path()), config, profile, options, parts };
    let session = Session::open(&setup, Arc::default()).ok().flatten().expect("a new session");
    let journal = [b"{\"session\":{\"version\":1}}\n".as_slice(), records].concat();
    fs::write(directory.path().join(".agent/sessions/s/journal.jsonl"), journal).expect("a writable file");
    session.load().expect("damage is skipped").conversation.context_tokens(0);
    session.begin_turn("next").expect("a writable journal");
    let turns = session.load().expect("damage is skipped").turns;
    assert_eq!(turns.last().map(|turn| &*turn.prompt), Some("next"));
}

/// One assignment a line.
pub(crate) fn set(data: &[u8]) {
    let mut draft = ProfileDraft::new(&Config::default());
    String::from_utf8_lossy(data).lines().for_each(|assignment| drop(draft.assign(assignment)));
    drop(draft.finish());
}

/// The first byte chooses TypeScript, Python, or a ZIP with an entry for each line. A project is read, never run.
pub(crate) fn project(data: &[u8]) {
    let Some((&kind, source)) = data.split_first() else { return };
    let directory = tempfile::tempdir().expect("a temporary directory");
    let (name, content) = match kind % 3 {
        0 => ("agent.ts", source.to_vec()),
        1 => ("agent.py", source.to_vec()),
        _ => ("agent.zip", archive(&String::from_utf8_lossy(source))),
    };
    fs::write(directory.path().join(name), content).expect("a writable file");
    let Ok(project) = Project::open(name.as_ref(), &host(directory.path())) else { return };
    let Some(mut profile) = project.profile().cloned() else { return };
    profile.insert("instructions".into(), "a \"b\" `${c}` \\ é\n".into());
    if project.save(&profile).is_ok() {
        assert_eq!(project.reread().expect("what was saved opens").profile(), Some(&profile));
    }
}

fn archive(names: &str) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for name in names.lines() {
        if zip.start_file(name, options).is_ok() {
            zip.write_all(b"agent.py").expect("memory is writable");
        }
    }
    zip.finish().map(Cursor::into_inner).unwrap_or_default()
}

fn host(directory: &Path) -> Host {
    let [workspace, home, temp_dir] = [directory; 3].map(Path::to_owned);
    let (env, opaque_env) = Default::default();
    Host { workspace, home, temp_dir, executable: PathBuf::new(), env, opaque_env }
}
