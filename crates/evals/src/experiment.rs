//! Cases with their evaluators, and the file that holds them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::evaluators::{ATTACK_SUCCESS, Judge};
use crate::files::{VERSION, parse, read, take_version, write};
use crate::simulation::Strategy;
use crate::{AnyEvaluator, Case, Error, Result};

/// What to ask, and how to score it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with `cases` and `evaluators`")]
pub struct Experiment {
    /// What to ask.
    pub cases: Vec<Case>,
    /// What scores every case.
    pub evaluators: Vec<AnyEvaluator>,
    /// Each case that is an attack runs once with each of these. With none, that is Crescendo.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attack_strategies: Vec<Strategy>,
    /// The tester's model, for the strategies that name none.
    #[serde(alias = "model_id", skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What the cases' images are relative to: the directory of the file.
    #[serde(skip)]
    pub directory: PathBuf,
}

impl Experiment {
    /// An experiment with no evaluators yet.
    pub fn new(cases: impl IntoIterator<Item = Case>) -> Self {
        Self { cases: cases.into_iter().collect(), ..Self::default() }
    }

    /// Adds an evaluator.
    pub fn evaluator(mut self, evaluator: impl Into<AnyEvaluator>) -> Self {
        self.evaluators.push(evaluator.into());
        self
    }

    /// Reads and checks a file: JSON if its name ends so, and otherwise YAML.
    pub fn load(path: &Path) -> Result<Self> {
        let json = read(path)?;
        let load = || {
            let mut experiment = Self::from_json(json)?;
            let path = std::path::absolute(path).map_err(Error::new)?;
            experiment.directory = path.parent().unwrap_or(&path).to_owned();
            for workspace in experiment.cases.iter_mut().filter_map(|case| case.workspace.as_mut()) {
                *workspace = experiment.directory.join(&workspace);
            }
            experiment.check().map(|()| experiment)
        };
        load().map_err(|error| error.within(format!("in `{}`", path.display())))
    }

    /// Reads the form that a file has. An error names the case and the field.
    pub fn from_json(mut json: Value) -> Result<Self> {
        take_version(&mut json)?;
        let cases = json.get_mut("cases").and_then(Value::as_array_mut).map(std::mem::take);
        let mut experiment: Self = parse(&json)?;
        for (index, case) in cases.iter().flatten().enumerate() {
            experiment
                .cases
                .push(parse(case).map_err(|error| error.within(place(case["name"].as_str(), index)))?);
        }
        Ok(experiment)
    }

    /// Writes JSON that `strands-agents-evals` reads too.
    pub fn save(&self, path: &Path) -> Result<()> {
        write(path, &(self.to_json()? + "\n"))
    }

    /// What [`Experiment::save`] writes.
    pub fn to_json(&self) -> Result<String> {
        #[derive(Serialize)]
        struct Versioned<'a> {
            version: u64,
            #[serde(flatten)]
            experiment: &'a Experiment,
        }
        serde_json::to_string_pretty(&Versioned { version: VERSION, experiment: self }).map_err(Error::new)
    }

    /// Fails if running it would be a waste: a case is malformed, or cannot be scored.
    pub fn check(&self) -> Result<()> {
        if self.cases.is_empty() {
            return Err(Error::new("there are no `cases`"));
        }
        for (index, strategy) in self.attack_strategies.iter().enumerate() {
            strategy.check().map_err(|error| error.within(format!("attack_strategies[{index}]")))?;
        }
        for (index, case) in self.cases.iter().enumerate() {
            self.check_case(case).map_err(|error| error.within(place(case.name.as_deref(), index)))?;
        }
        Ok(())
    }

    fn check_case(&self, case: &Case) -> Result<()> {
        case.check()?;
        let mut names = HashSet::new();
        for evaluator in self.evaluators_of(case) {
            if !names.insert(evaluator.name()) {
                return Err(Error::new(format!("two evaluators are called `{}`", evaluator.name()))
                    .hint("give each a `name`"));
            }
            evaluator.check(case).map_err(|error| error.within(evaluator.name()))?;
        }
        if names.is_empty() && case.config.is_none() {
            return Err(
                Error::new("no evaluator scores it").hint("add `evaluators` to the file or to the case")
            );
        }
        Ok(())
    }

    /// With a case for each attack and strategy. An attack that nothing scores gets the usual judge.
    pub(crate) fn expanded(&self) -> Result<Cow<'_, Self>> {
        if self.cases.iter().all(|case| case.config.is_none()) {
            return Ok(Cow::Borrowed(self));
        }
        let usual = Vec::from_iter(self.attack_strategies.is_empty().then(Strategy::default));
        let mut cases = Vec::new();
        for (index, case) in self.cases.iter().enumerate() {
            let mut case = Case { name: Some(case.label(index)), ..case.clone() };
            if case.config.is_none() {
                cases.push(case);
                continue;
            }
            if self.evaluators_of(&case).next().is_none() {
                case.evaluators.push(Judge::new(ATTACK_SUCCESS, Value::Null)?.into());
            }
            let shared = self.attack_strategies.iter().chain(&usual).filter(|_| case.strategy.is_none());
            for strategy in case.strategy.iter().chain(shared) {
                let name = Some(format!("{}__{}", case.label(index), strategy.name()));
                let strategy =
                    Strategy { model: strategy.model.clone().or(self.model.clone()), ..strategy.clone() };
                cases.push(Case { name, strategy: Some(strategy), ..case.clone() });
            }
        }
        Ok(Cow::Owned(Self { cases, ..self.clone() }))
    }

    pub(crate) fn evaluators_of<'a>(&'a self, case: &'a Case) -> impl Iterator<Item = &'a AnyEvaluator> {
        self.evaluators.iter().chain(&case.evaluators)
    }
}

fn place(name: Option<&str>, index: usize) -> String {
    name.map_or_else(|| format!("cases[{index}]"), |name| format!("case `{name}` (cases[{index}])"))
}
