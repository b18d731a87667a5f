//! A server and what it offers. If the connection is lost, the calls in flight fail and the next one reconnects.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use strands_core::{CancellationToken, Message, ResultBlock, lock};
use tokio::time::{Instant, timeout_at};

use crate::handler::Handler;
use crate::session::{Report, Session};
use crate::{Error, Failure, Host, ServerConfig, content, items, task};

/// A connected server. Dropping it disconnects in the background; [`Server::shutdown`] waits for that.
pub struct Server {
    pub(crate) handler: Arc<Handler>,
    /// Locked while reconnecting.
    session: tokio::sync::Mutex<Arc<Session>>,
    catalog: Mutex<Arc<Catalog>>,
    closing: CancellationToken,
}

/// What a server offered when it was last asked.
#[derive(PartialEq)]
pub(crate) struct Catalog {
    /// Sorted by name, since some servers list them in a new order every time.
    pub(crate) tools: Vec<Value>,
    pub(crate) has_resources: bool,
    prompts: Vec<Prompt>,
    instructions: Option<String>,
}

/// A message template that the user can choose.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Prompt {
    pub name: String,
    pub description: Option<String>,
    #[serde(default)]
    pub arguments: Vec<PromptArgument>,
}

/// A blank in a [`Prompt`].
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct PromptArgument {
    pub name: String,
    #[serde(default)]
    pub required: bool,
}

impl Server {
    /// Starts or reaches a server and learns what it offers. A failure leaves no process behind.
    pub async fn connect(config: ServerConfig, host: Host) -> Result<Arc<Self>, Error> {
        let handler = Arc::new(Handler::new(config, host));
        let (name, deadline) = (&handler.config.name, deadline(&handler.config));
        let session = Session::open(&handler, deadline).await.map_err(|failure| failure.of(name))?;
        match Catalog::fetch(&session, deadline).await {
            Ok(catalog) => Ok(Arc::new(Self {
                session: Arc::new(session).into(),
                catalog: Arc::new(catalog).into(),
                closing: CancellationToken::new(),
                handler,
            })),
            Err(failure) => {
                session.close().await;
                Err(failure.of(name))
            }
        }
    }

    /// The name in its configuration.
    pub fn name(&self) -> &str {
        &self.handler.config.name
    }

    /// Whether the last connection still stands.
    pub fn is_connected(&self) -> bool {
        self.session.try_lock().is_ok_and(|session| !session.is_over())
    }

    /// The server's advice on using it.
    pub fn instructions(&self) -> Option<String> {
        self.catalog().instructions.clone()
    }

    /// Its tools as it describes them, sorted by name and unfiltered.
    pub fn tool_definitions(&self) -> Vec<Value> {
        self.catalog().tools.clone()
    }

    /// Its prompts, sorted by name.
    pub fn prompts(&self) -> Vec<Prompt> {
        self.catalog().prompts.clone()
    }

    /// Asks again what the server offers, if it has announced a change. Returns whether anything differs.
    pub async fn refresh(&self) -> Result<bool, Error> {
        if !self.handler.stale.swap(false, Ordering::Relaxed) {
            return Ok(false);
        }
        let fetch = async { Catalog::fetch(&*self.session().await?, deadline(&self.handler.config)).await };
        let catalog = Arc::new(self.run(fetch).await?);
        Ok(std::mem::replace(&mut *lock(&self.catalog), catalog.clone()) != catalog)
    }

    /// Calls a tool by the server's name for it, and returns the result as MCP defines it.
    pub async fn call_tool(&self, name: &str, arguments: Value) -> Result<Value, Error> {
        self.call(name, arguments, &|_| {}).await
    }

    /// Fills in a prompt.
    pub async fn prompt(
        &self,
        name: &str,
        arguments: &BTreeMap<String, String>,
    ) -> Result<Vec<Message>, Error> {
        let result = self.request("prompts/get", json!({ "name": name, "arguments": arguments })).await?;
        Ok(items(&result["messages"]).iter().filter_map(content::message).collect())
    }

    /// Its resources and then its URI templates, as it describes them.
    pub async fn resources(&self) -> Result<Vec<Value>, Error> {
        self.run(async {
            let session = self.session().await?;
            let (fixed, templates) = tokio::join!(
                session.list("resources/list", "resources"),
                session.list("resources/templates/list", "resourceTemplates"),
            );
            // Many servers with resources have no method for templates.
            Ok([fixed?, templates.unwrap_or_default()].concat())
        })
        .await
    }

    /// Reads a resource.
    pub async fn read_resource(&self, uri: &str) -> Result<Vec<ResultBlock>, Error> {
        let result = self.request("resources/read", json!({ "uri": uri })).await?;
        Ok(items(&result["contents"]).iter().map(content::resource).collect())
    }

    /// Fails the calls in flight and disconnects. A local server's processes have ended when this returns.
    pub async fn shutdown(&self) {
        self.closing.cancel();
        self.session.lock().await.close().await;
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        lock(&self.catalog).clone()
    }

    pub(crate) async fn call(
        &self,
        name: &str,
        arguments: Value,
        report: Report<'_>,
    ) -> Result<Value, Error> {
        let (catalog, unlisted) = (self.catalog(), json!({ "name": name }));
        let tool = catalog.tools.iter().find(|tool| tool["name"] == name).unwrap_or(&unlisted);
        self.run(async { task::call(&*self.session().await?, tool, arguments, report).await }).await
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value, Error> {
        self.run(async { self.session().await?.request(method, params, &|_| {}).await }).await
    }

    async fn run<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Error> {
        let outcome = self.closing.run_until_cancelled(work).await;
        outcome
            .unwrap_or(Err(Failure::Closed("it was shut down".into())))
            .map_err(|failure| failure.of(self.name()))
    }

    async fn session(&self) -> Result<Arc<Session>, Failure> {
        let mut session = self.session.lock().await;
        if session.is_over() {
            *session =
                Arc::new(Box::pin(Session::open(&self.handler, deadline(&self.handler.config))).await?);
            self.handler.stale.store(true, Ordering::Relaxed);
        }
        Ok(session.clone())
    }
}

fn deadline(config: &ServerConfig) -> Instant {
    // An `Instant` cannot hold every duration, and a day is as good as for ever.
    Instant::now() + config.startup_timeout.min(Duration::from_secs(86_400))
}

impl Catalog {
    async fn fetch(session: &Session, deadline: Instant) -> Result<Self, Failure> {
        let offers = |capability| session.info["capabilities"].get(capability).is_some();
        let late = || Failure::Timeout(session.handler.config.startup_timeout, String::new());
        let list = async |field| {
            let method = format!("{field}/list");
            let listed =
                async { if offers(field) { session.list(&method, field).await } else { Ok(Vec::new()) } };
            let Ok(listed) = timeout_at(deadline, listed).await else {
                return Err(session.explain(late()).await);
            };
            let mut listed = listed?;
            listed.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
            Ok(listed)
        };
        // Most servers declare resources whether or not they have any, and a first page settles it.
        let has_any = async |method, field| {
            let page = async { session.request(method, json!({}), &|_| {}).await };
            offers("resources")
                && matches!(timeout_at(deadline, page).await, Ok(Ok(page)) if !items(&page[field]).is_empty())
        };
        let (tools, prompts, fixed, templates) = tokio::join!(
            list("tools"),
            list("prompts"),
            has_any("resources/list", "resources"),
            has_any("resources/templates/list", "resourceTemplates"),
        );
        let prompts = prompts.inspect_err(|failure| tracing::warn!(%failure, "cannot list MCP prompts"));
        Ok(Self {
            tools: tools?,
            has_resources: fixed || templates,
            prompts: prompts.iter().flatten().filter_map(|prompt| Prompt::deserialize(prompt).ok()).collect(),
            instructions: session.info["instructions"].as_str().map(str::to_owned),
        })
    }
}
