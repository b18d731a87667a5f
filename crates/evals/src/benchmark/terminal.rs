//! Terminal-Bench, in Harbor's task format: an instruction, an environment, and a script that gives a reward.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use strands_core::sandbox::Exit;
use strands_core::text::clip;
use strands_harness::Setup;
use strands_harness::config::document;
use tempfile::TempDir;

use super::dockerfile::{CONTEXT, Recipe};
use super::script::{ending, expand, exports};
use super::stage::{CHORE_TIMEOUT, Needs, Stage};
use super::{Grade, read_text, subdirectories};
use crate::{Error, Result};

const CONFIG: &str = "task.toml";
/// Keys of `task.toml` that change what a task means and that nothing here provides.
#[rustfmt::skip]
const UNSUPPORTED: [&str; 10] = [
    "steps", "agent.user", "verifier.user", "verifier.environment", "verifier.collect", "environment.gpus",
    "environment.tpu", "environment.mcp_servers", "environment.healthcheck", "environment.skills_dir",
];
/// Prints where the verifier's two directories are, and then where each link in the usual places leads.
const LINKS: &str = r"exec 2>/dev/null; readlink -zm /tests /logs/verifier &&
    find . /app/ /logs/ -xdev -type l -exec readlink -zm -- {} +";

pub(super) struct Task {
    pub(super) name: String,
    pub(super) instruction: String,
    /// With links resolved.
    pub(super) directory: PathBuf,
    config: Config,
    /// What it asks for that cannot be had.
    unsupported: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    agent: Phase,
    verifier: Phase,
    solution: Phase,
    environment: Environment,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Phase {
    #[serde(deserialize_with = "seconds")]
    timeout_sec: Option<Duration>,
    env: BTreeMap<String, String>,
    network_mode: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Environment {
    #[serde(deserialize_with = "seconds")]
    build_timeout_sec: Option<Duration>,
    docker_image: Option<String>,
    workdir: Option<String>,
    env: BTreeMap<String, String>,
    cpus: Option<f64>,
    memory_mb: Option<u64>,
    /// The older form, such as `2G`.
    #[serde(deserialize_with = "megabytes")]
    memory: Option<u64>,
    network_mode: Option<String>,
    allow_internet: Option<bool>,
}

/// Reads the task in `path`, or those in its subdirectories.
pub(super) fn load(path: &Path) -> Result<Vec<Task>> {
    let directories =
        if path.join(CONFIG).exists() { vec![path.to_owned()] } else { subdirectories(path, CONFIG) };
    directories.iter().map(|directory| Task::load(directory)).collect()
}

impl Task {
    fn load(directory: &Path) -> Result<Self> {
        let path = directory.join(CONFIG);
        let written = document::from_text(&read_text(&path)?, &path)?;
        let at = |key: &str| key.split('.').fold(&written, |value, name| &value[name]);
        let is_set = |key: &&str| !at(key).is_null() && *at(key) != 0 && *at(key) != Value::Array(Vec::new());
        let is_odd = |(key, usual): &(&str, &str)| !at(key).is_null() && at(key) != usual;
        let odd =
            [("environment.os", "linux"), ("verifier.environment_mode", "shared")].into_iter().find(is_odd);
        let compose = Some("environment/docker-compose.yaml").filter(|name| directory.join(name).exists());
        let unsupported = UNSUPPORTED.into_iter().find(is_set).or(odd.map(|(key, _)| key)).or(compose);
        let instruction =
            if is_set(&"steps") { String::new() } else { read_text(&directory.join("instruction.md"))? };
        // These lines mark the file for those who filter training data.
        let is_canary = |line: &&str| {
            let line = line.trim().to_lowercase();
            line.is_empty() || (line.starts_with('#') || line.starts_with("<!--")) && line.contains("canary")
        };
        Ok(Self {
            name: directory.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            instruction: instruction.lines().skip_while(is_canary).collect::<Vec<_>>().join("\n"),
            directory: directory.canonicalize().map_err(|error| Error::file("use", directory, error))?,
            config: document::parse(&written).map_err(|cause| Error::file("use", &path, cause))?,
            unsupported: unsupported.map(String::from),
        })
    }

    pub(super) fn image(&self) -> Option<&str> {
        self.config.environment.docker_image.as_deref()
    }

    pub(super) fn agent_timeout(&self) -> Option<Duration> {
        self.config.agent.timeout_sec
    }

    pub(super) fn build_timeout(&self) -> Duration {
        self.config.environment.build_timeout_sec.unwrap_or(CHORE_TIMEOUT)
    }

    pub(super) fn check(&self) -> Result<()> {
        let refusal = |what| Error::new(format!("the task uses `{what}`, which is not supported"));
        self.unsupported.iter().try_for_each(|what| Err(refusal(what)))
    }

    /// A stage with the task's environment: `image`, or else its Dockerfile carried out in the sandbox.
    pub(super) async fn stage(&self, setup: Setup, scratch: TempDir, image: Option<String>) -> Result<Stage> {
        let Config { agent, verifier, environment, .. } = &self.config;
        let context = self.directory.join("environment");
        let builds = image.is_none() && context.exists();
        let mut recipe = Recipe::default();
        if builds {
            let text = read_text(&self.part("environment")?.join("Dockerfile"))?;
            recipe =
                Recipe::parse(&text, setup.host.env.get("PATH").unwrap_or_default()).map_err(|line| {
                    Error::new(format!("the sandbox cannot carry out `{}`", clip(&line, 100)))
                        .hint("use --engine docker")
                })?;
        }
        recipe.env.extend(variables(&environment.env, &setup));
        let mut modes =
            [&environment.network_mode, &agent.network_mode, &verifier.network_mode].into_iter().flatten();
        let needs = Needs {
            image,
            workdir: environment.workdir.clone().or(recipe.workdir),
            env: recipe.env,
            forbids_network: environment.allow_internet == Some(false) || modes.any(|mode| mode != "public"),
            verifier: true,
            cpus: environment.cpus,
            memory_mb: environment.memory_mb.or(environment.memory),
        };
        let stage = Stage::start(setup, scratch, &needs).await?;
        if builds {
            stage.provide(&context, CONTEXT).await?;
            for (instruction, script) in &recipe.steps {
                let done = stage.run(script, self.build_timeout()).await?;
                let purpose = format!("carry out `{}` in the sandbox", clip(instruction, 100));
                done.succeeded(&purpose).map_err(|error| error.hint("use --engine docker"))?;
            }
            stage.withdraw(CONTEXT).await?;
        }
        Ok(stage)
    }

    /// Runs the reference solution, and gives what it printed.
    pub(super) async fn solve(&self, stage: &Stage) -> Result<String> {
        stage.provide(&self.part("solution")?, "solution").await?;
        let script = launcher("/solution/solve.sh", &self.config.solution.env, &stage.setup);
        Ok(stage.run(&script, self.agent_timeout().unwrap_or(CHORE_TIMEOUT)).await?.text())
    }

    /// Runs the tests on what the agent left, its running servers included.
    pub(super) async fn grade(&self, mut stage: Stage) -> Result<Grade> {
        stage.hand_to_verifier().await?;
        if leads_to_verifier(&stage.run(LINKS, CHORE_TIMEOUT).await?.text()) {
            let reason = "a link was left that leads into /tests or /logs/verifier".into();
            return Ok(Grade { reward: 0.0, reason, log: String::new() });
        }
        stage.provide(&self.part("tests")?, "tests").await?;
        let Phase { timeout_sec, env, .. } = &self.config.verifier;
        let timeout = timeout_sec.unwrap_or(CHORE_TIMEOUT);
        let ran = stage.run(&launcher("/tests/test.sh", env, &stage.setup), timeout).await?;
        let log = ran.text();
        if ran.exit == Exit::TimedOut {
            return Ok(Grade::timed_out(timeout, log));
        }
        let written = match stage.read("/logs/verifier/reward.json").await? {
            None => stage.read("/logs/verifier/reward.txt").await?,
            json => json,
        };
        let written =
            written.ok_or_else(|| Error::new(format!("the tests wrote no reward: {}", ending(&log))))?;
        let reward = reward_in(&written).ok_or_else(|| {
            Error::new(format!("the reward `{}` is not a number from 0 to 1", clip(written.trim(), 60)))
        })?;
        Ok(Grade { reward, reason: format!("reward {reward}"), log })
    }

    /// One of the task's directories. As a link, it could hand any of the user's files to the task's scripts.
    pub(super) fn part(&self, name: &str) -> Result<PathBuf> {
        let path = self.directory.join(name);
        match path.canonicalize().map_err(|error| Error::file("use", &path, error))? {
            real if real.starts_with(&self.directory) => Ok(real),
            _ => Err(Error::file("use", &path, "it is a link that leads out of the task")),
        }
    }
}

/// Through such a link, the tests would take their own expected output for the agent's. `listing` is from [`LINKS`].
fn leads_to_verifier(listing: &str) -> bool {
    let mut paths = listing.split_terminator('\0').map(Path::new);
    let own: Vec<_> = paths.by_ref().take(2).collect();
    paths.any(|target| own.iter().any(|directory| target.starts_with(directory)))
}

/// Runs one of the task's scripts with its variables, also if it was saved with CRLF or a byte order mark.
fn launcher(path: &str, env: &BTreeMap<String, String>, setup: &Setup) -> String {
    let exports = exports(&variables(env, setup));
    format!(
        r#"{exports}case $(head -n 1 {path}) in
    $'\xef\xbb\xbf'* | *$'\r') bash -c "$(sed $'1s/^\xef\xbb\xbf//; s/\r$//' {path})" {path} ;;
    *) bash {path} ;;
esac"#
    )
}

/// A number, or an object of them: its `reward`, or else their mean.
fn reward_in(text: &str) -> Option<f64> {
    let of_several = || {
        let named: BTreeMap<String, f64> = serde_json::from_str(text).ok()?;
        Some(named.get("reward").copied().unwrap_or(named.values().sum::<f64>() / named.len() as f64))
    };
    text.trim().parse().ok().or_else(of_several).filter(|reward| (0.0..=1.0).contains(reward))
}

/// A task can name the user's variables, and gets only those of `--pass-env`.
fn variables(env: &BTreeMap<String, String>, setup: &Setup) -> BTreeMap<String, String> {
    let passed = |name: &str| {
        setup.host.env.get(name).filter(|_| setup.options.pass_env.iter().any(|it| it.trim() == name))
    };
    env.iter().map(|(name, value)| (name.clone(), expand(value, &passed))).collect()
}

fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let time =
        Duration::try_from_secs_f64(f64::deserialize(deserializer)?).ok().filter(|time| !time.is_zero());
    time.map(Some).ok_or(de::Error::custom("must be above 0"))
}

fn megabytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let size = String::deserialize(deserializer)?.trim().to_ascii_uppercase();
    let in_unit =
        |(unit, scale): (char, f64)| Some((size.strip_suffix(unit)?.parse::<f64>().ok()? * scale) as u64);
    let size = [('G', 1024.0), ('M', 1.0)].into_iter().find_map(in_unit);
    size.map(Some).ok_or(de::Error::custom("expected a size such as `2G` or `512M`"))
}
