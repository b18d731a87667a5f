//! Cases with their evaluators, and the file that holds them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::evaluators::{ATTACK_SUCCESS, Judge};
use crate::simulation::Strategy;
use crate::{AnyEvaluator, Case, Error, Result};

pub(crate) const VERSION: u64 = 1;
const MAX_BYTES: u64 = 256 << 20;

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

/// Files of `strands-agents-evals` have none.
pub(crate) fn take_version(json: &mut Value) -> Result<()> {
    match json.as_object_mut().and_then(|object| object.shift_remove("version")) {
        Some(version) if version != VERSION => {
            Err(Error::new(format!("its version is {version}, and this program reads {VERSION}")))
        }
        _ => Ok(()),
    }
}

/// Converts a value to a type, naming the field that does not fit.
pub(crate) fn parse<T: DeserializeOwned>(json: &Value) -> Result<T> {
    serde_path_to_error::deserialize(json).map_err(Error::new)
}

pub(crate) fn read_bytes(path: &Path, max_bytes: u64) -> Result<Vec<u8>> {
    let read = || {
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if metadata.len() > max_bytes {
            return Err(io::Error::other(format!("it is larger than {} MiB", max_bytes >> 20)));
        }
        let mut bytes = Vec::new();
        File::open(path)?.read_to_end(&mut bytes).map(|_| bytes)
    };
    read().map_err(|error| Error::file("read", path, error))
}

pub(crate) fn read(path: &Path) -> Result<Value> {
    let text = strands_core::text::decode(&read_bytes(path, MAX_BYTES)?);
    let text = text.map_err(|error| Error::file("read", path, error))?;
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        return serde_json::from_str(&text).map_err(|error| Error::file("parse", path, error));
    }
    // The usual bounds are those of a configuration. These grow with the text, and still stop runaway aliases.
    let most = text.len() * 4 + 1_000_000;
    let budget = serde_saphyr::budget! {
        max_events: most, max_nodes: most, max_aliases: most, max_merge_keys: most, enforce_alias_anchor_ratio: false,
    };
    // `expected_output: yes` is a word.
    serde_saphyr::from_str_with_options(
        &text,
        serde_saphyr::options! { strict_booleans: true, budget: budget },
    )
    .map_err(|error| {
        let error = error.to_string();
        Error::file("parse", path, error.lines().next().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// Replaces a file in one step, and creates its directory.
pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    let write = || {
        // A link or a device, such as /dev/stdout, must stay what it is.
        if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return fs::write(path, text);
        }
        let path = std::path::absolute(path)?;
        let directory = path.parent().unwrap_or(&path);
        fs::create_dir_all(directory)?;
        let mode = path.metadata().map_or(fs::Permissions::from_mode(0o666), |old| old.permissions());
        let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(directory)?;
        file.write_all(text.as_bytes())?;
        file.persist(&path).map(drop).map_err(io::Error::from)
    };
    write().map_err(|error| Error::file("write", path, error))
}
