//! Archives and compression.

mod gzip;
mod tar;
mod target;
mod zgrep;
mod zip;

use strands_shell_kit::Utility;

pub(crate) const UTILITIES: &[Utility] = &[
    Utility::new("gunzip", gzip::gzip),
    Utility::new("gzip", gzip::gzip),
    Utility::new("tar", tar::tar).failing_with(2),
    Utility::new("unzip", zip::unzip),
    Utility::new("zcat", gzip::gzip),
    Utility::new("zgrep", zgrep::zgrep),
    Utility::new("zip", zip::zip),
];
