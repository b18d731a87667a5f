//! Archives and compression.

mod gzip;
mod tar;
mod target;
mod zgrep;
mod zip;

use strands_shell_kit::{About, Context, Result, Utility, vfs};

pub(crate) const UTILITIES: &[Utility] = &[
    Utility::new("gunzip", gzip::gzip),
    Utility::new("gzip", gzip::gzip),
    Utility::new("tar", tar::tar).failing_with(2),
    Utility::new("unzip", zip::unzip),
    Utility::new("zcat", gzip::gzip),
    Utility::new("zgrep", zgrep::zgrep),
    Utility::new("zip", zip::zip),
];

/// Removes what went into an archive, in which directories come before their entries. Gives the exit status.
fn remove_packed(cx: &mut Context, paths: &[Vec<u8>]) -> Result<i32> {
    paths.iter().rev().try_fold(0, |status, path| {
        let is_dir = cx.fs.symlink_metadata(path).is_ok_and(|it| it.is_dir());
        match if is_dir { cx.fs.remove_dir(path) } else { cx.fs.remove_file(path) } {
            Ok(()) | Err(vfs::Error::NotFound) => Ok(status),
            Err(error) => Err(error).cannot("remove", path).or_else(|error| cx.report(error)),
        }
    })
}
