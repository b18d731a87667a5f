//! A graph, swarm or workflow as a person writes it. Reading the file and making agents are the caller's.

use std::collections::BTreeSet;
use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use strands_core::{HintedError, ToolUse};

use crate::{Graph, Join, Node, Results, Swarm, Task, Team, TeamLimits, Workflow, node_fn};

const VERSION: u64 = 1;
const AGENT_KEYS: &[&str] = &["instructions", "model", "tools", "agents"];

type Result<T, E = HintedError> = std::result::Result<T, E>;

/// A team or an agent, with its place in whatever holds it. A field that would have no effect there is refused.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Declaration {
    /// Its name in what holds it.
    pub id: String,
    /// What a specialist, or an agent of a swarm, is good for.
    pub description: String,
    task: String,
    join: Join,
    depends_on: Vec<String>,
    priority: i32,
    timeout: Option<Seconds>,
    /// Whether a specialist remembers its earlier calls.
    pub preserve_context: bool,

    /// An agent's instructions.
    pub instructions: String,
    /// An agent's model, if not the usual one.
    pub model: Option<String>,
    /// An agent's tools, if not all.
    pub tools: Option<BTreeSet<String>>,
    /// The specialists that an agent can call as tools.
    pub agents: Vec<Arc<Declaration>>,

    #[serde(rename = "type")]
    kind: Option<Kind>,
    nodes: Vec<Arc<Declaration>>,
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
type MakeAgent<'a> = &'a dyn Fn(&Declaration) -> Result<Arc<dyn Node>>;

impl Declaration {
    /// Checks a parsed file. Also gives its team, with nodes that do nothing.
    pub fn read(value: &Value) -> Result<(Self, Team)> {
        if !value["version"].is_null() && value["version"] != VERSION {
            return Err(HintedError::new(format!(
                "its version is {}, and this program reads {VERSION}",
                value["version"]
            )));
        }
        if value["type"].is_null() {
            return Err(HintedError::new(
                "it needs a `type`, which is graph, swarm or workflow, and `nodes`",
            ));
        }
        check_keys(value, &["version", "description", "task"], "").map_err(HintedError::new)?;
        let root: Self = serde_path_to_error::deserialize(value).map_err(HintedError::new)?;
        let outline = root.team(&outline_agent)?;
        Ok((root, outline))
    }

    /// What the team does when it is given no task. A workflow needs none.
    pub fn default_task(&self) -> Option<&str> {
        Some(self.task.trim()).filter(|task| !task.is_empty() || self.kind == Some(Kind::Workflow))
    }

    /// The team or agent that this declares.
    pub fn node(&self, agent: MakeAgent<'_>) -> Result<Arc<dyn Node>> {
        let node = match self.kind {
            Some(_) => self.team(agent).map(|team| Arc::new(team) as _),
            None => agent(self),
        };
        node.map_err(|error| HintedError { message: format!("in `{}`: {error}", self.id), ..error })
    }

    /// The team that this declares.
    pub fn team(&self, agent: MakeAgent<'_>) -> Result<Team> {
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
        built.map_err(HintedError::new)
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
                    HintedError::new(format!(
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
            return Err(HintedError::new("a swarm has one `entry`"));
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

fn workflow(nodes: Vec<(&Declaration, Arc<dyn Node>)>) -> Result<Workflow> {
    nodes.into_iter().try_fold(Workflow::new(), |workflow, (spec, node)| {
        if spec.task.trim().is_empty() {
            return Err(HintedError::new(format!("`{}` has no `task`", spec.id)));
        }
        let task =
            Task::new(&spec.id, spec.task.trim(), node).after(&spec.depends_on).priority(spec.priority);
        Ok(workflow.task(spec.timeout.into_iter().fold(task, |task, seconds| task.timeout(seconds.0))))
    })
}

/// Checks an agent's specialists, and gives a node that only stands for it.
fn outline_agent(spec: &Declaration) -> Result<Arc<dyn Node>> {
    let mut names = BTreeSet::new();
    for specialist in &spec.agents {
        let Declaration { id, description, .. } = &**specialist;
        if !ToolUse::is_legal_name(id) {
            return Err(HintedError::new(format!(
                "`{id}` cannot name a tool: use a letter or `_`, then up to 63 of a-z, 0-9, `_` and `-`"
            )));
        }
        if !names.insert(id) {
            return Err(HintedError::new(format!("two agents are called `{id}`")));
        }
        if description.trim().is_empty() {
            return Err(HintedError::new(format!("the agent `{id}` has no `description`")));
        }
        specialist.node(&outline_agent)?;
    }
    Ok(Arc::new(node_fn(async |_, _| Ok(""))))
}

/// Refuses a key that would have no effect where it stands. `placing` are those that its holder reads.
fn check_keys(value: &Value, placing: &[&str], path: &str) -> Result<(), String> {
    let place = if path.is_empty() { "the file" } else { path.trim_end_matches('.') };
    let object = value.as_object().ok_or_else(|| format!("{place} must be an object with an `id`"))?;
    let kind: Option<Kind> = Option::deserialize(&value["type"])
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
    if let Some(key) = object.keys().find(|key| !known.contains(&key.as_str())) {
        return Err(format!("in {place}: unknown name `{key}`, expected one of {}", known.join(", ")));
    }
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
