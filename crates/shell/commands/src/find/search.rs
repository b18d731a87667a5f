//! `find`. Entries are visited in byte order.

use std::mem::take;

use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{Kind, path};
use strands_shell_kit::{About, Context, Follow, Result, Spawn, Step, Visit, Walk};

use super::expression::{Expression, Plan, compile};
use super::xargs::substitute;
use super::{BATCH_SIZE, printf};

struct Search<'a, 'cx> {
    cx: &'a mut Context<'cx>,
    plan: Plan,
    start: &'a [u8],
    batches: Vec<Batch>,
    status: i32,
    prune: bool,
    quit: bool,
}

/// A command line of `-exec ... +` that is being filled.
#[derive(Default, Clone)]
struct Batch {
    argv: Vec<Vec<u8>>,
    size: usize,
    directory: Option<Vec<u8>>,
}

pub(super) fn find(cx: &mut Context) -> Result<i32> {
    let (mut args, mut follow) = (cx.args, Follow::Never);
    while let Some(first) = args.first() {
        follow = match &first[..] {
            b"-P" => Follow::Never,
            b"-H" => Follow::Start,
            b"-L" => Follow::Always,
            b"--" => follow,
            _ => break,
        };
        args = &args[1..];
    }
    let count = args.iter().take_while(|arg| !matches!(&arg[..], [b'-', _, ..] | b"(" | b"!")).count();
    let (expression, plan) = compile(cx, &args[count..], follow)?;
    let here = [b".".to_vec()];
    let batches = vec![Batch::default(); plan.batches];
    let mut search = Search { cx, plan, start: b"", batches, status: 0, prune: false, quit: false };
    for start in if count == 0 { &here[..] } else { &args[..count] } {
        search.start = start;
        search.walk(&expression)?;
    }
    for batch in take(&mut search.batches) {
        search.run_batch(batch)?;
    }
    search.plan.files.iter_mut().try_for_each(|file| file.1.flush())?;
    Ok(search.status)
}

impl Search<'_, '_> {
    fn walk(&mut self, expression: &Expression) -> Result<()> {
        let fs = self.cx.fs;
        let mut walk = Walk::new(fs, self.cx.budget, self.start, self.plan.follow);
        let device = self.plan.one_device.then(|| fs.metadata(self.start).ok()).flatten().map(|it| it.device);
        while !self.quit
            && let Some(step) = walk.step()?
        {
            let (visit, is_due) = match step {
                Step::Enter(visit) => (visit, !self.plan.contents_first || visit.kind != Kind::Directory),
                Step::Leave(visit) => (visit, self.plan.contents_first),
                Step::Failed { path, error } => {
                    self.settle(Err(error).context(|| format!("'{}'", show(path))))?;
                    continue;
                }
            };
            if is_due && visit.depth >= self.plan.min_depth {
                let outcome = self.evaluate(expression, &visit);
                self.settle(outcome.context(|| format!("'{}'", show(visit.path))))?;
            }
            let is_foreign =
                device.is_some_and(|ours| visit.node.metadata(fs).is_ok_and(|it| it.device != ours));
            if take(&mut self.prune) || visit.depth >= self.plan.max_depth || is_foreign {
                walk.prune();
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, expression: &Expression, visit: &Visit) -> Result<bool> {
        let fs = self.cx.fs;
        Ok(match expression {
            Expression::Constant(value) => *value,
            Expression::Not(operand) => !self.evaluate(operand, visit)?,
            Expression::Sequence(stop, operands) => {
                let mut value = true;
                for operand in operands {
                    value = self.evaluate(operand, visit)?;
                    if Some(value) == *stop || self.quit {
                        break;
                    }
                }
                value
            }
            Expression::Name(glob) => glob.matches(path::base_name(visit.path)),
            Expression::Path(glob) => glob.matches(visit.path),
            Expression::Target(glob) => visit.node.read_link(fs).is_ok_and(|target| glob.matches(&target)),
            Expression::Regex(regex) => regex.is_match(visit.path)?,
            Expression::Type(letters, is_other) => {
                let other = match self.plan.follow {
                    _ if !is_other => None,
                    Follow::Always => fs.symlink_metadata(visit.path).ok(),
                    _ => fs.metadata(visit.path).ok(),
                };
                letters.contains(&printf::type_letter(other.map_or(visit.kind, |it| it.kind)))
            }
            Expression::Empty if visit.kind == Kind::Directory => fs.read_dir(visit.path)?.is_empty(),
            Expression::Empty => visit.kind == Kind::File && visit.node.metadata(fs)?.size == 0,
            Expression::Access(access) => fs.access(visit.path, *access).is_ok(),
            Expression::Metadata(test) => test(&visit.node.metadata(fs)?),
            Expression::Print(format, file) => {
                let out = file.map_or(&mut self.cx.out, |file| &mut self.plan.files[file].1);
                printf::print(format, fs, self.start, visit, out).map(|()| true)?
            }
            Expression::Execute { argv, in_directory, batch } => {
                let directory = in_directory.then(|| path::parent(visit.path).to_vec());
                let name = match in_directory {
                    true => path::join(b".", path::base_name(visit.path)),
                    false => visit.path.to_vec(),
                };
                let Some(index) = *batch else {
                    let argv = argv.iter().map(|arg| substitute(arg, b"{}", &name, self.cx.budget));
                    let argv = argv.collect::<Result<_>>()?;
                    return self.run(Batch { argv, size: 0, directory });
                };
                let batch = &mut self.batches[index];
                if batch.size == 0 || batch.size + name.len() > BATCH_SIZE || batch.directory != directory {
                    let full = std::mem::replace(batch, Batch { argv: argv.to_vec(), size: 0, directory });
                    self.run_batch(full)?;
                }
                self.batches[index].size += name.len() + 1;
                self.batches[index].argv.push(name);
                true
            }
            Expression::Delete if visit.path == b"." => true,
            Expression::Delete => {
                let is_dir = fs.symlink_metadata(visit.path).is_ok_and(|it| it.is_dir());
                let removed = if is_dir { fs.remove_dir(visit.path) } else { fs.remove_file(visit.path) };
                self.settle(removed.map(|()| true).cannot("delete", visit.path))?
            }
            Expression::Prune => {
                self.prune = !self.plan.contents_first;
                true
            }
            Expression::Quit => {
                self.quit = true;
                true
            }
        })
    }

    fn run_batch(&mut self, batch: Batch) -> Result<()> {
        if batch.size > 0 && !self.run(batch)? {
            self.status = 1;
        }
        Ok(())
    }

    fn run(&mut self, batch: Batch) -> Result<bool> {
        let mut fs = self.cx.fs.clone();
        if let Some(directory) = &batch.directory {
            fs.set_cwd(directory)?;
        }
        Ok(self.cx.run(Spawn { argv: batch.argv, fs: Some(fs), ..Spawn::default() })? == 0)
    }

    /// Reports a failure, which counts as false.
    fn settle(&mut self, outcome: Result<bool>) -> Result<bool> {
        outcome.or_else(|error| {
            self.status = self.cx.report(error)?;
            Ok(false)
        })
    }
}
