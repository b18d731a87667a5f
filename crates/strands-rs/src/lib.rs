//! A library for building agents.
