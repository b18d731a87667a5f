//! Commands that list, make and change files.

mod chmod;
mod copy;
mod create;
mod du;
mod file;
mod ls;
mod paths;
pub(crate) mod place;
mod remove;
mod stat;
mod tree;

use strands_shell_kit::vfs::{Metadata, RecentDirectories};
use strands_shell_kit::{Context, Options, Result, Utility, fail};

pub(crate) const UTILITIES: &[Utility] = &[
    Utility::new("basename", paths::basename),
    Utility::new("chmod", chmod::chmod),
    Utility::new("cp", copy::cp),
    Utility::new("dirname", paths::dirname),
    Utility::new("du", du::du),
    Utility::new("file", file::file),
    Utility::new("install", copy::install),
    Utility::new("ln", copy::ln),
    Utility::new("ls", ls::ls).failing_with(2),
    Utility::new("mkdir", create::mkdir),
    Utility::new("mktemp", create::mktemp),
    Utility::new("mv", copy::mv),
    Utility::new("readlink", paths::readlink),
    Utility::new("realpath", paths::realpath),
    Utility::new("rm", remove::rm),
    Utility::new("rmdir", remove::rmdir),
    Utility::new("stat", stat::stat),
    Utility::new("touch", create::touch),
    Utility::new("tree", tree::tree),
    Utility::new("truncate", create::truncate),
    Utility::new("unlink", remove::unlink),
];

/// Calls `each` for every operand, of which there must be one. A failure is reported and the next is tried.
fn each_operand(
    cx: &mut Context,
    options: &Options,
    mut each: impl FnMut(&mut Context, &[u8]) -> Result<()>,
) -> Result<i32> {
    if options.operands.is_empty() {
        fail!("missing operand");
    }
    let _directories = RecentDirectories::keep();
    options.operands.iter().try_fold(0, |status, operand| {
        cx.budget.check()?;
        each(cx, operand).map(|()| status).or_else(|error| cx.report(error))
    })
}

/// The bytes that a file would take on a disk with blocks of 4 KiB.
fn allocated(file: &Metadata) -> u64 {
    if file.is_symlink() { 0 } else { file.size.next_multiple_of(4096) }
}
