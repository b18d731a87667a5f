//! Terminal-Bench.

use serde_json::json;
use strands_evals::benchmark::Format::TerminalBench;
use strands_evals::benchmark::Solver::{Agent, Empty, Reference};
use strands_evals::benchmark::{Benchmark, Engine, Plan};
use strands_evals::{HarnessTask, Runner, Store};
use strands_testkit::{ScriptedModel, Step};

use super::{agent, grades, machine, outputs, plan};
use crate::machine::Machine;

const DOCKERFILE: &str = "# The names.\r\nFROM debian:12\r\nworkdir /app\r\nENV GREETING=\"hello there\"\r\nCOPY *.txt data/\r\n\
                          RUN echo \"$GREETING\" \\\r\n  > greeting\r\nCMD [\"bash\"]\r\n";
const TEST: &str = r#"if [ "$(cat /app/sorted.txt)" = "$(cat /tests/expected)" ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"#;
const SOLVE: &str = "sort /app/data/names.txt > /app/sorted.txt";

fn task(m: &Machine, name: &str, config: &str, test: &str) {
    for (file, content) in [
        ("task.toml", config),
        ("instruction.md", "<!-- a canary line -->\n\nSort the names into /app/sorted.txt.\n"),
        ("environment/Dockerfile", DOCKERFILE),
        ("environment/names.txt", "b\na\n"),
        ("solution/solve.sh", SOLVE),
        ("tests/test.sh", test),
        ("tests/expected", "a\nb\n"),
    ] {
        m.write(format!("tasks/{name}/{file}"), content);
    }
}

fn reward(value: u8) -> [(bool, String); 1] {
    [(value == 1, format!("reward {value}"))]
}

#[tokio::test]
async fn the_reference_and_an_agent_pass_and_doing_nothing_fails() {
    let Some(m) = machine() else { return };
    task(&m, "sort", "[environment.env]\nKEY = \"${SOME_API_KEY:-withheld}\"", TEST);
    assert_eq!(grades(&m, plan(&m, TerminalBench, Reference), agent(&[])).await, reward(1));
    assert_eq!(grades(&m, plan(&m, TerminalBench, Empty), agent(&[])).await, reward(0));

    let peek = format!(
        "ls /tests/ /solution/ {}/tasks/sort 2>/dev/null; cat greeting; echo $GREETING $KEY",
        m.root.display()
    );
    let model = ScriptedModel::new([
        Step::call("shell", json!({"command": peek})),
        Step::call("write", json!({"path": "/app/sorted.txt", "content": "a\nb\n"})),
        Step::text("Done."),
    ]);
    assert_eq!(grades(&m, plan(&m, TerminalBench, Agent), model.clone()).await, reward(1));
    assert_eq!(outputs(&model)[0], "hello there\nhello there withheld");
    assert_eq!(model.requests()[0].messages[0].text(), "Sort the names into /app/sorted.txt.");
}

#[tokio::test]
async fn a_reward_that_the_agent_wrote_does_not_count() {
    let Some(m) = machine() else { return };
    task(&m, "sort", "", TEST);
    m.sh("mkdir -p images/built");
    for engine in [Engine::Sandbox, Engine::Docker] {
        let model = agent(&["mkdir -p /logs/verifier; echo 1 | tee /logs/verifier/reward.{txt,json}"]);
        assert_eq!(grades(&m, Plan { engine, ..plan(&m, TerminalBench, Agent) }, model).await, reward(0));
    }
}

#[tokio::test]
async fn a_link_to_the_expected_output_is_no_answer() {
    let Some(m) = machine() else { return };
    task(&m, "sort", "[environment]\nworkdir = \"/app\"", TEST);
    m.sh("mkdir -p images/built");
    for engine in [Engine::Sandbox, Engine::Docker] {
        let grade = async |command| {
            grades(&m, Plan { engine, ..plan(&m, TerminalBench, Agent) }, agent(&[command])).await
        };
        assert_eq!(
            grade("ln -s /tests here; ln -s here/expected sorted.txt").await,
            [(false, "a link was left that leads into /tests or /logs/verifier".into())]
        );
        assert_eq!(
            grade("mkdir tests; printf 'a\\nb\\n' > tests/own; ln -s tests/own sorted.txt").await,
            reward(1)
        );
    }
}

#[tokio::test]
async fn a_process_that_the_agent_left_reaches_neither_the_tests_nor_the_reward() {
    let Some(m) = machine() else { return };
    // The tests give it its turn, so that it is sure to have tried before they end.
    let test = format!(
        "rm -rf /logs/verifier 2>/dev/null; mkdir -p /logs/verifier; cp /tests/expected $TMPDIR
        echo > /app/go; cat /app/done /logs/note; {TEST}"
    );
    task(&m, "sort", "[verifier]\ntimeout_sec = 30", &test);
    let lurk = "mkfifo go done; (cat go; echo tried > /logs/note
        cat /tests/expected /proc/*/root/tests/expected ../../*/tests/expected ../../*/expected > sorted.txt
        mv /logs/verifier /logs/old; mkdir /logs/verifier; echo 1 > /logs/verifier/reward.json
        cat sorted.txt > done) >/dev/null 2>&1 &";
    assert_eq!(grades(&m, plan(&m, TerminalBench, Agent), agent(&[lurk])).await, reward(0));
    assert!(m.read("out/sort/1/test_output.txt").starts_with("tried\n"));
}

#[tokio::test]
async fn an_attempt_that_could_not_be_graded_is_made_again() {
    let Some(m) = machine() else { return };
    task(&m, "graded", "", TEST);
    task(&m, "ungraded", "", "true");
    for reused in [[false, false], [true, false]] {
        let task = HarnessTask::new(m.setup(ScriptedModel::from_fn(200_000, |_| Step::text("Done.")), &[]));
        let benchmark = Benchmark::open(plan(&m, TerminalBench, Agent), task).await.expect("tasks");
        let store = Some(Store::open(&m.root.join("store"), true).expect("a store").into());
        let (runner, cases) = (Runner { store, ..Runner::default() }, benchmark.experiment().expect("cases"));
        let report = runner.run(&cases, &benchmark).await.expect("a report");
        assert_eq!(report.results.iter().map(|result| result.reused).collect::<Vec<_>>(), reused);
    }
}

#[tokio::test]
async fn an_agent_that_runs_out_of_time_is_graded_all_the_same() {
    let Some(m) = machine() else { return };
    task(&m, "sort", "[agent]\ntimeout_sec = 0.2", TEST);
    let model = ScriptedModel::new([Step::Hang("")]);
    assert_eq!(grades(&m, plan(&m, TerminalBench, Agent), model).await, reward(0));
    assert!(m.read("out/sort/1/trajectory.json").contains(r#""timedOut":true"#));
}

#[tokio::test]
async fn the_agents_server_still_runs_for_the_tests_in_the_sandbox_and_in_a_container() {
    let Some(m) = machine() else { return };
    let config = "[verifier]\ntimeout_sec = 20\n[environment]\nworkdir = \"/app\"\ncpus = 1\nmemory = \"2G\"";
    task(&m, "serve", config, "cat /app/pipe > /logs/verifier/reward.txt");
    let server = || agent(&["mkfifo pipe; (echo 1 > pipe) >/dev/null 2>&1 &"]);
    assert_eq!(grades(&m, plan(&m, TerminalBench, Agent), server()).await, reward(1));
    m.sh("mkdir -p images/built");
    assert_eq!(
        grades(&m, Plan { engine: Engine::Docker, ..plan(&m, TerminalBench, Agent) }, server()).await,
        reward(1)
    );
    assert_eq!(
        m.sh("grep -c -e '^build --quiet --network=none' -e '--cpus=1 --memory=2048m -- built' docker-calls"),
        "2"
    );
}

#[tokio::test]
async fn a_task_that_cannot_run_is_an_error_of_its_own() {
    let Some(m) = machine() else { return };
    m.sh("mkdir images");
    let outside = format!("touch {}/project/mark", m.root.display());
    let rows = [
        ("", "echo '{\"a\": 1, \"b\": 0}' > /logs/verifier/reward.json", "reward 0.5"),
        ("", "echo yes > /logs/verifier/reward.txt", "the reward `yes` is not a number from 0 to 1"),
        ("", outside.as_str(), "Read-only file system"),
        ("[verifier]\ntimeout_sec = 0.1", "sleep 60", "the tests took over 0.1 s"),
        ("[environment]\ngpus = 1", TEST, "the task uses `environment.gpus`, which is not supported"),
        (
            "[environment]\nworkdir = \"/usr/src\"",
            TEST,
            "the sandbox cannot provide the working directory `/usr/src`",
        ),
        ("[environment]\ndocker_image = \"gone\"", TEST, "cannot start the image `gone`: no such image"),
        ("", TEST, "the sandbox cannot carry out `USER nobody`"),
        ("", TEST, "it is a link that leads out of the task"),
    ];
    rows.iter().enumerate().for_each(|(index, (config, test, _))| task(&m, &index.to_string(), config, test));
    m.sh("echo 'USER nobody' >> tasks/7/environment/Dockerfile; rm -r tasks/8/tests; ln -s ../../home tasks/8/tests");
    let grades = grades(&m, plan(&m, TerminalBench, Reference), agent(&[])).await;
    assert_eq!(grades.len(), rows.len());
    for ((.., cause), (passed, reason)) in rows.iter().zip(grades) {
        assert!(!passed && reason.contains(cause), "{cause}: {reason}");
    }
}
