//! The macros of strands-rs.
