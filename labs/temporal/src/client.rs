//! The connection to Temporal: starting, awaiting and cancelling runs, and working on them.

use std::error::Error as StdError;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use strands_core::Block;
use strands_multiagent::NodeCall;
use temporalio_client::envconfig::LoadClientConfigProfileOptions;
use temporalio_client::errors::{WorkflowGetResultError, WorkflowInteractionError, WorkflowStartError};
use temporalio_client::{
    Client, ClientOptions, Connection, WorkflowCancelOptions, WorkflowGetResultOptions,
    WorkflowIdReusePolicy, WorkflowStartOptions, tonic,
};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};

use crate::Registry;
use crate::activities::{Activities, HEARTBEAT_INTERVAL};
use crate::wire::{Job, VERSION, measure};
use crate::workflow::{NodeWorkflow, failure_text};

/// How long a workflow waits for the worker that has it in memory, before any other may replay it.
const STICKY_TIMEOUT: Duration = Duration::from_secs(3);

/// One task queue of a Temporal server.
#[derive(Clone)]
pub struct Temporal {
    client: Client,
    task_queue: String,
}

/// How a run is started.
#[derive(Debug, Clone, Default)]
pub struct RunOptions {
    /// The run's id, which is its workflow's. No id is taken twice. By default it is random.
    pub id: Option<String>,
    /// How many model calls each agent may make in one visit.
    pub max_turns: Option<u64>,
}

/// Why something could not be done, or why a run has no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// What has this name cannot be registered, as the second field says.
    #[error("cannot register `{0}`: {1}")]
    Register(String, String),
    /// The task cannot be sent.
    #[error("{0}")]
    Task(String),
    /// The action in the first field failed in Temporal, or on the way to it.
    #[error("cannot {0}: {1}")]
    Temporal(&'static str, String),
    /// A run with this id was started before.
    #[error("there is already a run `{0}`")]
    Exists(String),
    /// No run has this id.
    #[error("there is no run `{0}`")]
    NotFound(String),
    /// The run with this id was cancelled.
    #[error("the run `{0}` was cancelled")]
    Cancelled(String),
    /// The run with this id failed, as the second field says.
    #[error("the run `{0}` failed: {1}")]
    Failed(String, String),
}

impl Temporal {
    /// Connects as the process's `TEMPORAL_*` variables and `temporal.toml` say.
    pub async fn connect(task_queue: impl Into<String>) -> Result<Self, Error> {
        let (server, options) = ClientOptions::load_from_config(LoadClientConfigProfileOptions::default())
            .map_err(cannot("read Temporal's settings"))?;
        let action = "reach Temporal (TEMPORAL_ADDRESS says where it is)";
        let connection = Connection::connect(server).await.map_err(cannot(action))?;
        Ok(Self::new(Client::new(connection, options).map_err(cannot(action))?, task_queue))
    }

    /// Uses a client of your own, such as one whose codec encrypts payloads.
    pub fn new(client: Client, task_queue: impl Into<String>) -> Self {
        Self { client, task_queue: task_queue.into() }
    }

    /// Starts what the workers have registered as `name`, and gives the run's id. It waits for a worker if
    /// there is none.
    pub async fn start(&self, name: &str, task: Vec<Block>, options: RunOptions) -> Result<String, Error> {
        let id = options.id.unwrap_or_else(|| format!("{name}-{}", uuid::Uuid::new_v4()));
        let (path, call) = (vec![name.to_owned()], NodeCall::new(task));
        let job = Job { version: VERSION, path, call, max_turns: options.max_turns };
        measure("the task", &job).map_err(Error::Task)?;
        let options = WorkflowStartOptions::new(&self.task_queue, &id)
            .id_reuse_policy(WorkflowIdReusePolicy::RejectDuplicate)
            .build();
        match self.client.start_workflow(NodeWorkflow::run, job, options).await {
            Ok(_) => Ok(id),
            Err(WorkflowStartError::AlreadyStarted { .. }) => Err(Error::Exists(id)),
            Err(error) => Err(cannot("start the run")(error)),
        }
    }

    /// Waits for a run to end, and gives its answer.
    pub async fn result(&self, id: &str) -> Result<String, Error> {
        let (workflow, id) = (self.client.get_workflow_handle::<NodeWorkflow>(id), id.to_owned());
        match workflow.get_result(WorkflowGetResultOptions::default()).await {
            Ok(outcome) => Ok(outcome.text.to_string()),
            Err(WorkflowGetResultError::Failed(failure)) => Err(Error::Failed(id, failure_text(&failure))),
            Err(WorkflowGetResultError::Cancelled { .. }) => Err(Error::Cancelled(id)),
            Err(WorkflowGetResultError::NotFound(_)) => Err(Error::NotFound(id)),
            Err(WorkflowGetResultError::Terminated { .. }) => {
                Err(Error::Failed(id, "it was terminated".into()))
            }
            Err(error) => Err(cannot("get the run's result")(error)),
        }
    }

    /// Asks a run to stop. [`Temporal::result`] returns once its calls have ended.
    pub async fn cancel(&self, id: &str) -> Result<(), Error> {
        let workflow = self.client.get_workflow_handle::<NodeWorkflow>(id);
        workflow.cancel(WorkflowCancelOptions::default()).await.map_err(|error| match error {
            WorkflowInteractionError::NotFound(_) => Error::NotFound(id.to_owned()),
            error => cannot("cancel the run")(error),
        })
    }

    /// Works on the queue's runs until `stop` is ready, and then until the calls that it has begun have ended.
    /// The future is not `Send`.
    pub async fn work(&self, registry: Registry, stop: impl Future<Output = ()>) -> Result<(), Error> {
        const ACTION: &str = "run the worker";
        let registry = Arc::new(registry);
        let options = WorkerOptions::new(&self.task_queue)
            .max_heartbeat_throttle_interval(HEARTBEAT_INTERVAL)
            .sticky_queue_schedule_to_start_timeout(STICKY_TIMEOUT)
            .register_activities(Activities::new(registry.clone()))
            .register_workflow_with_factory(move || NodeWorkflow {
                registry: registry.clone(),
                transcripts: Default::default(),
            })
            .map_err(cannot(ACTION))?;
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(cannot(ACTION))?;
        let mut worker =
            Worker::new(&runtime, self.client.clone(), options.build()).map_err(cannot(ACTION))?;
        let shut_down = worker.shutdown_handle();
        let mut working = pin!(worker.run());
        let ended = tokio::select! {
            ended = &mut working => ended,
            () = stop => {
                shut_down();
                working.await
            }
        };
        ended.map_err(cannot(ACTION))
    }
}

/// Keeps only the innermost cause, since each of the SDK's wrappers repeats it.
fn cannot<E: StdError + 'static>(action: &'static str) -> impl Fn(E) -> Error {
    move |error| {
        let mut cause: &(dyn StdError + 'static) = &error;
        while let Some(source) = cause.source() {
            cause = source;
        }
        let answer = cause.downcast_ref::<tonic::Status>().map(|status| status.message().to_owned());
        Error::Temporal(action, answer.unwrap_or_else(|| cause.to_string()))
    }
}
