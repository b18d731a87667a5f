use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::Agent;
use strands_evals::{AgentTask, Case, Experiment, Models, Report, Runner, Task, TaskOutput, task_fn};
use strands_testkit::{ScriptedModel, SeenRequest, Step};

pub(crate) fn experiment(json: Value) -> Experiment {
    Experiment::from_json(json).expect("a valid experiment")
}

/// A task whose whole output is the case's input.
pub(crate) fn parrot() -> impl Task {
    task_fn(|case: Case| async move {
        Ok(serde_json::from_value(case.input.clone()).unwrap_or_else(|_| TaskOutput::new(case.input)))
    })
}

/// A model that gives the typed answer that `answer` makes of the system prompt and the material.
pub(crate) fn judge(mut answer: impl FnMut(&str, Value) -> Value + Send + 'static) -> Arc<ScriptedModel> {
    ScriptedModel::from_fn(200_000, move |request| {
        Step::call(&request.tools[0].name, answer(&request.system, material(request))).with_usage(100, 10)
    })
}

pub(crate) fn material(request: &SeenRequest) -> Value {
    serde_json::from_str(&request.messages[0].text()).expect("the material is JSON")
}

pub(crate) fn agent(model: &Arc<ScriptedModel>) -> AgentTask {
    AgentTask::new(Agent::builder(model.clone()).system_prompt("Help."))
}

pub(crate) fn runner(judge: &Arc<ScriptedModel>) -> Runner {
    Runner { models: Models::only(judge.clone()), ..Runner::default() }
}

pub(crate) async fn run(json: Value, task: &dyn Task, judge: &Arc<ScriptedModel>) -> Report {
    runner(judge).run(&experiment(json), task).await.expect("the run ends")
}

pub(crate) fn no_judge() -> Arc<ScriptedModel> {
    ScriptedModel::new([])
}

pub(crate) fn scores(report: &Report) -> Value {
    report.verdicts().map(|verdict| json!([verdict.score, verdict.passed])).collect()
}
