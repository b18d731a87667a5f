//! Recording model traffic, and replaying it on another machine.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::{Block, Model, Output, async_trait};
use strands_evals::evaluators::Check;
use strands_evals::recording::Recording;
use strands_evals::{
    Case, Context, Evaluator, Experiment, HarnessTask, Report, Result, Runner, Score, TaskOutput,
};
use strands_harness::Setup;
use strands_testkit::{ScriptedModel, SeenRequest, Step};

use crate::machine::Machine;

/// Asks a model for a score, and quotes the agent's tool calls to it.
struct Judge;

#[async_trait]
impl Evaluator for Judge {
    fn kind(&self) -> &str {
        "Judge"
    }

    async fn evaluate(&self, _: &Case, output: &TaskOutput, cx: &Context) -> Result<Vec<Score>> {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        struct Verdict {
            score: f64,
        }
        let calls: Vec<_> =
            output.trajectory.iter().filter_map(|it| it.session()).flat_map(|it| it.calls()).collect();
        let Verdict { score } =
            cx.ask(None, "judge", vec![Block::Text(json!(calls).to_string())], Output::new()).await?;
        Ok(vec![Score::new(score, true, "judged")])
    }
}

/// Never answers alike. It reads `note` by its absolute path, and has a subagent say a word.
fn restless_model() -> Arc<ScriptedModel> {
    let mut count = 0;
    ScriptedModel::from_fn(200_000, move |request: &SeenRequest| {
        count += 1;
        let first = json!(request.messages[0]).to_string();
        let workspace = first.split("Working directory: ").nth(1).and_then(|rest| rest.split('\\').next());
        match request.messages.len() {
            _ if request.system == "judge" => {
                Step::call(&request.tools[0].name, json!({"score": 1.0 / f64::from(count)}))
            }
            _ if request.system.contains("Another agent gave you") => Step::text(&format!("word {count}")),
            1 => Step::calls([
                ("read", json!({"path": format!("{}/note", workspace.unwrap_or_default())})),
                ("subagent", json!({"task": "Say a word."})),
            ]),
            _ => {
                let results: Vec<_> =
                    request.messages[2].tool_results().map(|result| result.text()).collect();
                Step::text(&format!("{count}: {results:?}"))
            }
        }
        .with_usage(10, 5)
    })
}

fn experiment(notes: &[&str]) -> Experiment {
    let case = |(index, note): (usize, &&str)| Case {
        files: [("note".into(), (*note).into())].into(),
        ..Case::new(format!("case {index}"), "Read the note.")
    };
    Experiment::new(notes.iter().enumerate().map(case)).evaluator(Check::contains("word")).evaluator(Judge)
}

async fn run(setup: Setup, experiment: &Experiment, workers: usize, repeats: usize) -> Report {
    let task = HarnessTask::new(setup);
    let runner = Runner { workers, repeats, models: task.models(None), ..Runner::default() };
    runner.run(experiment, &task).await.expect("a report")
}

fn recording(machine: &Machine, file: &Path, model: Arc<dyn Model>) -> (Setup, Arc<Recording>) {
    let mut setup = machine.setup(model, &[]);
    let recording = Recording::record(file, &mut setup).expect("a recording");
    (setup, recording)
}

/// Its model fails whenever it is asked.
fn replaying(machine: &Machine, file: &Path) -> Setup {
    let mut setup = machine.setup(ScriptedModel::new([]), &[("TZ", "Pacific/Kiritimati")]);
    Recording::replay(file, &mut setup).expect("a recording");
    setup
}

fn outcomes(report: &Report) -> Vec<Value> {
    report
        .results
        .iter()
        .map(|it| json!([it.id, it.repeat, it.output.output, it.error, it.verdicts, it.spend]))
        .collect()
}

#[tokio::test]
async fn parallel_cases_repeats_subagents_and_judges_replay_on_another_machine() {
    let (here, there) = (Machine::new(), Machine::new());
    let (file, cases) = (here.root.join("tape.jsonl"), experiment(&["one", "one", "two"]));
    let recorded = run(recording(&here, &file, restless_model()).0, &cases, 9, 3).await;
    assert!(recorded.passed(), "{:#?}", outcomes(&recorded));
    assert!(recorded.results[8].output.output.to_string().contains("two"));
    assert!(!here.read(&file).contains(&*here.root.to_string_lossy()));
    assert_eq!(outcomes(&run(replaying(&there, &file), &cases, 1, 3).await), outcomes(&recorded));
}

#[tokio::test]
async fn a_clock_in_a_tools_result_may_differ() {
    let machine = Machine::new();
    let file = machine.root.join("tape.jsonl");
    let cases = experiment(&["Mon Jan  4 16:49:13: 3 passed in 0.02s"]);
    let recorded = run(recording(&machine, &file, restless_model()).0, &cases, 1, 1).await;
    let cases = experiment(&["Tue Feb 16 09:01:00: 3 passed in 11.50s"]);
    assert_eq!(outcomes(&run(replaying(&machine, &file), &cases, 1, 1).await), outcomes(&recorded));
}

#[tokio::test]
async fn what_was_not_recorded_is_an_error_of_its_case_and_can_be_added() {
    let machine = Machine::new();
    let file = machine.root.join("tape.jsonl");
    run(recording(&machine, &file, restless_model()).0, &experiment(&["one", "two"]), 2, 1).await;
    let reasons = |report: Report| -> Vec<_> {
        let reason =
            |error: String| error.split_once("scripted/model: ").map(|(_, reason)| reason.to_owned());
        report.results.into_iter().map(|result| result.error.and_then(reason).unwrap_or_default()).collect()
    };
    let cases = experiment(&["one", "changed", "new"]);
    assert_eq!(
        reasons(run(replaying(&machine, &file), &cases, 3, 1).await),
        ["", "message 3, a prompt or what a tool returned, differs", "this case was not recorded"]
    );
    let (mut setup, one) = (replaying(&machine, &file), experiment(&["one"]));
    setup.profile.instructions = "Be brief.".into();
    assert_eq!(
        reasons(run(setup, &one, 1, 2).await),
        ["the system prompt differs", "repeat 2 of this case was not recorded"]
    );

    // As a crash would leave it.
    machine.write(&file, machine.read(&file) + r#"{"exchange":{"req"#);
    let (setup, tape) = recording(&machine, &file, restless_model());
    let recorded = run(setup, &cases, 3, 1).await;
    assert_eq!((tape.replayed(), tape.recorded()), (6, 6));
    assert_eq!(outcomes(&run(replaying(&machine, &file), &cases, 3, 1).await), outcomes(&recorded));
}

#[tokio::test]
async fn the_file_holds_no_secret_and_no_prompt() {
    let (machine, key) = (Machine::new(), "sk-0123456789abcdefghij");
    let file = machine.root.join("tape.jsonl");
    let model = ScriptedModel::new([Step::text(&format!("It is {key}."))]);
    let mut setup = machine.setup(model, &[("SOME_API_KEY", key)]);
    Recording::record(&file, &mut setup).expect("a recording");
    let cases = Experiment::new([Case::new("a", "A private question")]).evaluator(Check::contains("It is"));
    run(setup, &cases, 1, 1).await;
    let text = machine.read(&file);
    assert!(!text.contains(key) && !text.contains("private"), "{text}");
    let replayed = run(replaying(&machine, &file), &cases, 1, 1).await;
    assert_eq!(replayed.results[0].output.output, "It is [secret:SOME_API_KEY].");
}

#[test]
fn another_kind_of_file_is_refused_and_left_alone() {
    let machine = Machine::new();
    for (content, cause) in [
        ("cases: []", "it is not a recording"),
        (r#"{"recording":{"version":2,"model":"m"}}"#, "its version is 2, and this program reads 1"),
    ] {
        machine.write("file", content);
        let error =
            Recording::record(&machine.root.join("file"), &mut machine.setup(restless_model(), &[])).err();
        assert!(error.as_ref().is_some_and(|error| error.message.ends_with(cause)), "{error:?}");
        assert_eq!(machine.read("file"), content);
    }
}
