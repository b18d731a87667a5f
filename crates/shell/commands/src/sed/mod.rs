//! `sed`

mod run;
mod script;
pub(crate) mod substitute;

use strands_shell_kit::{About, Context, Options, Result, Utility, fail};

use crate::locale::Locale;

pub(crate) const UTILITIES: &[Utility] = &[Utility::new("sed", sed)];

const OPTIONS: &str = "n,quiet,silent e,expression= f,file= E,r,regexp-extended i,in-place? s,separate \
    z,null-data,zero-terminated u,unbuffered l,line-length= follow-symlinks sandbox b,binary";

fn sed(cx: &mut Context) -> Result<i32> {
    let mut options = Options::parse(cx.args, OPTIONS)?;
    let mut parts = Vec::new();
    for flag in &options.flags {
        let value = flag.value.unwrap_or_default();
        match flag.name {
            "e" => parts.push(value.to_vec()),
            "f" => {
                let text = cx.open(value).and_then(|mut file| file.read_all()).cannot("open file", value)?;
                parts.push(text.strip_suffix(b"\n").unwrap_or(&text).to_vec());
            }
            _ => {}
        }
    }
    if parts.is_empty() {
        if options.operands.is_empty() {
            fail!("no script given\nUsage: sed [OPTION]... SCRIPT [FILE]...");
        }
        parts.push(options.operands.remove(0).to_vec());
    }
    let text = parts.join(&b'\n');
    let quiet = options.has("n") || text == b"#n" || text.starts_with(b"#n\n");
    let script = script::compile(&text, options.has("E"), options.has("sandbox"), Locale::of(cx), cx.budget)?;
    run::run(cx, &script, &options, quiet)
}
