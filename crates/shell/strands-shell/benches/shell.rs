//! `cargo bench -p strands-shell`

use divan::Bencher;
use strands_shell::Shell;

const SCRIPTS: [(&str, &str); 9] = [
    ("while", "i=0; s=0; while [ $i -lt 100000 ]; do s=$((s+i)); i=$((i+1)); done"),
    ("for", "for ((i=0; i<100000; i++)); do s=$(( ($s + $i) % 7 )); done"),
    ("calls", "f() { local a=$1; r=$a; }; for i in {1..50000}; do f $i; done"),
    ("strings", "p=/a/b/c.txt; for i in {1..50000}; do x=${p##*/}; y=${x%.*}; z=${p//b/$y}; done"),
    ("arrays", "a=(); declare -A h; for i in {1..50000}; do a+=($i); h[k$i]=${a[-1]}; done"),
    (
        "tests",
        "for i in {1..50000}; do [[ $i == *5 || $i =~ ^1.*2$ ]] && n=$i; case $i in 9*) m=$i;; esac; done",
    ),
    ("read", "printf '%s b c\\n' {1..50000} | while read -r a b; do x=$a; done"),
    ("substitutions", "for i in {1..1000}; do x=$(echo $i); done"),
    ("pipelines", "for i in {1..300}; do echo $i | cat >/dev/null; done"),
];

fn main() {
    divan::main();
}

#[divan::bench]
fn create_and_echo() -> Vec<u8> {
    Shell::in_memory().run(divan::black_box("echo hello")).stdout
}

#[divan::bench(args = [10, 100_000])]
fn fork_with_files(bencher: Bencher, files: usize) {
    let mut shell = Shell::in_memory();
    assert_eq!(shell.run(format!("for i in {{1..{files}}}; do echo $i > f$i; done")).status, 0);
    bencher.bench_local(|| shell.fork());
}

#[divan::bench(args = SCRIPTS.map(|(name, _)| name), sample_count = 10)]
fn ours(name: &str) {
    assert_eq!(Shell::in_memory().run(script(name)).status, 0);
}

/// The same scripts in the installed bash, start-up (about a millisecond) included.
#[divan::bench(args = SCRIPTS.map(|(name, _)| name), sample_count = 3)]
fn bash(name: &str) {
    let status =
        std::process::Command::new("bash").args(["-c", script(name)]).env("LC_ALL", "C.UTF-8").status();
    assert!(status.is_ok_and(|status| status.success()));
}

fn script(name: &str) -> &'static str {
    SCRIPTS.iter().find(|script| script.0 == name).expect("the names come from the table").1
}
