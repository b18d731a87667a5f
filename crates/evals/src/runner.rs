//! Runs an experiment: many cases at once, none of which can stop the others.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, try_join_all};
use futures_util::{FutureExt, StreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strands_core::{Event, Model, Run, Spend, lock};
use strands_http::sha256_hex;

use crate::case::Ids;
use crate::scope::Scope;
use crate::{
    AnyEvaluator, Case, CaseResult, Context, Diagnoser, Error, Experiment, Models, Report, Result, Store,
    Task, TaskOutput, Verdict, workspace,
};

/// How to run experiments.
#[derive(Clone)]
pub struct Runner {
    /// How many cases run at once. The default is 10.
    pub workers: usize,
    /// How often each case runs. The default is 1.
    pub repeats: usize,
    /// How long a task or an evaluator may take over one case.
    pub timeout: Option<Duration>,
    /// The models for judges and simulators.
    pub models: Models,
    /// Has a model look into the runs that failed.
    pub diagnoser: Option<Diagnoser>,
    /// Keeps each answer and verdict as soon as it is there, and supplies those of earlier runs.
    pub store: Option<Arc<Store>>,
    /// Hears of each case as it ends.
    pub on_progress: Option<Arc<Watcher>>,
}

type Watcher = dyn Fn(Progress<'_>) + Send + Sync;

/// How far a run has come.
#[derive(Debug, Clone, Copy)]
pub struct Progress<'a> {
    /// The case that has just ended.
    pub result: &'a CaseResult,
    /// How many have, with this one.
    pub done: usize,
    /// How many there are, with their repeats.
    pub total: usize,
}

/// One run of one case.
struct Job<'a> {
    id: String,
    case: &'a Case,
    evaluators: Vec<&'a AnyEvaluator>,
    cx: Context,
    /// Names its answer in the store.
    key: Option<String>,
}

/// Work that may have cost something.
#[derive(Serialize, Deserialize)]
struct Paid<T> {
    value: T,
    spend: Spend,
    seconds: f64,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(skip)]
    reused: bool,
}

impl Job<'_> {
    fn scope(&self, is_judge: bool) -> Scope {
        Scope { case: self.id.clone(), repeat: self.cx.repeat, is_judge }
    }
}

impl Default for Runner {
    fn default() -> Self {
        Self {
            workers: 10,
            repeats: 1,
            timeout: None,
            models: Models::default(),
            diagnoser: None,
            store: None,
            on_progress: None,
        }
    }
}

impl Runner {
    /// Fails if the experiment, the task or a judge's model is unusable from the start, or if the store cannot be
    /// written. Dropping the future abandons the cases that are running.
    pub async fn run(&self, experiment: &Experiment, task: &dyn Task) -> Result<Report> {
        experiment.check()?;
        let experiment = experiment.expanded()?;
        let jobs = self.plan(&experiment, task.fingerprint().await?)?;
        let total = jobs.len();
        let work = (0..total).map(|index| {
            let job = &jobs[index];
            // Not started until it is polled, so that waiting cases take no room.
            async move { Box::pin(self.work(job, task)).await.map(|result| (index, result)) }.boxed()
        });
        let mut running = stream::iter(work.collect::<Vec<_>>()).buffer_unordered(self.workers.max(1));
        let mut results = Vec::with_capacity(total);
        while let Some((index, result)) = running.next().await.transpose()? {
            let progress = Progress { result: &result, done: results.len() + 1, total };
            self.on_progress.iter().for_each(|watch| watch(progress));
            results.push((index, result));
        }
        results.sort_unstable_by_key(|(index, _)| *index);
        Ok(Report { results: results.into_iter().map(|(_, result)| result).collect() })
    }

    /// The models that the judges, simulators and diagnosis of a run would ask, each once.
    pub fn models_for(&self, experiment: &Experiment) -> Result<Vec<Arc<dyn Model>>> {
        let (asked, models) = (Arc::new(Mutex::new(BTreeMap::new())), self.models.clone());
        let noted = asked.clone();
        let models = Models::new(move |name| {
            models.get(name).inspect(|model| _ = lock(&noted).insert(model.id().to_owned(), model.clone()))
        });
        Self { models, repeats: 1, ..self.clone() }.plan(&*experiment.expanded()?, None)?;
        Ok(std::mem::take(&mut *lock(&asked)).into_values().collect())
    }

    fn plan<'a>(&self, experiment: &'a Experiment, fingerprint: Option<String>) -> Result<Vec<Job<'a>>> {
        let fingerprint = fingerprint.filter(|_| self.store.is_some()).map(sha256_hex);
        let directories = experiment.cases.iter().filter_map(|case| case.workspace.as_ref());
        let digests = workspace::digests(directories.filter(|_| fingerprint.is_some()))?;
        let (mut jobs, mut ids, mut keys) = (Vec::new(), Ids::default(), Ids::default());
        self.diagnoser.map(|_| self.models.get(None)).transpose()?;
        for (index, case) in experiment.cases.iter().enumerate() {
            let id = ids.next(case, index);
            let simulators = case.simulator_models().map(|name| Ok(self.models.get(name)?.id().to_owned()));
            let simulators = simulators.collect::<Result<Vec<_>>>()?;
            let evaluators: Vec<_> = experiment.evaluators_of(case).collect();
            for evaluator in &evaluators {
                evaluator.model(&self.models).map_err(|error| error.within(evaluator.name()))?;
            }
            let expected = case.expected_environment_state.iter().flatten().map(|state| state.name.clone());
            let mut states = Vec::new();
            for name in expected.chain(evaluators.iter().filter_map(|evaluator| evaluator.state())) {
                if !states.contains(&name) {
                    states.push(name);
                }
            }
            let (models, directory) = (self.models.clone(), experiment.directory.clone());
            let cx = Context { models, states, directory, ..Context::default() };
            let digest = fingerprint.as_ref().map(|fingerprint| {
                let files = case.workspace.as_ref().map(|directory| &digests[directory]);
                // An image that cannot be read is an error of the run, and nothing is stored.
                let images = crate::dialogue::input::images(&case.input, &cx.directory).ok();
                sha256_hex(
                    json!([fingerprint, case.stimulus(), files, images, cx.states, simulators]).to_string(),
                )
            });
            // Cases that ask the same are separate samples all the same.
            let digest = digest.map(|digest| keys.distinct(digest));
            jobs.extend((0..self.repeats.max(1)).map(|repeat| Job {
                id: id.clone(),
                case,
                evaluators: evaluators.clone(),
                cx: Context { repeat, ..cx.clone() },
                key: digest.as_ref().map(|digest| format!("{digest}.{repeat}")),
            }));
        }
        Ok(jobs)
    }

    async fn work(&self, job: &Job<'_>, task: &dyn Task) -> Result<CaseResult> {
        let run = |cx| async move { task.run(job.case, &cx).await }.boxed();
        let Paid { value, spend, seconds, warnings, reused } =
            self.pay(job.key.clone(), job, job.scope(false), run, |output| task.is_reusable(output)).await?;
        let mut result = CaseResult {
            id: job.id.clone(),
            repeat: job.cx.repeat,
            case: job.case.clone(),
            spend,
            seconds,
            warnings,
            reused,
            ..CaseResult::default()
        };
        match value {
            Ok(output) => result.output = output,
            Err(error) => {
                let reason = format!("An error occurred: {error}");
                result.verdicts =
                    job.evaluators.iter().map(|it| Verdict::failed(it, reason.clone())).collect();
                result.error = Some(error.message);
                return Ok(result);
            }
        }
        let verdicts = job.evaluators.iter().map(|evaluator| self.judge(job, evaluator, &result.output));
        for (verdict, spend) in try_join_all(verdicts).await? {
            result.verdicts.push(verdict);
            result.judge_spend += spend;
        }
        if let Some(diagnoser) = self.diagnoser.filter(|diagnoser| diagnoser.always || !result.passed()) {
            let key = self.key_of(
                job,
                &result.output,
                json!([diagnoser, self.models.get(None)?.id(), result.verdicts]),
            );
            let diagnosed = &result;
            let diagnose = |cx| async move { diagnoser.diagnose(diagnosed, &cx).await }.boxed();
            let Paid { value, spend, .. } = self.pay(key, job, job.scope(true), diagnose, |_| true).await?;
            result.judge_spend += spend;
            match value {
                Ok(diagnosis) => result.diagnosis = Some(diagnosis),
                Err(error) => result.warnings.push(format!("cannot diagnose {}: {error}", job.id)),
            }
        }
        Ok(result)
    }

    async fn judge(
        &self,
        job: &Job<'_>,
        evaluator: &AnyEvaluator,
        output: &TaskOutput,
    ) -> Result<(Verdict, Spend)> {
        let key = evaluator
            .model(&self.models)?
            .and_then(|model| self.key_of(job, output, json!([evaluator, model])));
        let evaluate = |cx| async move { evaluator.evaluate(job.case, output, &cx).await }.boxed();
        let Paid { value, spend, .. } = self.pay(key, job, job.scope(true), evaluate, |_| true).await?;
        let verdict = match value {
            Ok(scores) => Verdict::new(evaluator, scores),
            Err(error) => Verdict::failed(evaluator, format!("Evaluator error: {error}")),
        };
        Ok((verdict, spend))
    }

    /// Names in the store what `judge` makes of an answer.
    fn key_of(&self, job: &Job<'_>, output: &TaskOutput, judge: Value) -> Option<String> {
        self.store.as_ref()?;
        let case = Case { session_id: None, workspace: None, evaluators: Vec::new(), ..job.case.clone() };
        let program = env!("CARGO_PKG_VERSION");
        Some(sha256_hex(json!([program, judge, case, output, job.key, job.cx.repeat]).to_string()))
    }

    /// Does `work`, unless the store has its result. Only a failure of the store is an error here.
    async fn pay<'a, T: Serialize + DeserializeOwned>(
        &self,
        key: Option<String>,
        job: &Job<'_>,
        scope: Scope,
        work: impl FnOnce(Context) -> BoxFuture<'a, Result<T>>,
        is_reusable: impl Fn(&T) -> bool,
    ) -> Result<Paid<Result<T>>> {
        let place = self.store.as_ref().zip(key);
        if let Some(Paid { value, spend, seconds, warnings, .. }) =
            place.as_ref().and_then(|(store, key)| store.get(key))
            && is_reusable(&value)
        {
            return Ok(Paid { value: Ok(value), spend, seconds, warnings, reused: true });
        }
        let (heard, started) = (Arc::<Mutex<(Spend, Vec<String>)>>::default(), Instant::now());
        let listener = heard.clone();
        let run = Run::new(move |event| match event {
            Event::Spent(spend) => lock(&listener).0 += spend,
            Event::Warning { text } => lock(&listener).1.push(text),
            _ => {}
        });
        let cx = Context { run, models: self.models.within(scope.clone()), ..job.cx.clone() };
        let work = AssertUnwindSafe(scope.around(work(cx))).catch_unwind();
        let limit = self.timeout.unwrap_or(Duration::MAX);
        let value = match tokio::time::timeout(limit, work).await {
            Ok(Ok(value)) => value,
            Ok(Err(_)) => Err(Error::new("it panicked")),
            Err(_) => Err(Error::new(format!("it took longer than {} s", limit.as_secs_f64()))),
        };
        let (spend, warnings) = std::mem::take(&mut *lock(&heard));
        let seconds = started.elapsed().as_millis() as f64 / 1e3;
        if let (Ok(value), Some((store, key))) = (&value, place) {
            store.put(&key, &Paid { value, spend, seconds, warnings: warnings.clone(), reused: false })?;
        }
        Ok(Paid { value, spend, seconds, warnings, reused: false })
    }
}
