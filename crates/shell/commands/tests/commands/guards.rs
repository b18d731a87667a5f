//! Limits, archives that try to leave their target, and where the sandbox differs from GNU on purpose.

use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use strands_shell::{Config, Limit, Limits, Run, Shell};
use tar::{EntryType, Header};

use crate::support::check;

fn small_shell() -> Shell {
    let limits = Limits {
        max_memory: 8 << 20,
        max_file_size: 1 << 20,
        max_output: 1 << 20,
        max_inodes: 200,
        ..Limits::default()
    };
    Shell::new(Config { limits, ..Config::default() }).expect("the config is valid")
}

/// A header with any name, which the library's own setters would refuse.
fn header(kind: EntryType, name: &str, link: &str, size: u64) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(0o777);
    header.set_size(size);
    header.set_cksum();
    header.as_bytes().to_vec()
}

/// `start` and 16 MiB of zeros, in a few kilobytes.
fn bomb(start: &[u8]) -> Vec<u8> {
    let pack = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("a vector takes any write")
    };
    [pack(start), pack(&[0; 1 << 18]).repeat(64)].concat()
}

#[test]
fn a_tar_archive_changes_nothing_outside_its_target() {
    use EntryType::{Directory, Link, Regular, Symlink};
    let archives: [&[(EntryType, &str, &str)]; 9] = [
        &[(Regular, "../outside/kept", "")],
        &[(Regular, "/home/lash/outside/kept", "")],
        &[(Symlink, "l", "../outside"), (Regular, "l/kept", ""), (Regular, "l/new/file", "")],
        &[(Symlink, "l", "../outside/kept"), (Regular, "l", "")],
        &[(Symlink, "l", "../outside"), (Directory, "l", "")],
        &[(Link, "h", "../outside/kept"), (Regular, "h", "")],
        &[(Symlink, "l", "../outside"), (Link, "h", "l/kept")],
        &[(Symlink, "l", "."), (Regular, "l/a", ""), (Symlink, "l/l", "../outside"), (Regular, "l/kept", "")],
        &[(Regular, "planted/kept", "")],
    ];
    for members in archives {
        let archive: Vec<_> =
            members.iter().flat_map(|&(kind, name, link)| header(kind, name, link, 0)).collect();
        let script = "mkdir -m 700 outside target; echo kept > outside/kept; ln -s ../outside target/planted
            tar x -C target; stat -c %a outside; stat -c %h outside/*; cat outside/*";
        let output = Shell::in_memory().run(Run::new(script).stdin(archive));
        assert_eq!(output.stdout_text(), "700\n1\nkept\n", "{members:?}");
    }
}

#[test]
fn a_zip_archive_changes_nothing_outside_its_target() {
    check(
        "mkdir in; cd in; echo new > ../f; zip -q ../a ../f; echo old > ../f
        unzip -o ../a.zip 2>&1 >/dev/null; echo $?; cat ../f",
        "unzip: ../f: Member name contains '..'\n1\nold\n",
        0,
    );
    check(
        "mkdir out; echo new > out/f; ln -s ../out l; zip -qy a l; rm l; ln -s out l; zip -q a l/f
        echo old > out/f; unzip -qo a -d in; echo $?; cat out/f",
        "1\nold\n",
        0,
    );
}

#[test]
fn a_bomb_stops_at_the_limits() {
    let member = header(EntryType::Regular, "f", "", 16 << 20);
    for (script, limit) in [
        ("gunzip bomb.gz", Limit::FileSize),
        ("zcat bomb.gz", Limit::Output),
        ("zcat bomb.gz | sort", Limit::Memory),
        ("tar xf bomb.gz", Limit::FileSize),
    ] {
        let mut shell = small_shell();
        shell.write_file("bomb.gz", bomb(&member)).expect("it is small");
        assert_eq!(shell.run(script).limit, Some(limit), "{script}");
        assert_eq!(shell.run("ls -A | tr -d 'f\n'").stdout_text(), "bomb.gz", "{script}");
    }
    let zipped = Shell::in_memory().run("truncate -s 2M f; zip -1 - f").stdout;
    let output = small_shell().run(Run::new("cat > a.zip; unzip -q a.zip").stdin(zipped));
    assert_eq!(output.limit, Some(Limit::FileSize));
}

#[test]
fn an_endless_member_name_is_refused() {
    let archive = bomb(&header(EntryType::GNULongName, "././@LongLink", "", 1 << 40));
    let output = small_shell().run(Run::new("tar t").stdin(archive));
    assert_eq!(
        (&*output.stderr_text(), output.status),
        ("tar: -: a member's header is larger than 1 MiB\n", 2)
    );
}

#[test]
fn endless_input_stops_at_a_limit() {
    for (script, limit) in [
        ("yes | sort", Limit::Memory),
        ("yes | tac", Limit::Memory),
        ("yes | shuf", Limit::Memory),
        ("yes | column -t", Limit::Memory),
        ("yes | tail -n 999999999", Limit::Memory),
        ("uniq /dev/zero", Limit::Memory),
        ("shuf -i 1-999999999999", Limit::Memory),
        ("od -w64G /dev/zero", Limit::Memory),
        ("seq inf", Limit::Output),
        ("printf '\\t' | expand -t 4000000000", Limit::Output),
        ("echo ffffffffff: 00 | xxd -r", Limit::Output),
        ("cp /dev/zero f", Limit::FileSize),
        ("truncate -s 1T f", Limit::FileSize),
        ("yes | split -l 1", Limit::Inodes),
    ] {
        assert_eq!(small_shell().run(script).limit, Some(limit), "{script}");
    }
    for script in [
        "md5sum /dev/zero",
        "od /dev/zero",
        "yes | tail",
        "wc -c /dev/zero",
        ": > f; tail -fs0 f",
        "sleep inf",
    ] {
        let run = Run::new(script).timeout(Duration::from_millis(30));
        assert_eq!(small_shell().run(run).limit, Some(Limit::Time), "{script}");
    }
}

#[test]
fn an_unknown_option_is_an_error() {
    for name in
        ["base64", "cp", "date", "du", "gzip", "ls", "od", "seq", "sort", "tail", "tar", "tree", "zip"]
    {
        let output = Shell::in_memory().run(format!("{name} --nonesuch"));
        assert_eq!(output.stderr_text(), format!("{name}: unrecognized option '--nonesuch'\n"));
        assert_ne!(output.status, 0);
    }
}

#[test]
fn a_missing_command_names_its_substitute() {
    assert!(Shell::in_memory().run("rsync a b").stderr_text().ends_with("; use cp -a instead\n"));
}

#[test]
fn the_sandbox_has_its_own_identity() {
    check(
        "whoami; id; id -un; hostname",
        "lash\nuid=1000(lash) gid=1000(lash) groups=1000(lash)\nlash\nsandbox\n",
        0,
    );
}

#[test]
fn rm_spares_the_root_and_what_a_link_leads_to() {
    check("mkdir d; touch d/f; ln -s d l; rm -rf l/; echo $?; ls d", "1\nf\n", 0);
    check("touch f; rm -rf / /tmp/..; echo $?; ls", "1\nf\n", 0);
}

#[test]
fn wrapping_keeps_characters_whole() {
    check("echo ééé日本 | fold -w2", "éé\né\n日\n本\n", 0);
}

#[test]
fn tree_draws_and_counts() {
    let setup = "mkdir -p a/b e; touch a/b/f.c a/g .h; ln -s a l";
    check(
        &format!("{setup}; tree --charset ascii"),
        ".\n|-- a\n|   |-- b\n|   |   `-- f.c\n|   `-- g\n|-- e\n`-- l -> a\n\n5 directories, 2 files\n",
        0,
    );
    check(&format!("{setup}; tree -fiF -P '*.c' --prune --noreport"), "./\n./a/\n./a/b/\n./a/b/f.c\n", 0);
    check(&format!("{setup}; tree -dL 1 a"), "a\n└── b\n\n2 directories\n", 0);
}
