//! Measuring and improving agents.
