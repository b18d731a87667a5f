//! Open models run in this process.
