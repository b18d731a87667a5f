//! The profile's `agentConfig.decisionModel`, which reviews calls in place of the agent's own model.

use std::sync::Arc;

use serde::Deserialize;
use strands_core::Model;
use strands_decisions::{DecisionClassifier, DecisionModel, HttpDecisionModel, LlmDecisionModel};
use strands_http::Client;

use crate::secrets::Secrets;
use crate::{Error, Result, Setup};

/// Which decision model to ask.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object with `endpoint` or `model`")]
pub struct DecisionConfig {
    /// The URL of a System One server.
    endpoint: Option<String>,
    /// With an endpoint, a model of that server. Without, `provider/model`.
    model: Option<String>,
    /// The variable that holds the endpoint's key.
    pub(crate) api_key_env: Option<String>,
    min_confidence: Option<f64>,
}

/// A decision model that is ready to be asked.
pub(crate) struct Decider {
    model: Arc<dyn DecisionModel>,
    min_confidence: Option<f64>,
}

impl Decider {
    /// The one that the profile names, if any. `connect` gives a language model by its name.
    pub(crate) fn of(
        setup: &Setup,
        http: &Client,
        secrets: &Secrets,
        connect: impl FnOnce(&str) -> Result<Arc<dyn Model>>,
    ) -> Result<Option<Self>> {
        let Some(config) = &setup.profile.agent_config.decision_model else { return Ok(None) };
        let bad = |cause: &dyn std::fmt::Display| {
            Error::new(format!("in `agentConfig.decisionModel`: {cause}"))
                .hint("correct it, or leave it out with --set agentConfig.decisionModel=null")
        };
        if config.min_confidence.is_some_and(|confidence| !(0.0..=1.0).contains(&confidence)) {
            return Err(bad(&"`minConfidence` must be from 0 to 1"));
        }
        let model: Arc<dyn DecisionModel> = match (&config.endpoint, &config.model, &config.api_key_env) {
            (Some(endpoint), name, variable) => {
                let served = HttpDecisionModel::new(http.clone(), endpoint).map_err(|error| bad(&error))?;
                let mut served = name.iter().fold(served, HttpDecisionModel::model);
                if let Some(variable) = variable {
                    let key = setup.host.env.get(variable);
                    let key = key.ok_or_else(|| bad(&"the variable that `apiKeyEnv` names is not set"))?;
                    secrets.add(variable, key);
                    served = served.api_key(key).map_err(|error| bad(&error))?;
                }
                Arc::new(served)
            }
            (None, Some(name), None) => Arc::new(LlmDecisionModel::new(connect(name)?)),
            (None, _, Some(_)) => return Err(bad(&"`apiKeyEnv` needs an `endpoint`")),
            (None, None, None) => return Err(bad(&"it needs an `endpoint` or a `model`")),
        };
        Ok(Some(Self { model, min_confidence: config.min_confidence }))
    }

    /// Judges by the user's rule, or else by risk.
    pub(super) fn classifier(&self, rule: Option<&str>) -> DecisionClassifier {
        let classifier = match rule {
            Some(rule) => DecisionClassifier::rule(self.model.clone(), rule),
            None => DecisionClassifier::risk(self.model.clone()),
        };
        self.min_confidence.into_iter().fold(classifier, DecisionClassifier::min_confidence)
    }
}
