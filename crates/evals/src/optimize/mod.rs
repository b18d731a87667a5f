//! Searches for a better system prompt, tool descriptions and skills.
//!
//! Each round, a model reads runs of the training cases and rewrites one text. The rewrite is kept only if it
//! raises the mean score on those cases, and then on the held-out ones too. None of the user's files is changed.

mod diff;
mod formula;
mod reflect;
mod split;

use std::sync::Arc;

pub use diff::{Change, ProfileDiff};
pub use formula::{Formula, Target};
use strands_core::Spend;
use strands_harness::connect_model;

use crate::{Context, Error, Experiment, HarnessTask, Report, Result, Runner};

/// A smaller gain is only the rounding of a sum.
const MIN_GAIN: f64 = 1e-9;

/// How to search.
#[derive(Clone)]
pub struct Optimizer {
    /// Runs the cases. Its `models` serve the reflecting model too.
    pub runner: Runner,
    /// What to tune, in turn. The default is the prompt.
    pub formulas: Vec<Formula>,
    /// The reflecting model, if not the usual one.
    pub reflector: Option<String>,
    /// The share of the cases to hold out, unless they say which. The default is 0.4.
    pub held_out: f64,
    /// Decides which those are.
    pub seed: u64,
    /// The most rewrites to try. The default is 6.
    pub rounds: usize,
    /// The most runs of a case, over the whole search.
    pub max_rollouts: Option<usize>,
    /// In US dollars. Once it is reached, no further round begins.
    pub max_cost: Option<f64>,
    /// Hears of the search after the first runs, and after each round. An error ends it.
    pub on_step: Option<Arc<Watcher>>,
}

type Watcher = dyn Fn(&Search) -> Result<()> + Send + Sync;

/// A search so far.
#[derive(Debug, Clone, Default)]
pub struct Search {
    /// The names of the cases that the reflecting model learns from.
    pub training: Vec<String>,
    /// The names of the others.
    pub held_out: Vec<String>,
    /// How the agent did as it was.
    pub baseline: Scores,
    /// How it does with the changes.
    pub best: Scores,
    /// Every rewrite.
    pub rounds: Vec<Round>,
    /// The changes that were kept.
    pub diff: ProfileDiff,
    /// How many runs of a case were made.
    pub rollouts: usize,
    /// How many of them met an error, and so scored 0.
    pub errors: usize,
    /// What the agent, the judges and the reflecting model consumed.
    pub spend: Spend,
    /// Why the search ended, once it has.
    pub ending: Option<Ending>,
}

/// Mean scores.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Scores {
    /// On the training cases.
    pub training: f64,
    /// On the held-out ones.
    pub held_out: f64,
}

/// One rewrite.
#[derive(Debug, Clone, PartialEq)]
pub struct Round {
    /// What was rewritten.
    pub target: Target,
    /// The new text. Empty if the reflecting model failed.
    pub text: String,
    /// What came of it.
    pub decision: Decision,
}

/// What came of a rewrite.
#[derive(Debug, Clone, PartialEq)]
pub enum Decision {
    /// It won on both sets of cases.
    Kept(Scores),
    /// It did not win on the training cases, with this score.
    NoBetter(f64),
    /// It won on the training cases alone.
    Overfitted(Scores),
    /// It had been tried before, and was not run again.
    Repeated,
    /// The reflecting model gave none, for this reason.
    Failed(String),
}

/// Why a search ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// One set of cases has the top score, so no rewrite could win on both.
    NothingToGain,
    /// The rounds are used up.
    Rounds,
    /// Another round might not fit in the rollouts that are left.
    Rollouts,
    /// The money is used up.
    Cost,
}

impl Optimizer {
    /// With the defaults, and no limit but the rounds.
    pub fn new(runner: Runner) -> Self {
        Self {
            runner,
            formulas: vec![Formula::Prompt],
            reflector: None,
            held_out: 0.4,
            seed: 0,
            rounds: 6,
            max_rollouts: None,
            max_cost: None,
            on_step: None,
        }
    }

    /// Tunes the agent of `task`. What is wrong with the request is found before anything is spent.
    pub async fn run(&self, experiment: &Experiment, task: &HarnessTask) -> Result<Search> {
        experiment.check()?;
        let [training, held_out] = split::split(experiment, self.held_out, self.seed)?;
        let rollouts_per_round = experiment.expanded()?.cases.len() * self.runner.repeats.max(1);
        self.check(experiment, task, rollouts_per_round)?;
        let (agent, mut texts) = (task.describe().await?, Vec::new());
        for formula in &self.formulas {
            let text = formula.locate(&agent, &task.setup)?;
            if !texts.contains(&text) {
                texts.push(text);
            }
        }

        let names = |side: &Experiment| side.cases.iter().filter_map(|case| case.name.clone()).collect();
        let mut search =
            Search { training: names(&training), held_out: names(&held_out), ..Search::default() };
        let mut runs = self.roll_out(&training, task, &texts, &mut search).await?;
        if let Some(first) =
            runs.verdicts().find(|it| it.is_error()).filter(|_| search.errors == search.rollouts)
        {
            return Err(Error::new(format!("every training case met an error. {}", first.reason)));
        }
        let unseen = self.roll_out(&held_out, task, &texts, &mut search).await?;
        search.baseline = Scores { training: runs.overall_score(), held_out: unseen.overall_score() };
        search.best = search.baseline;

        loop {
            search.ending = self.ending(&search, rollouts_per_round);
            self.on_step.iter().try_for_each(|watch| watch(&search))?;
            if search.ending.is_some() {
                return Ok(search);
            }
            let turn = search.rounds.len() % texts.len();
            let cx = Context { models: self.runner.models.clone(), ..Context::default() };
            let proposal =
                reflect::propose(&texts[turn], &runs, &search.rounds, self.reflector.as_deref(), &cx).await;
            search.spend += cx.run.spend();
            let (target, text) = (texts[turn].target.clone(), proposal.clone().unwrap_or_default());
            let tried = search.rounds.iter().filter(|round| round.target == target).map(|round| &round.text);
            let is_repeat = tried.chain([&texts[turn].before]).any(|other| other.trim() == text.trim());
            let decision = match proposal {
                Err(error) => Decision::Failed(error.message),
                Ok(_) if is_repeat => Decision::Repeated,
                Ok(after) => {
                    let mut candidate = texts.clone();
                    candidate[turn].after = after;
                    let (decision, new_runs) =
                        self.contest(&training, &held_out, task, &candidate, &mut search).await?;
                    if let Decision::Kept(scores) = decision {
                        (texts, runs, search.best) = (candidate, new_runs, scores);
                        search.diff.changes =
                            texts.iter().filter(|text| text.after != text.before).cloned().collect();
                    }
                    decision
                }
            };
            search.rounds.push(Round { target, text, decision });
        }
    }

    fn check(&self, experiment: &Experiment, task: &HarnessTask, rollouts_per_round: usize) -> Result<()> {
        if self.formulas.is_empty() {
            return Err(Error::new("there is nothing to tune"));
        }
        if task.setup.parts.backend.is_some() {
            return Err(Error::new("an agent that is another program cannot be tuned"));
        }
        if let Some(limit) = self.max_rollouts.filter(|&limit| limit < 2 * rollouts_per_round) {
            return Err(Error::new(format!("{limit} rollouts are too few for one round"))
                .hint(format!("allow at least {}", 2 * rollouts_per_round)));
        }
        let mut models = self.runner.models_for(experiment)?;
        models
            .extend([connect_model(&task.setup, None)?, self.runner.models.get(self.reflector.as_deref())?]);
        match models.iter().find(|model| self.max_cost.is_some() && model.price().is_none()) {
            Some(model) => Err(Error::new(format!(
                "the budget cannot be enforced: the price of {} is unknown",
                model.id()
            ))
            .hint("give the model a `price` under `models` in the configuration, or limit the rollouts")),
            None => Ok(()),
        }
    }

    fn ending(&self, search: &Search, rollouts_per_round: usize) -> Option<Ending> {
        let spent = search.spend.cost.unwrap_or(0.0);
        let reasons = [
            (search.best.training.max(search.best.held_out) >= 1.0, Ending::NothingToGain),
            (search.rounds.len() >= self.rounds, Ending::Rounds),
            (
                self.max_rollouts.is_some_and(|limit| search.rollouts + rollouts_per_round > limit),
                Ending::Rollouts,
            ),
            (self.max_cost.is_some_and(|limit| spent >= limit), Ending::Cost),
        ];
        reasons.into_iter().find_map(|(holds, ending)| holds.then_some(ending))
    }

    /// Measures `candidate` against the best so far, and also gives its training runs.
    async fn contest(
        &self,
        training: &Experiment,
        held_out: &Experiment,
        task: &HarnessTask,
        candidate: &[Change],
        search: &mut Search,
    ) -> Result<(Decision, Report)> {
        let runs = self.roll_out(training, task, candidate, search).await?;
        if runs.overall_score() < search.best.training + MIN_GAIN {
            return Ok((Decision::NoBetter(runs.overall_score()), runs));
        }
        let unseen = self.roll_out(held_out, task, candidate, search).await?;
        let scores = Scores { training: runs.overall_score(), held_out: unseen.overall_score() };
        let wins = scores.held_out >= search.best.held_out + MIN_GAIN;
        Ok((if wins { Decision::Kept(scores) } else { Decision::Overfitted(scores) }, runs))
    }

    async fn roll_out(
        &self,
        cases: &Experiment,
        task: &HarnessTask,
        texts: &[Change],
        search: &mut Search,
    ) -> Result<Report> {
        let (mut task, scratch) = (task.clone(), task.scratch()?);
        for text in texts.iter().filter(|text| text.after != text.before) {
            text.try_on(&mut task.setup, scratch.path())?;
        }
        let report = self.runner.run(cases, &task).await?;
        search.rollouts += report.results.len();
        search.errors += report.results.iter().filter(|result| result.has_error()).count();
        search.spend += report.spend();
        Ok(report)
    }
}
