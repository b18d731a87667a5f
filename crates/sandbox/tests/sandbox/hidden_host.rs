//! A policy that hides all of the host but what programs need.

use std::path::Path;

use strands_sandbox::Mode;

use crate::hosts::confined;

#[test]
fn only_the_workspace_and_what_was_opened_are_readable() {
    for mode in [Mode::Workspace, Mode::ReadOnly] {
        confined(|mut f| {
            f.host(
                "mkdir -p ~/.notes ~/.cargo/registry ../outside/{open,other}; ln -s ../outside/other link
                echo x | tee own ~/.notes/a ~/.cargo/{registry/a,credentials.toml} ../outside/{open,other}/a",
            );
            (f.policy.mode, f.policy.readable) = (mode, vec!["../outside/open".into()]);
            f.policy.readable.push("../home/.cargo/credentials.toml".into());
            f.policy.hide_host();
            for path in ["own", "../outside/open/a", "../home/.cargo/registry/a"] {
                assert_eq!(f.succeeds(&format!("cat {path}")) + &f.read(path).unwrap(), "x\nx\n");
            }
            f.host("echo x > ../later");
            for path in [
                "../home/.notes/a",
                "../home/.cargo/credentials.toml",
                "../outside/other/a",
                "link/a",
                "../later",
            ] {
                f.is_unreadable(path);
            }
            f.is_unwritable("../outside/open/a");
            f.fails("ls ../outside/other");
            assert_eq!(f.succeeds("ls . ../outside/open | xargs"), ".: link own ../outside/open: a\n");
            f.succeeds(
                "echo x > /dev/null; echo x > $TMPDIR/a; cat /proc/self/status /etc/passwd <(ls /usr /etc)",
            );
        });
    }
}

#[test]
fn what_is_hidden_in_an_open_directory_stays_so() {
    confined(|mut f| {
        f.policy.readable = vec![f.path("../home")];
        f.policy.temp_dir = f.path("../home/.strands/tmp");
        f.host("mkdir -p ~/.strands/{tmp,sessions/id}; echo x > ~/plain");
        f.policy.hide_host();
        assert_eq!(f.succeeds("cat ~/plain"), "x\n");
        f.fails("ls ~/.strands/sessions");
        f.host("echo x > ~/.netrc; ln ~/.netrc hard; echo x > ../outside/a; ln ../outside/a package");
        f.is_unreadable("../home/.netrc");
        assert_eq!(["hard", "package"].map(|path| f.read(path).is_ok()), [false, true]);
    });
}

#[test]
fn an_installation_on_the_path_works_and_its_neighbours_are_hidden() {
    confined(|mut f| {
        f.host(
            r#"mkdir -p ~/.local/{bin,share} ../outside/tool/{bin,lib}; cd ../outside/tool
            echo x | tee lib/data notes ~/.local/share/diary
            printf '#!/bin/sh\ncat %s/lib/data\n' "$PWD" > bin/tool; chmod +x bin/tool
            ln -s "$PWD/bin/tool" ~/.local/bin/"#,
        );
        let home = f.policy.home.clone().unwrap();
        f.policy.env[0].1 = format!("{0}:{0}/.local/bin:/usr/bin:/bin", home.display()).into();
        f.policy.hide_host();
        assert_eq!(f.succeeds("tool"), "x\n");
        f.is_unreadable("../outside/tool/notes");
        f.is_unreadable("../home/.local/share/diary");
    });
}

#[test]
fn git_has_its_settings_and_the_whole_repository() {
    confined(|mut f| {
        f.host(
            "git config --global include.path '~/identity'; git config -f ~/identity user.name Ada
            git config -f ~/identity user.email ada@example.com
            cd ../outside; git init -q; git commit -qm first --allow-empty; git worktree add -q ../work
            mkdir ../work/part; echo x > ../work/top",
        );
        f.policy.workspace = f.path("part");
        f.policy.hide_host();
        let script = "git commit -qm second --allow-empty; git log --format='%an %s'; cat ../top";
        assert_eq!(f.succeeds(script), "Ada second\nAda first\nx\n");
    });
}

#[test]
fn with_the_root_readable_nothing_more_is_hidden() {
    confined(|mut f| {
        f.host("echo x > ../outside/a");
        f.policy.readable = vec![Path::new("/").into()];
        f.policy.hide_host();
        assert_eq!(f.succeeds("cat ../outside/a"), "x\n");
    });
}

#[test]
fn a_link_that_commands_could_have_made_opens_nothing() {
    confined(|mut f| {
        f.host("mkdir ~/.cargo; ln -s ../../outside ~/.cargo/registry; echo x > ../outside/a");
        f.policy.allow_write = vec![f.policy.home.as_ref().unwrap().join(".cargo")];
        f.policy.hide_host();
        f.is_unreadable("../outside/a");
    });
}
