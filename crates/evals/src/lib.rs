//! Experiments, benchmarks and the optimizer.
