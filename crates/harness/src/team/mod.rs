//! Teams that a file declares. Their agents come from [`assemble`](crate::assemble), like any other, so they
//! pass the same gate and act in the same sandbox.

mod file;

use std::sync::Arc;

pub use file::TeamFile;
use strands_core::{AgentBuilder, BoxError, HintedError, async_trait};
use strands_multiagent::{AgentTool, Declaration, Node, NodeCall, NodeContext, NodeOutcome, Team};

use crate::assemble::{Role, prepare};
use crate::background::Tasks;
use crate::services::Services;
use crate::{Error, Result, subagent};

/// The team with working agents. Each is put together once now, so that a bad model or tool stops the run
/// before it has cost anything.
pub(crate) fn build(file: &TeamFile, services: &Arc<Services>) -> Result<Team> {
    file.root.team(&|spec| member(spec, services)).map_err(|error| file::unusable(file.path(), error))
}

fn member(spec: &Declaration, services: &Arc<Services>) -> Result<Arc<dyn Node>, HintedError> {
    let role = Role {
        depth: 1,
        name: Some(spec.id.clone()).filter(|id| !id.is_empty()),
        instructions: spec.instructions.trim().to_owned(),
        model: spec.model.clone(),
        ..Role::default()
    };
    let mut member = Member { services: services.clone(), role, specialists: Vec::new() };
    let trial = member.agent(&Tasks::new(None))?;
    services.check_price(&*trial.model)?;
    let mut tools: Vec<_> = trial.tools.iter().map(|tool| tool.spec().name.as_str()).collect();
    // The provider's own search is not among the tools.
    tools.extend(Some("web_search").filter(|search| !tools.contains(search)));
    if let Some(wanted) = &spec.tools {
        let find = |name: &String| match tools.iter().find(|tool| subagent::names_tool(name, tool)) {
            Some(tool) => Ok((*tool).to_owned()),
            None => Err(Error::new(format!("there is no tool `{name}`"))
                .hint(format!("choose from {}", tools.join(", ")))),
        };
        member.role.tools = Some(wanted.iter().map(find).collect::<Result<_>>()?);
    }
    for specialist in &spec.agents {
        if tools.contains(&specialist.id.as_str()) {
            return Err(HintedError::new(format!("the agent `{}` has the name of a tool", specialist.id)));
        }
        let node = specialist.node(&|spec| self::member(spec, services))?;
        let tool = AgentTool::new(&specialist.id, specialist.description.trim(), node).internal();
        member.specialists.push(if specialist.preserve_context { tool.preserve_context() } else { tool });
    }
    Ok(Arc::new(member))
}

struct Member {
    services: Arc<Services>,
    role: Role,
    specialists: Vec<AgentTool>,
}

impl Member {
    fn agent(&self, tasks: &Arc<Tasks>) -> Result<AgentBuilder> {
        Ok(self
            .specialists
            .iter()
            .cloned()
            .fold(prepare(&self.services, &self.role, tasks)?, AgentBuilder::tool))
    }
}

#[async_trait]
impl Node for Member {
    async fn run(&self, call: NodeCall, cx: &NodeContext) -> Result<NodeOutcome, BoxError> {
        let tasks = Tasks::new(None);
        let outcome = self.agent(&tasks)?.run(call, cx).await;
        tasks.cancel_all().await;
        outcome
    }
}
