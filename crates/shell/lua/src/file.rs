//! Open files, over the shell's streams.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io::SeekFrom;
use std::rc::Rc;

use strands_shell_kit::{Budget, Context, Error, Reader, Result, Stream, Task, Writer, vfs};

pub(crate) const METATABLE: &CStr = c"FILE*";

/// A file that may have been closed.
pub(crate) struct Handle(RefCell<Option<File>>);

pub(crate) struct File {
    stream: Stream,
    budget: Budget,
    pub(crate) mode: Mode,
    reader: Option<Reader>,
    writer: Option<Writer>,
    /// The other end, for `io.popen`.
    pub(crate) process: Option<Task>,
    _counted: Rc<()>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Mode {
    pub(crate) reads: bool,
    pub(crate) writes: bool,
    pub(crate) appends: bool,
    pub(crate) unbuffered: bool,
}

/// The files of one program.
pub(crate) struct Files {
    /// Input, output and error.
    pub(crate) standard: [Rc<Handle>; 3],
    /// Each open file holds a clone.
    counter: Rc<()>,
    /// By the address of the userdata that stands for each. Lua's memory holds no pointer, so no other
    /// userdata can pass for a file, and every file is closed at the end whether or not its finalizer ran.
    lent: RefCell<BTreeMap<usize, Rc<Handle>>>,
}

impl Files {
    pub(crate) fn new(cx: &Context) -> Self {
        let counter = Rc::default();
        let standard = [0, 1, 2].map(|number| {
            let mode =
                Mode { reads: number == 0, writes: number > 0, appends: false, unbuffered: number == 2 };
            let stream = cx.process.descriptor(number).unwrap_or_else(Stream::closed);
            Handle::new(stream, mode, cx.budget, &counter)
        });
        Self { standard, counter, lent: RefCell::default() }
    }

    pub(crate) fn lend(&self, userdata: usize, file: Rc<Handle>) {
        self.lent.borrow_mut().insert(userdata, file);
    }

    pub(crate) fn lent_to(&self, userdata: usize) -> Option<Rc<Handle>> {
        self.lent.borrow().get(&userdata).cloned()
    }

    pub(crate) fn take_back(&self, userdata: usize) {
        self.lent.borrow_mut().remove(&userdata);
    }

    pub(crate) fn add(&self, stream: Stream, mode: Mode, budget: &Budget) -> Rc<Handle> {
        Handle::new(stream, mode, budget, &self.counter)
    }

    pub(crate) fn count(&self) -> usize {
        Rc::strong_count(&self.counter) - 1
    }

    /// Comes before a wait or another writer, so that output keeps its order.
    pub(crate) fn flush_output(&self) -> Result<()> {
        self.standard[1].file()?.flush()
    }
}

impl Handle {
    fn new(stream: Stream, mode: Mode, budget: &Budget, counter: &Rc<()>) -> Rc<Self> {
        let (budget, _counted) = (budget.clone(), counter.clone());
        let file = File { stream, budget, mode, reader: None, writer: None, process: None, _counted };
        Rc::new(Self(Some(file).into()))
    }

    pub(crate) fn file(&self) -> Result<RefMut<'_, File>> {
        RefMut::filter_map(self.0.borrow_mut(), Option::as_mut)
            .map_err(|_| Error::new("attempt to use a closed file"))
    }

    /// Gives the exit status, for a process.
    pub(crate) fn close(&self) -> Result<Option<i32>> {
        let Some(mut file) = self.0.take() else { return Ok(None) };
        let (flushed, process) = (file.flush(), file.process.take());
        drop(file);
        match process {
            // A process need not read all that it is sent.
            Some(process) => process.wait().map(Some),
            None => flushed.map(|()| None),
        }
    }
}

impl File {
    pub(crate) fn reader(&mut self) -> Result<&mut Reader> {
        if !self.mode.reads {
            return Err(vfs::Error::BadDescriptor.into());
        }
        self.flush()?;
        Ok(self.reader.get_or_insert_with(|| Reader::new(self.stream.clone(), &self.budget)))
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if !self.mode.writes {
            return Err(vfs::Error::BadDescriptor.into());
        }
        if self.reader.take().is_some() | self.writer.is_none() && self.mode.appends {
            self.seek(SeekFrom::End(0)).ok();
        }
        let writer = self.writer.get_or_insert_with(|| Writer::new(self.stream.clone(), &self.budget));
        writer.write(bytes).and_then(|()| writer.flush_unless(!self.mode.unbuffered))
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.writer.as_mut().map_or(Ok(()), Writer::flush)
    }

    /// Gives back what was read ahead, for the next reader of the stream.
    pub(crate) fn stop_reading(&mut self) {
        self.reader = None;
    }

    pub(crate) fn seek(&mut self, to: SeekFrom) -> Result<u64> {
        self.flush()?;
        (self.reader, self.writer) = (None, None);
        let (here, file) =
            self.stream.position().zip(self.stream.metadata()).ok_or(vfs::Error::Host(libc::ESPIPE))?;
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => here.checked_add_signed(offset),
            SeekFrom::End(offset) => file.size.checked_add_signed(offset),
        };
        let position =
            position.filter(|&position| i64::try_from(position).is_ok()).ok_or(vfs::Error::Invalid)?;
        self.stream.seek(position);
        Ok(position)
    }
}
