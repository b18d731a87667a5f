//! Tasks in the formats of SWE-bench and Terminal-Bench, as cases for the [`Runner`](crate::Runner).
//!
//! The agent never sees a task's tests, its solution, or its repository's later history. The task's own code is
//! confined as the agent's is.

mod confinement;
mod docker;
mod dockerfile;
mod git;
mod hidden;
mod results;
mod script;
mod stage;
mod swe;
mod terminal;
mod test_log;
mod test_runner;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use docker::Docker;
use hidden::{answers, with_history};
use results::{Grade, Reward};
use serde_json::json;
use stage::Stage;
use strands_core::{Event, async_trait, lock};
use strands_harness::SandboxMode;
use strands_harness::config::document;
use strands_harness::secrets::Secrets;
use strands_http::sha256_hex;

use crate::{Case, Context, Error, Experiment, HarnessTask, Result, Task, TaskOutput, workspace};

/// The bound on an agent that has none, since a task need not set a time.
const USUAL_MAX_STEPS: u64 = 500;

/// The public format that tasks are written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Instances of SWE-bench.
    SweBench,
    /// Harbor's task directories, which Terminal-Bench 2 uses.
    TerminalBench,
}

/// Who works on the tasks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Solver {
    /// The agent.
    #[default]
    Agent,
    /// The task's own solution, which should pass.
    Reference,
    /// Nobody, which should fail.
    Empty,
}

/// Where tasks run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Engine {
    /// In Docker if the task names an image and an engine answers, and otherwise in the sandbox.
    #[default]
    Auto,
    /// In the kernel's sandbox, with the host's programs.
    Sandbox,
    /// In Docker. A Terminal-Bench task without an image has its Dockerfile built.
    Docker,
}

/// What to run, and how.
#[derive(Debug, Clone)]
pub struct Plan {
    /// The format of the tasks.
    pub format: Format,
    /// Where they are.
    pub path: PathBuf,
    /// Who works on them.
    pub solver: Solver,
    /// Where they run.
    pub engine: Engine,
    /// The directory for trajectories, patches, logs and predictions.
    pub artifacts: PathBuf,
}

/// A set of tasks, and the [`Task`] that runs and grades them.
pub struct Benchmark {
    /// What the user should hear before the run.
    pub warning: Option<String>,
    /// With links resolved, and the engine `Auto` only if Docker answers.
    plan: Plan,
    agent: HarnessTask,
    entries: BTreeMap<String, Entry>,
}

enum Entry {
    Swe(Box<swe::Instance>),
    Terminal(Box<terminal::Task>),
}

impl Benchmark {
    /// Reads and checks every task. Nothing of theirs runs yet.
    pub async fn open(mut plan: Plan, mut agent: HarnessTask) -> Result<Self> {
        if agent.setup.sandbox_mode() != SandboxMode::Workspace || agent.setup.parts.backend.is_some() {
            return Err(Error::new("a benchmark needs the built-in agent, and confines it by itself")
                .hint("use --sandbox workspace, and choose the place with --engine"));
        }
        plan.path = plan.path.canonicalize().map_err(|error| Error::file("read", &plan.path, error))?;
        let entries = load(&plan)?;
        let artifacts = std::fs::create_dir_all(&plan.artifacts).and_then(|()| plan.artifacts.canonicalize());
        plan.artifacts = artifacts.map_err(|error| Error::file("create", &plan.artifacts, error))?;

        let (docker, mut warning) = (Docker::new(&agent.setup.host), None);
        if plan.engine == Engine::Docker {
            docker.check().await?;
        } else if plan.engine == Engine::Auto
            && entries.values().any(|entry| entry.image().is_some())
            && let Err(error) = docker.check().await
        {
            warning = Some(format!("tasks that name an image run in the sandbox instead: {error}"));
            plan.engine = Engine::Sandbox;
        }
        // The user's rules could let a command such as `git fetch` out, to where the answers are.
        agent.setup.config.permissions.deny.push("outside_sandbox".into());
        let options = &mut agent.setup.options;
        options.limits.turns.get_or_insert(USUAL_MAX_STEPS);
        options.hidden.extend(answers(&plan));
        Ok(Self { warning, plan, agent, entries })
    }

    /// A case for each task, whose score is its reward.
    pub fn experiment(&self) -> Result<Experiment> {
        let case = |(name, entry): (&String, &Entry)| {
            // With a digest of the whole task, an answer is not reused once its tests have changed.
            let (input, digest) = match entry {
                Entry::Swe(instance) => (instance.prompt(), sha256_hex(json!(instance).to_string())),
                Entry::Terminal(task) => (task.instruction.clone(), workspace::digest(&task.directory)?),
            };
            Ok(Case {
                metadata: Some([("digest".into(), digest.into())].into_iter().collect()),
                ..Case::new(name, input)
            })
        };
        Ok(Experiment::new(self.entries.iter().map(case).collect::<Result<Vec<_>>>()?).evaluator(Reward))
    }

    async fn run_swe(
        &self,
        instance: &swe::Instance,
        case: &Case,
        cx: &Context,
    ) -> Result<(TaskOutput, Result<Grade>)> {
        let image = instance.image().filter(|_| self.plan.engine != Engine::Sandbox);
        if self.plan.engine == Engine::Docker && image.is_none() {
            return Err(Error::new("the instance names no `image`"));
        }
        let root = root(&self.plan);
        let stage = async || {
            let scratch = self.agent.scratch()?;
            let mut setup = self.agent.setup_in(scratch.path());
            setup.options.hidden.extend(instance.repository(root).iter().flat_map(|it| with_history(it)));
            let stage = Stage::start(setup, scratch, &swe::Instance::needs(image.map(String::from))).await?;
            instance.prepare(&stage, root).await.map(|()| stage)
        };
        let (output, patch) = match self.plan.solver {
            Solver::Empty => (TaskOutput::default(), String::new()),
            Solver::Reference => (TaskOutput::default(), instance.reference()?),
            Solver::Agent => {
                let stage = stage().await?;
                let before = git::snapshot(&stage).await?;
                let output = self.let_agent_work(&stage, None, case, cx).await?;
                (output, git::changes_since(&stage, &before).await?)
            }
        };
        self.keep(case, cx, "patch.diff", &patch)?;
        // On a new stage, so that the patch alone is graded.
        let grade = async { instance.grade(&stage().await?, &patch).await }.await;
        Ok((TaskOutput { output: patch.into(), ..output }, grade))
    }

    async fn run_terminal(
        &self,
        task: &terminal::Task,
        case: &Case,
        cx: &Context,
    ) -> Result<(TaskOutput, Result<Grade>)> {
        task.check()?;
        let scratch = self.agent.scratch()?;
        let mut setup = self.agent.setup_in(scratch.path());
        setup.options.hidden.extend(with_history(&task.directory));
        let image = match (self.plan.engine, task.image()) {
            (Engine::Sandbox, _) | (Engine::Auto, None) => None,
            (_, Some(image)) => Some(image.to_owned()),
            (Engine::Docker, None) => {
                let (docker, context) = (Docker::new(&setup.host), task.part("environment")?);
                let built = tokio::time::timeout(
                    task.build_timeout(),
                    docker.build(&context, setup.options.allow_network),
                );
                Some(built.await.map_err(|_| Error::new("building the task's image took too long"))??)
            }
        };
        let stage = task.stage(setup, scratch, image).await?;
        let output = match self.plan.solver {
            Solver::Empty => TaskOutput::new(""),
            Solver::Reference => TaskOutput::new(task.solve(&stage).await?),
            Solver::Agent => self.let_agent_work(&stage, task.agent_timeout(), case, cx).await?,
        };
        Ok((output, task.grade(stage).await))
    }

    /// An agent that runs out of time is graded on what it has done. Its trajectory is kept however it ends.
    async fn let_agent_work(
        &self,
        stage: &Stage,
        limit: Option<Duration>,
        case: &Case,
        cx: &Context,
    ) -> Result<TaskOutput> {
        let messages = Arc::new(Mutex::new(Vec::new()));
        let seen = messages.clone();
        let run = cx.run.watched_by(Arc::new(move |event| {
            if let Event::MessageAdded { message } = event {
                lock(&seen).push(message.clone());
            }
        }));
        let (limit, watched) = (limit.unwrap_or(Duration::MAX), Context { run, ..cx.clone() });
        let ended =
            tokio::time::timeout(limit, HarnessTask::run_with(stage.setup.clone(), case, &watched)).await;
        let trajectory = json!({"version": 1, "task": case.name, "timedOut": ended.is_err(), "messages": *lock(&messages)});
        self.keep(
            case,
            cx,
            "trajectory.json",
            &Secrets::new(&stage.setup).mask_json(&trajectory.to_string()),
        )?;
        ended.unwrap_or_else(|_| {
            Ok(TaskOutput::new(format!("(The agent was stopped after {} s.)", limit.as_secs_f64())))
        })
    }
}

#[async_trait]
impl Task for Benchmark {
    async fn run(&self, case: &Case, cx: &Context) -> Result<TaskOutput> {
        let entry = case.name.as_ref().and_then(|name| self.entries.get(name));
        let entry = entry.ok_or(Error::new("it is no task of this benchmark"))?;
        self.clear(case, cx)?;
        let (output, grade) = match entry {
            Entry::Swe(instance) => self.run_swe(instance, case, cx).await?,
            Entry::Terminal(task) => self.run_terminal(task, case, cx).await?,
        };
        grade.iter().try_for_each(|grade| self.keep(case, cx, "test_output.txt", &grade.log))?;
        Ok(Reward::attach(output, grade))
    }

    async fn fingerprint(&self) -> Result<Option<String>> {
        if self.plan.solver != Solver::Agent {
            return Ok(None);
        }
        Ok(self.agent.fingerprint().await?.map(|agent| format!("{agent} {:?}", self.plan)))
    }

    fn is_reusable(&self, output: &TaskOutput) -> bool {
        Reward::grade_in(output).is_ok()
    }
}

impl Entry {
    fn image(&self) -> Option<&str> {
        match self {
            Self::Swe(instance) => instance.image(),
            Self::Terminal(task) => task.image(),
        }
    }
}

fn load(plan: &Plan) -> Result<BTreeMap<String, Entry>> {
    let (found, expected): (Vec<_>, _) = match plan.format {
        Format::SweBench => (
            swe::load(&plan.path)?
                .into_iter()
                .map(|it| (it.instance_id.clone(), Entry::Swe(it.into())))
                .collect(),
            "a JSON or JSON Lines file, or a directory with instances.jsonl or tasks/*/task.yaml",
        ),
        Format::TerminalBench => (
            terminal::load(&plan.path)?
                .into_iter()
                .map(|it| (it.name.clone(), Entry::Terminal(it.into())))
                .collect(),
            "a directory with task.toml, or a directory of those",
        ),
    };
    let mut entries = BTreeMap::new();
    for (name, entry) in found {
        // It names the directory of the task's artifacts.
        if Path::new(&name).file_name().is_none_or(|file| *file != *name) {
            return Err(Error::file("use", &plan.path, format!("`{name}` cannot be the name of a task")));
        }
        if entries.insert(name.clone(), entry).is_some() {
            return Err(Error::file("use", &plan.path, format!("two tasks are called `{name}`")));
        }
    }
    if entries.is_empty() {
        return Err(Error::file("use", &plan.path, "it holds no task").hint(format!("name {expected}")));
    }
    Ok(entries)
}

/// The directory that holds the tasks and their `repos`.
fn root(plan: &Plan) -> &Path {
    plan.path.parent().filter(|_| plan.path.is_file()).unwrap_or(&plan.path)
}

/// The directories in `parent` that have the file `mark`, in order.
fn subdirectories(parent: &Path, mark: &str) -> Vec<PathBuf> {
    let all = parent.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut marked: Vec<_> = all.filter(|directory| directory.join(mark).exists()).collect();
    marked.sort();
    marked
}

fn read_text(path: &Path) -> Result<String> {
    document::read_text(path, 64 << 20)?.ok_or_else(|| Error::file("read", path, "there is no such file"))
}
