//! Strands Shell's `lua`: the reference implementation of Lua 5.4, on the sandbox's files and limits.
//!
//! Lua's own `io`, `os`, `package` and `debug` libraries are never opened, and no bytecode is loaded, so the
//! host is reachable only through the functions in this crate. `prelude.lua` builds the standard library
//! from those.
//!
//! The crate uses the C interface directly: errors must stay plain Lua values, and every allocation must be
//! charged to a budget that other processes share.

mod call;
mod file;
mod io;
mod json;
mod mcp;
mod memory;
mod os;
mod pattern;
mod state;
mod strings;

use strands_shell_kit::{Context, Options, Result, Utility};

use crate::call::{Call, Native, Outcome, Value};

/// The `lua` command.
pub const LUA: Utility = Utility::new("lua", lua);

const OPTIONS: &str = "+e= l= i v E W";
const NATIVES: &[&[Native]] =
    &[io::NATIVES, json::NATIVES, mcp::NATIVES, os::NATIVES, strings::NATIVES, &[(c"command", command)]];

fn lua(cx: &mut Context) -> Result<i32> {
    Options::parse(cx.args, OPTIONS)?;
    state::run(cx, NATIVES, include_str!("prelude.lua"))
}

/// Gives `arg`, the names and values of the options in turn, and whether there is a script.
fn command(call: &mut Call) -> Outcome {
    let cx = call.host.cx;
    let options = Options::parse(cx.args, OPTIONS)?;
    let words = std::iter::once(cx.name.as_bytes()).chain(cx.args.iter().map(Vec::as_slice));
    let has_script = !options.operands.is_empty();
    let script_at = if has_script { cx.args.len() + 1 - options.operands.len() } else { 0 };
    call.push_table()?;
    for (word, index) in words.zip(-(script_at as i64)..) {
        call.push(word)?;
        call.set_index(index);
    }
    call.push_list(
        options.flags.iter().flat_map(|flag| [flag.name.as_bytes(), flag.value.unwrap_or_default()]),
    )?;
    call.push(Value::Boolean(has_script))?;
    Ok(3)
}
