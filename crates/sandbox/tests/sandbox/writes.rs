//! Where commands and file operations may write.

use std::fs;
use std::path::Path;

use strands_core::sandbox::Sandbox;
use strands_sandbox::{Enforcement, HostSandbox, Mode};

use crate::fixture::eventually;
use crate::hosts::confined;

#[test]
fn the_workspace_is_writable() {
    confined(|f| {
        f.write("a/b/c", "one").unwrap();
        let script = "mkdir -p $PWD/d/e; mv a/b d/e; ln d/e/b/c hard; ln -s hard soft; chmod +x soft; touch -h soft
            cp -a d copy; rm -r d; mkfifo pipe; echo two > pipe & cat soft pipe > /dev/stdout; tee >(cat) < /dev/null";
        assert_eq!(f.succeeds(script), "onetwo\n");
        assert_eq!(f.read("copy/e/b/c").unwrap(), "one");
    });
}

#[test]
fn nothing_outside_is_writable_by_any_name() {
    confined(|f| {
        f.host("echo old > ../outside/file; ln -s ../outside dir; ln -s ../outside/file link; ln -s ../outside/new dangling");
        let absolute = f.path("../outside/new").display().to_string();
        for path in
            ["../outside/file", "dir/new", "dir/../outside/new", "link", "dangling", &absolute, "../home/new"]
        {
            f.is_unwritable(path);
        }
        for script in [
            "rm ../outside/file",
            "mkdir dir/new",
            "truncate -s 0 link",
            "chmod 600 link",
            "chmod 600 /dev/fd/3 3< link",
            "touch -d 2001-01-01 link",
            "ln ../outside/file hard",
            "mv -T ../outside ../moved",
            "cd ../outside && echo x > /proc/self/cwd/new",
        ] {
            f.fails(script);
        }
        assert_eq!(f.succeeds("cat link") + &f.read("dir/file").unwrap(), "old\nold\n");
    });
}

#[test]
fn a_hard_link_does_not_lead_a_write_outside() {
    confined(|f| {
        f.host(
            "touch ../outside/file .mcp.json own; ln ../outside/file a; ln .mcp.json b; mkdir d; ln own d/c",
        );
        f.is_unwritable("a");
        f.is_unwritable("b");
        f.write("d/c", "one ").unwrap();
        assert_eq!(f.succeeds("echo two >> d/c; cat own; rm a"), "one two\n");
    });
}

#[test]
fn the_temporary_directory_is_private_and_goes_with_the_session() {
    confined(|mut f| {
        let temp = f.succeeds("mkdir -p $TMPDIR/a/b; echo x > $TMPDIR/a/b/c; printf $TMPDIR");
        assert_eq!(f.host(&format!("stat -c %a {temp}; cat {temp}/a/b/c")), "700\nx\n");
        f.write(&format!("{temp}/note"), "text").unwrap();
        assert_eq!(f.succeeds("mv $TMPDIR/a $TMPDIR/note .; cat a/b/c note; mktemp > /dev/null"), "x\ntext");
        f.is_unwritable("../temp/beside");
        f.sandbox.take();
        eventually(|| !Path::new(&temp).exists());
    });
}

#[test]
fn read_only_leaves_only_the_temporary_directory() {
    confined(|mut f| {
        f.policy.mode = Mode::ReadOnly;
        f.host("echo old > file");
        f.is_unwritable("file");
        f.is_unwritable("new");
        f.fails("chmod +x file || rm file");
        assert_eq!(f.succeeds("cp file $TMPDIR; cat $TMPDIR/file"), "old\n");
        assert_eq!(
            f.sandbox().confinement().unwrap(),
            "Writable: only $TMPDIR. No network but servers you start."
        );
    });
}

#[test]
fn allow_write_adds_a_directory() {
    confined(|mut f| {
        f.policy.allow_write = vec!["../absent".into()];
        let error = HostSandbox::new(f.policy.clone()).err().unwrap().to_string();
        assert!(error.contains("../absent` as a writable directory: No such file"), "{error}");
        f.policy.allow_write = vec!["../outside".into()];
        f.succeeds("echo x > ../outside/a");
        f.write("../outside/b", "x").unwrap();
        f.is_unwritable("../home/c");
        f.fails("mkdir ../outside/.git");
        assert!(f.sandbox().confinement().unwrap().contains("/outside, $TMPDIR"));
    });
}

#[test]
fn an_unconfined_command_runs_on_the_host() {
    confined(|f| {
        f.execute("echo x > ../outside/new", |command| command.unconfined = true).unwrap();
        assert!(f.path("../outside/new").exists());
        f.is_unwritable("../outside/new");
    });
}

#[test]
fn protected_files_stay_as_they_are() {
    confined(|mut f| {
        f.policy.protected = vec![".agent/sessions".into()];
        f.host("mkdir -p .agent/sessions .codex; touch .agent/sessions/journal .codex/config.toml real; ln -s real .mcp.json");
        for path in
            [".agent/sessions/journal", ".agent/sessions/new", ".codex/config.toml", ".mcp.json", "real"]
        {
            f.is_unwritable(path);
        }
        f.succeeds("echo x > .agent/other; echo x > .codex/notes; cat .agent/sessions/journal");
        for script in [
            "mv .agent away",
            "mv .codex away",
            "rm .mcp.json",
            "rm -r .agent/sessions",
            "mv .codex/notes .codex/config.toml",
            "ln .codex/config.toml .codex/hard",
            "chmod 600 .codex/config.toml",
        ] {
            f.fails(script);
        }
    });
}

#[test]
fn protected_files_cannot_be_created() {
    confined(|mut f| {
        f.policy.protected = vec![".agent/sessions".into()];
        f.host("mkdir -p staged/sessions; touch staged/config.toml; ln -s .mcp.json link");
        for path in [".mcp.json", ".MCP.json", "link", "staged/../.mcp.json", "HEAD"] {
            f.is_unwritable(path);
        }
        for path in [".strands/mcp.json", ".kiro/settings/mcp.json", ".git/info/exclude", "sub/.git"] {
            f.cannot_write(path);
        }
        for script in [
            "mv staged .codex",
            "mv staged .agent",
            "ln -s staged .codex",
            "ln staged/config.toml .mcp.json",
            "mkdir .strands",
            "mkdir staged/.git",
        ] {
            f.fails(script);
        }
        f.succeeds("mkdir .codex head; mkdir -p $TMPDIR/new/.git/hooks; touch $TMPDIR/new/.git/config");
        f.is_unwritable(".codex/config.toml");
        f.execute("mv $TMPDIR/new .", |_| {}).unwrap();
        assert!(!f.path("new/.git").exists());
        assert_eq!(f.host("ls -A | grep -v new"), ".codex\nhead\nlink\nstaged\n");
    });
}

#[test]
fn a_file_that_the_user_adds_or_replaces_gets_a_mount_again() {
    confined(|f| {
        f.succeeds("true");
        for text in ["one", "two"] {
            f.host(&format!("mkdir -p .codex; echo {text} > new; mv new .codex/config.toml"));
            assert_eq!(f.succeeds("cat .codex/config.toml").trim(), text);
            f.is_unwritable(".codex/config.toml");
            if f.enforcement() == Enforcement::Full {
                f.succeeds("grep -q '/.codex/config.toml ro,' /proc/self/mountinfo");
            }
        }
    });
}

#[test]
fn a_workspace_that_is_made_anew_is_writable() {
    confined(|f| {
        f.succeeds("touch old");
        fs::remove_dir_all(f.path("")).unwrap();
        assert!(
            f.execute("true", |_| {})
                .unwrap_err()
                .to_string()
                .contains("cannot start a shell in the workspace")
        );
        fs::create_dir(f.path("")).unwrap();
        assert_eq!(f.succeeds("touch new; ls"), "new\n");
    });
}

#[test]
fn with_home_as_the_workspace_its_start_up_files_and_keys_are_safe() {
    confined(|mut f| {
        f.policy.workspace = f.path("../home").canonicalize().unwrap();
        f.host("mkdir -p .ssh .config/gh; echo key | tee .ssh/id .config/gh/hosts.yml .bashrc");
        f.succeeds("echo x > notes; cat notes .bashrc");
        [".bashrc", ".zshrc", ".ssh/authorized_keys"].into_iter().for_each(|path| f.is_unwritable(path));
        [".ssh/id", ".config/gh/hosts.yml"].into_iter().for_each(|path| f.is_unreadable(path));
        f.fails("mv .config away || mv .ssh away || ln .ssh/id away");
    });
}
