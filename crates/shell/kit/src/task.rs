//! The sandbox's processes: coroutines that take turns on the thread that called [`run`].
//!
//! A task that waits tests its own condition each time it gets a turn, so nothing has to wake it. When a
//! whole round makes no progress, the thread sleeps.
//!
//! Invariant: every task runs to its end. A stopped budget or a signal makes all its waits fail.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, CoroutineResult, Yielder};

use crate::{Budget, Error, Lease, Limit, Result};

pub(crate) const MAX_TASKS: usize = 512;
/// Address space: only the pages that are touched take memory.
const STACK_SIZE: usize = 8 << 20;
/// What is left for code that does not check: the parser, regex compilers, dropping a tree.
const STACK_MARGIN: usize = 1 << 20;
/// Stack is charged to the budget in steps of this size.
const STACK_STEP: usize = 128 << 10;
const POOLED_STACKS: usize = 16;
/// The longest sleep, and so the longest that a cancellation goes unseen.
const NAP: Duration = Duration::from_millis(10);

/// Tells whether to cancel the run. It must not panic.
pub type Watcher = Box<dyn FnMut() -> bool + Send>;

/// A running or finished process. Dropping the handle leaves it running.
#[derive(Debug, Clone)]
pub struct Task(Arc<State>);

#[derive(Debug, Default)]
struct State {
    parent: Option<Task>,
    signal: OnceLock<i32>,
    status: OnceLock<i32>,
    /// It is cleaning up, and does not see its signal.
    shielded: AtomicBool,
}

/// Why a task gave up its turn.
struct Pause {
    progressed: bool,
    /// When it next has something to do, if no other task does anything.
    until: Option<Instant>,
}

struct Runnable {
    task: Task,
    coroutine: Coroutine<(), Pause, ()>,
    stack: StackUse,
}

/// How much of its stack a task has been charged for.
struct StackUse {
    base: usize,
    lease: Lease,
}

struct Scheduler {
    budget: Budget,
    queue: RefCell<VecDeque<Runnable>>,
    current: RefCell<Option<(Task, StackUse)>>,
    yielder: Cell<*const Yielder<(), Pause>>,
}

thread_local! {
    static SCHEDULER: RefCell<Option<Rc<Scheduler>>> = const { RefCell::new(None) };
    static STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
    /// The address below which the running task has not paid for its stack.
    static FLOOR: Cell<usize> = const { Cell::new(0) };
    /// For the next [`run`] on this thread.
    static WATCHER: Cell<Option<Watcher>> = const { Cell::new(None) };
}

/// Runs `main`, and every task that it starts, to the end.
pub fn run<T>(budget: &Budget, main: impl FnOnce() -> T) -> Result<T> {
    let scheduler = Rc::new(Scheduler {
        budget: budget.clone(),
        queue: RefCell::default(),
        current: RefCell::default(),
        yielder: Cell::new(std::ptr::null()),
    });
    let mut result = None;
    let body = || {
        result = Some(main());
        0
    };
    // SAFETY: `drain` below finishes every coroutine before anything that `body` borrows goes away.
    unsafe { scheduler.add(body) }?;
    let outer = (SCHEDULER.replace(Some(scheduler.clone())), FLOOR.get());
    scheduler.drain(WATCHER.take());
    SCHEDULER.set(outer.0);
    FLOOR.set(outer.1);
    result.ok_or_else(|| budget.stop(Limit::Panic))
}

/// Has the [`run`] that `body` makes ask `watcher` before each turn, on the thread's own stack.
pub fn watched<T>(watcher: Option<Watcher>, body: impl FnOnce() -> T) -> T {
    WATCHER.set(watcher);
    let result = body();
    WATCHER.set(None);
    result
}

/// Calls `body` on the thread's own stack, which a runtime such as CPython insists on. It must not wait.
pub fn on_thread_stack<T>(body: impl FnOnce() -> T + Send) -> T {
    let Some(scheduler) = scheduler() else { return body() };
    // SAFETY: as in `Scheduler::pause`.
    unsafe { &*scheduler.yielder.get() }.on_parent_stack(|| outside_tasks(body))
}

/// Starts a process, which gets its first turn when the caller next waits.
pub fn spawn(body: impl FnOnce() -> i32 + 'static) -> Result<Task> {
    let scheduler = scheduler().ok_or_else(|| Error::new("cannot start a process from a worker thread"))?;
    // SAFETY: `body` borrows nothing.
    unsafe { scheduler.add(body) }
}

/// Waits for something that another task will do.
pub fn wait(mut ready: impl FnMut() -> bool) -> Result<()> {
    pause_until(&mut ready, || None)
}

/// Waits for something that happens outside the shell, such as on another thread.
pub fn poll(mut ready: impl FnMut() -> bool) -> Result<()> {
    let start = Instant::now();
    pause_until(&mut ready, || Some(Instant::now() + (start.elapsed() / 8).max(Duration::from_micros(20))))
}

pub fn sleep(duration: Duration) -> Result<()> {
    wait_at_most(duration, || false)
}

/// [`Budget::check`], for code that has no budget at hand. Outside a task it does nothing.
pub fn check() -> Result<()> {
    scheduler().map_or(Ok(()), |scheduler| scheduler.budget.check())
}

/// Lets a task that was killed clean up. Limits still apply.
pub fn shielded(clean_up: impl FnOnce()) {
    let task = scheduler().and_then(|scheduler| scheduler.current.borrow().as_ref().map(|it| it.0.clone()));
    let Some(Task(state)) = task else { return };
    let outer = state.shielded.swap(true, Relaxed);
    clean_up();
    state.shielded.store(outer, Relaxed);
    scheduler().inspect(|scheduler| scheduler.budget.interrupt());
}

/// Lets every other task have a turn.
pub fn yield_now() -> Result<()> {
    let Some(scheduler) = scheduler() else { return Ok(()) };
    scheduler.pause(Pause { progressed: true, until: None })
}

impl Task {
    /// The exit status, if it has ended.
    pub fn status(&self) -> Option<i32> {
        self.0.status.get().copied()
    }

    pub fn wait(&self) -> Result<i32> {
        wait(|| self.status().is_some()).map(|()| self.status().unwrap_or(1))
    }

    /// The exit status, or `None` if the time ran out first.
    pub fn wait_at_most(&self, duration: Duration) -> Result<Option<i32>> {
        wait_at_most(duration, || self.status().is_some()).map(|()| self.status())
    }

    /// Ends it, and all that it started, at their next check.
    pub fn kill(&self, signal: i32) {
        let Some(scheduler) = scheduler() else { return };
        let (queue, current) = (scheduler.queue.borrow(), scheduler.current.borrow());
        for task in queue.iter().map(|runnable| &runnable.task).chain(current.iter().map(|it| &it.0)) {
            let mut ancestors = std::iter::successors(Some(task), |task| task.0.parent.as_ref());
            if ancestors.any(|ancestor| Arc::ptr_eq(&ancestor.0, &self.0)) {
                task.0.signal.get_or_init(|| signal);
            }
        }
        scheduler.budget.interrupt();
    }
}

impl Scheduler {
    /// # Safety
    ///
    /// Whatever `body` borrows must outlive the task.
    unsafe fn add(self: &Rc<Self>, body: impl FnOnce() -> i32) -> Result<Task> {
        let parent = self.current.borrow().as_ref().map(|(task, _)| task.clone());
        // A parent's own ancestors are kept too, so a chain of processes that each start the next is cut.
        let generation = std::iter::successors(parent.as_ref(), |task| task.0.parent.as_ref()).count();
        if self.queue.borrow().len().max(generation) >= MAX_TASKS {
            return Err(self.budget.stop(Limit::Processes));
        }
        let stack = STACKS.with_borrow_mut(Vec::pop).map_or_else(|| DefaultStack::new(STACK_SIZE), Ok);
        let stack = stack.map_err(|_| self.budget.stop(Limit::Memory))?;
        let stack_use = StackUse { base: stack.base().get(), lease: self.budget.lease() };
        let task = Task(Arc::new(State { parent, ..State::default() }));
        let (scheduler, state) = (self.clone(), task.0.clone());
        let entry = move |yielder: &Yielder<(), Pause>, ()| {
            scheduler.yielder.set(yielder);
            let status = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
                scheduler.budget.stop(Limit::Panic);
                1
            });
            state.status.get_or_init(|| state.signal.get().map_or(status, |signal| 128 + signal));
        };
        // SAFETY: the caller keeps the borrows alive.
        let coroutine = unsafe { Coroutine::with_stack_unchecked(stack, entry) };
        self.queue.borrow_mut().push_back(Runnable { task: task.clone(), coroutine, stack: stack_use });
        Ok(task)
    }

    fn drain(&self, mut watcher: Option<Watcher>) {
        let (mut idle, mut wake) = (0, None::<Instant>);
        loop {
            let next = self.queue.borrow_mut().pop_front();
            let Some(Runnable { task, mut coroutine, stack }) = next else { return };
            if watcher.take_if(|cancels| outside_tasks(cancels)).is_some() {
                self.budget.stop(Limit::Cancelled);
            }
            self.budget.begin_slice();
            if task.0.signal.get().is_some() || self.budget.stopped().is_some() {
                self.budget.interrupt();
            }
            FLOOR.set(stack.floor());
            self.current.replace(Some((task, stack)));
            let outcome = coroutine.resume(());
            let (task, stack) = self.current.take().expect("it was set above");
            let CoroutineResult::Yield(pause) = outcome else {
                // A stack that went deep is unmapped, so that its pages go back to the system.
                if stack.lease.size() == 0 && STACKS.with_borrow(Vec::len) < POOLED_STACKS {
                    STACKS.with_borrow_mut(|stacks| stacks.push(coroutine.into_stack()));
                }
                (idle, wake) = (0, None);
                continue;
            };
            self.queue.borrow_mut().push_back(Runnable { task, coroutine, stack });
            (idle, wake) = match pause.progressed {
                true => (0, None),
                false => (idle + 1, wake.into_iter().chain(pause.until).min()),
            };
            if idle >= self.queue.borrow().len() {
                let left = wake.map_or(NAP, |wake| wake.saturating_duration_since(Instant::now()));
                std::thread::sleep(left.min(NAP));
                (idle, wake) = (0, None);
            }
        }
    }

    fn pause(&self, pause: Pause) -> Result<()> {
        self.check_alive()?;
        let yielder = self.yielder.get();
        // SAFETY: this runs inside a task, whose yielder was stored when it began or was last resumed, and
        // lives on its stack until it ends.
        unsafe { &*yielder }.suspend(pause);
        self.yielder.set(yielder);
        self.check_alive()
    }

    fn check_alive(&self) -> Result<()> {
        self.budget.check_limits()?;
        let signal =
            self.current.borrow().as_ref().and_then(|(task, _)| {
                task.0.signal.get().copied().filter(|_| !task.0.shielded.load(Relaxed))
            });
        signal.map_or(Ok(()), |signal| Err(Error::Signal(signal)))
    }
}

impl StackUse {
    fn floor(&self) -> usize {
        self.base - STACK_STEP - self.lease.size()
    }
}

#[inline]
pub(crate) fn is_stack_low() -> bool {
    let marker = 0_u8;
    let here = (&raw const marker).addr();
    here < FLOOR.get() && !extend_stack(here)
}

#[cold]
fn extend_stack(here: usize) -> bool {
    let Some(scheduler) = scheduler() else { return true };
    let mut current = scheduler.current.borrow_mut();
    let Some((_, stack)) = current.as_mut() else { return true };
    let depth = stack.base - here;
    let extended = depth + STACK_STEP < STACK_SIZE - STACK_MARGIN && stack.lease.set(depth).is_ok();
    FLOOR.set(stack.floor());
    extended
}

pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn scheduler() -> Option<Rc<Scheduler>> {
    SCHEDULER.with_borrow(Clone::clone)
}

/// Hides the scheduler from the embedding program's code, which may use another shell.
fn outside_tasks<T>(body: impl FnOnce() -> T) -> T {
    let (outer, floor) = (SCHEDULER.take(), FLOOR.replace(0));
    let result = catch_unwind(AssertUnwindSafe(body));
    SCHEDULER.set(outer);
    FLOOR.set(floor);
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn wait_at_most(duration: Duration, mut ready: impl FnMut() -> bool) -> Result<()> {
    let end = Instant::now().checked_add(duration);
    pause_until(&mut || ready() || end.is_some_and(|end| Instant::now() >= end), || end)
}

fn pause_until(ready: &mut dyn FnMut() -> bool, until: impl Fn() -> Option<Instant>) -> Result<()> {
    let mut progressed = true;
    while !ready() {
        let scheduler = scheduler().ok_or_else(|| Error::new("cannot wait on a worker thread"))?;
        scheduler.pause(Pause { progressed, until: until() })?;
        progressed = false;
    }
    Ok(())
}
