//! Tests of the public surface.

mod agent;
mod audio;
mod local;
mod room;
mod sounds;
