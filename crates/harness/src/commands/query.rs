//! The commands that do not need the agent, and so answer while a turn runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use strands_core::{Model, ResultBlock, Run, State, ToolSpec};

use super::attach::{Excerpt, listing};
use super::text::{lines_or, summary, table, table_or};
use super::{
    API_KEYS, Builtin, ContextReport, Panel, Response, Spec, VoiceRequest, on_off, report, split_word, switch,
};
use crate::background::Tasks;
use crate::controller::{Meter, Seed};
use crate::plugins::todos::{self, Todo};
use crate::services::Services;
use crate::{Error, PROVIDERS, Result, SessionInfo, list_models, memory, session, skills};

const MEMORY_HITS: usize = 10;

/// A session as its last job left it, with handles on the parts that change during a turn.
pub(crate) struct View {
    pub(crate) info: Box<SessionInfo>,
    pub(crate) services: Arc<Services>,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) state: State,
    pub(crate) meter: Arc<Meter>,
    pub(crate) system_tokens: u64,
    /// What a fork would start from. `None` unless forks are live agents.
    pub(crate) seed: Option<Seed>,
}

impl View {
    pub(crate) async fn answer(&self, spec: &Spec, arguments: &str, run: &Run) -> Result<Response> {
        use Builtin::*;
        let (info, setup) = (&*self.info, &self.info.setup);
        let (action, rest) = split_word(arguments);
        let grants = self.services.gate.grants();
        let permissions = || report::permissions(setup, &grants.granted());
        Ok(match (spec.builtin, action.to_ascii_lowercase().as_str()) {
            (Help, "") => Response::panel(report::help(info), Panel::Help),
            (Context, "") => {
                let context = self.context().await;
                Response::panel(report::context(&context), Panel::Context(context))
            }
            (Model, "") => self.models().await,
            (Effort, "") => {
                let levels: Vec<_> = info.efforts.iter().map(ToString::to_string).collect();
                let text = format!(
                    "The effort is {}. This model takes: {}",
                    setup.profile.effort,
                    levels.join(", ")
                );
                Response::panel(text, Panel::Effort)
            }
            (Approve, _) => {
                let on =
                    switch(arguments, grants.granted().stop_asking).ok_or_else(|| spec.misuse(arguments))?;
                grants.stop_asking(on);
                let rest = if on { " for this run. The sandbox and deny rules still hold" } else { "" };
                Response::text(format!("Auto-approve is {}{rest}.", on_off(on)))
            }
            (Permissions, "") => Response::panel(permissions(), Panel::Permissions),
            (Permissions, "allow") if !rest.is_empty() => {
                grants.try_allow(&[rest.to_owned()])?;
                Response::text(format!("Always allowing {rest}."))
            }
            (Permissions, "revoke") if grants.granted().allow.iter().any(|rule| rule == rest) => {
                grants.revoke(rest);
                Response::text(format!("No longer allowing {rest}."))
            }
            (Permissions, "revoke") => {
                return Err(
                    Error::new(format!("`{rest}` is not an allow rule")).hint("/permissions lists them")
                );
            }
            (Todos, "") => {
                let todos = Todo::list(&self.state.get(todos::STATE_KEY));
                Response::panel(report::todos(&todos), Panel::Todos(todos))
            }
            (Tasks, "") => {
                let (tasks, waits) = (self.tasks.list(), !setup.detaches_tasks());
                Response::panel(report::tasks(&tasks, waits), Panel::Tasks { tasks, waits })
            }
            (Tasks, "cancel") => match self.tasks.cancel(rest).await {
                Some(()) => Response::text(format!("{rest} has ended.")),
                None => {
                    return Err(Error::new(format!("there is no task `{rest}`")).hint("/tasks lists them"));
                }
            },
            (Fork, _) => self.fork(arguments).await?,
            (Agents, "") => {
                let agents = self.services.member.agents();
                Response::panel(report::agents(&agents, &info.agent_id), Panel::Agents(agents))
            }
            (Rename, _) if !arguments.is_empty() => {
                let name = summary(&self.services.secrets.mask(arguments));
                self.services.session.iter().try_for_each(|session| session.rename(&name))?;
                self.services.member.rename(&name);
                Response::text(format!("This conversation is now called {name}."))
            }
            (Sessions, "") => {
                let setup = setup.clone();
                let sessions = blocking(move || session::catalog(&setup)).await?;
                Response::panel(report::sessions(&sessions, info), Panel::Sessions(sessions))
            }
            (Session, "") => Response::text(report::session(info)),
            (Files, _) => Response::text(
                listing(setup.host.absolute(&setup.host.workspace, unquoted(arguments))).await?,
            ),
            (Read, _) if !arguments.is_empty() => {
                let excerpt = Excerpt::named(unquoted(arguments), &self.services);
                let text = match excerpt.read(&self.services, run, false).await?.pop() {
                    Some(ResultBlock::Text(text)) => text,
                    _ => String::new(),
                };
                // The tool's advice is for a model.
                let text = match text
                    .rsplit_once(" Use offset")
                    .filter(|(_, end)| end.ends_with("to read more.]") && !end.contains('\n'))
                {
                    Some((page, _)) => format!("{page}]"),
                    None => text,
                };
                // The tool also numbers the nothing that follows a final line feed.
                let is_empty_line =
                    |line: &str| line.split_once('\t').is_some_and(|(_, rest)| rest.is_empty());
                let text = match text.rsplit_once('\n').filter(|(_, last)| is_empty_line(last)) {
                    Some((lines, _)) => lines.to_owned(),
                    None => text,
                };
                Response::panel(text, Panel::File(excerpt.path))
            }
            (Skills, "") => {
                let active = skills::activated(&self.state);
                Response::panel(report::skills(info, &active), Panel::Skills { active })
            }
            (Mcp, "") => Response::panel(report::mcp(&self.services.mcp.status()), Panel::Mcp),
            (Memory, action @ ("" | "search" | "forget")) if action.is_empty() == rest.is_empty() => {
                self.memory(action.to_owned(), rest.to_owned()).await?
            }
            (Features, "") => Response::text(report::features(setup)),
            (ApiKey, service) => self.api_key(service, rest)?,
            (Export, _) => super::export(info, arguments).await?,
            (Settings, "") => Response::panel(report::settings(info), Panel::Settings),
            (Setup, "") => {
                Response::panel("Setup needs the whole screen: run `strands --setup`.", Panel::Setup)
            }
            (Voice, _) => {
                let request = match arguments.to_ascii_lowercase().as_str() {
                    "" => VoiceRequest::Panel,
                    "on" => VoiceRequest::Switch(true),
                    "off" => VoiceRequest::Switch(false),
                    "status" => VoiceRequest::Status,
                    _ => return Err(spec.misuse(arguments)),
                };
                Response::panel("Voice needs the full-screen chat: run `strands`.", Panel::Voice(request))
            }
            (Exit, "") => Response::panel("", Panel::Exit),
            _ => return Err(spec.misuse(arguments)),
        })
    }

    async fn context(&self) -> ContextReport {
        let window = self.model.context_window().await.ok();
        let (policy, reading) = (self.info.setup.context_policy(), self.meter.read());
        let mut spend = self.info.spend;
        spend += reading.unbilled;
        ContextReport {
            tokens: reading.tokens,
            window,
            summarizes_at: policy.summarizing.and(window).map(|window| policy.compacts_at(window)),
            system_tokens: self.system_tokens,
            tool_tokens: self.info.tools.iter().map(ToolSpec::estimate_tokens).sum(),
            messages: reading.messages,
            spend,
        }
    }

    /// The models of the enabled providers and of the one in use.
    async fn models(&self) -> Response {
        let (setup, current) = (&self.info.setup, &self.info.model);
        let own = current.split('/').next().filter(|own| PROVIDERS.contains(own));
        let enabled = setup.config.providers.iter().flat_map(|providers| &providers.enabled);
        let providers: BTreeSet<_> = enabled.map(String::as_str).chain(own).collect();
        let listings: Vec<_> = providers.into_iter().map(|provider| list_models(setup, provider)).collect();
        let (mut models, mut problems) = (Vec::new(), Vec::new());
        for listing in join_all(listings).await {
            match listing {
                Ok(found) => models.extend(found),
                Err(error) => problems.push(error),
            }
        }
        if !models.contains(current) {
            models.insert(0, current.clone());
        }
        let list = table(models.iter().map(|model| [report::mark(model == current), model.clone()]));
        let text = problems.iter().fold(list, |text, problem| format!("{text}\nnot listed: {problem}"));
        Response::panel(text, Panel::Models { models, problems })
    }

    async fn memory(&self, action: String, words: String) -> Result<Response> {
        let store = memory::Store::new(&self.info.setup);
        let store = store.ok_or(Error::new("memory is off").hint("start with --memory on"))?;
        blocking(move || {
            let entries = match action.as_str() {
                "search" => store.search(&words, MEMORY_HITS)?.into_iter().map(|(entry, _)| entry).collect(),
                "forget" => {
                    let gone =
                        store.forget(&words.split_whitespace().map(String::from).collect::<Vec<_>>())?;
                    let lines = gone.iter().map(|entry| format!("Forgot {}.", entry.name()));
                    return Ok(Response::text(lines_or(lines, "")));
                }
                _ => store.list()?,
            };
            let rows = entries.iter().map(|entry| [entry.name().into(), summary(&entry.content)]);
            Ok(Response::panel(table_or(rows, "No memory was found."), Panel::Memory(entries)))
        })
        .await
    }

    /// Never repeats its arguments, which may be a key.
    fn api_key(&self, service: &str, rest: &str) -> Result<Response> {
        let is_set = |variable| self.info.setup.host.env.get(variable).is_some();
        if service.is_empty() {
            let rows = API_KEYS.map(|(service, variable)| {
                [service, variable, if is_set(variable) { "set" } else { "not set" }].map(String::from)
            });
            let keys = API_KEYS.map(|(_, variable)| (variable, is_set(variable)));
            return Ok(Response::panel(table(rows), Panel::ApiKeys(keys.into())));
        }
        let named =
            |(name, variable): &(&str, &str)| *name == service || variable.eq_ignore_ascii_case(service);
        match API_KEYS.into_iter().find(named).filter(|_| rest.is_empty()) {
            Some((_, variable)) => {
                Ok(Response::panel(format!("Enter {variable}."), Panel::EnterKey(variable)))
            }
            None => Err(Error::new("/apikey takes only a provider's name, and then asks for the key")
                .hint(format!("use one of {}", API_KEYS.map(|(name, _)| name).join(", ")))),
        }
    }
}

/// A path as it is typed, completed or dropped into a terminal.
pub(crate) fn unquoted(path: &str) -> &str {
    let inside = |quote| path.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(path)
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::new)?
}
