//! From a model's name to a model, whether a server's or one that runs in this process.

use std::collections::BTreeMap;
use std::sync::Arc;

use strands_core::{Model, ModelError, ModelErrorKind};
use strands_http::Client;
use strands_local::hub::Hub;
use strands_local::{LocalModel, Machine, Settings};
use strands_models::{Capabilities, Effort, ModelFacts, ModelSettings, Providers};

use crate::link::Link;
use crate::{Setup, lean};

const LOCAL_EFFORTS: [Effort; 2] = [Effort::Auto, Effort::Off];

/// Every provider.
#[derive(Clone)]
pub(crate) struct Router {
    /// Those behind a protocol.
    pub(crate) remote: Providers,
    local: Settings,
    facts: BTreeMap<String, ModelFacts>,
}

impl Router {
    pub(crate) fn new(setup: &Setup, http: &Client) -> Self {
        let (host, facts) = (&setup.host, setup.config.models.clone());
        let hub =
            Hub::new(host.env.clone(), http.clone(), setup.options.real_home.as_ref().unwrap_or(&host.home));
        let remote = Providers::new(host.env.clone(), http.clone(), facts.clone());
        Self { remote, local: Settings::new(hub, setup.project()), facts }
    }

    /// Tells the front end of downloads.
    pub(crate) fn reporting_to(mut self, link: Arc<Link>) -> Self {
        self.local.notify = Arc::new(move |text| link.notice(text));
        self
    }

    /// Checks the name and the effort. Sends and loads nothing.
    pub(crate) fn connect(
        &self,
        model: &str,
        settings: &ModelSettings,
    ) -> Result<Arc<dyn Model>, ModelError> {
        let Some(name) = LocalModel::strip_provider(model) else {
            return self.remote.connect(model, settings);
        };
        if !LOCAL_EFFORTS.contains(&settings.effort) {
            let message = format!("`{model}` has no effort `{}`", settings.effort);
            return Err(ModelError::new(ModelErrorKind::Fatal, message).with_hint("use one of auto, off"));
        }
        let ModelFacts { context_window, max_output_tokens, .. } =
            local_facts(&self.facts, model).unwrap_or_default();
        let settings =
            Settings { context_window, max_output_tokens, examples: lean::examples(), ..self.local.clone() };
        Ok(Arc::new(LocalModel::new(name, settings)?))
    }

    pub(crate) fn capabilities(&self, model: &str) -> Result<Capabilities, ModelError> {
        if LocalModel::strip_provider(model).is_none() {
            return self.remote.capabilities(model);
        }
        Ok(Capabilities {
            native_search: false,
            media: false,
            efforts: LOCAL_EFFORTS.into(),
            small_model: model.into(),
        })
    }

    pub(crate) async fn list(&self, provider: &str) -> Result<Vec<String>, ModelError> {
        match LocalModel::strip_provider(provider) {
            Some(_) => Ok(strands_local::list(&self.local.hub)),
            None => self.remote.list(provider).await,
        }
    }
}

impl Setup {
    /// What the process's `RAYON_NUM_THREADS` should be, if the model is local and its default is too many.
    pub fn local_thread_limit(&self) -> Option<usize> {
        LocalModel::strip_provider(self.profile.model.as_ref()?)?;
        let machine = Machine::detect();
        (self.host.env.get("RAYON_NUM_THREADS").is_none() && machine.is_oversubscribed())
            .then_some(machine.cores)
    }
}

/// What the configuration says of `model`, if that is a local one.
pub(crate) fn local_facts(facts: &BTreeMap<String, ModelFacts>, model: &str) -> Option<ModelFacts> {
    let names = [model.trim(), LocalModel::strip_provider(model)?];
    Some(names.into_iter().find_map(|name| facts.get(name)).cloned().unwrap_or_default())
}
