//! The crate through its public surface.
