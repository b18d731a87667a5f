//! Tests of the public surface.

mod agent;
mod audio;
mod dictation;
mod local;
mod room;
mod sounds;
