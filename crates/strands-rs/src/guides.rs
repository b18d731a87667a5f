//! Has `cargo test` compile the code in the guides.

#[doc = include_str!("../../../docs/sdk/README.md")]
mod readme {}

#[doc = include_str!("../../../docs/sdk/ai-functions.md")]
mod ai_functions {}

#[doc = include_str!("../../../docs/sdk/approval.md")]
mod approval {}

#[doc = include_str!("../../../docs/sdk/decisions.md")]
mod decisions {}

#[doc = include_str!("../../../docs/evals.md")]
mod evals {}

#[doc = include_str!("../../../docs/sdk/from-python.md")]
mod from_python {}

#[doc = include_str!("../../../docs/sdk/harness.md")]
mod harness {}

#[doc = include_str!("../../../docs/sdk/hooks.md")]
mod hooks {}

#[doc = include_str!("../../../docs/sdk/invoking.md")]
mod invoking {}

#[doc = include_str!("../../../docs/sdk/models.md")]
mod models {}

#[doc = include_str!("../../../docs/sdk/multi-agent.md")]
mod multi_agent {}

#[doc = include_str!("../../../docs/sdk/output.md")]
mod output {}

#[doc = include_str!("../../../docs/sdk/serving.md")]
mod serving {}

#[doc = include_str!("../../../docs/sdk/sessions.md")]
mod sessions {}

#[doc = include_str!("../../../docs/telemetry.md")]
mod telemetry {}

#[doc = include_str!("../../../docs/sdk/testing.md")]
mod testing {}

#[doc = include_str!("../../../docs/sdk/tools.md")]
mod tools {}

#[doc = include_str!("../../../docs/sdk/voice.md")]
mod voice {}
