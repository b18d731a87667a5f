#![allow(clippy::unwrap_used)]

use std::path::Path;

use serde_json::{Value, json};
use strands_testkit::Server;

use crate::support::{Ran, World, call, finish, results, say, shell, texts};

const KEY: &str = "sk-ant-api03-Zq8vT2mXw5Lk9RbN4cYh7PdJ";
const MASK: &str = "[secret:ANTHROPIC_API_KEY]";

fn run(world: &World, model: &Server, variables: &[(&str, &str)], args: &[&str]) -> Ran {
    finish(world.command(model, &["--sandbox", "off"]).args(args).envs(variables.iter().copied())).ok()
}

fn output(result: &str) -> String {
    serde_json::from_str::<Value>(result).unwrap()["output"].as_str().unwrap().to_owned()
}

/// What the model sees of a file with this content, with nothing offloaded.
fn seen(variables: &[(&str, &str)], content: &str) -> String {
    let (world, model) = (World::new(), Server::scripted([shell("cat file"), say("ok")]));
    world.write("file", content);
    run(&world, &model, variables, &["-p", "go", "--context-manager", "off"]);
    output(&results(&model)[0])
}

/// The text of every file under `directory`.
fn all_text(directory: &Path) -> String {
    let text = |path: &Path| match path.is_dir() {
        true => all_text(path),
        false => String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned(),
    };
    directory.read_dir().unwrap().map(|entry| text(&entry.unwrap().path())).collect()
}

#[test]
fn commands_get_ordinary_variables_and_not_secret_ones() {
    let withheld = [
        ("ANTHROPIC_API_KEY", KEY),
        ("GITHUB_TOKEN", "short"),
        ("PGPASSWORD", "hunter2"),
        ("MYSQL_PWD", "hunter2"),
        ("npm_config_authToken", "abc"),
        ("STRIPE_KEY_2", "abc"),
        ("SECRET_KEY_BASE", "/not/a/path+Zq8vT2mX"),
        ("SLACK_WEBHOOK_URL", "https://hooks.example/T0/B0/x"),
        ("DATABASE_URL", "postgres://app:pw@db.example/app"),
        ("SENTRY_DSN", "https://0123456789abcdef0123456789abcdef@sentry.example/1"),
        ("CONNECTION", "Server=db;Password=pw;Encrypt=true"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer 0123456789abcdefghijkl"),
        ("INNOCENT", "ghp_0123456789abcdefghijklmnop"),
    ];
    let passed = [
        ("SSH_AUTH_SOCK", "/tmp/agent.sock"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/dev/null"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("MAX_TOKENS", "4096"),
        ("USE_AUTH", "true"),
        ("GIT_AUTHOR_NAME", "Ada"),
        ("GIT_CONFIG_KEY_0", "user.name"),
        ("PASSWORD_STORE_DIR", "/nowhere"),
        ("REDIS_URL", "redis://cache.example:6379/0"),
        ("REMOTE", "ssh://git@example.com/repo"),
        ("LS_COLORS", "di=01;34:*.key=01;35"),
        ("MAKEFLAGS", "-j4 --jobserver-auth=fifo:/tmp/GMfifo1"),
        ("FTP_PROXY", "http://me:pw@proxy.example:3128"),
        ("NPM_TOKEN", "npm-value-that-was-passed"),
    ];
    let (world, model) = (World::new(), Server::scripted([shell("env"), say("ok")]));
    run(&world, &model, &[&withheld[..], &passed].concat(), &["-p", "go", "--pass-env", "NPM_TOKEN"]);
    let env = output(&results(&model)[0]);
    let is_there = |(name, _): &&(&str, &str)| env.lines().any(|line| line.starts_with(&format!("{name}=")));
    let there: Vec<_> = withheld.iter().chain(&passed).filter(is_there).copied().collect();
    assert_eq!(there, passed);
    assert!(
        env.contains("NPM_TOKEN=[secret:NPM_TOKEN]\n") && env.contains("FTP_PROXY=[secret:FTP_PROXY]\n"),
        "{env}"
    );
}

#[test]
fn values_are_masked_whole_in_parts_and_escaped() {
    let pem = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\nAQEFAASCBKcwggSjAgEAAoIB\n-----END PRIVATE KEY-----";
    let account = json!({"type": "service_account", "private_key": pem}).to_string();
    let variables = [
        ("A_TOKEN", "quote\"and\\slash-é-1"),
        ("DB", "mysql://app:long%2Fpassword%21x@db.example/app"),
        ("GCP_CREDENTIALS", &account),
        ("SHORT_TOKEN", "elevenchars"),
    ];
    let cases = [
        ("x=quote\"and\\slash-é-1;", "x=[secret:A_TOKEN];"),
        (r#"{"x":"quote\"and\\slash-é-1"}"#, r#"{"x":"[secret:A_TOKEN]"}"#),
        ("mysql://app:long%2Fpassword%21x@db long/password!x", "mysql://app:[secret:DB]@db [secret:DB]"),
        (pem, "[secret:GCP_CREDENTIALS]"),
        ("> AQEFAASCBKcwggSjAgEAAoIB", "> [secret:GCP_CREDENTIALS]"),
        (
            "-----BEGIN PRIVATE KEY----- service_account elevenchars",
            "-----BEGIN PRIVATE KEY----- service_account elevenchars",
        ),
    ];
    let [content, expected] =
        [cases.map(|case| case.0), cases.map(|case| case.1)].map(|lines| lines.join("\n"));
    assert_eq!(seen(&variables, &content), expected);
}

#[test]
fn a_secret_that_was_cut_is_masked_and_its_public_prefix_is_not() {
    let prose = "keys look like \"sk-ant-api03-\" or sk-ant-api03-...";
    let content = format!("key={}\n{} rest\n({})\n{prose}", &KEY[..20], &KEY[20..], &KEY[..30]);
    assert_eq!(
        seen(&[("ANTHROPIC_API_KEY", KEY)], &content),
        format!("key={MASK}\n{MASK} rest\n({MASK})\n{prose}")
    );

    // One word, so that the tool's own cuts fall inside a key.
    let flood = seen(&[("ANTHROPIC_API_KEY", KEY)], &KEY.repeat(20_000));
    assert!(flood.contains("omitted"));
    assert!(!(0..=KEY.len() - 12).any(|start| flood.contains(&KEY[start..start + 12])), "{flood}");
}

#[test]
fn no_output_request_journal_or_log_holds_a_secret() {
    let world = World::new();
    world.write(".env", format!("KEY={KEY}\nDEBUG=0\n"));
    let model = Server::scripted([
        shell("cat .env; cat .env >&2"),
        call("read", json!({"path": ".env"})),
        say("done"),
    ]);
    let log = world.home.join("log");
    let variables = [
        ("ANTHROPIC_API_KEY", KEY),
        ("STRANDS_CLI_LOG", "debug"),
        ("STRANDS_CLI_LOG_FILE", log.to_str().unwrap()),
    ];
    let ran = run(&world, &model, &variables, &["-p", "go", "--output-format", "stream-json"]);
    let live = ran.stdout.lines().find(|line| line.contains("\"toolOutput\"")).unwrap();
    assert!(live.contains(MASK), "{live}");
    assert!(results(&model).iter().all(|result| result.contains(MASK)));
    let requests: String = model.requests().iter().map(|request| request.json().to_string()).collect();
    for text in [ran.stdout, ran.stderr, requests, all_text(&world.workspace.join(".agent")), world.read(log)]
    {
        assert!(!text.contains(&KEY[13..]), "{text}");
    }
}

#[test]
fn a_background_command_is_masked_too() {
    let world = World::new();
    world.write("file", KEY);
    let model = Server::new(|request| match texts(request, "tool").is_empty() {
        true => call("shell", json!({"command": "cat file", "_background_execution": true})),
        false => say("ok"),
    });
    let ran =
        run(&world, &model, &[("ANTHROPIC_API_KEY", KEY)], &["-p", "go", "--output-format", "stream-json"]);
    assert!(results(&model)[1].contains(MASK) && !ran.stdout.contains(KEY), "{}", ran.stdout);
}

#[test]
fn a_journal_with_masks_resumes() {
    // The second would match from the `n` of an escaped line break.
    let variables =
        [("A_TOKEN", "quote\"and\\slash-1"), ("B_TOKEN", "n123456789012"), ("C_TOKEN", "outputTokens")];
    let (world, model) = (World::new(), Server::scripted([say("one"), say("two")]));
    run(&world, &model, &variables, &["-p", "use quote\"and\\slash-1 and\n123456789012"]);
    let ran = run(&world, &model, &variables, &["-p", "more", "--continue"]);
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    let users = texts(&model.requests()[1], "user");
    assert!(users[0].contains("use [secret:A_TOKEN] and\n"), "{users:?}");
    assert!(!all_text(&world.workspace.join(".agent")).contains("slash-1"));
}

#[test]
fn a_mask_is_never_written_in_place_of_its_value() {
    let world = World::new();
    world.write(".env", format!("KEY={KEY}\nDEBUG=0\n"));
    world.write("notes.md", format!("A mask reads {MASK}.\n"));
    let model = Server::scripted([
        call("write", json!({"path": ".env", "content": format!("KEY={MASK}\nDEBUG=1\n")})),
        call("edit", json!({"path": ".env", "old_str": format!("{MASK}\nDEBUG=0"), "new_str": "DEBUG=1"})),
        call("edit", json!({"path": ".env", "old_str": "DEBUG=0", "new_str": format!("COPY={MASK}")})),
        shell(&format!("echo 'KEY={MASK}' > .env")),
        call("write", json!({"path": "new", "content": "[secret:FROM_AN_EARLIER_RUN]"})),
        call("edit", json!({"path": ".env", "old_str": "DEBUG=0", "new_str": "DEBUG=2"})),
        call("write", json!({"path": "notes.md", "content": format!("Masks read {MASK}.\n")})),
        say("ok"),
    ]);
    run(&world, &model, &[("ANTHROPIC_API_KEY", KEY)], &["-p", "go"]);
    let refused: Vec<_> = results(&model).iter().map(|result| result.contains("hides a secret")).collect();
    assert_eq!(refused, [true, true, true, true, true, false, false]);
    assert_eq!(world.read(".env"), format!("KEY={KEY}\nDEBUG=2\n"));
    assert_eq!(world.read("notes.md"), format!("Masks read {MASK}.\n"));
    assert!(!world.workspace.join("new").exists());
}
