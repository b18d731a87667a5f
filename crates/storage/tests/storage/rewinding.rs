use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use strands_storage::checkpoint::Overwrite::{Force, Refuse};
use strands_storage::checkpoint::{Activity, Comparison, Error, Version};

use crate::fixture::{Fixture, round_trip};

#[test]
fn every_kind_of_change_is_taken_back_and_brought_back() {
    round_trip("echo 1 >a; echo 2 >b", "echo 3 >a; rm b; echo 4 >c");
    round_trip(": >empty; printf '\\0\\377\\r\\n' >binary", "echo x >empty; : >binary");
    round_trip("seq 200000 >long", "seq 2 200001 >long");
    round_trip("echo 1 >a; mkdir d", "chmod 755 a; chmod 700 d");
    round_trip("mkdir -p empty/inner", "rm -r empty; mkdir -p other/inner");
    round_trip("mkdir -p d/e; echo 1 >d/e/a", "mv d moved");
    round_trip("ln -s a link; ln -s nowhere dangling", "ln -sf b link; rm dangling; ln -s . loop");
    round_trip("echo 1 >a; ln -s a b", "rm a b; ln -s b a; echo 2 >b");
    round_trip("echo 1 >a", "rm a; mkdir -p a/b; echo 2 >a/b/c");
    round_trip("mkdir -p a/b; echo 2 >a/b/c", "rm -r a; echo 1 >a");
    round_trip("mkdir d; echo 1 >d/a", "echo 2 >d/a; echo 3 >d/b; chmod 444 d/a; chmod 555 d");
    round_trip("mkdir d; echo 1 >d/a; chmod 555 d", "chmod 755 d; rm -r d");
    round_trip("for i in $(seq 70); do mkdir $i; echo $i >$i/a; done", "rm -r 1*; echo x >70/a");
}

#[test]
fn odd_names_survive() {
    round_trip("echo 1 >'a b'; echo 2 >-rf; echo 3 >'new\nline'; echo 4 >'漢*\\'", "rm ./*; echo 5 >' '");
    #[cfg(target_os = "linux")]
    round_trip(r#"echo 1 >"$(printf 'caf\351')"; echo 2 >"$(printf '%0255d' 0)""#, "rm ./*");
}

#[test]
fn an_edit_that_keeps_size_and_timestamp_is_seen() {
    let fixture = Fixture::new("");
    let (path, time) = (fixture.path("a"), SystemTime::now());
    let write = |text: String| {
        fs::write(&path, text).unwrap();
        File::open(&path).unwrap().set_modified(time).unwrap();
    };
    for round in 10..30 {
        write(format!("old {round}"));
        let turn = fixture.checkpoints.begin().unwrap();
        let id = turn.id();
        write(format!("new {round}"));
        turn.finish(&Activity::default()).unwrap();
        assert_eq!(fixture.checkpoints.changed(&[id]).unwrap(), [Some(vec!["a".into()])]);
    }
}

#[test]
fn several_turns_go_back_together_and_the_users_other_edits_stay() {
    let fixture = Fixture::new("echo 0 >a; echo 0 >mine");
    let first = fixture.turn("echo 1 >a; mkdir d; echo 1 >d/b; echo 1 >brief");
    fixture.sh("echo between >mine");
    let second = fixture.turn("echo 2 >a; rm brief");
    fixture.sh("echo after >d/mine; echo after >brief");
    fixture.rewind(&[first, second], Refuse);
    fixture.assert_like("echo 0 >a; echo between >mine; mkdir d; echo after >d/mine; echo after >brief");
}

#[test]
fn a_later_edit_is_overwritten_only_by_force_and_undo_brings_it_back() {
    let fixture = Fixture::new("for f in edited removed recreated plain reverted; do echo 0 >$f; done");
    let before = fixture.state();
    let id = fixture.turn("for f in edited removed plain reverted new; do echo 1 >$f; done; rm recreated");
    fixture.sh("for f in edited recreated new; do echo mine >$f; done; rm removed; echo 0 >reverted");
    let edited = fixture.state();
    assert_eq!(fixture.conflicts(&[id]), ["edited", "new", "recreated", "removed"]);

    let (undo, _) = fixture.rewind(&[id], Force);
    assert_eq!(fixture.state(), before);
    fixture.sh("echo again >plain");
    assert_eq!(fixture.conflicts(&[undo]), ["plain"]);
    fixture.rewind(&[undo], Force);
    assert_eq!(fixture.state(), edited);
}

#[test]
fn an_edit_between_two_turns_is_a_conflict() {
    let fixture = Fixture::new("echo 0 >a");
    let first = fixture.turn("echo 1 >>a");
    fixture.sh("echo mine >>a");
    let second = fixture.turn("echo 2 >>a");
    assert_eq!(fixture.conflicts(&[first, second]), ["a"]);
    fixture.rewind(&[second], Refuse);
    fixture.assert_like("printf '0\\n1\\nmine\\n' >a");
}

#[test]
fn files_in_the_way_of_a_restored_file_are_conflicts() {
    let fixture = Fixture::new("echo 0 >a");
    let id = fixture.turn("rm a; mkdir a; echo 1 >a/b");
    fixture.sh("mkdir a/c; echo mine >a/c/d");
    let edited = fixture.state();
    assert_eq!(fixture.conflicts(&[id]), ["a/c", "a/c/d"]);
    let (undo, _) = fixture.rewind(&[id], Force);
    fixture.assert_like("echo 0 >a");
    fixture.rewind(&[undo], Refuse);
    assert_eq!(fixture.state(), edited);
}

#[test]
fn nothing_is_written_through_a_link() {
    let setup = "mkdir d ../outside; echo 0 >d/a; echo 0 >b; echo 0 >c; echo theirs >../outside/a";
    let links = "rm -r d b c; ln -s ../outside d; ln -s ../outside/a b; ln ../outside/a c";
    for by_user in [false, true] {
        let fixture = Fixture::new(setup);
        let before = fixture.state();
        let id = fixture.turn(if by_user { "rm d/a; echo 1 >d/new; echo 1 >b; echo 1 >c" } else { links });
        if by_user {
            fixture.sh(links);
            assert_eq!(fixture.conflicts(&[id]), ["b", "c", "d"]);
        }
        fixture.rewind(&[id], if by_user { Force } else { Refuse });
        assert_eq!(fixture.state(), before);
        fixture.sh(r#"test "$(ls ../outside) $(cat ../outside/a)" = "a theirs""#);
    }
}

#[test]
fn a_turn_that_only_wrote_known_files_is_not_blamed_for_others() {
    let fixture = Fixture::new("echo 0 >mine");
    let turn = fixture.checkpoints.begin().unwrap();
    let id = turn.id();
    fixture.sh("mkdir d; echo 1 >d/a; echo meanwhile >mine");
    turn.finish(&Activity { only: Some(vec![fixture.path("d/a")]), ..Activity::default() }).unwrap();
    fixture.rewind(&[id], Refuse);
    fixture.assert_like("echo meanwhile >mine");
}

#[test]
fn a_turn_that_never_finished_is_taken_back() {
    let fixture = Fixture::new("echo 0 >a");
    let turn = fixture.checkpoints.begin().unwrap();
    let killed = turn.id();
    fixture.sh("echo 1 >a; echo 1 >b");
    assert!(matches!(fixture.refusal(&[killed]), Error::Running));
    drop(turn);
    let next = fixture.turn("echo 2 >a");
    fixture.rewind(&[killed, next], Refuse);
    fixture.assert_like("echo 0 >a");
}

#[test]
fn what_changed_after_a_turn_was_killed_is_a_conflict() {
    let fixture = Fixture::new("echo 0 >a");
    let killed = fixture.checkpoints.begin().unwrap().id();
    fixture.sh("touch -t 200001010000 ../store/v1/*/open/*; echo mine >a");
    assert_eq!(fixture.conflicts(&[killed]), ["a"]);
}

#[test]
fn a_file_changed_while_the_turn_was_idle_is_a_later_edit() {
    let fixture = Fixture::new("mkdir old; echo 1 > old/moved");
    let turn = fixture.checkpoints.begin().unwrap();
    let id = turn.id();
    fixture.sh("echo turn > ours; mv old new");
    let start = SystemTime::now();
    // File times lag the clock by up to a tick.
    fixture.sh("sleep 0.05; echo user > theirs");
    turn.finish(&Activity { only: None, idle: vec![start..start + Duration::from_secs(600)] }).unwrap();
    assert!(matches!(fixture.refusal(&[id]), Error::Conflict(paths) if paths == [PathBuf::from("theirs")]));
}

#[test]
fn a_split_turn_is_two_checkpoints_that_can_be_compared_with_the_present() {
    let fixture = Fixture::new("echo 1 > a; echo 1 > back; echo long-enough > large");
    let first = fixture.checkpoints.begin().unwrap();
    let first_id = first.id();
    fixture.sh("echo 2 > a; echo 2 > back; rm large");
    let second = first.split(&Activity::default()).unwrap();
    let ids = [first_id, second.id()];
    fixture.sh("echo 3 > a; echo 1 > back; mkdir d; echo 3 > d/b");
    second.finish(&Activity::default()).unwrap();

    let bytes = |text: &str| Version::Bytes(text.into());
    let expected = [
        ("a", bytes("1\n"), bytes("3\n")),
        ("d/b", Version::Absent, bytes("3\n")),
        ("large", Version::Unknown, Version::Absent),
    ];
    let expected =
        expected.map(|(path, before, now)| Comparison { path: path.into(), before, now, modes: None });
    assert_eq!(fixture.checkpoints.compare(&ids, 5).unwrap(), expected);
    fixture.rewind(&ids[1..], Refuse);
    assert_eq!(std::fs::read_to_string(fixture.path("a")).unwrap(), "2\n");
}
