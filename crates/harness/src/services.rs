//! What the agents of one session share: the main one, its subagents and its background tasks.

use std::sync::Arc;

use strands_core::Model;
use strands_core::trace::{Tracer, Work};
use strands_http::Client;
use strands_models::{Capabilities, Effort, ModelSettings};

use crate::agents::Member;
use crate::checkpoints::Tracker;
use crate::config::SearchChoice;
use crate::context::Stash;
use crate::link::Link;
use crate::memory::Memory;
use crate::permissions::{Decider, Gate};
use crate::router::Router;
use crate::sandbox::Place;
use crate::secrets::Secrets;
use crate::self_config::SelfConfig;
use crate::session::Session;
use crate::skills::Skills;
use crate::subagent::Definitions;
use crate::{Error, Result, Setup, mcp};

/// The parts of a session that outlive any one agent.
pub(crate) struct Services {
    pub(crate) setup: Setup,
    pub(crate) link: Arc<Link>,
    pub(crate) member: Arc<Member>,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) http: Client,
    providers: Router,
    /// The main model's name: the profile's, or the one whose credentials are at hand.
    pub(crate) model_name: String,
    /// `None` if sessions are off.
    pub(crate) session: Option<Arc<Session>>,
    /// `None` if sessions are off.
    pub(crate) checkpoints: Option<Arc<Tracker>>,
    /// `None` if memory is off.
    pub(crate) memory: Option<Arc<Memory>>,
    /// Where offloaded content is kept.
    pub(crate) stash: Arc<Stash>,
    pub(crate) skills: Arc<Skills>,
    pub(crate) sandbox: Place,
    pub(crate) gate: Gate,
    pub(crate) subagents: Definitions,
    pub(crate) mcp: mcp::Servers,
    pub(crate) self_config: Arc<SelfConfig>,
}

/// A pool of connections, and the providers' credentials. Clones share them.
#[derive(Clone)]
pub struct Connections {
    http: Client,
    providers: Router,
}

impl Connections {
    /// Those that `setup` shares, or else new ones. Nothing is opened or looked up yet.
    pub fn of(setup: &Setup) -> Self {
        setup.parts.connections.clone().unwrap_or_else(|| {
            let http = Client::new(setup.host.env.clone());
            Self { providers: Router::new(setup, &http), http }
        })
    }
}

/// What new services take over from earlier ones.
pub(crate) enum Origin<'a> {
    /// Only the way to the front end and the place in the chat.
    New(Arc<Link>, Arc<Member>),
    /// For another session in the same workspace: whatever has not changed, but for the session.
    NextTo(&'a Services),
    /// The session too.
    Same(&'a Services),
}

impl Services {
    /// Checks `setup` and opens what it names.
    pub(crate) async fn start(mut setup: Setup, origin: Origin<'_>) -> Result<Arc<Self>> {
        let (link, member, previous, same_session) = match origin {
            Origin::New(link, member) => (link, member, None, None),
            Origin::NextTo(old) => (old.link.clone(), old.member.clone(), Some(old), None),
            Origin::Same(old) => (old.link.clone(), old.member.clone(), Some(old), Some(old)),
        };
        setup.options.warnings.drain(..).for_each(|warning| link.warn(warning));
        refuse_code(&setup)?;
        let mcp_plan = mcp::Plan::load(&setup)?;
        let secrets = Arc::new(Secrets::new(&setup).with(&mcp_plan.secrets));
        let Connections { http, providers } = Connections::of(&setup);
        let providers = providers.reporting_to(link.clone());
        let model_name = match (&setup.parts.model, &setup.profile.model, previous) {
            (Some(model), ..) => model.id().to_owned(),
            (_, Some(name), _) => name.clone(),
            (_, _, Some(previous)) => previous.model_name.clone(),
            _ => {
                let name = providers.remote.default_model()?;
                link.notice(format!("no model is configured; using {name}, whose credentials are at hand"));
                name
            }
        };

        let (session, stash) = match same_session {
            Some(previous) => (previous.session.clone(), previous.stash.clone()),
            None => match Session::open_in_task(&setup, secrets.clone()).await? {
                Some(session) => (Some(session.clone()), Arc::new(session.open_stash()?)),
                None => (None, Arc::new(Stash::temporary(setup.host.temp_dir.clone()))),
            },
        };

        let checkpoints = match same_session {
            Some(previous) => previous.checkpoints.clone(),
            None if setup.options.tenant => None,
            None => session.clone().map(|session| Tracker::new(session, link.clone())),
        };
        let memory = Memory::start(&setup, &link, previous.and_then(|previous| previous.memory.as_ref()))?;

        let sandbox = Place::start(&setup, session.as_ref(), &link, previous, same_session.is_some()).await?;
        if !setup.options.sandbox.is_on_host() {
            // An editor's buffers are the host's files.
            setup.parts.tool_sandbox = None;
        }

        let decider = Decider::of(&setup, &http, &secrets, |name| {
            connect(&setup, &providers, name, &auxiliary_settings(&setup))
        })?;
        let gate =
            Gate::new(&setup, sandbox.clone(), &link, decider, previous.map(|previous| &previous.gate))?;
        let skills = Skills::load(&setup, &http, &link, previous.map(|previous| &previous.skills)).await;
        let subagents = Definitions::load(&setup, &link);

        let running = previous.map(|previous| &previous.mcp);
        let mcp = mcp::Servers::start(mcp_plan, &setup, (&http, &link, &secrets), running).await?;

        Ok(Arc::new(Self {
            setup,
            link,
            member,
            secrets,
            http,
            providers,
            model_name,
            session,
            checkpoints,
            memory,
            stash,
            skills,
            sandbox,
            gate,
            subagents,
            mcp,
            self_config: same_session.map(|previous| previous.self_config.clone()).unwrap_or_default(),
        }))
    }

    /// The setup of a new session that is like this one.
    pub(crate) fn fresh_setup(&self) -> Setup {
        let mut setup = self.setup.clone();
        setup.options.continue_latest = false;
        setup.profile.session.0.iter_mut().for_each(|session| session.id = None);
        setup.profile.model = Some(self.model_name.clone());
        setup.config.permissions.allow = self.gate.grants().granted().allow;
        setup
    }

    /// Where this session's work is traced, if anywhere.
    pub(crate) fn tracer(&self) -> Option<Arc<dyn Tracer>> {
        let tracer = self.setup.parts.tracer.as_ref()?;
        let session = self.session.as_ref();
        Some(session.map_or_else(|| tracer.clone(), |session| tracer.begin(Work::Session(session.id()))))
    }

    /// Ends what would outlive the process, or be cut off by its exit.
    pub(crate) async fn close(&self) {
        self.mcp.close().await;
    }

    /// What the model called `name` can do.
    pub(crate) fn capabilities(&self, name: &str) -> Result<Capabilities> {
        if self.setup.parts.model.is_some() {
            let small_model = name.to_owned();
            return Ok(Capabilities { native_search: false, media: true, efforts: Vec::new(), small_model });
        }
        Ok(self.providers.capabilities(name)?)
    }

    /// The model for an agent. `may_search` says whether the agent may use the provider's web search.
    pub(crate) fn agent_model(&self, name: &str, may_search: bool) -> Result<Arc<dyn Model>> {
        let profile = &self.setup.profile;
        let capabilities = self.capabilities(name)?;
        let web_search = match profile.builtin_tools.web_search {
            SearchChoice::Native if !capabilities.native_search && name == self.model_name => {
                return Err(Error::new(format!(
                    "`web_search` is switched on, but {name} has no search of its own"
                ))
                .hint(
                    "leave it out, or choose a service with --set builtinTools.web_search=exa (or tavily)",
                ));
            }
            SearchChoice::Native | SearchChoice::NativeIfAvailable => {
                may_search && self.gate.permits_native_search && capabilities.native_search
            }
            SearchChoice::Exa | SearchChoice::Tavily | SearchChoice::Off => false,
        };
        // A subagent on a model of its own is not held to a level that only the main model has.
        let fits = name == self.model_name || capabilities.efforts.contains(&profile.effort);
        let settings = ModelSettings {
            effort: if fits { profile.effort } else { Effort::Auto },
            caching: profile.caching,
            web_search,
            cache_key: self.session.as_ref().map(|session| session.id().to_owned()),
            idle_timeout: profile.agent_config.stream_idle_timeout(),
            ..ModelSettings::default()
        };
        self.connect(name, &settings)
    }

    /// The model for auxiliary work, such as reading a page or extracting memories.
    pub(crate) fn small_model(&self) -> Result<Arc<dyn Model>> {
        let profile = &self.setup.profile;
        let name = match profile.builtin_tools.web_fetch.0.as_ref().and_then(|fetch| fetch.model.clone()) {
            Some(name) => name,
            None => self.capabilities(&self.model_name)?.small_model,
        };
        self.connect(&name, &auxiliary_settings(&self.setup))
    }

    /// A model for a tool to ask, whatever model the agent was given.
    pub(crate) fn server_model(&self, name: &str, effort: Effort) -> Result<Arc<dyn Model>> {
        Ok(self.providers.connect(name, &ModelSettings { effort, ..auxiliary_settings(&self.setup) })?)
    }

    /// Fails if the run has a cost limit that cannot be enforced on `model`.
    pub(crate) fn check_price(&self, model: &dyn Model) -> Result<()> {
        if self.setup.options.limits.cost.is_none() || model.price().is_some() {
            return Ok(());
        }
        Err(Error::new(format!("--max-cost cannot be enforced: the price of {} is unknown", model.id()))
            .hint("give the model a `price` under `models` in the configuration, or use --max-tokens"))
    }

    fn connect(&self, name: &str, settings: &ModelSettings) -> Result<Arc<dyn Model>> {
        connect(&self.setup, &self.providers, name, settings)
    }
}

fn connect(
    setup: &Setup,
    providers: &Router,
    name: &str,
    settings: &ModelSettings,
) -> Result<Arc<dyn Model>> {
    let (name, model) = match &setup.parts.model {
        Some(model) => (model.id(), Ok(model.clone())),
        None => (name, providers.connect(name, settings)),
    };
    Ok(setup.parts.model_layer.iter().fold(model, |model, wrap| wrap(name, model))?)
}

/// The model called `name`, or else the agent's own, for work outside a session.
pub fn connect_model(setup: &Setup, name: Option<&str>) -> Result<Arc<dyn Model>> {
    let name = match name {
        None if setup.parts.model.is_none() => model_in_force(setup)?,
        name => name.unwrap_or_default().to_owned(),
    };
    let settings = ModelSettings { effort: Effort::Auto, ..auxiliary_settings(setup) };
    connect(setup, &providers_of(setup), &name, &settings)
}

/// The models that `provider` offers, as `provider/id`.
pub async fn list_models(setup: &Setup, provider: &str) -> Result<Vec<String>> {
    Ok(providers_of(setup).list(provider).await?)
}

/// For use outside a session.
pub(crate) fn providers_of(setup: &Setup) -> Router {
    Connections::of(setup).providers
}

/// The model that the profile names, or else the one that the credentials at hand choose.
pub fn model_in_force(setup: &Setup) -> Result<String> {
    let chosen = || Ok(providers_of(setup).remote.default_model()?);
    setup.profile.model.clone().map_or_else(chosen, Ok)
}

fn auxiliary_settings(setup: &Setup) -> ModelSettings {
    let idle_timeout = setup.profile.agent_config.stream_idle_timeout();
    ModelSettings { effort: Effort::Off, idle_timeout, ..ModelSettings::default() }
}

/// Running without the code that a profile names could drop a guard that the user relies on.
pub(crate) fn refuse_code(setup: &Setup) -> Result<()> {
    if let Some(project) = &setup.config.agent_project {
        return Err(Error::new(format!(
            "the configuration's `agentProject` names code (`{project}`), which cannot run here"
        ))
        .hint("run it with the `strands` command, or put the agent's options in `profile`"));
    }
    match setup.profile.module_fields.first() {
        Some(field) => Err(Error::new(format!(
            "the profile's `{field}` names JavaScript or Python code, which cannot run here"
        ))
        .hint(format!(
            "remove it, or leave it out for this run with --set {field}=null; MCP servers can supply tools"
        ))),
        None => Ok(()),
    }
}
