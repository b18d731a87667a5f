//! What a task or an evaluator is given besides the case.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use strands_core::{Agent, Block, Model, Output, Run, Start};

use crate::scope::Scope;
use crate::{Error, Result};

/// How often a model may give an answer of the wrong form.
const ATTEMPTS: u32 = 3;

/// Where judges and simulators get their models.
#[derive(Clone)]
pub struct Models(Arc<Connect>, Scope);

type Connect = dyn Fn(Option<&str>) -> Result<Arc<dyn Model>> + Send + Sync;

/// The surroundings of one run of one case.
#[derive(Clone, Default)]
pub struct Context {
    /// Model calls under this run, and [`Event::Spent`](strands_core::Event::Spent)s emitted on it, count towards
    /// the case's cost.
    pub run: Run,
    /// The models for judges and simulators.
    pub models: Models,
    /// Which repeat of the case this is, from 0.
    pub repeat: usize,
    /// The names of the states that evaluators will look for in the task's output.
    pub states: Vec<String>,
    /// What the case's images are relative to.
    pub directory: PathBuf,
}

impl Models {
    /// `connect` is given the name that an evaluator or simulator asks for, if it asks for one.
    pub fn new(connect: impl Fn(Option<&str>) -> Result<Arc<dyn Model>> + Send + Sync + 'static) -> Self {
        Self(Arc::new(connect), Scope::default())
    }

    /// One model, whatever is asked for.
    pub fn only(model: Arc<dyn Model>) -> Self {
        Self::new(move |_| Ok(model.clone()))
    }

    /// The same models, for one case. A simulated tool asks them from a task that is not the case's own.
    pub(crate) fn within(&self, scope: Scope) -> Self {
        Self(self.0.clone(), scope)
    }

    /// The model called `name`, or else the usual one.
    pub fn get(&self, name: Option<&str>) -> Result<Arc<dyn Model>> {
        self.0(name)
    }
}

impl Default for Models {
    fn default() -> Self {
        Self::new(|_| {
            Err(Error::new("there is no model for judges and simulators").hint("set `Runner::models`"))
        })
    }
}

impl Context {
    /// Asks a model for a typed answer. It hears of an answer that does not fit, and tries again.
    pub async fn ask<T: DeserializeOwned + JsonSchema + Send + 'static>(
        &self,
        model: Option<&str>,
        system: &str,
        prompt: Vec<Block>,
        output: Output<T>,
    ) -> Result<T> {
        let mut agent = Agent::builder(self.models.get(model)?).system_prompt(system).build();
        let (_, answer) = self
            .models
            .1
            .clone()
            .around(agent.start_typed(Start::Input(prompt), output.attempts(ATTEMPTS), &self.run))
            .await?;
        answer
            .ok_or_else(|| Error::new(format!("{} gave no answer of the required form", agent.model().id())))
    }
}
