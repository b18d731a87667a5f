use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use serde_json::json;
use strands_testkit::Step;

use crate::compaction::{is_summary, strict, tokens};
use crate::support::{Chat, World};

thread_local! {
    /// Bytes allocated on this thread and not freed on it. A test's session runs wholly on its thread.
    static HELD: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.set(HELD.get() + layout.size().cast_signed());
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size().cast_signed());
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[tokio::test]
async fn two_thousand_steps_in_a_small_window_stay_valid_and_take_no_more_memory() {
    const WINDOW: u64 = 32_000;
    let model = strict(WINDOW, |step, _| {
        // The list comes back as the result, and every tenth is large enough to be offloaded.
        let content = format!("step {step} ").repeat(if step % 10 == 0 { 1_000 } else { 100 });
        let call = Step::call("todo_write", json!({"todos": [{"content": content, "status": "pending"}]}));
        if step % 200 == 199 { Step::text("done") } else { call }
    });
    let world = World::new();
    let mut chat = Chat::start(world.setup(model.clone(), json!({"session": false}))).await;
    let (mut steps, mut held) = (0, Vec::new());
    for _ in 0..10 {
        assert_eq!(chat.turn("go on").await.answer(), Ok("done"));
        for request in model.take_requests() {
            assert!(tokens(&request) < WINDOW * 85 / 100);
            steps += usize::from(!is_summary(&request));
        }
        chat.seen = Vec::new();
        held.push(HELD.get());
    }
    assert_eq!(steps, 2_000);
    // Seven megabytes of text passed through. One window's worth comes and goes.
    assert!(held.iter().all(|bytes| bytes - held[0] < 200_000), "{held:?}");
    assert_eq!(std::fs::read_dir(world.dir("tmp")).unwrap().count(), 0);
}
