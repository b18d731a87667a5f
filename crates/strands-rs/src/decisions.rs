//! Decision models: yes or no, a choice or a score, with a confidence.

pub use strands_decisions::*;

/// The decision model at a System One endpoint, reached through the proxies in the process's environment.
#[cfg(feature = "providers")]
pub fn connect(endpoint: &str) -> Result<HttpDecisionModel, DecisionError> {
    HttpDecisionModel::new(strands_http::Client::new(crate::process_variables()), endpoint)
}
