//! A home for each test, and short ways to talk to a model.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use strands_core::{
    Delta, Env, Message, Model, ModelError, ModelRequest, Reply, RequestCache, ToolSpec, lock,
};
use strands_http::Client;
use strands_local::hub::Hub;
use strands_local::{LocalModel, Machine, Notify, Settings};
use strands_testkit::tiny::{END, START, TinyModel};
use tempfile::TempDir;

pub(crate) struct Home {
    directory: TempDir,
    pub(crate) variables: Vec<(&'static str, String)>,
    notices: Arc<Mutex<Vec<String>>>,
}

impl Home {
    /// With no hub to reach.
    pub(crate) fn new() -> Self {
        Self::with(("HF_HUB_OFFLINE", "1".into()))
    }

    pub(crate) fn with(variable: (&'static str, String)) -> Self {
        Self {
            directory: TempDir::new().expect("a directory"),
            variables: vec![variable],
            notices: Arc::default(),
        }
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.directory.path().join(relative)
    }

    pub(crate) fn hub(&self) -> Hub {
        let env: Env = self.variables.iter().cloned().collect();
        Hub::new(env.clone(), Client::new(env), self.directory.path())
    }

    pub(crate) fn notify(&self) -> Notify {
        let notices = self.notices.clone();
        Arc::new(move |text| lock(&notices).push(text))
    }

    pub(crate) fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.notices))
    }

    pub(crate) fn settings(&self) -> Settings {
        Settings {
            notify: self.notify(),
            machine: Some(Machine { memory: Some(16_000_000_000), cores: 8 }),
            max_output_tokens: Some(300),
            ..Settings::new(self.hub(), self.directory.path())
        }
    }

    pub(crate) fn open(&self, name: &str) -> LocalModel {
        LocalModel::new(name, self.settings()).expect("a valid name")
    }

    /// Writes `model` to `./model`, and opens it.
    pub(crate) fn install(&self, model: &TinyModel) -> LocalModel {
        model.write(&self.path("model"));
        self.open("./model")
    }
}

/// A model that always says hello.
pub(crate) fn greeter() -> TinyModel {
    TinyModel::scripted(&[&[START, "Hello", " there", END]])
}

pub(crate) fn user(text: &str) -> Arc<Message> {
    Arc::new(Message::user(vec![text.into()]))
}

/// The reply, whose text must be what was streamed.
pub(crate) async fn converse(
    model: &LocalModel,
    tools: &[ToolSpec],
    messages: &[Arc<Message>],
) -> Result<Reply, ModelError> {
    let streamed = Mutex::new(String::new());
    let sink = |delta: Delta<'_>| {
        if let Delta::Text(text) = delta {
            lock(&streamed).push_str(text);
        }
    };
    let request = ModelRequest { system: "", tools, messages, cache: &mut RequestCache::default() };
    let reply = model.stream(request, &sink).await?;
    assert_eq!(text(&reply), *lock(&streamed));
    Ok(reply)
}

/// The answer to one request, or the error's message.
pub(crate) async fn ask(model: &LocalModel, request: &str) -> Result<String, String> {
    converse(model, &[], &[user(request)]).await.map(|reply| text(&reply)).map_err(|error| error.message)
}

pub(crate) fn text(reply: &Reply) -> String {
    Message::assistant(reply.content.clone()).text()
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(result: Result<T, impl ToString>, cause: &str) {
    let result = result.map_err(|error| error.to_string());
    assert!(
        result.as_ref().is_err_and(|message| message.contains(cause)),
        "expected `{cause}` in {result:?}"
    );
}
