//! The server: its options, its routes and its life.

use std::sync::Arc;
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Router, middleware};
use futures_util::FutureExt;
use strands_core::text::error_chain;
use strands_core::{BoxError, CancellationToken, Storage};
use tokio::net::TcpListener;
use url::Url;

use crate::pool::{Opener, Pool};
use crate::{Auth, Description, Fault, Session, a2a, access, agentcore, listener};

/// An agent that answers the AgentCore contract and A2A. Clones share it.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

/// Who may call a [`Server`], and how much.
#[derive(Clone)]
pub struct Options {
    /// How callers are authenticated.
    pub auth: Auth,
    /// The web pages that may call, as `https://host[:port]`.
    pub allowed_origins: Vec<Url>,
    /// The address that the agent card gives. Without one, it is `http://` and the request's `Host`.
    pub public_url: Option<Url>,
    /// A larger request gets 413.
    pub max_body_bytes: usize,
    /// With this many turns running, another gets 429.
    pub max_concurrent: usize,
    /// With more sessions open and idle, the one that has been idle longest is closed.
    pub max_idle_sessions: usize,
    /// How long a session stays open after a turn. Use zero where replicas share the sessions' store.
    pub idle_timeout: Duration,
    /// How long running turns get to end when the server stops.
    pub drain_timeout: Duration,
    /// Where A2A tasks that have ended or paused are kept. Without it, the latest 32 MiB stay in memory.
    pub tasks: Option<Arc<dyn Storage>>,
    /// Whether replicas share [`Options::tasks`]. A task is then also stored as it starts and every five seconds,
    /// and counts as failed if that stops for thirty.
    pub tasks_are_shared: bool,
    /// Hears of failures, one line at a time.
    pub warn: fn(&str),
}

pub(crate) struct Shared {
    pub(crate) options: Options,
    pub(crate) description: Description,
    pub(crate) pool: Arc<Pool>,
    pub(crate) tasks: a2a::Tasks,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            auth: Auth::Loopback,
            allowed_origins: Vec::new(),
            public_url: None,
            max_body_bytes: 10 << 20,
            max_concurrent: 2048,
            max_idle_sessions: 1000,
            idle_timeout: Duration::from_secs(900),
            drain_timeout: Duration::from_secs(25),
            tasks: None,
            tasks_are_shared: false,
            warn: |_| {},
        }
    }
}

impl Server {
    /// A server whose sessions come from `open`.
    ///
    /// `open` gets the session's id, made of `a-z`, `0-9`, `_` and `-`, or `None` for a request that stands
    /// alone. It is called once here, with `None`, to check it and to describe the agent.
    pub async fn new<S, E, F>(
        options: Options,
        open: impl Fn(Option<String>) -> F + Send + Sync + 'static,
    ) -> Result<Self, BoxError>
    where
        S: Session,
        E: Into<BoxError> + 'static,
        F: Future<Output = Result<S, E>> + Send + 'static,
    {
        access::check(&options)?;
        let mut sample = open(None).await.map_err(Into::<BoxError>::into)?;
        let description = sample.describe();
        sample.close().await;
        let opener: Opener = Box::new(move |key| {
            let opening = open(key).map(|opened| match opened {
                Ok(session) => Ok(Box::new(session) as Box<dyn Session>),
                Err(error) => Err(fault(error.into())),
            });
            opening.boxed()
        });
        let (pool, tasks) = (Pool::new(opener, &options), a2a::Tasks::new(options.tasks.clone()));
        Ok(Self(Arc::new(Shared { options, description, pool, tasks })))
    }

    /// Its routes, to merge or nest among your own. Call [`Server::drain`] before the program ends.
    ///
    /// A router cannot see where it listens: with [`Auth::Loopback`], keeping it on loopback is up to you.
    pub fn router(&self) -> Router {
        Router::new()
            .route("/", post(a2a::rpc))
            .route("/invocations", post(agentcore::invocations))
            .route("/.well-known/agent-card.json", get(a2a::card))
            .layer(middleware::from_fn_with_state(self.0.clone(), access::guard))
            .route("/ping", get(agentcore::ping))
            .with_state(self.0.clone())
    }

    /// Answers on `listener` until `stop` is cancelled, and then drains.
    pub async fn serve(&self, listener: TcpListener, stop: CancellationToken) -> Result<(), BoxError> {
        let (options, address) = (&self.0.options, listener.local_addr()?);
        if !options.auth.permits(address.ip()) {
            return Err(format!("anyone who reaches {address} could use the agent: choose an `Auth`").into());
        }
        listener::serve(listener, self.router(), options, stop, self.drain()).await;
        Ok(())
    }

    /// Refuses new turns, waits for the running ones, cancels those that outlast
    /// [`Options::drain_timeout`], and closes every session.
    pub async fn drain(&self) {
        self.0.pool.drain(self.0.options.drain_timeout).await;
    }
}

fn fault(error: BoxError) -> Fault {
    error.downcast::<Fault>().map_or_else(|other| Fault::Failed(error_chain(&*other)), |fault| *fault)
}
