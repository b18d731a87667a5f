//! Who and where the sandbox is. The answers are the same on every host.

use strands_shell_kit::text::show;
use strands_shell_kit::vfs::USER;
use strands_shell_kit::{Context, Options, Result, fail};

use crate::text::records::at_most;

const HOST: &str = "sandbox";

pub(crate) fn whoami(cx: &mut Context) -> Result<i32> {
    at_most(&Options::parse(cx.args, "")?, 0)?;
    writeln!(cx.out, "{USER}").map(|()| 0)
}

pub(crate) fn id(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "g,group G,groups n,name r,real u,user")?;
    at_most(&options, 1)?;
    let (number, name) = match &*options.operands.first().map_or(USER.into(), |name| show(name)) {
        USER | "1000" => (1000, USER),
        "root" | "0" => (0, "root"),
        other => fail!("'{other}': no such user"),
    };
    match (options.last_of(&["g", "G", "u"]), options.has("n")) {
        (Some(_), true) => writeln!(cx.out, "{name}"),
        (Some(_), false) => writeln!(cx.out, "{number}"),
        (None, true) => fail!("cannot print only names or real IDs in default format"),
        (None, false) => {
            writeln!(cx.out, "uid={number}({name}) gid={number}({name}) groups={number}({name})")
        }
    }
    .map(|()| 0)
}

pub(crate) fn hostname(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "f,fqdn,long i,ip-address s,short")?;
    at_most(&options, 0)?;
    writeln!(cx.out, "{}", if options.has("i") { "127.0.0.1" } else { HOST }).map(|()| 0)
}

pub(crate) fn uname(cx: &mut Context) -> Result<i32> {
    let list = "a,all i,hardware-platform m,machine n,nodename o,operating-system p,processor r,kernel-release \
        s,kernel-name v,kernel-version";
    let options = Options::parse(cx.args, list)?;
    at_most(&options, 0)?;
    let facts = [
        ("s", "Linux"),
        ("n", HOST),
        ("r", env!("CARGO_PKG_VERSION")),
        ("v", "Strands Shell"),
        ("m", "x86_64"),
        ("p", "unknown"),
        ("i", "unknown"),
        ("o", "GNU/Linux"),
    ];
    let shown = facts.iter().filter(|&&(flag, fact)| {
        options.has(flag) || options.has("a") && fact != "unknown" || options.flags.is_empty() && flag == "s"
    });
    writeln!(cx.out, "{}", shown.map(|it| it.1).collect::<Vec<_>>().join(" ")).map(|()| 0)
}

/// Processes take turns on one thread.
pub(crate) fn nproc(cx: &mut Context) -> Result<i32> {
    at_most(&Options::parse(cx.args, "all")?, 0)?;
    cx.out.line(b"1").map(|()| 0)
}
