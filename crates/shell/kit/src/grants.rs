//! What a shell may reach beyond its files.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex};

use crate::task::lock;

/// The network and the MCP servers of one shell and its forks.
#[derive(Debug, Default)]
pub struct Grants {
    pub network: Network,
    pub allowed_urls: Vec<String>,
    pub credentials: Vec<Credential>,
    pub mcp_servers: Vec<McpServer>,
    shared: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

/// Which addresses are open without being listed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Network {
    /// None: only allowed URLs and those with a credential are reachable.
    #[default]
    Listed,
    Public,
}

/// A secret that is added to requests, and never shown inside the sandbox.
#[derive(Clone, PartialEq, Eq)]
pub struct Credential {
    /// A prefix.
    pub url: String,
    pub injection: Injection,
    /// In upper case. Empty means all.
    pub methods: Vec<String>,
    pub secret: String,
}

/// Where a secret goes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Injection {
    Bearer,
    /// The query parameter of this name.
    Query(String),
}

/// A host process that serves MCP on its standard streams.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct McpServer {
    pub name: String,
    pub command: String,
    pub args: Vec<String>,
}

impl Grants {
    /// The one value of its type, made on first use: a client's connections, say, which outlast a command.
    pub fn shared<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut shared = lock(&self.shared);
        shared.iter().find_map(|value| value.clone().downcast().ok()).unwrap_or_else(|| {
            let value = Arc::<T>::default();
            shared.push(value.clone());
            value
        })
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("url", &self.url).finish_non_exhaustive()
    }
}
