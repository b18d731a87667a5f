//! A robot as an MCP server.
//!
//! It speaks the revisions that begin with `initialize`. Later ones let a server send no requests, and the
//! watchdog needs to ping the client.

use std::borrow::Cow;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, DiscoverRequestMethod, DiscoverResult,
    ErrorData, ListToolsResult, PaginatedRequestParams, ProtocolVersion, RequestId, ServerConfig,
    ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext, ServiceError};
use rmcp::{Peer, RoleServer, ServerHandler, ServiceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use strands_core::text::error_chain;
use strands_core::{BoxError, MediaSource, async_trait};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{Caller, Consent, Question, Report, RobotError, Runtime};

/// Clients grant permission by tool, so these actions are tools of their own, and `robot` does not list them.
const STOPS: [(&str, &str); 2] = [
    ("stop", "End the robot's running action and hold still."),
    ("emergency_stop", "Stop the robot, and refuse all motion until a person clears it."),
];

/// Serves the tools `robot`, `stop` and `emergency_stop` to one client, until it leaves.
pub async fn serve(
    runtime: Runtime,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<(), BoxError> {
    Server(runtime).serve((input, output)).await?.waiting().await?;
    Ok(())
}

struct Server(Runtime);

struct Client(RequestContext<RoleServer>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        typed(json!({
            "protocolVersion": ProtocolVersion::LATEST_WITH_INITIALIZE,
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "strands-robot", "version": env!("CARGO_PKG_VERSION") },
        }))
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::known_up_to(&ProtocolVersion::LATEST_WITH_INITIALIZE).into()
    }

    async fn discover(&self, _: RequestContext<RoleServer>) -> Result<DiscoverResult, ErrorData> {
        Err(ErrorData::method_not_found::<DiscoverRequestMethod>())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let robot = self.0.spec(&STOPS.map(|(name, _)| name));
        let mut tools = vec![
            json!({ "name": robot.name, "description": robot.description, "inputSchema": robot.input_schema }),
        ];
        tools.extend(STOPS.map(|(name, description)| {
            json!({
                "name": name,
                "description": description,
                "inputSchema": { "type": "object", "properties": {} },
                "annotations": { "destructiveHint": false, "idempotentHint": true },
            })
        }));
        Ok(typed(json!({ "tools": tools })))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        cx: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let input = match &*request.name {
            "robot" => Value::Object(request.arguments.unwrap_or_default()),
            name if STOPS.iter().any(|(stop, _)| name == *stop) => json!({ "action": name }),
            name => return Err(ErrorData::invalid_params(format!("there is no tool `{name}`"), None)),
        };
        let client = Client(cx);
        let result = client.0.ct.run_until_cancelled(self.0.act_on(&input, &client)).await;
        let result = result.unwrap_or(Err(RobotError::Stopped));
        let content = match &result {
            Ok(Report::Json(json)) => json!({ "type": "text", "text": json.to_string() }),
            Ok(Report::Png(png)) => {
                json!({ "type": "image", "mimeType": "image/png", "data": MediaSource::new(png).base64 })
            }
            Err(error) => json!({ "type": "text", "text": error_chain(error) }),
        };
        Ok(typed::<CallToolResult>(json!({ "content": [content], "isError": result.is_err() })).into())
    }
}

#[async_trait]
impl Caller for Client {
    async fn approve(&self, question: &Question) -> Consent {
        if self.0.client_capabilities().is_none_or(|client| client.elicitation.is_none()) {
            return Consent::Nobody;
        }
        // A required field with no default, so that a client that accepts empty forms by itself approves nothing.
        let field = json!({ "type": "boolean", "title": "The area is clear, and the robot may move" });
        let schema = json!({ "type": "object", "properties": { "move": field }, "required": ["move"] });
        let params = json!({ "mode": "form", "message": question.text, "requestedSchema": schema });
        let request: ServerRequest = typed(json!({ "method": "elicitation/create", "params": params }));
        let asking = self.0.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        let Ok(asked) = asking.await else { return Consent::Nobody };
        let mut open = OpenQuestion(Some((self.0.peer.clone(), asked.id.clone())));
        let answer = asked.await_response().await;
        open.0 = None;
        match answer.map(|answer| json!(answer)) {
            Ok(answer) if answer["action"] == "accept" && answer["content"]["move"] == true => Consent::Given,
            Ok(_) => Consent::Declined,
            Err(_) => Consent::Nobody,
        }
    }

    async fn is_present(&self) -> bool {
        let answer = self.0.peer.send_request(typed(json!({ "method": "ping" }))).await;
        // An error from the client shows that it is there, too.
        matches!(answer, Ok(_) | Err(ServiceError::McpError(_)))
    }
}

/// Takes a question off the person's screen when its answer no longer counts.
struct OpenQuestion(Option<(Peer<RoleServer>, RequestId)>);

impl Drop for OpenQuestion {
    fn drop(&mut self) {
        if let Some((peer, id)) = self.0.take() {
            tokio::spawn(async move { peer.notify_cancelled(typed(json!({ "requestId": id }))).await });
        }
    }
}

fn typed<T: DeserializeOwned>(message: Value) -> T {
    serde_json::from_value(message).expect("the message has the shape that MCP specifies")
}
