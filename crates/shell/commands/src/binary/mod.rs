//! Commands that show, encode and copy raw bytes.

mod base64;
mod checksum;
mod dd;
mod od;
mod rows;
mod strings;
mod xxd;

use strands_shell_kit::Utility;

pub(crate) const UTILITIES: &[Utility] = &[
    Utility::new("base64", base64::base64),
    Utility::new("cksum", checksum::cksum),
    Utility::new("dd", dd::dd),
    Utility::new("hexdump", od::hexdump),
    Utility::new("md5sum", checksum::checksum::<md5::Md5>),
    Utility::new("od", od::od),
    Utility::new("sha1sum", checksum::checksum::<sha1::Sha1>),
    Utility::new("sha224sum", checksum::checksum::<sha2::Sha224>),
    Utility::new("sha256sum", checksum::checksum::<sha2::Sha256>),
    Utility::new("sha384sum", checksum::checksum::<sha2::Sha384>),
    Utility::new("sha512sum", checksum::checksum::<sha2::Sha512>),
    Utility::new("strings", strings::strings),
    Utility::new("xxd", xxd::xxd),
];
