//! A write changes the content and nothing else.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::fs::{CWD, RenameFlags, XattrFlags};

use crate::hosts::{Host, every_mode, on};

#[test]
fn mode_owner_and_attributes_stay() {
    every_mode(|f| {
        f.host("echo old > file; chown 12:34 file 2> /dev/null || true; chmod 2751 file");
        let has_attribute = rustix::fs::setxattr(f.path("file"), "user.a", b"b", XattrFlags::empty()).is_ok();
        let before = f.host("stat -c '%a %u %g' file; ls -A");
        f.write("file", "new").unwrap();
        assert_eq!(f.host("stat -c '%a %u %g' file; ls -A; cat file"), before + "new");
        assert_eq!(rustix::fs::getxattr(f.path("file"), "user.a", &mut [0; 4]).is_ok(), has_attribute);
    });
}

#[test]
fn links_stay() {
    every_mode(|f| {
        f.host("echo 'a long old text' > file; ln file hard; ln -s file soft; ln -s made/later dangling");
        for (path, text) in [("soft", "short"), ("hard", "a much longer new text")] {
            f.write(path, text).unwrap();
            assert_eq!(f.host("cat file hard soft"), text.repeat(3));
        }
        f.write("dangling", "x").unwrap();
        assert_eq!(f.host("readlink soft dangling; cat made/later"), "file\nmade/later\nx");
    });
}

#[test]
fn a_reader_sees_the_old_file_whole() {
    every_mode(|f| {
        f.write("file", "old text").unwrap();
        let (mut reader, mut text) = (File::open(f.path("file")).unwrap(), String::new());
        f.write("file", "new").unwrap();
        reader.read_to_string(&mut text).unwrap();
        assert_eq!(text + &f.read("file").unwrap(), "old textnew");
    });
}

#[test]
fn a_file_in_a_read_only_directory_is_written_in_place() {
    every_mode(|f| {
        f.host("mkdir dir; echo old > dir/file; chmod 555 dir");
        f.write("dir/file", "new").unwrap();
        assert_eq!(f.host("ls -A dir; cat dir/file; chmod 755 dir"), "file\nnew");
    });
}

#[test]
fn what_is_not_a_writable_regular_file_is_refused() {
    every_mode(|f| {
        f.host("mkdir dir; mkfifo pipe; ln -s loop loop; echo old > locked; chmod 444 locked");
        for (path, message) in [
            ("dir", "Is a directory"),
            ("pipe", "not a regular file"),
            ("loop", "Too many levels"),
            ("locked/below", "Not a directory"),
            ("a\0b", "NUL"),
        ] {
            for error in [f.read(path).unwrap_err(), f.write(path, "x").unwrap_err()] {
                assert!(error.to_string().contains(message), "{path}: {error}");
            }
        }
        assert_eq!(f.read("absent").unwrap_err().kind(), ErrorKind::NotFound);
        f.cannot_write("locked");
    });
}

#[test]
fn a_link_swapped_in_after_the_check_leads_nowhere() {
    on(&[Host::Native], |f| {
        f.host("mkdir dir ~/.ssh; echo plain > dir/id; echo secret > ~/.ssh/id; ln -s ~/.ssh link");
        let (dir, link, done) = (f.path("dir"), f.path("link"), AtomicBool::new(false));
        let leaks = thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    rustix::fs::renameat_with(CWD, &dir, CWD, &link, RenameFlags::EXCHANGE).unwrap();
                }
            });
            let leaks = (0..100).filter(|round| {
                let _ = f.write(&format!("dir/{round}"), "x");
                f.read("dir/id").is_ok_and(|text| text != "plain\n")
            });
            let leaks = leaks.count();
            done.store(true, Ordering::Relaxed);
            leaks
        });
        assert_eq!((leaks, fs::read_dir(f.path("../home/.ssh")).unwrap().count()), (0, 1));
    });
}
