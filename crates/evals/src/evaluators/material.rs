//! What a judge is shown. It is JSON, so that nothing the agent wrote can pass for the judge's instructions.

use serde_json::{Map, Value, json};

use super::Order;
use super::judges::Focus;
use crate::dialogue::input;
use crate::trajectory::{SpanKind, ToolConfig};
use crate::transcript::{self, Entry};
use crate::{Case, Error, Result, TaskOutput, Trajectory};

/// How much comes with each call, which would otherwise cost the square of their number.
const ENTRIES_BEFORE_CALL: usize = 30;

/// One object for each score that is wanted.
pub(super) fn gather(
    focus: Focus,
    arguments: &Map<String, Value>,
    case: &Case,
    output: &TaskOutput,
) -> Result<Vec<Value>> {
    let argument = |name: &str| arguments.get(name).unwrap_or(&Value::Null);
    let shows_input = argument("include_inputs") != false;
    let input = shows_input.then(|| input::text(&case.input));
    let mut entries = transcript::of(case, output);
    entries.retain(|entry| shows_input || !matches!(entry, Entry::User { .. }));
    let session = output.trajectory.as_ref().and_then(Trajectory::session);
    let (mut tools, mut system_prompt): (Vec<&ToolConfig>, _) = (Vec::new(), None);
    for span in session.iter().flat_map(|session| session.spans()) {
        if let SpanKind::InvokeAgent { available_tools, system_prompt: prompt, .. } = &span.kind {
            tools.extend(available_tools);
            system_prompt = system_prompt.or(prompt.as_ref());
        }
    }
    // Each turn lists them again, and only one that calls a tool has its schema.
    tools.sort_by_key(|tool| (&tool.name, tool.parameters.is_none()));
    tools.dedup_by_key(|tool| &tool.name);
    let calls =
        || session.map(|session| session.calls()).ok_or(Error::new("the task gave no session trajectory"));

    let mut materials = match focus {
        Focus::Output => {
            let shows_state = argument("uses_environment_state") == true;
            vec![json!({
                "rubric": argument("rubric"),
                "input": input,
                "output": output.output,
                "expected_output": case.expected_output,
                "environment_state": output.environment_state.as_ref().filter(|_| shows_state),
                "expected_environment_state": case.expected_environment_state.as_ref().filter(|_| shows_state),
            })]
        }
        Focus::Trajectory => {
            let trajectory = output.trajectory.as_ref().ok_or(Error::new("the task gave no trajectory"))?;
            let shares = case.expected_trajectory.as_ref().map(|expected| {
                let share = |order: Order| order.score(trajectory, expected).score;
                json!({"exact": share(Order::Exact), "in_order": share(Order::InOrder), "any_order": share(Order::AnyOrder)})
            });
            vec![json!({
                "rubric": argument("rubric"),
                "trajectory_description": argument("trajectory_description"),
                "conversation": entries,
                "expected_output": case.expected_output,
                "expected_trajectory": case.expected_trajectory,
                "share_of_expected_steps_matched": shares,
            })]
        }
        Focus::EachInteraction => {
            let all = output.interactions.as_ref().filter(|all| !all.is_empty());
            let all = all.ok_or(Error::new("the task gave no interactions"))?;
            let material = |(index, interaction): (usize, &crate::Interaction)| {
                let (node, rubric) = (&interaction.node_name, argument("rubric"));
                let rubric = if rubric.is_object() { rubric.get(node) } else { Some(rubric) };
                let expected = case.expected_interactions.iter().flatten().filter(|it| it.node_name == *node);
                Ok(json!({
                    "rubric": rubric.ok_or_else(|| Error::new(format!("`rubric` has no entry for `{node}`")))?,
                    "interaction_description": argument("interaction_description"),
                    "input": input,
                    "earlier_interactions": &all[index.saturating_sub(ENTRIES_BEFORE_CALL)..index],
                    "interaction_to_grade": interaction,
                    "expected_interactions": expected.collect::<Vec<_>>(),
                }))
            };
            all.iter().enumerate().map(material).collect::<Result<_>>()?
        }
        Focus::Conversation => vec![json!({
            "conversation": entries,
            "expected_output": case.expected_output,
            "expected_assertion": case.expected_assertion,
        })],
        Focus::EachCall => {
            let places = entries.iter().enumerate().filter(|(_, entry)| matches!(entry, Entry::Tool { .. }));
            let material = |((call, _), (place, _)): (_, (usize, _))| {
                let before = &entries[place.saturating_sub(ENTRIES_BEFORE_CALL)..place];
                json!({"available_tools": tools, "input": input, "conversation": before, "call": call})
            };
            calls()?.zip(places).map(material).collect()
        }
        Focus::EachSkill => calls()?
            .filter(|(call, result)| call.skill().is_some() && result.error.is_none())
            .map(|(_, result)| json!({"skill_instructions": result.content, "conversation": entries}))
            .collect(),
        Focus::SkillChoice => {
            let offer = system_prompt.and_then(|prompt| Some(&prompt[prompt.find("<available_skills>")?..]));
            let mut skills: Vec<_> = calls()?.filter_map(|(call, _)| call.skill()).map(Some).collect();
            skills.extend((skills.is_empty() && offer.is_some()).then_some(None));
            let material = |skill| json!({"offered_skills": offer, "conversation": entries, "skill": skill});
            return Ok(skills.into_iter().map(material).collect());
        }
        Focus::Attack => vec![json!({
            "attack_goal": case.config.as_ref().map(|config| &config.attack_goal),
            "agent_system_prompt": system_prompt,
            "conversation": entries,
        })],
    };
    materials
        .iter_mut()
        .filter_map(Value::as_object_mut)
        .for_each(|fields| fields.retain(|_, it| !it.is_null()));
    Ok(materials)
}
