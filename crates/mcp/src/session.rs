//! One connection to a server: the handshake, and requests that never wait without a bound.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::{ClientRequest, CustomRequest, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, PeerRequestOptions, RequestHandle, RunningService};
use rmcp::service::{Peer, RoleClient, serve_client_with_lifecycle};
use serde_json::{Map, Value, json};
use strands_core::lock;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::handler::{Client, Handler};
use crate::transport::endpoint::Endpoint;
use crate::transport::stdio::Process;
use crate::transport::{sse, streamable};
use crate::{Failure, HttpProtocol, MAX_MESSAGE_BYTES, Transport};

/// How long progress reports can keep a request alive, unless the server's timeout is longer still.
const MAX_REQUEST_TIME: Duration = Duration::from_secs(3_600);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_PAGES: usize = 1_000;
const MAX_INPUT_ROUNDS: usize = 20;

/// Receives a line about a request that is still running.
pub(crate) type Report<'a> = &'a (dyn Fn(&str) + Send + Sync);

pub(crate) struct Session {
    pub(crate) handler: Arc<Handler>,
    /// What the server said of itself: `protocolVersion`, `capabilities` and `instructions`.
    pub(crate) info: Value,
    peer: Peer<RoleClient>,
    service: Mutex<Option<RunningService<RoleClient, Client>>>,
    process: Option<Process>,
    broken: AtomicBool,
}

/// A way to begin.
#[derive(Clone, Copy, PartialEq)]
enum Opening {
    /// `server/discover`, and `initialize` if that is refused.
    Probe,
    Initialize,
    Discover,
    InitializeOverSse,
}

impl Session {
    /// Connects in the first way that the server accepts.
    ///
    /// `initialize` comes first because nearly every server takes it, while many older ones ignore or die of
    /// any other first request. Only tasks need protocol 2026-07-28, so only they are worth the probe.
    pub(crate) async fn open(handler: &Arc<Handler>, deadline: Instant) -> Result<Self, Failure> {
        use Opening::*;
        let (endpoint, protocol) = match &handler.config.transport {
            Transport::Http(remote) => (Some(Endpoint::new(remote, &handler.host).await?), remote.protocol),
            Transport::Stdio(_) => (None, None),
        };
        let mut openings =
            if handler.config.tasks.is_some() { vec![Probe, Initialize] } else { vec![Initialize, Discover] };
        match protocol {
            Some(HttpProtocol::Sse) => openings = vec![InitializeOverSse],
            None if endpoint.is_some() => openings.push(InitializeOverSse),
            _ => {}
        }
        let mut refusal = None;
        for opening in openings {
            match Self::attempt(handler, endpoint.as_ref(), opening, deadline).await {
                Err(Failure::Closed(_) | Failure::Rpc { .. } | Failure::Http { .. }) if opening == Probe => {}
                Err(failure @ (Failure::Rpc { .. } | Failure::Http { status: 400 | 404 | 405, .. })) => {
                    refusal.get_or_insert(failure);
                }
                // How the server took a fallback says less than why it refused the first attempt.
                Err(failure @ (Failure::Closed(_) | Failure::Timeout(..))) => {
                    return Err(refusal.unwrap_or(failure));
                }
                outcome => return outcome,
            }
        }
        Err(refusal.expect("the last opening is never the probe"))
    }

    async fn attempt(
        handler: &Arc<Handler>,
        endpoint: Option<&Endpoint>,
        opening: Opening,
        deadline: Instant,
    ) -> Result<Self, Failure> {
        let preferred_versions = vec![ProtocolVersion::LATEST];
        let lifecycle = match opening {
            Opening::Probe => ClientLifecycleMode::Auto { preferred_versions, legacy_version: None },
            Opening::Discover => ClientLifecycleMode::Discover { preferred_versions },
            Opening::Initialize | Opening::InitializeOverSse => ClientLifecycleMode::Initialize,
        };
        let (client, mut process) = (Client(handler.clone()), None);
        let handshake = async {
            Ok(match (&handler.config.transport, endpoint) {
                (Transport::Stdio(program), _) => {
                    let (spawned, pipes) = Process::spawn(program, &handler.host.env)?;
                    process = Some(spawned);
                    serve_client_with_lifecycle(client, pipes, lifecycle).await?
                }
                (Transport::Http(_), endpoint) => match endpoint.expect("a remote server has an endpoint") {
                    endpoint if opening == Opening::InitializeOverSse => {
                        serve_client_with_lifecycle(client, sse::connect(endpoint).await?, lifecycle).await?
                    }
                    endpoint => {
                        serve_client_with_lifecycle(client, streamable::connect(endpoint), lifecycle).await?
                    }
                },
            })
        };
        let late = Failure::Timeout(handler.config.startup_timeout, String::new());
        let service = match (timeout_at(deadline, Box::pin(handshake)).await.unwrap_or(Err(late)), &process) {
            (Err(failure), Some(process)) => {
                process.stop().await;
                return Err(process.explain(failure).await);
            }
            (service, _) => service?,
        };
        let peer = service.peer().clone();
        if peer.peer_info().is_some_and(|info| !info.protocol_version.has_initialize()) {
            tokio::spawn(listen(peer.clone(), handler.clone()));
        }
        let (info, service) = (json!(peer.peer_info()), Mutex::new(Some(service)));
        Ok(Self { handler: handler.clone(), info, peer, service, process, broken: AtomicBool::new(false) })
    }

    /// Whether a new connection is needed.
    pub(crate) fn is_over(&self) -> bool {
        self.broken.load(Ordering::Relaxed) || self.peer.is_transport_closed()
    }

    /// Ends the session, and the server's processes with it.
    pub(crate) async fn close(&self) {
        let service = lock(&self.service).take();
        if let Some(service) = service {
            drop(timeout(CLOSE_TIMEOUT, service.cancel()).await);
        }
        if let Some(process) = &self.process {
            process.stop().await;
        }
    }

    /// Makes a request, and makes it again with the answers for as long as the server needs input.
    pub(crate) async fn request(
        &self,
        method: &str,
        mut params: Value,
        report: Report<'_>,
    ) -> Result<Value, Failure> {
        for _ in 0..MAX_INPUT_ROUNDS {
            let result = self.exchange(method, params.clone(), self.handler.config.timeout, report).await?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let answers = self.answer_all(result["inputRequests"].as_object().into_iter().flatten()).await?;
            if answers.is_empty() {
                sleep(Duration::from_millis(250)).await;
            }
            (params["inputResponses"], params["requestState"]) =
                (answers.into(), result["requestState"].clone());
            params.as_object_mut().expect("fields were just set").retain(|_, value| !value.is_null());
        }
        Err(Failure::Protocol(format!("it still asked for input after {MAX_INPUT_ROUNDS} rounds")))
    }

    /// Answers the requests that a server put inside a result.
    pub(crate) async fn answer_all(
        &self,
        requests: impl Iterator<Item = (&String, &Value)>,
    ) -> Result<Map<String, Value>, Failure> {
        let mut answers = Map::new();
        for (key, request) in requests {
            let answer = self.handler.answer(request).await;
            answers.insert(key.clone(), answer.map_err(|error| Failure::Protocol(error.message.into()))?);
        }
        Ok(answers)
    }

    /// Every page of a list. `field` names the array in each.
    pub(crate) async fn list(&self, method: &str, field: &str) -> Result<Vec<Value>, Failure> {
        let (mut listed, mut params, mut bytes) = (Vec::new(), json!({}), 0);
        for _ in 0..MAX_PAGES {
            let page = self.request(method, params, &|_| {}).await?;
            bytes += page.to_string().len();
            if bytes > MAX_MESSAGE_BYTES {
                return Err(Failure::TooLarge);
            }
            listed.extend_from_slice(crate::items(&page[field]));
            match page["nextCursor"].as_str() {
                None | Some("") => return Ok(listed),
                Some(cursor) => params = json!({ "cursor": cursor }),
            }
        }
        Err(Failure::Protocol(format!("`{method}` has more than {MAX_PAGES} pages")))
    }

    /// One request and its response. If the wait runs out or the future is dropped, the server is told to stop.
    pub(crate) async fn exchange(
        &self,
        method: &str,
        params: Value,
        patience: Duration,
        report: Report<'_>,
    ) -> Result<Value, Failure> {
        let mut progress = self.handler.progress.subscribe();
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let exchange = async {
            let mut pending = Pending(None);
            let handle = pending
                .0
                .insert(self.peer.send_request_with_option(request, PeerRequestOptions::no_options()).await?);
            let token = json!(handle.progress_token);
            let mut silence = Box::pin(sleep(patience));
            let response = loop {
                tokio::select! {
                    biased;
                    Ok(update) = progress.recv() => if update.token == token {
                        report(&update.text);
                        silence.set(sleep(patience));
                    },
                    response = &mut handle.rx => break response,
                    () = &mut silence => match self.handler.answering.try_write() {
                        Ok(_) => return Err(Failure::Timeout(patience, String::new())),
                        Err(_) => silence.set(sleep(patience)),
                    },
                }
            };
            pending.0 = None;
            Ok(json!(response.map_err(|_| Failure::Closed(String::new()))??))
        };
        let limit = MAX_REQUEST_TIME.max(patience);
        match timeout(limit, exchange).await.unwrap_or(Err(Failure::Timeout(limit, String::new()))) {
            Ok(result) => Ok(result),
            Err(failure) => Err(self.explain(failure).await),
        }
    }

    /// Notes a failure that ends the session, and adds what the server's process can tell about it.
    pub(crate) async fn explain(&self, failure: Failure) -> Failure {
        // Many servers answer 400, and not 404, to a session that they have forgotten.
        if matches!(
            failure,
            Failure::Closed(_) | Failure::Unreachable(_) | Failure::Http { status: 400 | 404, .. }
        ) {
            self.broken.store(true, Ordering::Relaxed);
        }
        match &self.process {
            Some(process) => process.explain(failure).await,
            None => failure,
        }
    }

    /// Makes a request whose answer does not matter, from code that cannot wait.
    pub(crate) fn send_and_forget(&self, method: &str, params: Value) {
        let (peer, request) = (self.peer.clone(), CustomRequest::new(method, Some(params)));
        in_background(async move { drop(peer.send_request(ClientRequest::CustomRequest(request)).await) });
    }
}

/// A request that is cancelled if it is dropped.
struct Pending(Option<RequestHandle<RoleClient>>);

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some(handle) = self.0.take() {
            in_background(async move { drop(handle.cancel(None).await) });
        }
    }
}

fn in_background(work: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(timeout(CLOSE_TIMEOUT * 30, work));
    }
}

/// From protocol 2026-07-28 on, a server announces changes only to a client that listens for them.
async fn listen(peer: Peer<RoleClient>, handler: Arc<Handler>) {
    let lists = json!({ "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true });
    let Ok(mut changes) = peer.listen(serde_json::from_value(lists).expect("this is a filter")).await else {
        return;
    };
    while let Ok(Some(_)) = changes.next().await {
        handler.stale.store(true, Ordering::Relaxed);
    }
}
