//! Checks everything that a session needs, without starting one or calling a model.

use std::path::PathBuf;

use futures_util::future::join_all;
use strands_core::Event;
use strands_http::Client;
use strands_models::ModelSettings;
use strands_sandbox::Enforcement;

use crate::bucket::Bucket;
use crate::config::Config;
use crate::link::Link;
use crate::permissions::{Decider, Gate};
use crate::sandbox::Place;
use crate::secrets::Secrets;
use crate::wizard::{Reach, detect, detectable};
use crate::{Error, Result, SandboxMode, Setup, Update, mcp, services};

/// One line of the report.
#[derive(Debug, Clone, PartialEq)]
pub struct Check {
    /// How the check went.
    pub health: Health,
    /// What was checked, such as `config`, `model` or a provider's name.
    pub subject: String,
    /// What was found.
    pub text: String,
    /// The way out.
    pub hint: Option<String>,
}

/// How a check went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    /// In working order.
    Good,
    /// Not set up, and not needed.
    Unused,
    /// Worth a look, but does not fail the report.
    Warning,
    /// A session would not start, or would lack something that is configured.
    Failed,
}

/// Checks the configuration, the model, the providers, the sandbox, the rules, any buckets and the MCP servers.
pub async fn examine(setup: &Setup) -> Vec<Check> {
    if setup.parts.backend.is_some() {
        let unchecked =
            Check::new(Health::Unused, "agent", "it is another program, with its own model and tools");
        return configuration(setup, Ok(())).into_iter().chain([unchecked]).collect();
    }
    let model = crate::model_in_force(setup).map_err(|error| error.hint("run `strands --setup`"));
    let (providers, safety, servers) =
        tokio::join!(providers(setup, model.as_deref().ok()), safety(setup), servers(setup));
    let model = model.and_then(|name| {
        let settings = ModelSettings { effort: setup.profile.effort, ..ModelSettings::default() };
        services::providers_of(setup).connect(&name, &settings)?;
        Ok(format!("{name}, effort {}", setup.profile.effort))
    });
    let mut checks = [
        configuration(setup, services::refuse_code(setup)),
        vec![Check::of("model", model)],
        providers,
        safety,
        buckets(setup),
        servers,
    ]
    .concat();
    let secrets = Secrets::new(setup);
    checks.iter_mut().for_each(|check| _ = secrets.mask_string(&mut check.text));
    checks
}

impl Check {
    fn new(health: Health, subject: &str, text: impl Into<String>) -> Self {
        Self { health, subject: subject.into(), text: text.into(), hint: None }
    }

    /// A good one with this text, or a failed one.
    pub fn of(subject: &str, outcome: Result<String>) -> Self {
        match outcome {
            Ok(text) => Self::new(Health::Good, subject, text),
            Err(Error { message, hint }) => Self { hint, ..Self::new(Health::Failed, subject, message) },
        }
    }

    fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

fn configuration(setup: &Setup, can_run: Result<()>) -> Vec<Check> {
    let path = Config::path(&setup.host.home);
    let text =
        format!("{}{}", path.display(), if path.exists() { "" } else { " is absent, so the defaults hold" });
    let warnings = setup.options.warnings.iter().map(|text| Check::new(Health::Warning, "config", text));
    [Check::of("config", can_run.map(|()| text))].into_iter().chain(warnings).collect()
}

/// Writes nothing, so it cannot tell that a bucket is read-only.
fn buckets(setup: &Setup) -> Vec<Check> {
    let check = |(subject, place): (&str, Option<PathBuf>)| {
        let outcome = Bucket::at(setup, &place?).transpose()?.and_then(|bucket| {
            bucket.find("doctor.", "").wait().map_err(|error| bucket.error("read", error))?;
            Ok(format!("{} can be read", bucket.url().display()))
        });
        Some(Check::of(subject, outcome))
    };
    [("sessions", setup.session_dir()), ("memory", setup.memory_dir())]
        .into_iter()
        .filter_map(check)
        .collect()
}

/// Only the provider in use can fail the report.
async fn providers(setup: &Setup, model: Option<&str>) -> Vec<Check> {
    let id =
        model.and_then(|name| services::providers_of(setup).connect(name, &ModelSettings::default()).ok());
    let model = id.as_ref().map(|model| model.id()).or(model);
    let findings = join_all(detectable().map(|provider| detect(setup, provider))).await;
    let check = |finding: crate::wizard::Finding| {
        let (name, source) = (finding.provider, finding.source);
        let in_use = model.filter(|model| model.split('/').next() == Some(name));
        match finding.reach {
            // An instance role shows itself only to a request.
            Reach::Absent if in_use.is_some() && name.starts_with("bedrock") => {
                Check::new(Health::Warning, name, source).hint("only an EC2 instance role is left to try")
            }
            Reach::Absent if in_use.is_some() => Check::new(Health::Failed, name, source),
            Reach::Absent => Check::new(Health::Unused, name, source),
            Reach::Failed(error) => {
                let health = if in_use.is_some() { Health::Failed } else { Health::Warning };
                Check { hint: error.hint, ..Check::new(health, name, format!("{source}: {}", error.message)) }
            }
            Reach::Listed(models) => {
                let is_listed = |model: &&str| {
                    models.iter().any(|listed| {
                        listed
                            .trim_end_matches(":latest")
                            .eq_ignore_ascii_case(model.trim_end_matches(":latest"))
                    })
                };
                let text = format!("{source}; models: {}", models.len());
                match in_use.filter(|model| !is_listed(model)) {
                    // Others also serve aliases that they do not list.
                    Some(model) if name == "ollama" => {
                        Check::new(Health::Failed, name, format!("{text}, and {model} is not among them"))
                            .hint(format!("run `ollama pull {}`", model.trim_start_matches("ollama/")))
                    }
                    Some(model) => {
                        Check::new(Health::Warning, name, format!("{text}, and {model} is not among them"))
                            .hint(format!("`strands models {name}` lists them"))
                    }
                    None => Check::new(Health::Good, name, text),
                }
            }
        }
    };
    findings.into_iter().map(check).collect()
}

async fn safety(setup: &Setup) -> Vec<Check> {
    let (link, mut updates) = Link::open(Secrets::new(setup));
    let sandbox = match Place::start(setup, None, &link, None, false).await {
        Ok(sandbox) => sandbox,
        Err(error) => return vec![Check::of("sandbox", Err(error))],
    };
    let mode = setup.sandbox_mode();
    let enforcement = if mode.is_on_host() { sandbox.host.enforcement().await } else { Enforcement::None };
    let confinement = match enforcement {
        _ if !mode.is_on_host() => {
            Check::new(Health::Good, "sandbox", format!("{mode}, in {}", sandbox.workspace().display()))
        }
        _ if mode == SandboxMode::Off => {
            Check::new(Health::Warning, "sandbox", "off, so commands have all of your rights")
        }
        Enforcement::Full => Check::new(Health::Good, "sandbox", format!("{mode}, fully enforced")),
        Enforcement::Partial => {
            Check::new(Health::Warning, "sandbox", format!("{mode}, with Landlock and seccomp alone"))
                .hint("allow unprivileged user namespaces for full confinement")
        }
        Enforcement::None => Check::new(
            Health::Warning,
            "sandbox",
            "this system cannot confine commands, so each needs approval",
        )
        .hint("on Linux, use a kernel with Landlock"),
    };
    let connect = |name: &str| Ok(services::providers_of(setup).connect(name, &ModelSettings::default())?);
    let decider = Decider::of(setup, &Client::new(setup.host.env.clone()), &Secrets::new(setup), connect);
    let gate = decider.and_then(|decider| Gate::new(setup, sandbox, &link, decider, None));
    let (rules, policies) = (&setup.config.permissions, setup.profile.interventions.len());
    let counts = format!(
        "allow rules: {}; deny rules: {}; interventions: {policies}",
        rules.allow.len(),
        rules.deny.len()
    );
    let mut checks = vec![confinement, Check::of("permissions", gate.map(|_| counts))];
    while let Ok(Update::Event(Event::Warning { text })) = updates.try_recv() {
        checks.push(Check::new(Health::Warning, "permissions", text));
    }
    checks
}

async fn servers(setup: &Setup) -> Vec<Check> {
    let status = match mcp::probe(setup).await {
        Ok(status) => status,
        Err(error) => return vec![Check::of("mcp", Err(error))],
    };
    let check = |server: &mcp::ServerStatus| {
        let name = &server.name;
        match &server.state {
            mcp::State::Connected => {
                Check::new(Health::Good, "mcp", format!("{name}; tools: {}", server.tools.len()))
            }
            mcp::State::Disabled => Check::new(Health::Unused, "mcp", format!("{name} is disabled")),
            mcp::State::NeedsSignIn => {
                Check::new(Health::Warning, "mcp", format!("{name} needs you to sign in"))
                    .hint(format!("run `strands mcp login {name}`"))
            }
            mcp::State::Failed(why) => Check::new(Health::Failed, "mcp", format!("{name} {why}"))
                .hint(format!("it is defined in {}", server.source)),
        }
    };
    let none =
        status.servers.is_empty().then(|| Check::new(Health::Unused, "mcp", "no server is configured"));
    let skipped = status.skipped.iter().map(|text| Check::new(Health::Warning, "mcp", text));
    status.servers.iter().map(check).chain(none).chain(skipped).collect()
}
