//! The crate through its public surface.

mod benchmark;
mod files;
mod machine;
mod optimize;
mod recording;
mod reports;
mod running;
mod scoring;
mod simulation;
mod support;
