//! Graphs, swarms and workflows of agents.
