//! The table of descriptors, and redirections. Each change is logged, and undone when its command ends.

use strands_shell_kit::text::{parse, show};
use strands_shell_kit::vfs::{self, Open};
use strands_shell_kit::{About, Limit, Stream, Task, fail};
use strands_shell_syntax::{Descriptor, Redirect, Target, Word};

use crate::Interpreter;
use crate::flow::Outcome;
use crate::settings::Setting;
use crate::variables::decimal;

#[derive(Debug, Default)]
pub(crate) struct Descriptors {
    open: Vec<(i32, Stream)>,
    log: Vec<Change>,
}

#[derive(Debug)]
struct Change {
    number: i32,
    old: Option<Stream>,
    /// The reader of a `>(list)`, which is waited for so that its output comes in order.
    reader: Option<Task>,
    /// It is a process substitution's own descriptor.
    lent: bool,
}

impl Clone for Descriptors {
    /// A child undoes nothing of its parent's, and must not keep those streams open.
    fn clone(&self) -> Self {
        Self { open: self.open.clone(), log: Vec::new() }
    }
}

impl Descriptors {
    #[inline]
    pub(crate) fn get(&self, number: i32) -> Option<&Stream> {
        self.open.iter().find(|open| open.0 == number).map(|open| &open.1)
    }

    /// Gives what was there.
    pub(crate) fn set(&mut self, number: i32, stream: Option<Stream>) -> Option<Stream> {
        let old = self.open.iter().position(|open| open.0 == number).map(|at| self.open.swap_remove(at).1);
        self.open.extend(stream.map(|stream| (number, stream)));
        old
    }

    pub(crate) fn mark(&self) -> usize {
        self.log.len()
    }

    /// Makes the redirections since a mark permanent, as `exec` does.
    pub(crate) fn keep(&mut self, mark: usize) {
        let lent: Vec<_> = self.log.drain(mark..).filter(|change| change.lent).collect();
        self.log.extend(lent.into_iter().map(|change| Change { reader: None, ..change }));
    }

    pub(crate) fn is_redirected(&self, number: i32) -> bool {
        self.log.iter().any(|change| change.number == number)
    }

    pub(crate) fn close_pipes(&mut self) {
        self.open.retain(|(_, stream)| !stream.is_pipe());
    }
}

impl Interpreter {
    /// Tells whether all were done. A failure is printed.
    pub(crate) fn redirect(&mut self, redirects: &[Redirect]) -> Outcome<bool> {
        let done = redirects.iter().try_for_each(|redirect| self.redirect_one(redirect));
        Ok(self.reported("", done.map(|()| 0))? == 0)
    }

    #[inline]
    pub(crate) fn restore_descriptors(&mut self, mark: usize) -> Outcome<()> {
        if self.descriptors.log.len() <= mark {
            return Ok(());
        }
        let mut readers = Vec::new();
        while self.descriptors.log.len() > mark
            && let Some(change) = self.descriptors.log.pop()
        {
            let closed = self.descriptors.set(change.number, change.old);
            // If the pipe is still open elsewhere, its reader may never end.
            readers.extend(change.reader.filter(|_| closed.is_some_and(|stream| stream.is_last_handle())));
        }
        Ok(readers.iter().try_for_each(|reader| reader.wait().map(drop))?)
    }

    /// Opens a stream for good, at the first free number from `least`.
    pub(crate) fn open_descriptor(&mut self, least: i32, stream: Stream) -> Outcome<i32> {
        let number = (least..).find(|&number| self.descriptors.get(number).is_none()).unwrap_or(least);
        self.descriptors.set(number, Some(stream));
        self.check_descriptors().map(|()| number)
    }

    /// Opens a stream until the current command ends.
    pub(crate) fn lend_descriptor(&mut self, stream: Stream, reader: Option<Task>) -> Outcome<i32> {
        let free = (10..64).rev().find(|&number| self.descriptors.get(number).is_none());
        let number = self.open_descriptor(free.unwrap_or(64), stream)?;
        self.descriptors.log.push(Change { number, old: None, reader, lent: true });
        Ok(number)
    }

    fn check_descriptors(&mut self) -> Outcome<()> {
        if self.descriptors.open.len() <= self.budget.limits().max_fds {
            return Ok(());
        }
        // The next run must still be able to redirect.
        self.descriptors.open.retain(|(number, _)| *number < 10);
        Err(self.exceed(Limit::Descriptors))
    }

    fn redirect_one(&mut self, redirect: &Redirect) -> Outcome<()> {
        use Target::*;
        let (target, word) = (&redirect.target, redirect.target.word());
        let mut both = matches!(target, WriteBoth(_) | AppendBoth(_));
        let mut moved = None;
        let stream = match target {
            HereString(_) | HereDocument(_) => {
                let mut text = self.expand_text(word)?;
                text.extend(matches!(target, HereString(_)).then_some(b'\n'));
                Some(Stream::from_bytes(self.budget.hold(text)?))
            }
            DuplicateInput(_) | DuplicateOutput(_) => {
                let text = self.redirection_word(word)?;
                let source = text.strip_suffix(b"-").unwrap_or(&text);
                match parse::<i32>(source).filter(|_| source[0].is_ascii_digit()) {
                    _ if text == b"-" => None,
                    // As in bash, this is no error even if the descriptor is closed.
                    Some(number) if redirect.descriptor == Some(Descriptor::Number(number)) => return Ok(()),
                    Some(number) => {
                        moved = (source.len() < text.len()).then_some(number);
                        Some(
                            self.descriptors
                                .get(number)
                                .cloned()
                                .ok_or(vfs::Error::BadDescriptor)
                                .about(source)?,
                        )
                    }
                    None if matches!(
                        (target, &redirect.descriptor),
                        (DuplicateOutput(_), None | Some(Descriptor::Number(1)))
                    ) =>
                    {
                        both = true;
                        Some(self.open_target(&text, target)?)
                    }
                    None => fail!("{}: ambiguous redirect", show(&text)),
                }
            }
            _ => {
                let path = self.redirection_word(word)?;
                Some(self.open_target(&path, target)?)
            }
        };
        let number = match &redirect.descriptor {
            Some(Descriptor::Number(number)) => *number,
            Some(Descriptor::Variable(name)) => return self.redirect_named(name, stream),
            None => i32::from(!matches!(
                target,
                Read(_) | ReadWrite(_) | DuplicateInput(_) | HereString(_) | HereDocument(_)
            )),
        };
        if let Some(moved) = moved.filter(|&moved| moved != number) {
            self.descriptors.set(moved, None);
        }
        for number in [number, 2].into_iter().take(1 + usize::from(both)) {
            let old = self.descriptors.set(number, stream.clone());
            self.descriptors.log.push(Change { number, old, reader: None, lent: false });
        }
        self.check_descriptors()
    }

    /// `{name}>file` outlasts its command, and `{name}>&-` closes it.
    fn redirect_named(&mut self, name: &[u8], stream: Option<Stream>) -> Outcome<()> {
        if let Some(stream) = stream {
            let number = self.open_descriptor(10, stream)?;
            return self.set(name, decimal(number));
        }
        let location = self.locate_text(name)?;
        let Some(number) = self.load(&location, parse::<i32>).flatten() else {
            fail!("{}: ambiguous redirect", show(name))
        };
        self.descriptors.set(number, None);
        Ok(())
    }

    fn redirection_word(&mut self, word: &Word) -> Outcome<Vec<u8>> {
        match <[_; 1]>::try_from(self.expand_words(std::slice::from_ref(word))?.done) {
            Ok([only]) => Ok(only),
            Err(_) => fail!("{}: ambiguous redirect", show(&word.source)),
        }
    }

    fn open_target(&self, path: &[u8], target: &Target) -> Outcome<Stream> {
        let how = match target {
            Target::Read(_) => Open::Read,
            Target::ReadWrite(_) => Open::ReadWrite,
            Target::Append(_) | Target::AppendBoth(_) => Open::Append,
            Target::Clobber(_) => Open::Write,
            _ if self.is(Setting::NoClobber) && self.fs.metadata(path).is_ok_and(|file| file.is_file()) => {
                fail!("{}: cannot overwrite existing file", show(path));
            }
            _ => Open::Write,
        };
        let file = self.fs.open(path, how).about(path)?;
        Ok(Stream::from_file(file, |number| self.descriptors.get(number).cloned()).about(path)?)
    }
}
