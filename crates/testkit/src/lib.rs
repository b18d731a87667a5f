//! A scripted model and loopback servers for tests.

#[warn(missing_docs)]
mod model;
mod s3;
mod server;
pub mod tiny;

pub use model::{ScriptedModel, SeenRequest, Step, events_run};
pub use s3::FakeS3;
pub use server::{Request, Response, Server};
