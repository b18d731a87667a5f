//! Git works, and cannot be made to run anything later.

use std::process::Command;

use crate::fixture::Fixture;
use crate::hosts::confined;

const COMMIT: &str = "echo more >> file; git diff --stat; git add .; git commit -qm next; git status --short
    git branch config; git branch hooks/a; git stash -q; git gc -q";

/// Starts with a repository that has one commit.
fn with_git(test: impl Fn(Fixture) + Sync) {
    if Command::new("git").arg("--version").output().is_err() {
        return eprintln!("skipped: git is not installed");
    }
    confined(|f| {
        f.host(
            r"printf '[user]\nname=A\nemail=a@example.com\n[protocol]\nallow=always\n' > ~/.gitconfig
            git init -q; mkdir -p .git/hooks; echo one > file; git add .; git commit -qm first",
        );
        test(f);
    });
}

#[track_caller]
fn commits(f: &Fixture) {
    assert!(f.succeeds(COMMIT).lines().count() <= 2);
    assert_eq!(f.host("git log -1 --format=%s"), "next\n");
    f.fails("git config core.pager program");
    for name in ["hooks/pre-commit", "config", "config.worktree"] {
        f.is_unwritable(f.host(&format!("git rev-parse --git-path {name}")).trim());
    }
}

#[test]
fn in_a_repository() {
    with_git(|f| {
        commits(&f);
        f.is_unwritable(".git/commondir");
        f.fails("mv .git away || mv .git/hooks .git/away || rm .git/config");
        f.succeeds("git clone -q . $TMPDIR/clone; git -C $TMPDIR/clone config a.b c");
    });
}

#[test]
fn in_a_subdirectory() {
    with_git(|mut f| {
        f.host("mkdir sub");
        f.policy.workspace = f.path("sub");
        commits(&f);
        f.is_unwritable("../file");
    });
}

#[test]
fn in_a_worktree() {
    with_git(|mut f| {
        f.host("git worktree add -q ../tree");
        f.policy.workspace = f.path("../tree");
        commits(&f);
        [".git", "../work/file", "../work/.git/worktrees/tree/commondir"]
            .into_iter()
            .for_each(|p| f.is_unwritable(p));
    });
}

#[test]
fn in_a_worktree_of_a_bare_repository() {
    with_git(|mut f| {
        f.host("git clone -q --bare . ../bare; git -C ../bare worktree add -q tree");
        f.policy.workspace = f.path("../bare/tree");
        commits(&f);
        f.succeeds("mkdir hooks; mv hooks config; ln -s config link");
    });
}

#[test]
fn in_a_submodule() {
    with_git(|mut f| {
        f.host("git clone -q . ../library; git submodule -q add ../library lib/one");
        f.policy.workspace = f.path("lib/one");
        commits(&f);
    });
}

#[test]
fn submodules_and_nested_repositories_are_protected() {
    with_git(|f| {
        f.host("git clone -q . ../library; git submodule -q add ../library lib/one; git clone -q . a/b");
        f.succeeds(&format!("for dir in lib/one a/b; do (cd $dir; {COMMIT}); done; mv a moved"));
        for dir in [".git/modules/lib/one", "moved/b/.git"] {
            f.is_unwritable(&format!("{dir}/config"));
            f.is_unwritable(&format!("{dir}/hooks/pre-commit"));
            f.fails(&format!("mv {dir} {dir}2"));
        }
        f.is_unwritable("lib/one/.git");
    });
}

#[test]
fn hooks_and_configuration_kept_elsewhere_are_protected() {
    with_git(|f| {
        f.host(
            "git config core.hooksPath tools; git config include.path ../shared.ini
            mkdir tools; touch check; ln -s ../../check .git/hooks/pre-push",
        );
        ["tools/pre-commit", "shared.ini", "check"].into_iter().for_each(|path| f.is_unwritable(path));
    });
}

#[test]
fn a_project_cannot_claim_another_repository() {
    with_git(|mut f| {
        f.host("git worktree add -q ../tree; cp ../tree/.git ../outside/.git");
        f.policy.workspace = f.path("../outside");
        f.is_unwritable("../work/.git/HEAD");
    });
}
