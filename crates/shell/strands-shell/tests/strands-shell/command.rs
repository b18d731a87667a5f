//! The command line and the config file.

use std::process::Command;

use strands_shell::{Config, Shell};

fn run(args: &[&str], input: &str) -> (String, String, Option<i32>) {
    crate::converse(Command::new(crate::BINARY).args(args), input.as_bytes())
}

#[test]
fn a_script_gets_stdin_and_gives_its_status() {
    assert_eq!(
        run(&["-c", "cat; nope"], "in\n"),
        ("in\n".into(), "strands-shell: nope: command not found\n".into(), Some(127))
    );
}

#[test]
fn piped_lines_run_as_they_complete() {
    assert_eq!(
        run(&[], "cat <<E\nhi\nE\nread x\ndata\necho $x\nfalse"),
        ("hi\ndata\n".into(), String::new(), Some(0))
    );
    assert_eq!(run(&[], "set -e\nfalse\necho not\n"), (String::new(), String::new(), Some(1)));
}

#[test]
fn a_cancelled_call_is_stopped_and_not_answered() {
    let call = |id: u8, script: &str| {
        format!(
            r#"{{"id":{id},"method":"tools/call","params":{{"name":"shell","arguments":{{"command":"{script}"}}}}}}"#
        )
    };
    let cancel = |id: u8| format!(r#"{{"method":"notifications/cancelled","params":{{"requestId":{id}}}}}"#);
    let messages = [
        call(1, "x=kept; while :; do :; done"),
        call(2, "x=queued"),
        cancel(9),
        cancel(2),
        cancel(1),
        call(3, "sleep 0.1; echo $x"),
    ];
    let (stdout, _, status) = run(&["--mcp"], &messages.join("\n"));
    let reply: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(
        (reply["id"].as_u64(), reply["result"]["content"][0]["text"].as_str(), status),
        (Some(3), Some("kept\n"), Some(0))
    );
}

#[test]
fn misuse_is_refused() {
    assert_eq!(run(&["script.sh"], "").2, Some(2));
    let (_, stderr, status) = run(&["--mcp", "--config", "/no/such.toml"], "");
    assert!(
        stderr.starts_with("strands-shell: --config: cannot read /no/such.toml: ") && status == Some(1),
        "{stderr}"
    );
}

#[test]
fn a_config_sets_up_the_shell() {
    let config = Config::from_toml("\u{feff}umask = \"027\"\r\n[env]\r\nSTAGE = \"dev\"\r\n").unwrap();
    crate::check_in(&mut Shell::new(config).unwrap(), "umask; printenv STAGE", "0027\ndev\n", 0);
}

#[test]
fn a_config_may_be_utf_16() {
    let (text, file) = ("\u{feff}[env]\r\nSTAGE = \"é\"\r\n", tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    assert_eq!(Config::load(&file).unwrap(), Config::from_toml(text).unwrap());
}

#[test]
fn a_bad_config_names_the_key_and_line() {
    for (text, start) in [
        ("\numask = 22", "line 2: umask: invalid type"),
        ("umask = '9'", "line 1: umask: expected octal"),
        ("[limits]\ntimeout = 0", "line 2: limits.timeout: invalid value"),
        (
            "[limits]\n\nmax_mem = 1",
            "line 3: limits.max_mem: unknown field `max_mem`, expected one of `timeout`",
        ),
        (
            "[[bind]]\nsource = '.'\ndestination = '/w'\nmode = 'drect'",
            "line 4: bind.mode: unknown mode `drect`",
        ),
        ("[[bind]]\nsource = '.'", "line 1: bind[0]: missing field `destination`"),
        (
            "[[bind]]\nsource = '/no/such'\ndestination = '/w'",
            "line 2: bind.source: bind source not found: /no/such",
        ),
        ("[[bind]]\nsource = '.'\ndestination = '~/w'", "line 3: bind.destination: expected a path"),
        (
            "bind = [{source = '.', destination = '/w'},\n{source = '.', destination = '/w/'}]",
            "line 2: bind.destination: another bind",
        ),
        ("allowed_urls = ['example.com']", "line 1: allowed_urls: expected a URL"),
        ("[env]\na-b = 'c'", "line 2: env.a-b: not a valid"),
        ("[limits]\nmax_memory = 0", "line 2: limits.max_memory: invalid value"),
        ("[[cred]]\nurl = 'http://u'\nkind = 'bearer'\nmethods = ['GTE']", "line 1: cred.methods: expected"),
        ("[[cred]]\nurl = 'http://u'\nkind = 'query'\napi_key = 'hunter2'", "line 1: cred.param: required"),
        ("[[cred]]\napi_key = \"hunter2", "line 2: invalid TOML"),
    ] {
        let message = Config::from_toml(text).and_then(Shell::new).unwrap_err().to_string();
        assert!(message.starts_with(start) && !message.contains("hunter2"), "{message}");
    }
}
