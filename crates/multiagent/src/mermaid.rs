//! Draws a team as a Mermaid flowchart. Ids and labels are only ever text in it.

use crate::plan::Kind;
use crate::{Join, Team};

pub(crate) fn render(team: &Team) -> String {
    let mut chart = String::from("flowchart TD\n");
    draw(team, "n", 1, &mut chart);
    chart
}

fn draw(team: &Team, prefix: &str, depth: usize, chart: &mut String) {
    let (plan, indent) = (team.plan(), "    ".repeat(depth));
    for (index, (place, node)) in plan.nodes.iter().zip(&*team.nodes).enumerate() {
        let label = escape(&place.id) + if place.join == Join::Any { " (any)" } else { "" };
        match node.as_team() {
            Some(inner) => {
                *chart += &format!("{indent}subgraph {prefix}{index} [\"{label}\"]\n");
                draw(inner, &format!("{prefix}{index}_"), depth + 1, chart);
                *chart += &format!("{indent}end\n");
            }
            None if plan.entries.binary_search(&index).is_ok() => {
                *chart += &format!("{indent}{prefix}{index}([\"{label}\"])\n");
            }
            None => *chart += &format!("{indent}{prefix}{index}[\"{label}\"]\n"),
        }
    }
    for edge in &plan.edges {
        let arrow = match &edge.condition {
            Some(condition) if condition.label.trim().is_empty() => "-.->".into(),
            Some(condition) => format!("-.->|\"{}\"|", escape(&condition.label)),
            None => "-->".into(),
        };
        *chart += &format!("{indent}{prefix}{} {arrow} {prefix}{}\n", edge.from, edge.to);
    }
    // A line for every pair of agents would be unreadable.
    if plan.kind != Kind::Graph {
        *chart += &format!("{indent}{prefix}handoff{{{{\"handoff\"}}}}\n");
        for index in 0..plan.nodes.len() {
            *chart += &format!("{indent}{prefix}{index} <-.-> {prefix}handoff\n");
        }
    }
}

fn escape(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || " _-.,".contains(c);
    text.chars().map(|c| if is_plain(c) { c.into() } else { format!("#{};", u32::from(c)) }).collect()
}
