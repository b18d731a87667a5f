//! Robots through the public surface: in real MuJoCo, and on a servo bus emulated on a pty.

#![allow(clippy::unwrap_used)]

mod agent;
mod emulator;
mod hardware;
mod limits;
mod policy;
mod server;
mod simulation;
mod support;
