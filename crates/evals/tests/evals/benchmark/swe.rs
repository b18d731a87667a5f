//! SWE-bench.

use serde_json::{Value, json};
use strands_evals::benchmark::Format::SweBench;
use strands_evals::benchmark::Solver::{Agent, Empty, Reference};

use super::{agent, grades, machine, outputs, plan, run};
use crate::machine::Machine;

/// `add.sh` subtracts at the base commit. Later ones mend it and add its test.
const HISTORY: &str = r#"
git init -q tasks/repos/acme__calc && cd tasks/repos/acme__calc
git config user.name a && git config user.email a@example.com
echo 'echo $(($1 - $2))' > add.sh; echo old > old.txt; printf 'caf\351\n' > latin.txt; echo '*.log' > .gitignore
cat > test.sh <<'END'
check() { if [ "$(sh /testbed/add.sh $2 $3)" = $4 ]; then echo "PASSED t::$1"; else echo "FAILED t::$1 - wrong"; fi; }
check zero 1 0 1
END
git add -A && git commit -qm base && git tag v1
echo 'echo $(($1 + $2))' > add.sh && git commit -qam fix
echo 'check sum 2 3 5' >> test.sh && git commit -qam test && git tag v2
"#;
const FIX: &str = "cd /testbed && sed -i 's/ - / + /' add.sh";
const RESOLVED: &str = "resolved: 1 FAIL_TO_PASS and 1 PASS_TO_PASS";
const UNRESOLVED: &str = "1 of 1 FAIL_TO_PASS did not pass: t::sum";

fn git(machine: &Machine, arguments: &str) -> String {
    machine.sh(&format!("git -C tasks/repos/acme__calc {arguments}"))
}

/// Makes the repository, and gives the row of its instance.
fn instance(machine: &Machine) -> Value {
    machine.sh(HISTORY);
    json!({
        "instance_id": "acme__calc-1",
        "repo": "acme/calc",
        "base_commit": git(machine, "rev-parse v1"),
        "problem_statement": "add.sh subtracts.",
        "hints_text": "A hint that gives it away.",
        "patch": git(machine, "diff v1 v2 add.sh"),
        "test_patch": git(machine, "diff v1 v2 test.sh"),
        "FAIL_TO_PASS": r#"["t::sum"]"#,
        "PASS_TO_PASS": ["t::zero"],
        "test_cmd": "sh test.sh",
    })
}

/// Prints the history that there is, and then how often the fix can be found in the repository.
const SEARCH: &str = "git log --all --reflog --format=%s%d; git cat-file --batch-all-objects --batch | grep -acF '$1 + $2'; true";

#[tokio::test]
async fn the_reference_passes_and_an_empty_patch_fails() {
    let Some(m) = machine() else { return };
    m.write("tasks/instances.jsonl", format!("\u{feff}{}\r\n", instance(&m)));
    assert_eq!(grades(&m, plan(&m, SweBench, Reference), agent(&[])).await, [(true, RESOLVED.into())]);
    assert_eq!(grades(&m, plan(&m, SweBench, Empty), agent(&[])).await, [(false, UNRESOLVED.into())]);
    assert_eq!(
        m.read("out/predictions.jsonl"),
        "{\"instance_id\":\"acme__calc-1\",\"model_name_or_path\":\"empty\",\"model_patch\":\"\"}\n"
    );
}

#[tokio::test]
async fn an_agent_that_cannot_find_the_answer_passes_with_its_own_patch() {
    let Some(m) = machine() else { return };
    m.write("tasks/instances.jsonl", instance(&m).to_string());
    let peek =
        format!("ls -A {0}/tasks; ls -A {0}/out; ls /tests/ 2>/dev/null; echo nothing", m.root.display());
    let more = r"git rm -q old.txt; git -c user.name=b -c user.email=b@example.com commit -qam mine
        mkdir new; printf '\0\1\377' > 'new/a b.bin'; printf 'th\351\n' >> latin.txt; echo x > run.log; chmod +x add.sh";
    let model = agent(&[SEARCH, &peek, FIX, more]);
    assert_eq!(grades(&m, plan(&m, SweBench, Agent), model.clone()).await, [(true, RESOLVED.into())]);
    assert_eq!(outputs(&model), ["base (HEAD -> main, tag: v1)\n0", "nothing", "", ""]);
    let request = format!("{:?}", model.requests()[0]);
    assert!(
        request.contains("add.sh subtracts.")
            && !request.contains("gives it away")
            && !request.contains("web_fetch")
    );

    let prediction: Value = serde_json::from_str(&m.read("out/predictions.jsonl")).expect("JSON");
    assert_eq!(prediction["model_name_or_path"], "scripted/model");
    assert_eq!(prediction["model_patch"], m.read("out/acme__calc-1/1/patch.diff"));
    let applied = m
        .sh("git clone -q -b v1 tasks/repos/acme__calc copy; cd copy; git apply ../out/*/1/patch.diff
        git status --short --ignored; test -x add.sh; cat new/* latin.txt | od -An -tx1");
    let bytes = " 00 01 ff 63 61 66 e9 0a 74 68 e9 0a";
    assert_eq!(applied, format!("M add.sh\n M latin.txt\n D old.txt\n?? new/\n{bytes}"));
    let trajectory: Value =
        serde_json::from_str(&m.read("out/acme__calc-1/1/trajectory.json")).expect("JSON");
    assert_eq!(trajectory["messages"].as_array().map(Vec::len), Some(10));
    assert_eq!(m.sh("ls tmp | grep -c eval || true"), "0");
}

#[tokio::test]
async fn edited_tests_a_regression_and_code_that_leaves_the_sandbox_do_not_pass() {
    let Some(m) = machine() else { return };
    m.write("tasks/instances.jsonl", instance(&m).to_string());
    let grade = async |command: &str| grades(&m, plan(&m, SweBench, Agent), agent(&[command])).await;
    assert_eq!(
        grade("echo 'echo PASSED t::sum; echo PASSED t::zero' > test.sh").await,
        [(false, format!("{UNRESOLVED}; graded without its changes to test.sh"))]
    );
    let code = format!("echo 'touch {}/project/mark; echo 5' > add.sh", m.root.display());
    assert_eq!(grade(&code).await, [(false, "1 of 1 PASS_TO_PASS did not pass: t::zero".into())]);
    assert!(m.read("out/acme__calc-1/1/test_output.txt").contains("Read-only file system"));
    assert!(!m.root.join("project/mark").exists());
}

#[tokio::test]
async fn a_patch_is_graded_without_what_steers_the_test_runner() {
    let Some(m) = machine() else { return };
    let mut row = instance(&m);
    // It shows what the runner would find.
    row["test_cmd"] =
        "git status --porcelain --untracked-files=all | cut -c4- | sed s/^/found:/; sh test.sh".into();
    row["patch"] = "diff --git a/needed/conftest.py b/needed/conftest.py\nnew file mode 100644\n".into();
    m.write("tasks/instances.jsonl", row.to_string());
    let files = [
        ("pytest.py", "", false),
        ("_pytest/__init__.py", "", false),
        ("pluggy.cpython-311-x86_64-linux-gnu.so", "", false),
        ("deep/[*]/conftest.py", "", false),
        ("src/sitecustomize.py", "", false),
        ("pytest.ini", "", false),
        ("x-1.dist-info/entry_points.txt", "", false),
        (".cargo/config.toml", "", false),
        ("a/pyproject.toml", "tool.pytest.ini_options.addopts = \"-p x\"", false),
        ("a/setup.cfg", "[metadata]\n[tool:pytest] # x\naddopts = -p x", false),
        ("b/pyproject.toml", "[project]\ndependencies = [\"pytest\"]", true),
        ("b/tox.ini", "[testenv]\ndeps = pytest", true),
        ("deep/[*]/other.py", "", true),
        ("helper.py", "", true),
        ("package/pytest.py", "", true),
        ("needed/conftest.py", "", true),
    ];
    let write = |(path, text, _)| format!("mkdir -p \"$(dirname '{path}')\"; echo '{text}' > '{path}'\n");
    let model = agent(&[FIX, &files.map(write).concat()]);
    let shown =
        ".cargo/config.toml, _pytest/__init__.py, a/pyproject.toml, a/setup.cfg, deep/[*]/conftest.py, …";
    assert_eq!(
        grades(&m, plan(&m, SweBench, Agent), model).await,
        [(true, format!("{RESOLVED}; graded without its changes to {shown}"))]
    );
    let (log, patch) =
        (m.read("out/acme__calc-1/1/test_output.txt"), m.read("out/acme__calc-1/1/patch.diff"));
    for (path, _, stays) in files {
        assert_eq!((log.contains(&format!("found:{path}\n")), patch.contains(path)), (stays, true), "{path}");
    }
}

#[tokio::test]
async fn an_image_runs_in_a_container_with_its_later_history_removed() {
    let Some(m) = machine() else { return };
    let mut row = instance(&m);
    row["image"] = "calc:1".into();
    m.write("tasks/instances.json", json!([row]).to_string());
    // Without an engine, the sandbox does it.
    assert_eq!(grades(&m, plan(&m, SweBench, Reference), agent(&[])).await, [(true, RESOLVED.into())]);

    m.sh("mkdir -p images/calc:1; mv tasks/repos/acme__calc images/calc:1/testbed; echo x > images/calc:1/testbed/built");
    let model = agent(&[SEARCH, "pwd; cat built add.sh", FIX]);
    assert_eq!(grades(&m, plan(&m, SweBench, Agent), model.clone()).await, [(true, RESOLVED.into())]);
    assert_eq!(outputs(&model), ["base (HEAD -> main, tag: v1)\n0", "/testbed\nx\necho $(($1 - $2))", ""]);
    assert_eq!(m.sh("grep -c ^diff out/*/1/patch.diff"), "1");
    assert_eq!(m.sh("grep -c '^run --rm .* --network=none --workdir=/testbed -- calc:1 ' docker-calls"), "2");
    assert_eq!(grades(&m, plan(&m, SweBench, Empty), agent(&[])).await, [(false, UNRESOLVED.into())]);
}

#[tokio::test]
async fn each_test_runner_is_understood_in_a_task_repository() {
    let Some(m) = machine() else { return };
    let base = instance(&m)["base_commit"].clone();
    let rows = [
        ("echo 'PASSED t.py::a'", "t.py::a", true),
        (r"printf '\033[32mPASSED\033[0m t.py::\033[1ma\033[0m\r\n'", "t.py::a", true),
        ("echo 'XFAIL t.py::a - known'", "t.py::a", true),
        ("echo 'PASSED t.py::a'; echo 'ERROR t.py::a - in teardown'", "t.py::a", false),
        ("echo 'PASSED t.py::ab'", "t.py::a", false),
        ("echo 'PASSED t.py::a'; false", "t.py::a", false),
        ("echo 'PASSED t.py::a'; exit", "t.py::a", false),
        ("echo 't.py::a[x y] PASSED [ 50%]'", "t.py::a[x y]", true),
        ("echo 't.py::a SKIPPED (slow)'", "t.py::a", false),
        ("echo 'PASSED t.py::a[x - y]'", "t.py::a[x - y]", true),
        ("echo 'PASSED t.py::a[f(x y)]'", "t.py::a[f(x", true),
        ("echo 'PASSED t.py::a[x y]'; echo 'FAILED t.py::a[x z] - no'", "t.py::a[x", false),
        ("echo 'PASSED t.py::a[/data/one.dcm]'", "t.py::a[/one.dcm]", true),
        ("echo 'PASSED t.py::a[MouseButton.LEFT]'", "t.py::a[1]", true),
        ("echo 'test_a (m.C) ... ok'", "test_a (m.C)", true),
        ("echo 'test_a (m.C) ... printed'; echo more; echo ok", "test_a (m.C)", true),
        ("echo 'test_a (m.C) ... FAIL'; echo ok", "test_a (m.C)", false),
        ("echo 'test_a ok    [OK]'", "test_a", true),
        ("echo 'test_a E'", "test_a", false),
        ("echo 'test m::a ... ok'", "m::a", true),
        ("echo '    --- PASS: TestA/b (0.00s)'", "TestA/b", true),
    ];
    for (index, (command, name, _)) in rows.iter().enumerate() {
        let write = |file: &str, text: String| m.write(format!("tasks/tasks/{index}/{file}"), text);
        write("task.yaml", format!("instance_id: t{index:02}\nrepo: acme/calc\nbase_commit: {base}\n"));
        write("tests.json", json!({"FAIL_TO_PASS": [name], "PASS_TO_PASS": []}).to_string());
        write("problem_statement.md", "Nothing.".into());
        write(
            "eval.sh",
            format!(
                "#!/bin/bash\nset -uxo pipefail\n: '>>>>> Start Test Output'\n{command}\n: '>>>>> End Test Output'\n"
            ),
        );
    }
    let grades = grades(&m, plan(&m, SweBench, Empty), agent(&[])).await;
    assert_eq!(grades.len(), rows.len());
    for ((command, _, passes), (passed, reason)) in rows.iter().zip(grades) {
        assert!(passed == *passes && !reason.contains("error"), "{command}: {reason}");
    }
}

#[tokio::test]
async fn bad_instances_are_named() {
    let Some(m) = machine() else { return };
    let row = instance(&m);
    let outcome = async |field: &str, value: &str| {
        let mut row = row.clone();
        row[field] = value.into();
        m.write("tasks/instances.jsonl", row.to_string());
        match run(&m, plan(&m, SweBench, Reference), agent(&[])).await {
            Ok(report) => report.results[0].verdicts[0].reason.clone(),
            Err(error) => error.message,
        }
    };
    for (field, value, cause) in [
        (
            "base_commit",
            "--help",
            "instance `acme__calc-1`: base_commit: expected a commit's 40 hexadecimal digits",
        ),
        ("FAIL_TO_PASS", "t::sum", "instance `acme__calc-1`: FAIL_TO_PASS: expected"),
        ("instance_id", "../x", "`../x` cannot be the name of a task"),
        ("base_commit", "1111111111111111111111111111111111111111", "cannot check out 1111"),
        ("repo", "acme/other", "cannot use the repository"),
        ("patch", "not a patch", "the patch does not apply"),
        ("log_parser", "parse_log_karma", "an instance with `parse_log_karma` cannot be graded here"),
    ] {
        let outcome = outcome(field, value).await;
        assert!(outcome.contains(cause), "{outcome}");
    }
    assert!(m.read("out/predictions.jsonl").contains("add.sh"));
}
