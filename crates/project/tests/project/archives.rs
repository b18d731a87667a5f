//! ZIPs as people make them, and those that must be refused.

use std::fs;
use std::io::{Cursor, Write};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::support::{World, fails_with};

type Zip = ZipWriter<Cursor<Vec<u8>>>;
const AGENT: &str = "from strands_harness import create_harness\nagent = create_harness(name='Zipped')\n";

fn add(zip: &mut Zip, name: &str, content: &[u8]) {
    zip.start_file(name, SimpleFileOptions::default().compression_level(Some(1))).expect("a new entry");
    zip.write_all(content).expect("room in memory");
}

/// A good project, and then whatever `more` adds.
fn zip_with(entry: &str, more: impl FnOnce(&mut Zip)) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    add(&mut zip, entry, AGENT.as_bytes());
    more(&mut zip);
    zip.finish().expect("a whole ZIP").into_inner()
}

#[track_caller]
fn is_refused(bytes: Vec<u8>, cause: &str) {
    let world = World::new();
    fails_with(world.open(world.write("agent.zip", bytes)), cause);
    let count = |path| fs::read_dir(path).expect("a directory").count();
    let host = &world.host;
    assert_eq!([&host.home, &host.workspace, &host.temp_dir].map(count), [0, 1, 2], "something was written");
}

#[test]
fn a_path_that_leaves_the_project_is_refused_before_anything_is_written() {
    let long = "a/".repeat(600) + "z";
    for name in
        ["../out", "a/../../out", "/out", "a//b", "C:/out", "..\\out", "a/./b", "a\nb", "../folder/", &long]
    {
        is_refused(zip_with("agent.py", |zip| add(zip, name, b"")), "is not a plain path");
    }
}

#[test]
fn a_link_is_refused_before_anything_is_written() {
    let link = |zip: &mut Zip| zip.add_symlink("notes", "..", SimpleFileOptions::default()).unwrap();
    is_refused(zip_with("agent.py", link), "`notes` is a link");
}

#[test]
fn too_much_content_is_refused_before_anything_is_written() {
    let large = zip_with("agent.py", |zip| add(zip, "large", &vec![0; 50 << 20]));
    is_refused(large.clone(), "more than 50 MiB");

    // The same, with headers that claim one byte.
    let (mut lying, size) = (large, (50u32 << 20).to_le_bytes());
    while let Some(place) = lying.windows(4).position(|bytes| bytes == size) {
        lying[place..place + 4].copy_from_slice(&1u32.to_le_bytes());
    }
    is_refused(lying, "cannot unpack");

    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let many = |zip: &mut Zip| (0..10_000).for_each(|number| zip.start_file(number, stored).unwrap());
    is_refused(zip_with("agent.py", many), "10,000 files");
    is_refused(vec![0; (64 << 20) + 1], "larger than");
}

#[test]
fn entries_that_would_replace_each_other_are_refused() {
    is_refused(zip_with("agent.py", |zip| add(zip, "Agent.py", b"")), "clashes");
    is_refused(zip_with("agent.py", |zip| add(zip, "agent.py/inner", b"")), "clashes");
    is_refused(zip_with("agent/agent.py", |zip| add(zip, "agent\\agent.py", b"")), "clashes");
    is_refused(b"not a ZIP".to_vec(), "cannot unpack");
}

#[test]
fn a_wrapped_project_is_unpacked_once_and_keeps_its_edits() {
    let world = World::new();
    let bytes = zip_with("outer/agent/agent.py", |zip| {
        add(zip, "__MACOSX/outer/._agent", b"");
        zip.start_file("outer/run.sh", SimpleFileOptions::default().unix_permissions(0o755)).unwrap();
    });
    let project = world.open(world.write("Agent.ZIP", &bytes)).unwrap();
    let root = world
        .host
        .home
        .join(".strands/cli/cache/agents")
        .join(strands_http::sha256_hex(&bytes))
        .join("outer");
    assert_eq!(project.entry(), root.join("agent/agent.py"));
    assert_eq!(fs::metadata(root.join("run.sh")).unwrap().permissions().mode() & 0o100, 0o100);

    fs::write(project.entry(), AGENT.replace("Zipped", "Edited")).unwrap();
    assert_eq!(world.open("Agent.ZIP").unwrap().profile(), json!({"name": "Edited"}).as_object());
}

#[test]
fn a_zip_with_no_agent_is_not_kept() {
    let world = World::new();
    fails_with(world.open(world.write("a.zip", zip_with("other.py", |_| {}))), "holds no agent");
    assert_eq!(fs::read_dir(world.host.home.join(".strands/cli/cache/agents")).unwrap().count(), 0);
}

#[test]
fn a_folder_has_one_entry_point_or_says_which() {
    let world = World::new();
    fails_with(world.open("absent"), "cannot open the agent `absent`");
    world.write("p/agent.py", AGENT);
    world.write("p/agent/agent.ts", "");
    fails_with(world.open("p"), "both agent/agent.ts and agent.py");
    world.write("p/.strands-entrypoint", "\u{feff}./agent.py\r\n");
    assert_eq!(world.open("p").unwrap().entry(), world.path("p/agent.py"));
    world.write("outside.py", AGENT);
    world.write("p/.strands-entrypoint", "../outside.py");
    fails_with(world.open("p"), "names no source file inside it");
}

#[test]
fn a_zip_with_windows_separators_opens() {
    let world = World::new();
    let bytes = zip_with("outer\\agent\\agent.py", |zip| add(zip, "outer\\empty\\", b""));
    assert_eq!(
        world.open(world.write("a.zip", bytes)).unwrap().profile(),
        json!({"name": "Zipped"}).as_object()
    );
}
