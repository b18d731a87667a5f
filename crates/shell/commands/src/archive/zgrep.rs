//! `zgrep`: `grep` on what `zcat -f` gives for each file.

use strands_shell_kit::{Context, Result, Spawn, Stream};

pub(crate) fn zgrep(cx: &mut Context) -> Result<i32> {
    // Only the files are picked out. The rest is for `grep` to judge.
    let (mut args, mut passed, mut operands, mut has_pattern) =
        (cx.args.iter(), Vec::new(), Vec::new(), false);
    while let Some(arg) = args.next() {
        let takes_next = match &arg[..] {
            b"--" => break,
            [b'-', b'-', name @ ..] => {
                has_pattern |= name.starts_with(b"regexp") || name.starts_with(b"file=") || name == b"file";
                matches!(
                    name,
                    b"regexp" | b"file" | b"max-count" | b"context" | b"after-context" | b"before-context"
                )
            }
            [b'-', letters @ ..] if !letters.is_empty() => {
                let valued = letters.iter().position(|letter| b"efmABC".contains(letter));
                has_pattern |= valued.is_some_and(|at| b"ef".contains(&letters[at]));
                valued == Some(letters.len() - 1)
            }
            _ => {
                operands.push(arg.clone());
                continue;
            }
        };
        passed.push(arg.clone());
        passed.extend(takes_next.then(|| args.next().cloned()).flatten());
    }
    operands.extend(args.cloned());
    if !has_pattern && !operands.is_empty() {
        passed.extend([b"-e".to_vec(), operands.remove(0)]);
    }
    if operands.is_empty() {
        operands.push(b"-".to_vec());
    }
    let (mut matched, mut failed) = (false, false);
    for file in &operands {
        let (reader, writer) = Stream::pipe();
        let zcat =
            cx.spawn(Spawn { stdout: Some(writer), ..Spawn::new([&b"zcat"[..], b"-f", b"--", file]) })?;
        let mut argv = vec![b"grep".to_vec(), [b"--label=", &file[..]].concat()];
        argv.extend((operands.len() > 1).then(|| b"-H".to_vec()).into_iter().chain(passed.iter().cloned()));
        let status = cx.run(Spawn { stdin: Some(reader), ..Spawn::new(argv) })?;
        matched |= status == 0;
        failed |= zcat.wait()? == 1 || status > 1;
    }
    Ok(if failed { 2 } else { i32::from(!matched) })
}
