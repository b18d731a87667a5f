//! The crate through its public surface.

mod files;
mod reports;
mod running;
mod scoring;
mod simulation;
mod support;
