//! The utilities, run by the shell.

mod archive;
mod awk;
mod binary;
mod calculate;
mod compare;
mod files;
mod find;
mod guards;
mod jq;
mod locale;
mod runaway;
mod search;
mod sed;
mod support;
mod system;
mod text;
mod yq;
