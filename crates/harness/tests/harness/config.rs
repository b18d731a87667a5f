use std::fs;

use serde_json::json;
use strands_harness::config::{Config, ProfileDraft, env_file};

use crate::support::World;

/// Saves `permissions.mode` over a file with this name and text, and gives the result and the file after.
fn save(name: &str, text: &str) -> (Result<(), String>, String) {
    let world = World::new();
    let path = world.dir("home/.strands/cli").with_file_name(name);
    fs::write(&path, text).expect("a writable file");
    let saved = Config::update(&world.dir("home"), &["permissions", "mode"], |_| json!("plan"));
    (saved.map(drop).map_err(|error| error.message), fs::read_to_string(path).expect("the file"))
}

#[test]
fn saving_changes_one_value_and_nothing_else() {
    let json = "{\n  // mine\n  \"x\": \"${VAR}\",\n  \"permissions\": {\"mode\": \"auto\"}\n}\n";
    assert_eq!(save("cli/config.json", json), (Ok(()), json.replace("auto", "plan")));
    let toml = "# mine\nx = \"${VAR}\"\n\n[permissions]\nmode = \"auto\" # why\n";
    assert_eq!(save("cli.toml", toml), (Ok(()), toml.replace("auto", "plan")));
}

#[test]
fn a_broken_file_is_reported_and_kept() {
    let (result, text) = save("cli/config.json", "{\n\"a\": }");
    assert!(result.unwrap_err().contains("line 2"));
    assert_eq!(text, "{\n\"a\": }");
}

#[test]
fn saves_at_the_same_time_all_land_in_a_private_versioned_file() {
    use std::os::unix::fs::PermissionsExt;
    let world = World::new();
    let home = world.dir("home");
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                Config::update(&home, &["count"], |count| json!(count.as_u64().unwrap_or(0) + 1)).unwrap()
            });
        }
    });
    assert_eq!(fs::read_to_string(Config::path(&home)).unwrap(), "{\n  \"version\": 1,\n  \"count\": 8\n}\n");
    assert_eq!(fs::metadata(Config::path(&home)).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_endless_path_for_set_is_refused() {
    let assignment = format!("agentConfig{}=1", ".a".repeat(60_000));
    let error = ProfileDraft::new(&Config::default()).assign(&assignment).unwrap_err();
    assert!(error.message.ends_with("its path has more than 32 parts") && error.message.len() < 300);
}

#[test]
fn a_credential_is_never_saved() {
    let world = World::new();
    let saved =
        Config::update(&world.dir("home"), &["providers", "environment", "OPENAI_API_KEY"], |_| json!("k"));
    assert!(saved.unwrap_err().message.contains("never stored"));
}

#[test]
fn an_env_file_has_no_escapes_or_expansion() {
    let world = World::new();
    let path = world.dir("workspace").join(".env");
    fs::write(&path, "\u{feff}A=1 # one\r\nexport B = \"x # y\"\r\n# C=3\nD='$A\\n'\nE=\nF=a#b\nnonsense\n")
        .unwrap();
    let expected = [("A", "1"), ("B", "x # y"), ("D", "$A\\n"), ("F", "a#b")];
    assert_eq!(env_file::read(&path).unwrap(), expected.map(|(name, value)| (name.into(), value.into())));
}

#[test]
fn a_quoted_value_may_span_lines_but_must_end() {
    let world = World::new();
    let path = world.dir("workspace").join(".env");
    fs::write(&path, "KEY=\"-----BEGIN\r\nYWJj==\r\n-----END\" # pem\nB=1\n").unwrap();
    let expected = [("KEY", "-----BEGIN\nYWJj==\n-----END"), ("B", "1")];
    assert_eq!(env_file::read(&path).unwrap(), expected.map(|(name, value)| (name.into(), value.into())));
    fs::write(&path, "KEY='open\nB=1\n").unwrap();
    assert!(env_file::read(&path).unwrap_err().message.ends_with("the value of KEY has no closing quote"));
}
