//! The shell's languages. Programs run in memory, with no host files and no network.

use std::sync::Arc;
use std::time::Duration;

use strands_shell::kit::regex::{Captures, Flags, Regex, Syntax};
use strands_shell::{Config, Limits, Shell};
use strands_shell_syntax::{Aliases, Parser, parse_arithmetic, parse_reference, parse_text, walk};

const TEXT: &[u8] = b"alpha 1 2.5\nb\xc3\xa9ta,-3\t0x1f\r\n\naab \xff abab\nlast";

/// The first byte chooses the options.
pub(crate) fn syntax(data: &[u8]) {
    let Some((&flags, text)) = data.split_first() else { return };
    let mut parser = Parser::new(text.to_vec());
    (parser.extglob, parser.partial) = (flags & 1 != 0, flags & 2 != 0);
    if flags & 4 != 0 {
        let aliases = [("a", "b "), ("b", "a $("), ("c", "{ cat <<E\n"), ("d", "")];
        parser.aliases =
            Some(Arc::new(Aliases::from(aliases.map(|(name, text)| (name.into(), text.into())))));
    }
    parser.flatten().for_each(|list| walk(&list, &mut |_| {}));
    let _ = (parse_arithmetic(text.to_vec()), parse_reference(text), parse_text(text.to_vec()));
}

pub(crate) fn awk(program: &[u8]) {
    run("awk -f /tmp/program /tmp/text", program);
}

/// The first byte chooses the dialect.
pub(crate) fn sed(data: &[u8]) {
    let Some((&flags, program)) = data.split_first() else { return };
    run(
        &format!("sed {} -f /tmp/program /tmp/text", ["", "-E", "-z", "-s -i"][usize::from(flags % 4)]),
        program,
    );
}

/// The first byte chooses the dialect, and the second the flags.
pub(crate) fn regex(data: &[u8]) {
    let [dialect, flags, pattern @ ..] = data else { return };
    let dialects = [Syntax::Fixed, Syntax::Basic, Syntax::Extended, Syntax::Awk, Syntax::Perl];
    let [ignore_case, multi_line, escapes, bytes, crlf] = [1, 2, 4, 8, 16].map(|bit| flags & bit != 0);
    let flags = Flags { ignore_case, multi_line, escapes, bytes, crlf };
    let Ok(regex) = Regex::new(pattern, dialects[usize::from(dialect % 5)], flags) else { return };
    for found in regex.find_iter(TEXT).map_while(Result::ok) {
        assert!(TEXT.get(found).is_some(), "a match lies outside the text");
    }
    let _ = regex.captures_at(TEXT, 0, &mut Captures::default());
}

fn run(script: &str, program: &[u8]) {
    let limits = Limits {
        timeout: Duration::from_millis(50),
        max_output: 1 << 16,
        max_memory: 16 << 20,
        ..Limits::default()
    };
    let mut shell = Shell::new(Config { limits, ..Config::default() }).expect("valid limits");
    for (path, content) in [("/tmp/program", program), ("/tmp/text", TEXT)] {
        shell.write_file(path, content.to_vec()).expect("a small file");
    }
    let output = shell.run(script);
    assert!(!output.stderr_text().contains("a command panicked"));
}
