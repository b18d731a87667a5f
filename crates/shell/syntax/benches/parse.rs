//! `cargo bench -p strands-shell-syntax`

use divan::Bencher;
use divan::counter::BytesCount;
use strands_shell_syntax::{Bytes, parse};

const SCRIPT: &str = r#"for file in src/*.{c,h}; do
    name=${file##*/}
    if [[ -f $file && $name != test_* ]]; then
        lines=$(grep -cv '^$' "$file" 2>/dev/null) || continue
        (( total += lines ))
        printf '%-20s %5d\n' "${name%.*}" "$lines" | tee -a report.txt
    fi
done
"#;

fn main() {
    divan::main();
}

#[divan::bench]
fn one_command() -> bool {
    parse(divan::black_box("git log --oneline -n 5 | head -n 2")).is_ok()
}

#[divan::bench(args = [1, 100, 10_000])]
fn copies_of_a_script(bencher: Bencher, copies: usize) {
    let source = Bytes::from(SCRIPT.repeat(copies));
    bencher.counter(BytesCount::new(source.len())).bench(|| parse(source.clone()).is_ok());
}
