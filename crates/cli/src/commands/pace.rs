//! The flags with which `strands eval` and `strands optimize` both run cases, and the check of their models.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use strands_core::{Message, Model, ModelErrorKind, ModelRequest, RequestCache};
use strands_evals::{Error, Experiment, HarnessTask, Result, Runner};
use strands_harness::model_in_force;

#[derive(clap::Args)]
#[command(next_help_heading = "Running")]
pub(super) struct Pace {
    /// How many cases run at once
    #[arg(long, value_name = "N", default_value = "10")]
    max_workers: NonZeroUsize,
    /// How often each case runs
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u16).range(1..=1000))]
    repeats: u16,
    /// How long the agent, or a judge, may take over a case
    #[arg(long, value_name = "SECONDS", default_value = "1800", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
    /// The model for judges and simulators that name none [default: the agent's]
    #[arg(long, value_name = "MODEL")]
    judge_model: Option<String>,
}

impl Pace {
    /// Refuses a `--judge-model` that no provider has, whether or not a case needs it.
    pub(super) fn runner(&self, agent: &HarnessTask) -> Result<Runner> {
        let models = agent.models(self.judge_model.clone());
        if self.judge_model.is_some() {
            models.get(None).map_err(|error| error.within("--judge-model"))?;
        }
        Ok(Runner {
            workers: self.max_workers.get(),
            repeats: self.repeats.into(),
            timeout: Some(Duration::from_secs(self.timeout)),
            models,
            ..Runner::default()
        })
    }

    /// Only its provider knows a wrong id or key, and a judge is first asked when the agent's work has been paid
    /// for. So each model but the agent's gets one short request: those of the flags and the cases, and `more`.
    pub(super) async fn try_models(
        &self,
        runner: &Runner,
        experiment: &Experiment,
        agent: &HarnessTask,
        more: Option<Arc<dyn Model>>,
    ) -> Result<()> {
        let mut models = runner.models_for(experiment)?;
        models.extend(self.judge_model.as_ref().map(|_| runner.models.get(None)).transpose()?);
        models.extend(more);
        let agents = model_in_force(&agent.setup).ok();
        models.retain(|model| Some(model.id()) != agents.as_deref());
        models.sort_by(|a, b| a.id().cmp(b.id()));
        models.dedup_by(|a, b| a.id() == b.id());
        for model in models {
            let (messages, cache) =
                (&[Arc::new(Message::user(vec!["Say OK.".into()]))], &mut RequestCache::default());
            let reply = model.stream(ModelRequest { system: "", tools: &[], messages, cache }, &|_| {});
            // What another attempt need not meet is left to the run, which retries.
            if let Ok(Err(error)) = tokio::time::timeout(Duration::from_secs(self.timeout), reply).await
                && error.kind == ModelErrorKind::Fatal
            {
                return Err(Error {
                    hint: error.hint,
                    ..Error::new(format!("cannot use {}: {}", model.id(), error.message))
                });
            }
        }
        Ok(())
    }
}
