//! Links in `/` that only the sandbox has.

use strands_sandbox::{Enforcement, HostSandbox, Mode};

use crate::fixture::Fixture;
use crate::hosts::{Host, confined, unconfined};

const LINK: &str = "/strands-test-link";

fn linked(mut f: Fixture) -> Fixture {
    f.policy.root_links.insert(LINK.into(), f.policy.workspace.clone());
    f
}

#[test]
fn a_link_leads_to_its_target_under_the_same_rules() {
    confined(|f| {
        let has_mounts = Fixture::new(f.host).enforcement() == Enforcement::Full;
        let f = linked(f);
        if !has_mounts {
            let error = f.execute("true", |_| {}).unwrap_err().to_string();
            return assert!(error.contains("`/strands-test-link` takes namespaces"), "{error}");
        }
        assert_eq!(f.host, Host::Native);
        f.host("git init -q; mkdir ~/.ssh; echo key > ~/.ssh/id");
        assert_eq!(f.succeeds(&format!("cd {LINK}; echo one > a; chmod +x a; pwd")), format!("{LINK}\n"));
        f.write(&format!("{LINK}/b"), "two\n").unwrap();
        assert_eq!(f.host("cat a b"), "one\ntwo\n");
        assert!(std::fs::symlink_metadata(LINK).is_err());

        f.is_unwritable(&format!("{LINK}/.git/config"));
        f.is_unwritable(&format!("{LINK}/.mcp.json"));
        f.is_unwritable(&format!("{LINK}/../outside/file"));
        let is_hidden = |path: String| {
            f.fails(&format!("cat {path}"));
            assert_eq!(f.read(&path).unwrap_err().kind(), std::io::ErrorKind::PermissionDenied);
        };
        is_hidden(format!("{LINK}/../home/.ssh/id"));
        f.fails("mkdir /strands-test-directory");
        // What appears later is covered too.
        f.host("echo key > ~/.netrc");
        is_hidden(format!("{LINK}/../home/.netrc"));
    });
}

#[test]
fn a_link_that_cannot_be_provided_is_refused() {
    unconfined(|f| {
        let refusal = |mode, link: &std::path::Path| {
            let mut policy = f.policy.clone();
            (policy.mode, policy.root_links) = (mode, [(link.into(), f.path(""))].into());
            HostSandbox::new(policy).err().unwrap().to_string()
        };
        assert!(refusal(Mode::Off, LINK.as_ref()).ends_with("that takes the sandbox of Linux"));
        assert!(refusal(Mode::Workspace, "/a/b".as_ref()).ends_with("it is not directly in `/`"));
        let top: std::path::PathBuf = f.policy.workspace.iter().take(2).collect();
        assert!(refusal(Mode::Workspace, &top).ends_with("a directory that commands need"));
    });
}
