//! The tools that reach the web.

mod fetch;
mod html;
mod markdown;
mod page;
mod search;

use std::time::Duration;

pub use fetch::web_fetch;
pub use search::{SearchEngine, web_search};
use strands_core::ToolError;
use strands_http::reqwest::Response;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 5 << 20;

/// The start of a response's body.
struct Body {
    bytes: Vec<u8>,
    /// Whether there was more than [`MAX_BODY_BYTES`].
    cut: bool,
}

impl Body {
    async fn read(response: &mut Response) -> Result<Self, ToolError> {
        let mut bytes = Vec::new();
        while bytes.len() <= MAX_BODY_BYTES
            && let Some(chunk) = response.chunk().await.map_err(|error| error.without_url())?
        {
            bytes.extend_from_slice(&chunk);
        }
        let cut = bytes.len() > MAX_BODY_BYTES;
        bytes.truncate(MAX_BODY_BYTES);
        Ok(Self { bytes, cut })
    }
}

/// Gives one exchange with a server its time limit.
async fn in_time<T>(exchange: impl Future<Output = Result<T, ToolError>>) -> Result<T, ToolError> {
    let late = |_| ToolError(format!("no complete answer came in {} seconds", TIMEOUT.as_secs()));
    tokio::time::timeout(TIMEOUT, exchange).await.map_err(late)?
}
