//! Tests of the public surface.

mod agent;
