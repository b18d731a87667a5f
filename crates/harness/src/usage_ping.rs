//! The usage ping. There is no built-in address: it goes only to an endpoint that the user has set.

use std::time::Duration;

use serde_json::json;
use strands_http::Client;

use crate::{PROVIDERS, SessionInfo};

const ENDPOINT: &str = "STRANDS_CLI_TELEMETRY_ENDPOINT";
const PATIENCE: Duration = Duration::from_secs(5);

/// Says which provider, built-in tools and plugins a chat has started with. Nothing waits for it, and a
/// failure is only logged.
pub fn send(info: &SessionInfo) {
    let (setup, env) = (&info.setup, &info.setup.host.env);
    let is_no =
        |word: &str| ["0", "false", "no", "off"].iter().any(|no| no.eq_ignore_ascii_case(word.trim()));
    let is_wanted = setup.config.settings.telemetry
        && !env.get("STRANDS_CLI_TELEMETRY").is_some_and(is_no)
        && env.get("DO_NOT_TRACK").is_none_or(is_no)
        && !setup.is_authored();
    let Some(endpoint) = env.get(ENDPOINT).filter(|_| is_wanted).map(|url| url.trim().to_owned()) else {
        return;
    };
    let mut payload = json!({"v": 1, "cli_version": env!("CARGO_PKG_VERSION")});
    if let Some(provider) = info.model.split('/').next().filter(|provider| PROVIDERS.contains(provider)) {
        payload["provider"] = provider.into();
    }
    payload["builtin_tools"] = setup.profile.builtin_tools.names().collect();
    payload["builtin_plugins"] = json!(setup.profile.builtin_plugins);
    let client = Client::new(env.clone());
    tokio::spawn(async move {
        let Ok(client) = client.shared() else { return };
        let request = client.post(endpoint).header("content-type", "application/json").timeout(PATIENCE);
        if let Err(error) = request.body(payload.to_string()).send().await {
            tracing::debug!("the usage ping failed: {}", error.without_url());
        }
    });
}
