//! Runs the real `strands` against scripted model servers.

mod print;
mod support;
