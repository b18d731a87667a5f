//! The options of `set` and `shopt`. Those that concern terminals, history and caches are only remembered,
//! since a script sees no effect of them in bash either.

use strands_shell_kit::glob;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Settings(u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Setting {
    AllExport,
    BraceExpand,
    Emacs,
    ErrExit,
    ErrTrace,
    FuncTrace,
    HashAll,
    HistExpand,
    History,
    IgnoreEof,
    Monitor,
    NoClobber,
    NoExec,
    NoGlob,
    Notify,
    NoUnset,
    Physical,
    PipeFail,
    Posix,
    Verbose,
    Vi,
    XTrace,
    CheckWinSize,
    CmdHist,
    DotGlob,
    ExpandAliases,
    ExtGlob,
    FailGlob,
    GlobSkipDots,
    GlobStar,
    HistAppend,
    InheritErrExit,
    LastPipe,
    NoCaseGlob,
    NoCaseMatch,
    NullGlob,
    PatSubReplacement,
    ProgComp,
    SourcePath,
    XpgEcho,
}

/// Each option's name, and its letter or a space.
pub(crate) type Table = [(&'static str, u8, Setting)];

pub(crate) const SET_OPTIONS: &Table = &[
    ("allexport", b'a', Setting::AllExport),
    ("braceexpand", b'B', Setting::BraceExpand),
    ("emacs", b' ', Setting::Emacs),
    ("errexit", b'e', Setting::ErrExit),
    ("errtrace", b'E', Setting::ErrTrace),
    ("functrace", b'T', Setting::FuncTrace),
    ("hashall", b'h', Setting::HashAll),
    ("histexpand", b'H', Setting::HistExpand),
    ("history", b' ', Setting::History),
    ("ignoreeof", b' ', Setting::IgnoreEof),
    ("monitor", b'm', Setting::Monitor),
    ("noclobber", b'C', Setting::NoClobber),
    ("noexec", b'n', Setting::NoExec),
    ("noglob", b'f', Setting::NoGlob),
    ("notify", b'b', Setting::Notify),
    ("nounset", b'u', Setting::NoUnset),
    ("physical", b'P', Setting::Physical),
    ("pipefail", b' ', Setting::PipeFail),
    ("posix", b' ', Setting::Posix),
    ("verbose", b'v', Setting::Verbose),
    ("vi", b' ', Setting::Vi),
    ("xtrace", b'x', Setting::XTrace),
];

pub(crate) const SHOPT_OPTIONS: &Table = &[
    ("checkwinsize", b' ', Setting::CheckWinSize),
    ("cmdhist", b' ', Setting::CmdHist),
    ("dotglob", b' ', Setting::DotGlob),
    ("expand_aliases", b' ', Setting::ExpandAliases),
    ("extglob", b' ', Setting::ExtGlob),
    ("failglob", b' ', Setting::FailGlob),
    ("globskipdots", b' ', Setting::GlobSkipDots),
    ("globstar", b' ', Setting::GlobStar),
    ("histappend", b' ', Setting::HistAppend),
    ("inherit_errexit", b' ', Setting::InheritErrExit),
    ("lastpipe", b' ', Setting::LastPipe),
    ("nocaseglob", b' ', Setting::NoCaseGlob),
    ("nocasematch", b' ', Setting::NoCaseMatch),
    ("nullglob", b' ', Setting::NullGlob),
    ("patsub_replacement", b' ', Setting::PatSubReplacement),
    ("progcomp", b' ', Setting::ProgComp),
    ("sourcepath", b' ', Setting::SourcePath),
    ("xpg_echo", b' ', Setting::XpgEcho),
];

impl Settings {
    pub(crate) const INITIAL: Self = Self(
        1 << Setting::BraceExpand as u8
            | 1 << Setting::HashAll as u8
            | 1 << Setting::GlobSkipDots as u8
            | 1 << Setting::PatSubReplacement as u8
            | 1 << Setting::SourcePath as u8
            | 1 << Setting::CheckWinSize as u8
            | 1 << Setting::CmdHist as u8
            | 1 << Setting::ProgComp as u8,
    );

    pub(crate) fn has(self, setting: Setting) -> bool {
        self.0 >> setting as u8 & 1 == 1
    }

    pub(crate) fn set(&mut self, setting: Setting, on: bool) {
        self.0 = self.0 & !(1 << setting as u8) | u64::from(on) << setting as u8;
    }

    pub(crate) fn take_set_options(&mut self, from: Self) {
        SET_OPTIONS.iter().for_each(|option| self.set(option.2, from.has(option.2)));
    }

    /// `$-`
    pub(crate) fn letters(self) -> Vec<u8> {
        let mut letters: Vec<_> =
            SET_OPTIONS.iter().filter(|it| it.1 != b' ' && self.has(it.2)).map(|it| it.1).collect();
        letters.sort_by_key(|letter| (letter.is_ascii_uppercase(), *letter));
        letters
    }

    /// `SHELLOPTS` or `BASHOPTS`.
    pub(crate) fn names(self, options: &Table) -> Vec<u8> {
        options.iter().filter(|it| self.has(it.2)).map(|it| it.0).collect::<Vec<_>>().join(":").into()
    }

    pub(crate) fn glob_flags(self, ignore_case: Option<Setting>) -> glob::Flags {
        glob::Flags {
            extglob: self.has(Setting::ExtGlob),
            ignore_case: ignore_case.is_some_and(|it| self.has(it)),
        }
    }
}

pub(crate) fn named(options: &Table, name: &[u8]) -> Option<Setting> {
    options.iter().find(|option| option.0.as_bytes() == name).map(|option| option.2)
}
