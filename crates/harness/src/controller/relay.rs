//! The far end of a controller's channels, for an agent that runs somewhere else.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use strands_core::{Block, Event};
use tokio::sync::mpsc;

use super::{Command, Controller, SessionInfo, Update, Updates};
use crate::commands::{self, BUILTINS, Builtin, Panel, Response, Spec};
use crate::link::Link;
use crate::secrets::Secrets;
use crate::{Error, Result, Setup};

/// Starts a session as [`Controller::start`] does, and serves it through a [`Relay`].
pub type Backend = Arc<dyn Fn(Setup) -> BoxFuture<'static, Result<(Controller, Updates)>> + Send + Sync>;

/// Takes a front end's commands, and sends it updates with secrets masked in what tools gave.
pub struct Relay {
    commands: mpsc::UnboundedReceiver<Command>,
    link: Arc<Link>,
    secrets: Secrets,
}

impl Relay {
    /// The commands that [`Relay::answer`] serves.
    const SHARED: [Builtin; 4] = [Builtin::Help, Builtin::Todos, Builtin::Export, Builtin::Exit];

    /// Also gives the front end's half.
    pub fn open(setup: &Setup) -> (Self, (Controller, Updates)) {
        let (sender, commands) = mpsc::unbounded_channel();
        let secrets = Secrets::new(setup);
        let (link, updates) = Link::open(secrets.clone());
        (Self { commands, link, secrets }, (Controller(sender), updates))
    }

    /// The next command, which is `Close` once the front end has gone. Nothing is lost if the future is dropped.
    pub async fn receive(&mut self) -> Command {
        self.commands.recv().await.unwrap_or(Command::Close)
    }

    /// Does nothing once the front end has gone.
    pub fn send(&self, mut update: Update) {
        // Another program's results have passed no hook of ours.
        match &mut update {
            Update::Event(Event::ToolFinished { result, .. }) => self.secrets.mask_result(result),
            Update::Transcript(messages) => {
                for block in messages.iter_mut().flat_map(|message| &mut Arc::make_mut(message).content) {
                    if let Block::ToolResult(result) = block {
                        self.secrets.mask_result(result);
                    }
                }
            }
            _ => {}
        }
        self.link.send(update);
    }

    /// Answers a slash command that needs no agent, and refuses any other. For `/help`, `served` are the
    /// built-in commands that the backend answers itself, and `offered` the agent's own, each with its help.
    pub async fn answer(
        info: &SessionInfo,
        (spec, arguments): (&Spec, &str),
        served: &[Builtin],
        offered: &[[String; 2]],
    ) -> Result<Response> {
        Ok(match spec.builtin {
            Builtin::Export => commands::export(info, arguments).await?,
            Builtin::Help | Builtin::Todos | Builtin::Exit if !arguments.is_empty() => {
                return Err(spec.misuse(arguments));
            }
            Builtin::Help => {
                let works = |spec: &&Spec| Self::SHARED.iter().chain(served).any(|it| *it == spec.builtin);
                let rows = BUILTINS.iter().filter(works).map(|spec| [spec.signature(), spec.help.to_owned()]);
                Response::text(commands::table(rows.chain(offered.iter().cloned())))
            }
            Builtin::Todos => {
                Response::panel(commands::describe_todos(&info.todos), Panel::Todos(info.todos.clone()))
            }
            Builtin::Exit => Response::panel("", Panel::Exit),
            _ => {
                return Err(Error::new(format!(
                    "/{} does not work with an agent that is another program",
                    spec.name
                ))
                .hint("/help lists what does"));
            }
        })
    }
}
