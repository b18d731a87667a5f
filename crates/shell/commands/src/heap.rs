//! Memory for the values of `awk` and `jq`, counted against the shell's budget.
//!
//! Values are too many and too small to hold a lease each. They add their size to a count for the thread,
//! and a [`Meter`] brings one shared lease up to that count.

use std::borrow::Borrow;
use std::cell::{Cell, RefCell};
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::rc::{Rc, Weak};

use strands_shell_kit::{Budget, Lease, Result};

/// What an allocation and its reference count take, beyond their content.
const OVERHEAD: usize = 80;
const INLINE: usize = 22;

thread_local! {
    static LIVE: Cell<usize> = const { Cell::new(0) };
    static LEASE: RefCell<Weak<RefCell<Lease>>> = const { RefCell::new(Weak::new()) };
}

/// A command's view of its budget, which includes the values that are alive.
pub(crate) struct Meter<'a> {
    pub(crate) budget: &'a Budget,
    lease: Rc<RefCell<Lease>>,
    settled: Cell<usize>,
}

/// The bytes that one value is counted for.
#[derive(Default)]
pub(crate) struct Charge(usize);

/// Immutable bytes that are cheap to clone. Short ones take no allocation.
#[derive(Clone)]
pub(crate) enum Text {
    Inline(u8, [u8; INLINE]),
    Shared(Rc<(Vec<u8>, Charge)>),
}

impl<'a> Meter<'a> {
    pub(crate) fn new(budget: &'a Budget) -> Self {
        let lease = LEASE.with_borrow(Weak::upgrade).unwrap_or_else(|| Rc::new(budget.lease().into()));
        LEASE.set(Rc::downgrade(&lease));
        Self { budget, lease, settled: Cell::new(0) }
    }

    /// Checks time, stack and memory.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.settle()?;
        self.budget.check_stack()
    }

    /// Call it before building a value that may be large.
    #[inline]
    pub(crate) fn fits(&self, bytes: usize) -> Result<()> {
        if bytes < 4096 { Ok(()) } else { self.check().and_then(|()| self.budget.fits(bytes)) }
    }

    #[inline]
    fn settle(&self) -> Result<()> {
        let live = LIVE.get();
        if live.abs_diff(self.settled.get()) < 4096 {
            return Ok(());
        }
        self.settled.set(live);
        self.lease.borrow_mut().set(live)
    }
}

impl Charge {
    #[inline]
    pub(crate) fn new(bytes: usize) -> Self {
        let mut charge = Self(0);
        charge.set(bytes);
        charge
    }

    #[inline]
    pub(crate) fn set(&mut self, bytes: usize) {
        LIVE.set(LIVE.get() - self.0 + bytes + OVERHEAD);
        self.0 = bytes + OVERHEAD;
    }
}

impl Clone for Charge {
    fn clone(&self) -> Self {
        LIVE.set(LIVE.get() + self.0);
        Self(self.0)
    }
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        LIVE.set(LIVE.get() - self.0);
    }
}

impl Text {
    /// In place where it has one owner, so that building a long text takes linear time.
    pub(crate) fn append(&mut self, more: &[u8], meter: &Meter) -> Result<()> {
        let length = self.len() + more.len();
        if let Self::Shared(shared) = self
            && let Some((bytes, charge)) = Rc::get_mut(shared)
        {
            if length > bytes.capacity() {
                meter.fits(length)?;
            }
            bytes.extend_from_slice(more);
            charge.set(bytes.capacity());
        } else {
            meter.fits(length)?;
            *self = [self, more].concat().into();
        }
        Ok(())
    }
}

impl Default for Text {
    fn default() -> Self {
        Self::Inline(0, [0; INLINE])
    }
}

impl From<&[u8]> for Text {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        let mut inline = [0; INLINE];
        let Some(start) = inline.get_mut(..bytes.len()) else { return bytes.to_vec().into() };
        start.copy_from_slice(bytes);
        Self::Inline(bytes.len() as u8, inline)
    }
}

impl From<Vec<u8>> for Text {
    fn from(bytes: Vec<u8>) -> Self {
        if bytes.len() <= INLINE {
            return bytes[..].into();
        }
        let charge = Charge::new(bytes.capacity());
        Self::Shared(Rc::new((bytes, charge)))
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl Deref for Text {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Self::Shared(shared) => &shared.0,
        }
    }
}

impl Borrow<[u8]> for Text {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Text {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Text {}

impl Hash for Text {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl AsRef<[u8]> for Text {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
