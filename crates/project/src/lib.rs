//! Agents as projects: [`export`] writes one, and [`Project`] opens one.
//!
//! A project whose source is made only of literals is read as a profile, and nothing in it runs. Any other is
//! [`Code`], which runs in its own language behind a bridge that speaks the Agent Client Protocol.

mod archive;
mod code;
mod export;
mod options;
mod project;
mod source;

use std::fmt;
use std::path::Path;
use std::str::FromStr;

pub use code::{Bridge, Code};
pub use export::{Exported, export};
pub use project::Project;
use strands_harness::Error;

/// A language that an agent can be exported in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    TypeScript,
    Python,
    Rust,
}

/// A language that Strands' own harness is written in. TypeScript stands for JavaScript too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Script {
    TypeScript,
    Python,
}

impl Script {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "ts" | "mts" | "cts" | "js" | "mjs" | "cjs" => Some(Self::TypeScript),
            "py" => Some(Self::Python),
            _ => None,
        }
    }

    /// The one of two spellings that is this language's.
    fn pick<T>(self, typescript: T, python: T) -> T {
        if self == Self::Python { python } else { typescript }
    }

    fn language(self) -> Language {
        self.pick(Language::TypeScript, Language::Python)
    }
}

impl Language {
    fn script(self) -> Option<Script> {
        [Script::TypeScript, Script::Python].into_iter().find(|script| script.language() == self)
    }
}

impl FromStr for Language {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.trim().to_lowercase().as_str() {
            "typescript" | "ts" => Ok(Self::TypeScript),
            "python" | "py" => Ok(Self::Python),
            "rust" | "rs" => Ok(Self::Rust),
            _ => {
                Err(Error::new(format!("cannot export to `{name}`"))
                    .hint("choose typescript, python or rust"))
            }
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
