//! The HTTP transport of protocol 2024-11-05: one event stream in, and a POST for each message out.

use std::future::ready;

use futures_util::stream::{BoxStream, StreamExt};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use strands_http::reqwest::header::{ACCEPT, CONTENT_TYPE};
use strands_http::reqwest::{Method, RequestBuilder};
use url::Url;

use super::endpoint::{EVENT_STREAM, Endpoint, JSON, body, events, is_event_stream, refusal};
use crate::Failure;

pub(crate) struct SseTransport {
    endpoint: Endpoint,
    post_url: Url,
    messages: BoxStream<'static, ServerJsonRpcMessage>,
}

pub(crate) async fn connect(endpoint: &Endpoint) -> Result<SseTransport, Failure> {
    let response = endpoint.send(Method::GET, &endpoint.url, |get| get.header(ACCEPT, EVENT_STREAM)).await?;
    if !is_event_stream(&response) {
        return Err(refusal(response.status(), &body(response).await?));
    }
    let events = events(response).take_while(|event| ready(event.is_ok()));
    let mut events = events.filter_map(|event| ready(event.ok()));
    let path = loop {
        let event = events.next().await.ok_or(Failure::Closed(String::new()))?;
        if event.event.as_deref() == Some("endpoint") {
            break event.data.unwrap_or_default();
        }
    };
    // Headers and tokens go with every message, so they must stay with the server that they are for.
    let post_url = endpoint.url.join(path.trim()).ok().filter(|url| url.origin() == endpoint.url.origin());
    let post_url =
        post_url.ok_or(Failure::Protocol("it asked for messages to go to another origin".into()))?;
    let messages = events.filter_map(|event| ready(event.data.as_deref().and_then(super::decode))).boxed();
    Ok(SseTransport { endpoint: endpoint.clone(), post_url, messages })
}

impl Transport<RoleClient> for SseTransport {
    type Error = Failure;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Failure>> + Send + 'static {
        let (endpoint, url) = (self.endpoint.clone(), self.post_url.clone());
        async move {
            let json = serde_json::to_vec(&message).expect("a message is JSON");
            let post = |request: RequestBuilder| request.header(CONTENT_TYPE, JSON).body(json.clone());
            let response = endpoint.send(Method::POST, &url, post).await?;
            let (status, text) = (response.status(), body(response).await?);
            if status.is_success() { Ok(()) } else { Err(refusal(status, &text)) }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.messages.next().await
    }

    async fn close(&mut self) -> Result<(), Failure> {
        Ok(())
    }
}
