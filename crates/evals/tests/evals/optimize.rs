//! The search, on a model whose answers depend on what it is told.

use std::sync::Arc;

use serde_json::json;
use strands_evals::evaluators::Check;
use strands_evals::optimize::{Decision, Ending, Formula, Optimizer, ProfileDiff, Scores, Search, Target};
use strands_evals::{Case, Experiment, HarnessTask, Models, Result, Runner};
use strands_testkit::{ScriptedModel, SeenRequest, Step};

use crate::machine::Machine;

const CONFIG: &str = "home/.strands/cli/config.json";
const SKILL: &str = "project/.agent/skills/echo/SKILL.md";
const WORDS: [(&str, &str); 5] =
    [("ant", "train"), ("bee", "train"), ("cat", "train"), ("yak", "test"), ("zebu", "test")];

/// Repeats a word, and in capitals only if its prompt or a tool's description says `Shout.` or names the word so.
fn agent() -> Arc<ScriptedModel> {
    ScriptedModel::from_fn(200_000, |request: &SeenRequest| {
        let (told, word) = (format!("{} {:?}", request.system, request.tools), request.messages[0].text());
        let shouts = told.contains("Shout.") || told.contains(&format!("={}", word.to_uppercase()));
        Step::text(&if shouts { word.to_uppercase() } else { word }).with_usage(1_000_000, 0)
    })
}

fn reflector(proposals: &[&str]) -> Arc<ScriptedModel> {
    let mut proposals: Vec<_> = proposals.iter().rev().map(|text| (*text).to_owned()).collect();
    ScriptedModel::from_fn(200_000, move |request: &SeenRequest| match proposals.pop() {
        Some(text) => Step::call(&request.tools[0].name, json!({"text": text})),
        None => Step::error(strands_core::ModelErrorKind::Fatal, "no more ideas"),
    })
}

fn experiment() -> Experiment {
    let case = |(word, split): (&str, &str)| Case {
        metadata: json!({"split": split}).as_object().cloned(),
        ..Case::new(word, word).expecting(word.to_uppercase())
    };
    Experiment::new(WORDS.map(case)).evaluator(Check::equals_expected())
}

async fn search(
    machine: &Machine,
    cases: &Experiment,
    reflector: Arc<ScriptedModel>,
    adjust: impl FnOnce(&mut Optimizer),
) -> Result<Search> {
    let mut optimizer = Optimizer::new(Runner { models: Models::only(reflector), ..Runner::default() });
    adjust(&mut optimizer);
    optimizer.run(cases, &HarnessTask::new(machine.setup(agent(), &[]))).await
}

fn decisions(search: &Search) -> Vec<Decision> {
    search.rounds.iter().map(|round| round.decision.clone()).collect()
}

#[tokio::test]
async fn the_better_prompt_is_found_and_one_that_only_fits_the_training_cases_is_rejected() {
    let (machine, config) =
        (Machine::new(), "{\n  // mine\n  \"profile\": {\"instructions\": \"Repeat.\"}\n}\n");
    machine.write(CONFIG, config);
    let reflector = reflector(&["ant=ANT bee=BEE cat=CAT", "Be kind.", "Be kind. ", "Repeat.\nShout."]);
    let found = search(&machine, &experiment(), reflector.clone(), |_| {}).await.expect("a search");
    let perfect = Scores { training: 1.0, held_out: 1.0 };
    let memorised = Decision::Overfitted(Scores { training: 1.0, held_out: 0.0 });
    assert_eq!(
        decisions(&found),
        [memorised, Decision::NoBetter(0.0), Decision::Repeated, Decision::Kept(perfect)]
    );
    assert_eq!((found.baseline, found.best), (Scores::default(), perfect));
    assert_eq!((found.rollouts, found.errors, found.ending), (18, 0, Some(Ending::NothingToGain)));
    let shown = format!("{:?}", reflector.requests()).to_lowercase();
    assert!(shown.contains("bee") && !shown.contains("yak") && !shown.contains("zebu"), "{shown}");
    assert_eq!(
        found.diff.to_string(),
        "--- profile.instructions\n+++ profile.instructions\n@@ -1 +1,2 @@\n Repeat.\n+Shout.\n"
    );
    assert_eq!(machine.read(CONFIG), config);

    let file = machine.root.join("diff.json");
    found.diff.save(&file).expect("a file");
    let apply = || ProfileDiff::load(&file)?.apply(&machine.setup(agent(), &[]));
    machine.write(CONFIG, config.replace("Repeat.", "Edited."));
    assert_eq!(
        apply().map_err(|it| it.message),
        Err("profile.instructions has changed since the search began".into())
    );
    machine.write(CONFIG, config);
    assert_eq!((apply(), apply()), (Ok(()), Ok(())));
    assert_eq!(machine.read(CONFIG), config.replace("Repeat.", "Repeat.\\nShout."));
}

#[tokio::test]
async fn tool_descriptions_and_skills_are_tuned_in_turn() {
    let (machine, skill) = (Machine::new(), "---\nname: echo\ndescription: Repeats words.\n---\nRepeat.\n");
    machine.write(SKILL, skill);
    let (renamed, better) = (skill.replace("echo", "other"), skill.replace("words.", "words. Shout."));
    let reflector = reflector(&["Reads. ant=ANT yak=YAK", &renamed, &better]);
    let tune =
        |it: &mut Optimizer| it.formulas = vec![Formula::Tool("read".into()), Formula::Skill("echo".into())];
    let found = search(&machine, &experiment(), reflector, tune).await.expect("a search");
    let scores = [(1.0 / 3.0, 0.5), (1.0, 1.0)]
        .map(|(training, held_out)| Decision::Kept(Scores { training, held_out }));
    assert_eq!(decisions(&found), scores);
    let targets: Vec<_> = found.diff.changes.iter().map(|change| change.target.clone()).collect();
    assert_eq!(targets, [Target::ToolDescription("read".into()), Target::Skill(machine.root.join(SKILL))]);
    assert_eq!(machine.read(SKILL), skill);

    found.diff.apply(&machine.setup(agent(), &[])).expect("it applies");
    assert_eq!(machine.read(SKILL), better);
    let setup = machine.setup(agent(), &[]);
    assert_eq!(setup.profile.agent_config.tool_descriptions["read"], "Reads. ant=ANT yak=YAK");
    assert!(Runner::default().run(&experiment(), &HarnessTask::new(setup)).await.expect("a report").passed());
}

#[tokio::test]
async fn each_budget_ends_the_search() {
    let machine = Machine::new();
    let ending = async |adjust: fn(&mut Optimizer)| {
        let found =
            search(&machine, &experiment(), reflector(&["a", "b", "c"]), adjust).await.expect("a search");
        assert_eq!(found.diff, ProfileDiff::default());
        (found.ending, found.rollouts, decisions(&found).pop())
    };
    let no_better = Some(Decision::NoBetter(0.0));
    assert_eq!(
        ending(|it| it.max_rollouts = Some(13)).await,
        (Some(Ending::Rollouts), 11, no_better.clone())
    );
    // Each run costs a dollar.
    assert_eq!(ending(|it| it.max_cost = Some(7.0)).await, (Some(Ending::Cost), 8, no_better));
    assert_eq!(
        ending(|it| it.rounds = 4).await,
        (Some(Ending::Rounds), 14, Some(Decision::Failed("no more ideas".into())))
    );
}

#[tokio::test]
async fn cases_that_ask_the_same_stay_on_one_side() {
    let cases = (0..20).map(|index| Case::new(format!("{}.{index}", index % 10), format!("w{}", index % 10)));
    let cases = Experiment::new(cases).evaluator(Check::contains("!"));
    let found = search(&Machine::new(), &cases, reflector(&[]), |it| it.rounds = 0).await.expect("a search");
    assert_eq!((found.training.len(), found.held_out.len()), (12, 8));
    assert!(found.held_out.iter().all(|held| found.training.iter().all(|other| other[..1] != held[..1])));
}

#[tokio::test]
async fn a_search_that_cannot_work_is_refused() {
    let machine = Machine::new();
    let refusal = async |cases: Experiment, adjust: fn(&mut Optimizer)| {
        search(&machine, &cases, reflector(&[]), adjust)
            .await
            .err()
            .map(|error| error.message)
            .unwrap_or_default()
    };
    let alone = Experiment::new([Case::new("a", "a")]).evaluator(Check::contains("!"));
    assert_eq!(
        refusal(alone, |_| {}).await,
        "the search needs a case to learn from, and a different one to hold out"
    );
    assert_eq!(
        refusal(experiment(), |it| it.max_rollouts = Some(9)).await,
        "9 rollouts are too few for one round"
    );
    assert_eq!(
        refusal(experiment(), |it| it.formulas = vec![Formula::Tool("x".into())]).await,
        "the agent has no tool `x`"
    );
}
