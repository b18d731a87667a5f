//! The agent card. One document serves both versions, since each ignores the other's fields.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use serde_json::{Value, json};

use crate::access::requested_url;
use crate::server::Shared;
use crate::{Auth, Description};

pub(crate) async fn card(State(server): State<Arc<Shared>>, request: Request) -> Json<Value> {
    let Description { name, description, tools } = &server.description;
    let url = server.options.public_url.clone().or_else(|| requested_url(&request)).map(String::from);
    let interface =
        |version: &str| json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": version});
    let skill = |(name, description): &(String, String)| json!({"id": name, "name": name, "description": description, "tags": ["tool"]});
    let mut card = json!({
        "name": name,
        "description": if description.is_empty() { name } else { description },
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [interface("1.0"), interface("0.3")],
        "url": url,
        "preferredTransport": "JSONRPC",
        "protocolVersion": "0.3.0",
        "capabilities": {"streaming": true, "pushNotifications": false},
        "defaultInputModes": [
            "text/plain", "application/json", "application/pdf",
            "image/png", "image/jpeg", "image/gif", "image/webp",
        ],
        "defaultOutputModes": ["text/plain"],
        "skills": tools.iter().map(skill).collect::<Value>(),
    });
    if matches!(server.options.auth, Auth::Bearer(_)) {
        let scheme =
            json!({"type": "http", "scheme": "bearer", "httpAuthSecurityScheme": {"scheme": "bearer"}});
        card["securitySchemes"] = json!({"bearer": scheme});
        card["security"] = json!([{"bearer": []}]);
        card["securityRequirements"] = json!([{"schemes": {"bearer": {"list": []}}}]);
    }
    Json(card)
}
