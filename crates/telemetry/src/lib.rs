//! OpenTelemetry traces and metrics of an agent.
