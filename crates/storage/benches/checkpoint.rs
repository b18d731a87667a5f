//! What a checkpoint costs: `cargo bench -p strands-storage`. The argument is the number of files.

#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use divan::Bencher;
use strands_storage::checkpoint::{Activity, Checkpoints, Options};
use tempfile::{TempDir, tempdir};

const SIZES: [usize; 2] = [100, 50_000];
const IGNORE: &str = "target/\nnode_modules/\n__pycache__/\n*.py[cod]\n*.log\n.env*\n/dist\ndocs/**/build\n";

fn main() {
    divan::main();
}

/// The snapshot that copies every file.
#[divan::bench(args = SIZES, sample_count = 3, sample_size = 1)]
fn first(bencher: Bencher, files: usize) {
    let workspace = workspace(files);
    bencher
        .with_inputs(|| tempdir().unwrap())
        .bench_local_refs(|store| open(store.path(), workspace.path()).begin().unwrap());
}

/// The snapshot before a later turn, with nothing held in memory, as in a new process.
#[divan::bench(args = SIZES, sample_count = 20, sample_size = 1)]
fn begin(bencher: Bencher, files: usize) {
    let (store, workspace) = (tempdir().unwrap(), workspace(files));
    let begin = || open(store.path(), workspace.path()).begin().unwrap();
    let turn = std::cell::Cell::new(Some(begin()));
    bencher
        .with_inputs(|| {
            turn.take().unwrap().finish(&Activity::default()).unwrap();
            edit(workspace.path());
        })
        .bench_local_values(|()| turn.set(Some(begin())));
}

/// The snapshot after a turn that changed one file and added another.
#[divan::bench(args = SIZES, sample_count = 20, sample_size = 1)]
fn finish(bencher: Bencher, files: usize) {
    let (store, workspace) = (tempdir().unwrap(), workspace(files));
    bencher
        .with_inputs(|| {
            let turn = open(store.path(), workspace.path()).begin().unwrap();
            edit(workspace.path());
            turn
        })
        .bench_local_values(|turn| turn.finish(&Activity::default()).unwrap());
}

fn open(store: &Path, workspace: &Path) -> Checkpoints {
    Checkpoints::new(store, workspace, Options::default()).unwrap()
}

/// Distinct files of about 4 KB, ten to a directory.
fn workspace(files: usize) -> TempDir {
    let root = tempdir().unwrap();
    fs::write(root.path().join(".gitignore"), IGNORE).unwrap();
    for file in 0..files {
        let directory = root.path().join(format!("package{}/module{}", file / 500, file / 10));
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join(format!("file{file}.rs")), format!("// {file:12}\n").repeat(256)).unwrap();
    }
    // Files written this instant are read again by the next snapshot, which is not the usual case.
    thread::sleep(Duration::from_millis(100));
    root
}

fn edit(workspace: &Path) {
    let name = fastrand::u64(..).to_string();
    fs::write(workspace.join("package0/module0/file0.rs"), &name).unwrap();
    fs::write(workspace.join("package0").join(name), "new").unwrap();
}
