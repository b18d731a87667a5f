//! Programs in the little languages that never end, or take without end.

use std::time::Duration;

use strands_shell::{Config, Limit, Limits, Shell};

use crate::support::check;

#[track_caller]
fn stops(script: &str, limit: Limit) {
    let timeout = if limit == Limit::Time { Duration::from_millis(50) } else { Duration::from_secs(120) };
    let max_memory = if limit == Limit::Memory { 4 << 20 } else { 256 << 20 };
    let limits = Limits { timeout, max_memory, ..Limits::default() };
    let mut shell = Shell::new(Config { limits, ..Config::default() }).expect("the config is valid");
    let output = shell.run(script);
    assert_eq!(output.limit, Some(limit), "script: {script}\nstderr: {}", output.stderr_text());
}

#[test]
fn endless_loops_run_out_of_time() {
    stops("echo | sed ':a;ba'", Limit::Time);
    stops("echo | sed 'G;D'", Limit::Time);
    stops("awk 'BEGIN { while (1); }'", Limit::Time);
    stops("jq -n 'def f: f; try f'", Limit::Time);
    stops("jq -n 'reduce range(99) as $i (0; [., .]) | . == .'", Limit::Time);
    stops("echo 'while (1) {}' | bc", Limit::Time);
    stops("yes | grep n", Limit::Time);
    stops("cmp /dev/zero /dev/zero", Limit::Time);
}

#[test]
fn recursion_runs_out_of_depth() {
    stops("awk 'function f(a) { a[1][1]; f(a[1]) } BEGIN { f(x) }'", Limit::Depth);
    stops("jq -n 'def f: 1 + f; try f'", Limit::Depth);
    stops("jq -n 'def f(g): f(g + 1); f(.)'", Limit::Depth);
    stops("jq -n 'reduce range(100000) as $i (0; [.]) | tojson'", Limit::Depth);
    stops("echo 'define f(x) { return f(x) }; f(1)' | bc", Limit::Depth);
}

#[test]
fn large_values_run_out_of_memory() {
    stops("echo x | sed ':a;G;h;ba'", Limit::Memory);
    stops("echo x | sed -e :a -e 'a x' -e ba", Limit::Memory);
    stops("awk 'BEGIN { for (s = 1; ; ) s = s s }'", Limit::Memory);
    stops("awk 'BEGIN { for (;;) a[i++] }'", Limit::Memory);
    stops("awk 'BEGIN { $1e15 = 1 }'", Limit::Memory);
    stops("awk 'BEGIN { printf \"%100000000s\", 1 }'", Limit::Memory);
    stops("jq -n '[range(1e15)]'", Limit::Memory);
    stops("jq -n '\"x\" * 1e15'", Limit::Memory);
    stops("jq -n '.[1e15] = 1'", Limit::Memory);
    stops("jq -n 'path(recurse(.a) | empty)'", Limit::Memory);
    stops("echo 'while (1) a[i++] = 1' | bc", Limit::Memory);
    stops("grep x /dev/zero", Limit::Memory);
}

#[test]
fn what_is_past_a_fixed_limit_is_refused() {
    check("awk \"BEGIN { print $(printf '(%.0s' $(seq 5000)) }\"", "", 1);
    check("jq -n \"$(printf '[%.0s' $(seq 5000))\"", "", 3);
    check("jq -n \"$(printf ' -%.0s' $(seq 5000))1\"", "", 3);
    check("echo '9^9^9; 1' | bc 2>&1", "bc: a number would have more than 300000 digits\n1\n", 0);
    check(r"printf 'a%.0s' $(seq 60) | grep -E '^(a*)*\1b'", "", 2);
    check(r"printf 'a%.0s' $(seq 60) | rg --count-matches '^|(a*)*\1b'", "", 2);
}

#[test]
fn the_environment_is_the_shells() {
    check("env -i A=1 jq -nc '[env, $ENV]'", "[{\"A\":\"1\"},{\"A\":\"1\"}]\n", 0);
    check("jq -n 'halt_error(7)'; echo $?; jq -n 'include \"x\"; 1'", "7\n", 3);
}
