//! Storage backends and workspace checkpoints.
