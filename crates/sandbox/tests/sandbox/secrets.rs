//! What commands and file operations may not read.

use std::io::ErrorKind;
use std::process::{Command, Stdio};

use crate::hosts::{confined, unconfined};

#[test]
fn credential_stores_are_hidden_under_any_name() {
    confined(|mut f| {
        f.policy.env.push(("KUBECONFIG".into(), f.path("../outside/kube").into()));
        f.host(
            "mkdir ~/.ssh ../outside/aws; ln -s ../outside/aws ~/.aws; ln -s ~/.ssh keys
            echo secret | tee ~/.ssh/id ~/.netrc ~/.aws/credentials ../outside/kube; echo plain > ~/.gitconfig",
        );
        for path in
            ["../home/.ssh/id", "../home/.netrc", "keys/id", "../outside/aws/credentials", "../outside/kube"]
        {
            f.is_unreadable(path);
        }
        f.fails("ln ~/.ssh/id hard || ln ~/.netrc hard");
        assert_eq!(f.succeeds("cat ~/.gitconfig") + &f.read("../home/.gitconfig").unwrap(), "plain\nplain\n");
        f.host("ln ~/.ssh/id hard");
        assert_eq!(f.read("hard").unwrap_err().kind(), ErrorKind::PermissionDenied);
    });
}

#[test]
fn a_store_that_appears_or_is_replaced_later_is_hidden_too() {
    confined(|f| {
        f.host("echo old | tee ~/.netrc ~/.gitconfig");
        f.succeeds("true");
        f.host(
            "mkdir ~/.aws; echo new | tee ~/.aws/credentials ~/a ~/b; mv ~/a ~/.netrc; mv ~/b ~/.gitconfig",
        );
        f.is_unreadable("../home/.aws/credentials");
        f.is_unreadable("../home/.netrc");
        assert_eq!(f.succeeds("cat ~/.gitconfig"), "new\n");
    });
}

#[test]
fn an_env_file_in_the_workspace_is_hidden() {
    confined(|mut f| {
        f.policy.hidden = vec!["config/.env".into()];
        f.host(
            "mkdir config; echo KEY=secret > config/.env; echo plain > config/other; ln -s config/.env link",
        );
        f.is_unreadable("config/.env");
        f.is_unreadable("link");
        f.is_unwritable("config/.env");
        f.fails("mv config away || mv config/.env config/away || ln config/.env config/hard");
        assert_eq!(f.succeeds("cat config/other"), "plain\n");
    });
}

#[test]
fn a_store_that_is_switched_off_hides_no_device() {
    confined(|mut f| {
        f.policy.hidden = vec!["/dev/null".into(), "/dev/stdin".into()];
        f.succeeds("echo x > /dev/null; cat /dev/null /dev/stdin");
    });
}

#[test]
fn skills_show_through_the_hidden_state_directory() {
    confined(|mut f| {
        f.policy.protected = vec![f.path("../home/.strands/sessions")];
        f.policy.readable = vec![f.path("../home/.strands/extra")];
        f.host(
            "mkdir -p ~/.strands/{sessions,cli/skills,extra} ../outside/skills; cd ~/.strands
            echo x | tee sessions/a cli/config.json cli/skills/a extra/a ../../outside/skills/a",
        );
        f.is_unreadable("../home/.strands/cli/config.json");
        f.host("ln -s ../../outside/skills ~/.strands/skills");
        for path in ["cli/skills/a", "extra/a", "skills/a"].map(|path| format!("../home/.strands/{path}")) {
            assert_eq!(f.succeeds(&format!("cat {path}")) + &f.read(&path).unwrap(), "x\nx\n");
            f.is_unwritable(&path);
        }
        f.is_unreadable("../home/.strands/sessions/a");
    });
}

#[test]
fn a_workspace_inside_a_hidden_directory_works() {
    confined(|mut f| {
        f.host("mkdir -p ~/.strands/trees/one; touch ~/.strands/key");
        f.policy.workspace = f.path("../home/.strands/trees/one");
        assert_eq!(f.succeeds("echo x > new; cat new"), "x\n");
        f.is_unreadable("../../key");
    });
}

#[test]
fn no_other_environment_can_be_read() {
    confined(|f| {
        let mut other = Command::new("cat").env("KEY", "secret").stdin(Stdio::piped()).spawn().unwrap();
        let path = format!("/proc/{}/environ", other.id());
        f.is_unreadable(&path);
        // The launcher is a copy of the agent.
        f.fails("cat /proc/$PPID/environ || : < /proc/$PPID/mem");
        assert_eq!(f.read("/proc/self/environ").unwrap_err().kind(), ErrorKind::PermissionDenied);
        assert_eq!(f.succeeds("env | cut -d= -f1 | sort | xargs"), "HOME PATH PWD SHLVL TMPDIR _\n");
        drop(other.stdin.take());
        other.wait().unwrap();
    });
}

#[test]
fn with_the_sandbox_off_nothing_is_hidden() {
    unconfined(|f| {
        f.write("../home/.netrc", "x").unwrap();
        assert_eq!(f.succeeds("cat ~/.netrc") + &f.read("../home/.netrc").unwrap(), "xx");
    });
}
