//! `yq`

use crate::support::check;

const FILE: &str =
    "# top\nname: \"app\" # why\njob:\n  runs-on: linux\n  steps:\n    - a\n    - k: 1\nv: 1.10\n";

#[track_caller]
fn on_file(script: &str, stdout: &str, status: i32) {
    check(&format!("printf '{FILE}' > f; {script}"), stdout, status);
}

#[test]
fn queries_print_yaml_or_json() {
    on_file("yq .job.runs-on f; yq e .v f; yq .job.steps f", "linux\n1.10\n- a\n- k: 1\n", 0);
    on_file("yq -o=json -I=0 .job < f", "{\"runs-on\":\"linux\",\"steps\":[\"a\",{\"k\":1}]}\n", 0);
    on_file("yq -e .missing f", "null\n", 1);
    check(r#"echo '{"a": ["1", "x\ny", {}]}' | yq -P"#, "a:\n  - \"1\"\n  - |-\n    x\n    y\n  - {}\n", 0);
    check(r"printf 'a: &x {b: 1}\nc:\n  <<: *x\n---\nc: {b: 2}\n' | yq .c.b", "1\n---\n2\n", 0);
    check("echo 'a: [' | yq", "", 1);
}

#[test]
fn a_change_keeps_the_rest_of_the_text() {
    on_file("yq f", FILE, 0);
    check(r"printf 'a:\r\nb: 2' | yq '.a = 1 | .c = 3'", "a: 1\r\nb: 2\r\nc: 3\r\n", 0);
    on_file("N=new yq -i '.name = strenv(N)' f; cat f", &FILE.replace("app", "new"), 0);
    on_file("yq '.job.steps += [2]' f", &FILE.replace("k: 1\n", "k: 1\n    - 2\n"), 0);
    on_file("yq 'del(.job.steps[0]) | .x.y = 1' f", &(FILE.replace("    - a\n", "") + "x:\n  y: 1\n"), 0);
    on_file("yq -i 'error' f; cat f", FILE, 0);
}
