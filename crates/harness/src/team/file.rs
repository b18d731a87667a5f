//! A graph, swarm or workflow as a person writes it, in YAML, JSON or TOML.

use std::collections::BTreeSet;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use strands_core::ToolUse;
use strands_multiagent::{Graph, Join, Node, Results, Swarm, Task, Team, TeamLimits, Workflow, node_fn};

use crate::config::document;
use crate::{Error, Result};

const VERSION: u64 = 1;
const MAX_BYTES: u64 = 4 << 20;
const AGENT_KEYS: &[&str] = &["instructions", "model", "tools", "agents"];

/// A checked file that declares a team.
#[derive(Debug)]
pub struct TeamFile {
    path: PathBuf,
    pub(super) root: Arc<Spec>,
    /// The team with nodes that do nothing.
    outline: Team,
}

/// A team or an agent, with its place in whatever holds it. [`check_keys`] says which fields apply.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Spec {
    pub(super) id: String,
    pub(super) description: String,
    task: String,
    join: Join,
    depends_on: Vec<String>,
    priority: i32,
    timeout: Option<Seconds>,
    pub(super) preserve_context: bool,

    pub(super) instructions: String,
    pub(super) model: Option<String>,
    pub(super) tools: Option<BTreeSet<String>>,
    pub(super) agents: Vec<Arc<Spec>>,

    #[serde(rename = "type")]
    kind: Option<Kind>,
    nodes: Vec<Arc<Spec>>,
    edges: Vec<Edge>,
    #[serde(deserialize_with = "one_or_more")]
    entry: Vec<String>,
    reset_on_revisit: bool,
    repetition: Option<Repetition>,
    limits: Limits,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
enum Kind {
    Graph,
    Swarm,
    Workflow,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `from` and `to`")]
struct Edge {
    from: String,
    to: String,
    when: Option<String>,
    unless: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `window` and `distinct`")]
struct Repetition {
    window: usize,
    distinct: usize,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
struct Limits {
    max_node_runs: Option<NonZeroU64>,
    max_concurrency: Option<NonZeroUsize>,
    timeout: Option<Seconds>,
    node_timeout: Option<Seconds>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Seconds(Duration);

/// Makes the node for an agent.
pub(super) type MakeAgent<'a> = &'a dyn Fn(&Spec) -> Result<Arc<dyn Node>>;

impl TeamFile {
    /// Reads and checks a file: JSON or TOML if its name ends so, and otherwise YAML.
    pub fn load(path: &Path) -> Result<Self> {
        let text = document::read_text(path, MAX_BYTES)?;
        let text =
            text.ok_or_else(|| Error::file("read", path, "there is no such file").hint("check the path"))?;
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let parsed = match extension.to_str() {
            Some("json" | "jsonc" | "toml") => document::from_text(&text, path),
            // `when: YES` and `id: no` are words.
            _ => document::yaml(&text, serde_saphyr::options! { strict_booleans: true })
                .map_err(|cause| Error::file("parse", path, cause)),
        };
        let value = parsed.map_err(|error| error.hint("correct the file's syntax"))?;
        let check = || {
            if !value["version"].is_null() && value["version"] != VERSION {
                return Err(Error::new(format!(
                    "its version is {}, and this program reads {VERSION}",
                    value["version"]
                )));
            }
            if value["type"].is_null() {
                return Err(Error::new("it needs a `type`, which is graph, swarm or workflow, and `nodes`"));
            }
            check_keys(&value, &["version", "description", "task"], "").map_err(Error::new)?;
            let root: Arc<Spec> = document::parse(&value).map_err(Error::new)?;
            Ok((root.team(&outline_agent)?, root))
        };
        let (outline, root) = check().map_err(|error| unusable(path, error))?;
        Ok(Self { path: path.to_owned(), root, outline })
    }

    /// The team as a Mermaid flowchart.
    pub fn to_mermaid(&self) -> String {
        self.outline.to_mermaid()
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// What the team does when it is given no task. A workflow needs none.
    pub(crate) fn default_task(&self) -> Option<&str> {
        Some(self.root.task.trim()).filter(|task| !task.is_empty() || self.root.kind == Some(Kind::Workflow))
    }
}

pub(super) fn unusable(path: &Path, error: Error) -> Error {
    let hint = error.hint.unwrap_or("correct the file; `strands run --help` shows its form".into());
    Error::file("use", path, error.message).hint(hint)
}

impl Spec {
    pub(super) fn node(&self, agent: MakeAgent<'_>) -> Result<Arc<dyn Node>> {
        let node = match self.kind {
            Some(_) => self.team(agent).map(|team| Arc::new(team) as _),
            None => agent(self),
        };
        node.map_err(|error| Error { message: format!("in `{}`: {error}", self.id), ..error })
    }

    pub(super) fn team(&self, agent: MakeAgent<'_>) -> Result<Team> {
        let Limits { max_node_runs, max_concurrency, timeout, node_timeout } = self.limits;
        let limits = TeamLimits {
            max_node_runs: max_node_runs.map(NonZeroU64::get),
            max_concurrency: max_concurrency.map(NonZeroUsize::get),
            timeout: timeout.map(|seconds| seconds.0),
            node_timeout: node_timeout.map(|seconds| seconds.0),
        };
        let nodes = self.nodes.iter().map(|spec| Ok((&**spec, spec.node(agent)?))).collect::<Result<_>>()?;
        let built = match self.kind {
            Some(Kind::Swarm) => self.swarm(nodes)?.limits(limits).build(),
            Some(Kind::Workflow) => workflow(nodes)?.limits(limits).build(),
            _ => self.graph(nodes)?.limits(limits).build(),
        };
        built.map_err(Error::new)
    }

    fn graph(&self, nodes: Vec<(&Self, Arc<dyn Node>)>) -> Result<Graph> {
        let mut graph =
            self.entry.iter().fold(Graph::new(), Graph::entry).reset_on_revisit(self.reset_on_revisit);
        for (spec, node) in nodes {
            graph = graph.node(&spec.id, node).join(&spec.id, spec.join);
            if let Some(Seconds(timeout)) = spec.timeout {
                graph = graph.timeout(&spec.id, timeout);
            }
        }
        for Edge { from, to, when, unless } in &self.edges {
            let (mut labels, mut tests) = (Vec::new(), Vec::new());
            for (key, pattern, wanted) in [("when", when, true), ("unless", unless, false)] {
                let Some(pattern) = pattern else { continue };
                let regex = Regex::new(pattern).map_err(|error| {
                    let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                    Error::new(format!(
                        "`{key}` of the edge from `{from}` to `{to}` is no regular expression: {cause}"
                    ))
                })?;
                labels.push(format!("{key} {pattern}"));
                tests.push((regex, wanted));
            }
            let holds = move |results: &Results<'_>| {
                tests.iter().all(|(regex, wanted)| regex.is_match(results.text().trim()) == *wanted)
            };
            graph = if labels.is_empty() {
                graph.edge(from, to)
            } else {
                graph.edge_if(from, to, labels.join(", "), holds)
            };
        }
        Ok(graph)
    }

    fn swarm(&self, nodes: Vec<(&Self, Arc<dyn Node>)>) -> Result<Swarm> {
        if self.entry.len() > 1 {
            return Err(Error::new("a swarm has one `entry`"));
        }
        let mut swarm =
            self.entry.iter().fold(Swarm::new(), Swarm::entry).reset_on_revisit(self.reset_on_revisit);
        if let Some(Repetition { window, distinct }) = self.repetition {
            swarm = swarm.stop_repetition(window, distinct);
        }
        Ok(nodes
            .into_iter()
            .fold(swarm, |swarm, (spec, node)| swarm.agent(&spec.id, &spec.description, node)))
    }
}

fn workflow(nodes: Vec<(&Spec, Arc<dyn Node>)>) -> Result<Workflow> {
    nodes.into_iter().try_fold(Workflow::new(), |workflow, (spec, node)| {
        if spec.task.trim().is_empty() {
            return Err(Error::new(format!("`{}` has no `task`", spec.id)));
        }
        let task =
            Task::new(&spec.id, spec.task.trim(), node).after(&spec.depends_on).priority(spec.priority);
        Ok(workflow.task(spec.timeout.into_iter().fold(task, |task, seconds| task.timeout(seconds.0))))
    })
}

/// Checks an agent's specialists, and gives a node that only stands for it.
fn outline_agent(spec: &Spec) -> Result<Arc<dyn Node>> {
    let mut names = BTreeSet::new();
    for specialist in &spec.agents {
        let Spec { id, description, .. } = &**specialist;
        if !ToolUse::is_legal_name(id) {
            return Err(Error::new(format!(
                "`{id}` cannot name a tool: use a letter or `_`, then up to 63 of a-z, 0-9, `_` and `-`"
            )));
        }
        if !names.insert(id) {
            return Err(Error::new(format!("two agents are called `{id}`")));
        }
        if description.trim().is_empty() {
            return Err(Error::new(format!("the agent `{id}` has no `description`")));
        }
        specialist.node(&outline_agent)?;
    }
    Ok(Arc::new(node_fn(async |_, _| Ok(""))))
}

/// Refuses a key that would have no effect where it stands. `placing` are those that its holder reads.
fn check_keys(value: &Value, placing: &[&str], path: &str) -> Result<(), String> {
    let place = if path.is_empty() { "the file" } else { path.trim_end_matches('.') };
    let object = value.as_object().ok_or_else(|| format!("{place} must be an object with an `id`"))?;
    let kind: Option<Kind> = document::parse(&value["type"])
        .map_err(|_| format!("{path}type must be graph, swarm or workflow, not {}", value["type"]))?;
    let (own, list, inner): (&[&str], _, &[&str]) = match kind {
        None => (AGENT_KEYS, "agents", &["id", "description", "preserveContext"]),
        Some(Kind::Graph) => {
            (&["nodes", "edges", "entry", "resetOnRevisit", "limits"], "nodes", &["id", "join", "timeout"])
        }
        Some(Kind::Swarm) => {
            (&["nodes", "entry", "repetition", "resetOnRevisit", "limits"], "nodes", &["id", "description"])
        }
        Some(Kind::Workflow) => {
            (&["nodes", "limits"], "nodes", &["id", "task", "dependsOn", "priority", "timeout"])
        }
    };
    let known = [placing, own, &["type"]].concat();
    document::all_known(object.keys(), &known).map_err(|cause| format!("in {place}: {cause}"))?;
    if !path.is_empty() && value["id"].is_null() {
        return Err(format!("{place} has no `id`"));
    }
    let mut members = value[list].as_array().into_iter().flatten().enumerate();
    members.try_for_each(|(index, member)| check_keys(member, inner, &format!("{path}{list}[{index}].")))
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(one) => Ok(vec![one]),
        more => {
            Vec::deserialize(more).map_err(|_| serde::de::Error::custom("expected an id or a list of ids"))
        }
    }
}

impl TryFrom<String> for Kind {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match name.trim().to_lowercase().as_str() {
            "graph" => Ok(Self::Graph),
            "swarm" => Ok(Self::Swarm),
            "workflow" => Ok(Self::Workflow),
            _ => Err("expected graph, swarm or workflow"),
        }
    }
}

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        let duration = Duration::try_from_secs_f64(seconds).ok().filter(|duration| !duration.is_zero());
        duration.map(Self).ok_or("expected a number of seconds above 0")
    }
}
