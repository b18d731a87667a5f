//! SWE-bench: an issue and a repository. The agent's patch must turn some tests to passing and break no others.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value};
use strands_core::sandbox::Exit;
use strands_core::text::clip;
use strands_harness::config::document;

use super::script::ending;
use super::stage::{CHORE_TIMEOUT, Needs, Stage};
use super::test_log::{END, Outcome, START, STATUS, TestLog};
use super::test_runner::TestRunner;
use super::{Grade, git, read_text, subdirectories};
use crate::{Error, Result, files};

const TEST_TIMEOUT: Duration = Duration::from_secs(1800);
const MAX_DATASET_BYTES: u64 = 2 << 30;
const NAMES_SHOWN: usize = 5;
/// The columns that a task repository keeps as files.
const FILES: [(&str, &str); 4] = [
    ("problem_statement", "problem_statement.md"),
    ("patch", "gold.patch"),
    ("test_patch", "test.patch"),
    ("eval_script", "eval.sh"),
];

/// Puts back the files of the task's tests, whatever the agent did to them, and leaves the Python ones in `$@`.
const INSTALL_TESTS: &str = r#"
if [ -s /tests/test.patch ]; then
    while IFS=$'\t' read -r -d '' _ _ file; do
        git --literal-pathspecs checkout -q HEAD -- "$file" 2>/dev/null || rm -rf -- "$file"
        set -- "$@" "$file"
    done < <(git apply --numstat -z /tests/test.patch)
    git apply /tests/test.patch || exit
fi
for file; do
    shift
    [[ $file != *.py || ! -f $file ]] || set -- "$@" "$file"
done"#;

/// One row of a data set.
#[derive(Serialize, Deserialize)]
pub(super) struct Instance {
    pub(super) instance_id: String,
    repo: String,
    #[serde(deserialize_with = "commit_id")]
    base_commit: String,
    problem_statement: String,
    requirements: Option<String>,
    interface: Option<String>,
    patch: Option<String>,
    test_patch: Option<String>,
    #[serde(rename = "FAIL_TO_PASS", alias = "fail_to_pass", deserialize_with = "test_names")]
    fail_to_pass: Vec<String>,
    #[serde(rename = "PASS_TO_PASS", alias = "pass_to_pass", deserialize_with = "test_names")]
    pass_to_pass: Vec<String>,
    image: Option<String>,
    eval_script: Option<String>,
    test_cmd: Option<String>,
    log_parser: Option<String>,
    eval_type: Option<String>,
}

/// Reads a file of instances, or a directory with one, or a task repository.
pub(super) fn load(path: &Path) -> Result<Vec<Instance>> {
    let mut files = [path.to_owned(), path.join("instances.jsonl"), path.join("instances.json")].into_iter();
    let Some(file) = files.find(|file| file.is_file()) else {
        return subdirectories(&path.join("tasks"), "task.yaml").iter().map(|task| load_task(task)).collect();
    };
    if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("parquet")) {
        return Err(Error::file("read", &file, "it is Parquet")
            .hint("export it as JSON Lines, as `Dataset.to_json` does"));
    }
    let text = document::read_text(&file, MAX_DATASET_BYTES)?.unwrap_or_default();
    let mut instances = Vec::new();
    for value in serde_json::Deserializer::from_str(&text).into_iter() {
        let rows = match value.map_err(|error| Error::file("parse", &file, error))? {
            Value::Array(rows) => rows,
            row => vec![row],
        };
        for row in rows {
            let name = row["instance_id"]
                .as_str()
                .map_or_else(|| (instances.len() + 1).to_string(), |id| format!("`{id}`"));
            let instance = document::parse(&row);
            instances.push(
                instance.map_err(|cause| Error::file("use", &file, format!("instance {name}: {cause}")))?,
            );
        }
    }
    Ok(instances)
}

fn load_task(directory: &Path) -> Result<Instance> {
    let (yaml, json) = (directory.join("task.yaml"), directory.join("tests.json"));
    let mut row = Map::new();
    for path in [yaml, json] {
        let part: Map<_, _> =
            document::parse(&files::read(&path)?).map_err(|cause| Error::file("use", &path, cause))?;
        row.extend(part);
    }
    for (column, name) in FILES.iter().filter(|(_, name)| directory.join(name).exists()) {
        row.insert((*column).into(), read_text(&directory.join(name))?.into());
    }
    document::parse(&row.into()).map_err(|cause| Error::file("use", directory, cause))
}

impl Instance {
    /// All that the agent is told.
    pub(super) fn prompt(&self) -> String {
        let mut prompt = format!(
            "Resolve this issue in the repository at /testbed by changing its files. \
             Tests that you cannot see will check the result.\n\n<issue>\n{}\n</issue>",
            self.problem_statement.trim()
        );
        for (tag, text) in [("requirements", &self.requirements), ("interface", &self.interface)] {
            prompt.extend(given(text).map(|text| format!("\n\n<{tag}>\n{}\n</{tag}>", text.trim())));
        }
        prompt
    }

    pub(super) fn image(&self) -> Option<&str> {
        given(&self.image)
    }

    pub(super) fn needs(image: Option<String>) -> Needs {
        Needs { image, workdir: Some("/testbed".into()), ..Needs::default() }
    }

    pub(super) fn reference(&self) -> Result<String> {
        given(&self.patch).map(String::from).ok_or(Error::new("the instance has no `patch`"))
    }

    /// Its clone under `repos`, with links resolved.
    pub(super) fn repository(&self, benchmark: &Path) -> Result<PathBuf> {
        let name = self.repo.replace('/', "__");
        let path = benchmark.join("repos").join(&name);
        path.join(".").canonicalize().map_err(|error| {
            Error::file("use the repository", &path, error).hint(format!(
                "clone {} as repos/{name}, or give the instance an `image` and run Docker",
                self.repo
            ))
        })
    }

    /// Leaves the repository at the base commit, with nothing of what came after.
    pub(super) async fn prepare(&self, stage: &Stage, benchmark: &Path) -> Result<()> {
        match stage.on_host() {
            Some(directory) => {
                let path = stage.setup.host.env.get("PATH");
                git::check_out(&self.repository(benchmark)?, &self.base_commit, directory, path).await
            }
            None => git::forget_later_history(stage, &self.base_commit).await,
        }
    }

    /// Applies `patch` on a stage that was just prepared, and runs the tests.
    pub(super) async fn grade(&self, stage: &Stage, patch: &str) -> Result<Grade> {
        let odd_parser = given(&self.log_parser).filter(|parser| !TestLog::understands(parser));
        if let Some(name) = odd_parser.or(given(&self.eval_type).filter(|kind| *kind != "pass_and_fail")) {
            return Err(Error::new(format!("an instance with `{name}` cannot be graded here"))
                .hint("give the predictions to the official harness"));
        }
        // Git takes a patch whose last line has no end for a damaged one.
        let ended = |patch: &str| {
            if patch.is_empty() || patch.ends_with('\n') { patch.to_owned() } else { format!("{patch}\n") }
        };
        let (model_patch, test_patch) = (ended(patch), ended(given(&self.test_patch).unwrap_or_default()));
        let script = self.script();
        let files = [("model.patch", &*model_patch), ("test.patch", &test_patch), ("eval.sh", &script)];
        stage.provide_files(&files, "tests").await?;
        let mut left_out = Vec::new();
        if !patch.trim().is_empty() {
            let reference = given(&self.patch).unwrap_or_default();
            let runner = TestRunner::survey(stage, "/tests/model.patch", &script, reference).await?;
            let applied = stage.run("git apply /tests/model.patch", CHORE_TIMEOUT).await?;
            if applied.exit != Exit::Code(0) {
                let log = applied.text();
                return Ok(Grade {
                    reward: 0.0,
                    reason: format!("the patch does not apply: {}", ending(&log)),
                    log,
                });
            }
            left_out = runner.restore(stage).await?;
        }
        let mut grade = self.run_tests(stage).await?;
        if !left_out.is_empty() {
            grade.reason += &format!("; graded without its changes to {}", first_of(&left_out));
        }
        Ok(grade)
    }

    async fn run_tests(&self, stage: &Stage) -> Result<Grade> {
        let ran = stage.run("bash /tests/eval.sh", TEST_TIMEOUT).await?;
        let log = ran.text();
        let faults = match TestLog::parse(&log) {
            _ if ran.exit == Exit::TimedOut => return Ok(Grade::timed_out(TEST_TIMEOUT, log)),
            Err(reason) => format!("{reason}: {}", ending(&log)),
            Ok(results) => self.faults(&results),
        };
        if !faults.is_empty() {
            return Ok(Grade { reward: 0.0, reason: faults, log });
        }
        let reason = format!(
            "resolved: {} FAIL_TO_PASS and {} PASS_TO_PASS",
            self.fail_to_pass.len(),
            self.pass_to_pass.len()
        );
        Ok(Grade { reward: 1.0, reason, log })
    }

    /// The instance's own script or the usual one, made to print the status of its test command.
    fn script(&self) -> String {
        let command = given(&self.test_cmd).unwrap_or("python3 -m pytest -rA").trim();
        let usual = || format!("{INSTALL_TESTS}\necho '{START}'\n{command} \"$@\"\necho '{END}'");
        let script = given(&self.eval_script).map_or_else(usual, String::from);
        let with_status = |line: &str| match line.contains(END) {
            true => format!("echo \"{STATUS}$?\"\n{line}"),
            false => line.to_owned(),
        };
        // A patch inside the script may need its CRs, but a script that was saved with them would not run.
        let is_crlf = script.split('\n').next().is_some_and(|line| line.ends_with('\r'));
        let script = if is_crlf { script.replace("\r\n", "\n") } else { script };
        script.split_inclusive('\n').map(with_status).collect()
    }

    /// Empty if the instance is resolved. A skipped test is no fix, and no regression either.
    fn faults(&self, results: &TestLog) -> String {
        let lists = [
            ("FAIL_TO_PASS", &self.fail_to_pass, Outcome::Passed),
            ("PASS_TO_PASS", &self.pass_to_pass, Outcome::Skipped),
        ];
        let faults = lists.into_iter().filter_map(|(label, tests, worst)| {
            let failed: Vec<_> = tests.iter().filter(|test| results.outcome(test) > worst).collect();
            let text =
                format!("{} of {} {label} did not pass: {}", failed.len(), tests.len(), first_of(&failed));
            (!failed.is_empty()).then_some(text)
        });
        faults.collect::<Vec<_>>().join("; ")
    }
}

fn first_of(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<_> = names.iter().take(NAMES_SHOWN).map(|name| clip(name.as_ref(), 200)).collect();
    shown.join(", ") + if names.len() > NAMES_SHOWN { ", …" } else { "" }
}

/// A table has a blank where a row has no value.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}

/// A list, or a string that holds one in JSON.
fn test_names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(json) => serde_json::from_str(&json),
        list => serde_json::from_value(list),
    }
    .map_err(de::Error::custom)
}

fn commit_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let id = String::deserialize(deserializer)?.trim().to_ascii_lowercase();
    let is_whole = id.len() == 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_whole { Ok(id) } else { Err(de::Error::custom("expected a commit's 40 hexadecimal digits")) }
}
