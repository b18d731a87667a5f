use strands_storage::checkpoint::Overwrite::Refuse;
use strands_storage::checkpoint::Reason::{self, Ignored, OverTotal, Skipped, TooLarge};
use strands_storage::checkpoint::{Checkpoints, Options};

use crate::fixture::{Fixture, left_out, round_trip};

/// Asserts that after a rewind of `turn`, the workspace is as if only `stays` had run.
#[track_caller]
fn check(setup: &str, turn: &str, stays: &str, reported: &[(&str, Reason)]) {
    let fixture = Fixture::new(setup);
    let id = fixture.turn(turn);
    assert_eq!(fixture.rewind(&[id], Refuse).1, left_out(reported));
    fixture.assert_like(&format!("{setup}\n{stays}"));
}

#[test]
fn ignored_files_are_left_alone_and_named_if_they_changed() {
    let setup = r"printf '\357\273\277*.log\r\n!keep.log\r\nbuild/\r\n' >.gitignore; mkdir build d
        echo /local >d/.gitignore; echo 0 >a.log";
    let stays = "echo 11 >a.log; echo 1 >d/b.log; echo 1 >build/out; echo 1 >d/local";
    check(setup, &format!("{stays}; echo 1 >keep.log; echo 1 >local"), stays, &[("a.log", Ignored)]);
}

#[test]
fn git_and_things_that_are_no_files_are_never_touched() {
    let stays = "echo 1 >.git/index; echo 1 >excluded; mkdir -p sub/.git; mkfifo pipe";
    let setup = "mkdir -p .git/info; echo excluded >.git/info/exclude";
    check(setup, &format!("{stays}; echo 1 >sub/a"), stays, &[]);
    check("mkdir -p sub/.git", "rm -r sub", "rmdir sub/.git", &[("sub/.git", Skipped)]);
}

#[test]
fn a_turn_that_stops_ignoring_files_does_not_get_them_deleted() {
    let setup = "printf '.env\\ndeps\\n' >.gitignore; echo key >.env; mkdir deps; echo 0 >deps/a";
    round_trip(setup, "rm .gitignore");
    round_trip(setup, "echo '!*' >>.gitignore");
}

#[test]
fn a_turn_that_starts_ignoring_files_does_not_hide_them() {
    round_trip("mkdir d; echo 0 >d/a; echo 0 >b", "echo '*' >.gitignore; echo 1 >d/a; rm b; echo 1 >new");
}

#[test]
fn the_next_turn_goes_by_the_new_rules() {
    let fixture = Fixture::new("echo a >.gitignore; mkdir d; echo 0 >d/a; echo 0 >d/b");
    fixture.turn("echo b >.gitignore");
    let id = fixture.turn("echo 11 >d/a; echo 11 >d/b");
    assert_eq!(fixture.rewind(&[id], Refuse).1, left_out(&[("d/b", Ignored)]));
    fixture.assert_like("echo b >.gitignore; mkdir d; echo 0 >d/a; echo 11 >d/b");
}

#[test]
fn an_unsaved_file_that_was_moved_is_not_deleted() {
    let setup = "printf '.env\\ndata\\n' >.gitignore; echo key >.env; mkdir data; echo 0 >data/a";
    let moves = "mv .env env.old; mv data kept";
    check(setup, moves, moves, &[".env", "data", "env.old", "kept"].map(|path| (path, Ignored)));
    let setup = "mkdir app; echo .env >app/.gitignore; echo key >app/.env";
    check(setup, "mv app web", "mkdir web; mv app/.env web", &[("app/.env", Ignored)]);
}

#[test]
fn the_enclosing_repository_sets_rules_unless_it_ignores_the_workspace() {
    for (rules, stays) in [("*.log", "echo 1 >a.log"), ("*", "")] {
        let fixture = Fixture::new(&format!("mkdir ../.git; echo '{rules}' >../.gitignore"));
        fixture.rewind(&[fixture.turn("echo 1 >a.log; echo 1 >b")], Refuse);
        fixture.assert_like(stays);
    }
}

#[test]
fn given_paths_and_a_store_inside_the_workspace_are_skipped() {
    let mut fixture = Fixture::new("mkdir -p d/keys");
    let options = Options { skip: vec![fixture.path("d/keys")], ..Options::default() };
    fixture.checkpoints = Checkpoints::new(&fixture.path("state/store"), &fixture.path(""), options).unwrap();
    let id = fixture.turn("echo 1 >d/keys/a; echo 1 >d/b");
    assert_eq!(fixture.checkpoints.changed(&[id]).unwrap(), [Some(vec!["d/b".into()])]);
}

#[test]
fn large_files_are_named_and_left_but_a_file_that_grew_is_restored() {
    let fixture =
        Fixture::with(Options { max_file_bytes: 10, ..Options::default() }, "seq 9 >big; echo 0 >a");
    assert_eq!(fixture.checkpoints.begin().unwrap().left_out(), left_out(&[("big", TooLarge)]));
    let id = fixture.turn("echo 1 >big; seq 9 >a; seq 9 >new");
    let (undo, reported) = fixture.rewind(&[id], Refuse);
    assert_eq!(reported, left_out(&[("big", TooLarge), ("new", TooLarge)]));
    fixture.assert_like("echo 1 >big; echo 0 >a; seq 9 >new");
    fixture.rewind(&[undo], Refuse);
    fixture.assert_like("echo 1 >big; seq 9 >a; seq 9 >new");
}

#[test]
fn past_the_total_the_deepest_files_are_left_out_and_never_deleted() {
    let options = Options { max_total_bytes: 4, max_entries: 12, ..Options::default() };
    let setup = "mkdir a many; echo 0 >a/deep; echo 0 >y; echo 0 >z; (cd many; touch $(seq 7))";
    let fixture = Fixture::with(options, setup);
    let expected = left_out(&[("a/deep", OverTotal), ("many", OverTotal)]);
    assert_eq!(fixture.checkpoints.begin().unwrap().left_out(), expected);
    let id = fixture.turn("rm y many/[1-6]; echo 1 >b; echo 1 >c; echo 1 >z");
    fixture.rewind(&[id], Refuse);
    fixture.assert_like(&format!("{setup}; rm many/[1-6]"));
}
