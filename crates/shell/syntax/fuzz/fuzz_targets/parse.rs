//! `cargo fuzz run parse`, from `crates/shell/syntax`. No input may panic, overflow the stack or hang.

#![no_main]

use std::sync::Arc;

use strands_shell_syntax::{Aliases, Parser, parse_arithmetic, parse_reference, parse_text, walk};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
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
});
