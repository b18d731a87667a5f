use std::time::Duration;
use std::{fs, thread};

use strands_core::text::error_chain;
use strands_storage::checkpoint::Overwrite::Refuse;
use strands_storage::checkpoint::{Activity, Checkpoints, Error, Options};

use crate::fixture::{Fixture, state};

#[test]
fn two_sessions_share_a_store_while_it_is_pruned() {
    let options = Options { max_history_bytes: 4_000, ..Options::default() };
    let fixture = Fixture::new("");
    let session = |name: &str| {
        let store = fixture.root.path().join("store");
        let checkpoints = Checkpoints::new(&store, &fixture.path(""), options.clone()).unwrap();
        let path = fixture.path(name);
        for round in 0..20 {
            fs::write(&path, format!("{name} {round}")).unwrap();
            let turn = checkpoints.begin().unwrap();
            let id = turn.id();
            fs::write(&path, "changed").unwrap();
            turn.finish(&Activity { only: Some(vec![path.clone()]), ..Activity::default() }).unwrap();
            checkpoints.plan(&[id], Refuse).unwrap().apply().unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), format!("{name} {round}"));
        }
    };
    thread::scope(|scope| ["a", "b"].map(|name| scope.spawn(move || session(name))).map(drop));
}

#[test]
fn the_oldest_checkpoints_make_room() {
    let fixture = Fixture::with(Options { max_history_bytes: 30_000, ..Options::default() }, "echo 0 >same");
    let running = fixture.checkpoints.begin().unwrap();
    let ids: Vec<_> = (0..30).map(|n| fixture.turn(&format!("rm -f same; printf %010000d {n} >a"))).collect();
    fixture.sh("test $(cat ../store/v1/*/pack-* | wc -c) -lt 120000");
    assert!(matches!(fixture.refusal(&ids), Error::Expired));
    fixture.rewind(&ids[29..], Refuse);
    fixture.assert_like("printf %010000d 28 >a");

    let id = running.id();
    running.finish(&Activity::default()).unwrap();
    fixture.rewind(&[id], Refuse);
    fixture.assert_like("echo 0 >same");
}

#[test]
fn old_checkpoints_and_unused_stores_are_removed() {
    let fixture = Fixture::with(Options { max_age: Duration::ZERO, ..Options::default() }, "mkdir ../other");
    let root = fixture.root.path();
    let other = Checkpoints::new(&root.join("store"), &root.join("other"), Options::default()).unwrap();
    other.begin().unwrap().finish(&Activity::default()).unwrap();
    let old = fixture.turn("echo 1 >a");
    let new = fixture.turn("echo 2 >a");
    assert_eq!(fixture.checkpoints.changed(&[old, new]).unwrap(), [None, Some(vec!["a".into()])]);
    fixture.sh("test $(ls ../store/v1/*/head | wc -l) = 1");
}

#[test]
fn damaged_content_stops_a_rewind_before_it_starts() {
    let fixture = Fixture::new("echo first >a; echo second >b");
    let id = fixture.turn("echo 1 >a; echo 1 >b");
    fixture.sh("printf X | dd of=$(echo ../store/v1/*/pack-0) bs=1 seek=8 conv=notrunc 2>/dev/null");
    assert_eq!(error_chain(&fixture.refusal(&[id])), "cannot restore `b`: saved data is missing or damaged");
}

#[test]
fn later_turns_work_after_any_file_of_the_store_was_cut_short() {
    for file in ["pack-0", "index", "head", "open/*"] {
        for keep in [0, 5, 60] {
            let fixture = Fixture::new("mkdir d; echo content >d/a");
            drop(fixture.checkpoints.begin().unwrap());
            fixture.sh(&format!(
                "f=$(echo ../store/v1/*/{file}); dd if=/dev/null of=$f bs=1 seek={keep} 2>/dev/null"
            ));
            fixture.rewind(&[fixture.turn("rm -r d")], Refuse);
            fixture.assert_like("mkdir d; echo content >d/a");
        }
    }
}

#[test]
fn copies_are_for_their_owner_alone() {
    let fixture = Fixture::new("echo 0 >a");
    fixture.turn("echo 1 >a");
    let mut store = state(&fixture.root.path().join("store"));
    store.retain(|path, entry| {
        !path.ends_with("swept") && !entry.starts_with("40700 ") && !entry.starts_with("100600 ")
    });
    assert_eq!(store, [].into());
}
