//! Tests against Temporal's dev server, which `STRANDS_TEMPORAL_CLI` names. `.ci/labs` installs it.

#![allow(clippy::unwrap_used, clippy::print_stderr)]

mod command;
mod library;
mod support;
