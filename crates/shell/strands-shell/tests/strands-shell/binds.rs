//! Host directories in each mode.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};

use strands_shell::{Bind, CommitError, Config, Limits, Mode, Shell};
use tempfile::TempDir;

use crate::check_in;

const MODES: [Mode; 3] = [Mode::Copy, Mode::Direct, Mode::Overlay];

/// `work/{a,sub/b}`, beside a `secret`.
fn host() -> TempDir {
    let host = tempfile::tempdir().unwrap();
    fs::create_dir_all(host.path().join("work/sub")).unwrap();
    for (path, content) in [("work/a", "a\n"), ("work/sub/b", "b\n"), ("secret", "secret\n")] {
        fs::write(host.path().join(path), content).unwrap();
    }
    host
}

fn shell_with(binds: Vec<Bind>) -> Shell {
    let mut shell = Shell::new(Config { binds, ..Config::default() }).unwrap();
    shell.run("cd /w");
    shell
}

fn shell(host: &TempDir, mode: Mode) -> Shell {
    shell_with(vec![Bind::new(host.path().join("work"), "/w", mode)])
}

fn on_host(host: &TempDir, path: &str) -> Option<String> {
    fs::read_to_string(host.path().join("work").join(path)).ok()
}

#[test]
fn every_mode_behaves_as_a_filesystem() {
    for mode in MODES {
        let host = host();
        let shell = &mut shell(&host, mode);
        check_in(
            shell,
            "for i in 1 2; do echo $i >> a; done; cat a; echo * */*",
            "a\n1\n2\na sub sub/b\n",
            0,
        );
        check_in(
            shell,
            "ln -s sub/b l; ln a h; echo 3 >> h; cat l; tail -n1 a; chmod 755 a; test -x h",
            "b\n3\n",
            0,
        );
        check_in(shell, "mv sub /tmp/s; echo *; mv /tmp/s new; mv new newer; cat newer/b", "a h l\nb\n", 0);
        check_in(shell, "rm -r newer; mkdir sub; echo sub/*; touch -d @5 a; stat -c %Y a", "sub/*\n5\n", 0);
        check_in(
            shell,
            r"printf '\xff\0' > $'-\n\xfe'; wc -c < -*; printf '%q\n' -*",
            "2\n$'-\\n\\376'\n",
            0,
        );
        assert_eq!(on_host(&host, "a").unwrap(), if mode == Mode::Direct { "a\n1\n2\n3\n" } else { "a\n" });
    }
}

#[test]
fn only_a_copy_misses_what_the_host_does_later() {
    for mode in MODES {
        let host = host();
        let shell = &mut shell(&host, mode);
        shell.run("cat a; echo c > c");
        fs::write(host.path().join("work/a"), "new\n").unwrap();
        check_in(shell, "cat a", if mode == Mode::Copy { "a\n" } else { "new\n" }, 0);
    }
}

#[test]
fn readonly_holds_in_every_mode() {
    for mode in MODES {
        let host = host();
        let shell = &mut shell_with(vec![Bind::new(host.path().join("work"), "/w", mode).readonly()]);
        for script in [
            "echo x > a",
            "echo x >> a",
            ": > n",
            "rm a",
            "mv a /tmp",
            "mkdir d",
            "chmod 0 a",
            "touch a",
            "ln a /tmp/h",
            "ln -s a l",
        ] {
            check_in(shell, &format!("{script} || cat a"), "a\n", 0);
        }
    }
}

#[test]
fn no_path_or_link_leads_out_of_a_bind() {
    for mode in MODES {
        let host = host();
        let secret = host.path().join("secret");
        for (target, name) in
            [(&*secret, "absolute"), ("../secret".as_ref(), "relative"), (host.path(), "up")]
        {
            symlink(target, host.path().join("work").join(name)).unwrap();
        }
        let shell = &mut shell(&host, mode);
        check_in(
            shell,
            "ln -s .. own; cat absolute relative up/secret ../secret sub/../../secret own/secret",
            "",
            1,
        );
        shell.run("echo x > absolute; echo x > relative; echo x > up/secret; chmod 0 absolute");
        assert_eq!(fs::read_to_string(secret).unwrap(), "secret\n");
    }
}

#[test]
fn a_directory_swapped_for_a_link_is_not_followed() {
    let (host, done) = (host(), AtomicBool::new(false));
    let (shell, at) = (&mut shell(&host, Mode::Direct), |name: &str| host.path().join("work").join(name));
    symlink(host.path(), at("link")).unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                for (from, to) in [("sub", "d"), ("d", "sub"), ("link", "d"), ("d", "link")] {
                    fs::rename(at(from), at(to)).unwrap();
                }
            }
        });
        let output = shell.run("for i in {1..2000}; do cat d/secret; : > d/made; done");
        done.store(true, Ordering::Relaxed);
        output
    });
    assert_eq!((&*output.stdout_text(), host.path().join("made").exists()), ("", false));
}

#[test]
fn binds_nest_and_may_be_files() {
    for mode in MODES {
        let host = host();
        let file = Bind::new(host.path().join("secret"), "/w/sub/deep/file", Mode::Direct);
        let shell = &mut shell_with(vec![file, Bind::new(host.path().join("work"), "/w", mode)]);
        check_in(
            shell,
            "echo c > sub/c; echo new > /tmp/n; mv /tmp/n sub/deep/file; echo sub/* sub/*/*",
            "sub/b sub/c sub/deep sub/deep/file\n",
            0,
        );
        assert_eq!(fs::read_to_string(host.path().join("secret")).unwrap(), "new\n");
    }
}

#[test]
fn bound_files_do_not_use_up_the_quota() {
    let host = host();
    (0..200).for_each(|name| fs::write(host.path().join(format!("work/{name}")), [0; 10_000]).unwrap());
    let limits = Limits { max_inodes: 1, max_memory: 1_000_000, ..Limits::default() };
    let binds = vec![Bind::new(host.path().join("work"), "/w", Mode::Copy)];
    let shell = &mut Shell::new(Config { binds, limits, ..Config::default() }).unwrap();
    check_in(shell, "cat /w/[0-9]* | wc -c > n; cat n", "2000000\n", 0);
}

#[test]
fn a_large_copy_keeps_each_file_apart() {
    let host = host();
    let content = |name: u8| vec![name; 1000 * usize::from(name)];
    (0..200).for_each(|name| fs::write(host.path().join(format!("work/{name}")), content(name)).unwrap());
    let shell = &mut shell(&host, Mode::Copy);
    shell.run("for f in *5; do echo more >> $f; done");
    for name in 0..200 {
        let added: &[u8] = if name % 10 == 5 { b"more\n" } else { b"" };
        assert!(shell.read_file(name.to_string()).unwrap() == [&content(name), added].concat(), "{name}");
    }
}

#[test]
fn a_commit_writes_what_the_diff_shows() {
    for mode in [Mode::Copy, Mode::Overlay] {
        let host = host();
        let shell = &mut shell(&host, mode);
        shell.run("echo 2 >> a; mv sub new; echo x > /tmp/elsewhere");
        assert_eq!(
            shell.diff().unwrap().replace("100664", "100644"),
            "diff --git a/w/a b/w/a\n--- a/w/a\n+++ b/w/a\n@@ -1 +1,2 @@\n a\n+2\n\
             diff --git a/w/new/b b/w/new/b\nnew file mode 100644\n--- /dev/null\n+++ b/w/new/b\n@@ -0,0 +1 @@\n+b\n\
             diff --git a/w/sub/b b/w/sub/b\ndeleted file mode 100644\n--- a/w/sub/b\n+++ /dev/null\n@@ -1 +0,0 @@\n-b\n"
        );
        assert_eq!(shell.commit().unwrap().len(), 5);
        assert_eq!(
            ["a", "new/b", "sub/b"].map(|it| on_host(&host, it)),
            [Some("a\n2\n".into()), Some("b\n".into()), None]
        );
        assert_eq!(shell.changes(), Ok(Vec::new()));
        shell.run("echo 3 >> a");
        shell.commit().unwrap();
        assert_eq!(on_host(&host, "a").unwrap(), "a\n2\n3\n");
    }
}

#[test]
fn a_conflict_stops_the_whole_commit() {
    for mode in [Mode::Copy, Mode::Overlay] {
        for (script, theirs) in
            [("echo 2 >> a", "a"), ("rm a", "a"), ("echo 1 > n", "n"), ("rm -r sub", "sub/late")]
        {
            let host = host();
            let shell = &mut shell(&host, mode);
            shell.run(format!("echo fine > fine; {script}"));
            fs::write(host.path().join("work").join(theirs), "theirs\n").unwrap();
            assert!(matches!(shell.commit(), Err(CommitError::Conflicts(_))), "{mode:?} {script}");
            assert_eq!((on_host(&host, theirs), on_host(&host, "fine")), (Some("theirs\n".into()), None));
        }
    }
}

#[test]
fn a_directory_that_one_command_replaces_is_not_remembered() {
    for mode in MODES {
        let host = host();
        let shell = &mut shell(&host, mode);
        check_in(
            shell,
            "mkdir t; touch sub/c sub/d; mv sub/c sub sub/d t; echo $? t/* t/sub/*",
            "1 t/c t/sub t/sub/b t/sub/d\n",
            0,
        );
        check_in(shell, "cd t/sub; mv /w/t /w/u; cat b; pwd -P", "b\n/w/u/sub\n", 0);
    }
}

#[test]
fn a_walk_can_stay_out_of_other_binds() {
    let host = host();
    let shell = &mut shell_with(vec![Bind::new(host.path().join("work"), "/tmp/d/w", Mode::Direct)]);
    let script = "cd /tmp; cp -rx d e; rm -r --one-file-system d; echo $? d/w/* e/* e/w/*";
    check_in(shell, script, "1 d/w/a d/w/sub e/w e/w/*\n", 0);
}
