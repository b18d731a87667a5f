//! What a person reads of a change.

use std::time::Duration;

use strands_harness::diff::{hunks, readable};

#[track_caller]
fn check(old: &str, new: &str, lines: &[&str]) {
    let shown = readable(&hunks(old, new, Duration::from_secs(60)));
    assert_eq!(shown.lines().skip(1).collect::<Vec<_>>(), lines);
}

#[test]
fn line_endings_show_unless_they_stay_crlf() {
    check("a\r\n", "a\n", &[r"-a\r", "+a"]);
    check("a\n", "b\r\n", &["-a", r"+b\r"]);
    check("a\r\nb\r\n", "a\r\nb\n", &[r" a\r", r"-b\r", "+b"]);
    check("", "a\r\n", &[r"+a\r"]);
    check("a\r\nb\r\n", "a\r\nc\r\n", &[" a", "-b", "+c"]);
    check("a\r\nb\r\n", "a\r\nb\r", &[" a", "-b", r"+b\r", r"\ No newline at end of file"]);
}

#[test]
fn blanks_show_where_two_lines_would_look_alike() {
    check("a b  \n", "a b\n", &["-a b··", "+a b"]);
    check("a \r\n", "a\r\n", &["-a·", "+a"]);
    check("\n", " \t\n", &["-", r"+·\t"]);
    check("\tgo\n", "    go\n", &[r"-\tgo", "+    go"]);
    check("a b\n", "a\u{a0}b\n", &["-a b", r"+a\u{a0}b"]);
    check("é\n", "é\u{ad}\u{fe0f}\u{e0041}\n", &["-é", r"+é\u{ad}\u{fe0f}\u{e0041}"]);
}

#[test]
fn a_change_that_shows_by_itself_keeps_its_blanks() {
    check("\tgo\n", "\t\tgo\n", &["-\tgo", "+\t\tgo"]);
    check("\tgo \n", "\tstop \n", &["-\tgo ", "+\tstop "]);
    check("कि\n", "कु\n", &["-कि", "+कु"]);
}

#[test]
fn a_new_line_can_hide_nothing() {
    check("", "a\u{e0041}\u{3164}\u{2062}\n", &[r"+a\u{e0041}\u{3164}\u{2062}"]);
}
