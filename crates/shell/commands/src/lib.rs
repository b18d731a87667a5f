//! The utilities of Strands Shell, with GNU's options, output and exit statuses.
//!
//! Each is a function over a [`strands_shell_kit::Context`], listed in its group's `UTILITIES`.

mod archive;
mod awk;
mod binary;
mod calculate;
mod compare;
mod files;
mod find;
mod heap;
mod jq;
mod locale;
mod merge_sort;
mod replace;
mod search;
mod sed;
mod system;
mod text;

use strands_shell_kit::Utility;

const GROUPS: &[&[Utility]] = &[
    archive::UTILITIES,
    awk::UTILITIES,
    binary::UTILITIES,
    calculate::UTILITIES,
    compare::UTILITIES,
    files::UTILITIES,
    find::UTILITIES,
    jq::UTILITIES,
    search::UTILITIES,
    sed::UTILITIES,
    system::UTILITIES,
    text::UTILITIES,
];

/// Every utility.
pub fn utilities() -> impl Iterator<Item = &'static Utility> {
    GROUPS.iter().copied().flatten()
}

/// What to use instead of a command that the sandbox lacks.
pub fn substitute_for(name: &[u8]) -> Option<&'static str> {
    match name {
        b"less" | b"more" | b"bat" => Some("cat, head or tail"),
        b"vi" | b"vim" | b"nano" | b"emacs" | b"ed" => Some("sed -i, patch or a here-document"),
        b"ag" | b"ack" => Some("rg or grep -r"),
        b"fd" | b"locate" => Some("find"),
        b"exa" | b"eza" | b"dir" => Some("ls"),
        b"python" | b"python3" | b"perl" | b"ruby" | b"node" => Some("awk, sed or jq"),
        b"git" => Some("diff -ru and patch to compare and change files"),
        b"rsync" | b"scp" => Some("cp -a"),
        b"rename" => Some("mv in a loop"),
        b"bzip2" | b"xz" | b"zstd" | b"7z" => Some("gzip, tar or zip"),
        b"zless" => Some("zcat in a pipeline"),
        b"shasum" | b"b2sum" | b"md5" | b"openssl" => Some("sha256sum, md5sum or base64"),
        b"dos2unix" => Some("sed -i 's/\\r$//'"),
        b"chown" | b"chgrp" | b"sudo" | b"su" => Some("the one user's own rights"),
        b"nice" | b"ionice" | b"setsid" => Some("the command alone"),
        b"csplit" => Some("split or awk"),
        b"pr" => Some("column or paste"),
        b"tty" => Some("test -t 0"),
        b"df" => Some("du"),
        b"dc" => Some("bc"),
        b"mkfifo" => Some("a pipeline or <(COMMAND)"),
        b"parallel" => Some("xargs"),
        b"watch" => Some("a loop with sleep"),
        b"man" | b"info" => Some("COMMAND --help"),
        b"getopt" => Some("the getopts builtin"),
        b"compgen" => Some("a glob, ${!PREFIX@} or declare -F"),
        b"whereis" => Some("which"),
        _ => None,
    }
}
