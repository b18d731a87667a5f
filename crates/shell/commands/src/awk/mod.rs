//! `awk`: POSIX's language with gawk's usual additions.
//!
//! A program is parsed once into a tree in which every variable is a slot and every pattern is compiled.

mod builtins;
mod evaluate;
mod io;
mod lexer;
mod machine;
mod parser;
mod record;
mod tree;
mod value;

use strands_shell_kit::text::show;
use strands_shell_kit::{About, Context, Options, Result, Utility, fail};

use crate::locale::Locale;

pub(crate) const UTILITIES: &[Utility] =
    &[Utility::new("awk", awk).failing_with(2), Utility::new("gawk", awk).failing_with(2)];

// Intervals are always understood, which is what `-r` asks for.
const OPTIONS: &str =
    "+F,field-separator= v,assign= f,file= e,source= i,include= k,csv b,characters-as-bytes r,re-interval";

fn awk(cx: &mut Context) -> Result<i32> {
    let mut options = Options::parse(cx.args, OPTIONS)?;
    let mut sources = Vec::new();
    for flag in &options.flags {
        let value = flag.value.unwrap_or_default();
        match flag.name {
            "e" => sources.push(value.to_vec()),
            "f" => {
                let text = cx.open(value).and_then(|mut file| file.read_all());
                sources.push(text.cannot("open source file", value)?.to_vec());
            }
            "i" if value != b"inplace" => fail!("cannot include '{}': only inplace is built in", show(value)),
            _ => {}
        }
    }
    if sources.is_empty() {
        if options.operands.is_empty() {
            fail!("no program given\nUsage: awk [OPTION]... PROGRAM [FILE]...");
        }
        sources.push(options.operands.remove(0).to_vec());
    }
    let locale = if options.has("b") { Locale::Bytes } else { Locale::of(cx) };
    let program =
        parser::parse(&sources.join(&b'\n'), locale, cx.budget).map_err(|error| error.with_status(1))?;
    machine::run(cx, &program, &options)
}
