//! The slash commands that need the agent to itself.

use serde_json::{Value, json};
use strands_core::Env;
use strands_core::text::clip;

use super::Live;
use super::inbox::{Inbox, Job};
use crate::checkpoints::{Rewound, Target, Timeline};
use crate::commands::{self, Builtin, Input, Panel, Response, Spec, on_off, split_word, switch};
use crate::config::{Config, Settings, document};
use crate::permissions::PermissionMode;
use crate::{Effort, Error, Result, Setup};

impl Live {
    /// `None` if a turn follows, which answers in its place.
    pub(super) async fn obey(
        &mut self,
        spec: &Spec,
        arguments: &str,
        inbox: &mut Inbox,
    ) -> Result<Option<Response>> {
        use Builtin::*;
        let mut setup = self.services.setup.clone();
        let misuse = || spec.misuse(arguments);
        let toggled = |current| switch(arguments, current).ok_or_else(misuse);
        let (action, rest) = split_word(arguments);
        Ok(Some(match spec.builtin {
            Compact if arguments.is_empty() => Response::text(match self.compact(inbox).await? {
                done if done.messages == 0 => "The conversation is too short to summarize.".into(),
                done => format!(
                    "Summarized {} messages: {} tokens became about {}.",
                    done.messages, done.tokens_before, done.tokens_after
                ),
            }),
            Clear if arguments.is_empty() => self.clear(false).await?,
            Session if arguments.eq_ignore_ascii_case("clear") => self.clear(true).await?,
            Sessions => self.resume(&self.find_session(arguments).await?).await?,
            Fork => return self.go_on_in_a_copy(arguments, inbox).await,
            Model if rest.is_empty() => self.choose_model(setup, arguments).await?,
            Effort => {
                setup.profile.effort = arguments.parse().map_err(Error::new)?;
                self.reconfigure(setup).await?;
                Response::text(format!("The effort is now {}.", self.services.setup.profile.effort))
            }
            Plan => {
                let mode = setup.options.permission_mode;
                let mode = match toggled(mode == PermissionMode::Plan)? {
                    true => PermissionMode::Plan,
                    false if mode == PermissionMode::Plan => setup.options.mode_after_plan,
                    false => mode,
                };
                self.choose_mode(setup, mode).await?
            }
            Permissions => self.choose_mode(setup, rest.parse().map_err(Error::new)?).await?,
            Tasks => {
                let waits = switch(rest, !setup.detaches_tasks()).ok_or_else(misuse)?;
                self.choose_waiting(setup, waits).await?
            }
            Cache | Eviction | Summarize => {
                let policy = setup.context_policy();
                match spec.builtin {
                    Cache => setup.profile.caching = toggled(setup.profile.caching)?,
                    Eviction => setup.options.context.eviction = Some(toggled(policy.offloading.is_some())?),
                    _ => setup.options.context.summarize = Some(toggled(policy.summarizing.is_some())?),
                }
                self.reconfigure(setup).await?;
                Response::text(commands::features(&self.services.setup))
            }
            Settings if !rest.is_empty() => self.save_setting(setup, action, rest).await?,
            Rewind if arguments.is_empty() => {
                let turns = self.on_timeline(Timeline::turns).await?;
                Response::panel(commands::describe_turns(&turns), Panel::Rewind(turns))
            }
            Rewind => {
                let (target, force) = rewind_arguments(arguments).ok_or_else(misuse)?;
                let rewound = self.rewind(target, force).await?;
                self.announce();
                Response::panel(describe_rewind(&rewound), Panel::Rewound(rewound))
            }
            Apply | Discard => self.settle_changes(spec, arguments).await?,
            Diff => {
                let turn =
                    (!arguments.is_empty()).then(|| arguments.parse()).transpose().map_err(|_| misuse())?;
                let files = self.diff(turn).await?;
                let patches: String = files.iter().map(|file| file.readable()).collect();
                let text = if files.is_empty() && turn.is_none() && self.services.sandbox.staging().is_some()
                {
                    "No changes wait to be applied.".into()
                } else if files.is_empty() {
                    "The agent has changed no file.".into()
                } else {
                    patches.trim_end_matches('\n').to_owned()
                };
                Response::panel(text, Panel::Diff(files))
            }
            _ => return Err(misuse()),
        }))
    }

    pub(super) async fn set_variables(&mut self, variables: &Env) -> Result<Response> {
        if let Some((name, _)) = variables.iter().find(|(_, value)| value.trim().is_empty()) {
            return Err(Error::new(format!("nothing was entered, so {name} is as it was")));
        }
        let mut setup = self.services.setup.clone();
        let entered = variables.iter().map(|(name, value)| (name, value.trim()));
        setup.host.env = setup.host.env.iter().chain(entered).collect();
        self.reconfigure(setup).await?;
        let names: Vec<_> = variables.iter().map(|(name, _)| name).collect();
        Ok(Response::text(format!("{} is set for this run, and saved nowhere.", names.join(", "))))
    }

    async fn choose_model(&mut self, mut setup: Setup, name: &str) -> Result<Response> {
        let effort = setup.profile.effort;
        let mut note = String::new();
        if effort != Effort::Auto && !self.services.capabilities(name)?.efforts.contains(&effort) {
            setup.profile.effort = Effort::Auto;
            note = format!(" It has no effort {effort}, so the effort is auto.");
        }
        setup.profile.model = Some(name.into());
        self.reconfigure(setup).await?;
        Ok(Response::text(format!("The model is now {}.{note}", self.agent.model().id())))
    }

    async fn choose_mode(&mut self, mut setup: Setup, mode: PermissionMode) -> Result<Response> {
        let before = std::mem::replace(&mut setup.options.permission_mode, mode);
        if before != mode {
            // They would go on under the old mode.
            self.refuse_with_open_tasks("change the mode")?;
            if mode == PermissionMode::Plan {
                setup.options.mode_after_plan = before;
            }
            self.reconfigure(setup).await?;
        }
        Ok(Response::text(format!("The mode is now {}. {}.", mode.name(), mode.description())))
    }

    async fn choose_waiting(&mut self, mut setup: Setup, waits: bool) -> Result<Response> {
        if waits == setup.detaches_tasks() {
            self.refuse_with_open_tasks("change how turns wait")?;
            let config = setup.profile.agent_config.background_tasks.0.as_mut();
            config.ok_or(Error::new("background tasks are off"))?.wait_for_completion = Some(waits);
            if !setup.options.detach_tasks {
                return Err(Error::new("only the full-screen chat can end a turn while tasks run"));
            }
            self.reconfigure(setup).await?;
        }
        Ok(Response::text(format!("Wait for completion: {}", on_off(waits))))
    }

    async fn save_setting(&mut self, mut setup: Setup, name: &str, text: &str) -> Result<Response> {
        let all = json!(setup.config.settings);
        let mut known = all.as_object().into_iter().flatten();
        let Some((name, old)) = known.find(|(key, _)| key.eq_ignore_ascii_case(name)) else {
            return Err(
                Error::new(format!("there is no setting `{}`", clip(name, 60))).hint("/settings lists them")
            );
        };
        let flag = old.as_bool().and_then(|old| switch(text, old)).map(Value::from);
        let json =
            || serde_json::from_str(text).ok().filter(|value: &Value| value.is_string() || !old.is_string());
        // Read back, so that what is saved and reported is what takes effect.
        let read_back = |value| {
            let mut typed = all.clone();
            typed[name] = value;
            let mut read = json!(document::parse::<Settings>(&typed).map_err(Error::new)?);
            refuse_unknown_theme(&typed, &read).map(|()| read[name].take())
        };
        // A choice may be typed in any case, but a name or a path keeps its own.
        let value = read_back(flag.or_else(json).unwrap_or_else(|| text.into()))
            .or_else(|error| read_back(text.to_lowercase().into()).map_err(|_| error))?;
        setup.config.settings = Config::save_setting(&setup.host.home, &[name], value.clone())?.settings;
        self.reconfigure(setup).await?;
        Ok(Response::text(format!("Saved {name}: {value}")))
    }

    /// What `/fork` does where there is room for only one agent.
    async fn go_on_in_a_copy(&mut self, request: &str, inbox: &mut Inbox) -> Result<Option<Response>> {
        let no_way_back =
            Error::new("sessions are off, so the original would be lost").hint("start with --session on");
        let original = self.services.session.as_ref().ok_or(no_way_back)?.id().to_owned();
        self.switch(self.services.fresh_setup(), Some(self.seed())).await?;
        let text = format!("This is now a copy. To go back, type /sessions {original}");
        if request.is_empty() {
            return Ok(Some(Response::text(text)));
        }
        self.services.link.notice(text);
        inbox.do_next(Job::Typed(Input::new(request)));
        Ok(None)
    }
}

/// A file may name a theme that we lack, and gets Classic. A person who types one has made a mistake.
fn refuse_unknown_theme(typed: &Value, read: &Value) -> Result<()> {
    for key in ["/frogTheme", "/customTheme/base"] {
        if let Some(name) = typed.pointer(key).filter(|name| *name != "green" && *name != "classic")
            && read.pointer(key).is_some_and(|theme| theme == "green")
        {
            return Err(Error::new(format!("there is no theme {}", clip(&name.to_string(), 60)))
                .hint("use green, minimal, homeland, merlin, kikker, circuit, spectre, solar or custom"));
        }
    }
    Ok(())
}

fn rewind_arguments(arguments: &str) -> Option<(Target, bool)> {
    let lowered = arguments.to_ascii_lowercase();
    let (force, words): (Vec<_>, Vec<_>) = lowered.split_whitespace().partition(|word| *word == "--force");
    let target = match words[..] {
        ["last"] => Target::LastTurn,
        ["undo" | "--undo"] => Target::Undo,
        [number] => Target::Turn(number.parse().ok()?),
        _ => return None,
    };
    Some((target, !force.is_empty()))
}

fn describe_rewind(Rewound { turn, files, left_out }: &Rewound) -> String {
    let head = match turn {
        Some((number, _)) => format!("Rewound to before turn {number}. To take that back, type /rewind undo"),
        None => "Undid the rewind.".into(),
    };
    let restored = files.iter().map(|file| format!("\n  restored {}", file.display()));
    restored
        .chain(left_out.iter().map(|what| format!("\n  not restored: {what}")))
        .fold(head, |text, line| text + &line)
}
