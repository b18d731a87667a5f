//! How the answer to each slash command is shown. What is chosen in a panel is sent as the typed command.

use std::path::PathBuf;
use std::time::SystemTime;

use strands_core::text::clip;
use strands_harness::agents::AgentStatus;
use strands_harness::checkpoints::TurnSummary;
use strands_harness::commands::{self, ContextReport, Response};
use strands_harness::permissions::PermissionMode;
use strands_harness::session::{CatalogEntry, PROMPT_PREVIEW_CHARS};
use strands_harness::{Command, Effort, Error};

use super::App;
use super::help::explained;
use crate::diff::Diff;
use crate::look::{Look, plural};
use crate::panel::{Input, Item, List, Pager, Panel};
use crate::row::{Break, Row, hang, paragraph};
use crate::transcript::{Entry, Todos};

const CHOOSE: &str = "type to filter · enter choose · esc back";

impl App {
    pub(super) fn show_response(&mut self, index: usize, Response { text, panel }: Response) {
        use commands::Panel::*;
        match panel.filter(|panel| index == self.shown || matches!(panel, Exit)) {
            Some(Exit) => _ = self.ending.get_or_insert(Ok(0)),
            Some(Help) => self.open_help(),
            Some(Settings) => self.open_settings(text.rsplit("\n\n").next().unwrap_or_default().into()),
            Some(Setup) => {
                let setup = self.chat().info.as_ref().map(|info| info.setup.clone());
                setup
                    .iter()
                    .try_for_each(|setup| self.open_wizard(setup))
                    .unwrap_or_else(|error| self.chat_mut().report(&error));
            }
            Some(Voice(request)) => self.obey_voice(request),
            Some(Context(report)) => self.open_context(report, text),
            Some(Models { models, problems }) => self.open_models(models, problems),
            Some(Effort) => self.open_efforts(),
            Some(Export) => self.list("Export", CHOOSE, |_| {
                let item =
                    |name: &str| sends(Item::new(name, ""), format!("/export {}", name.to_lowercase()));
                commands::EXPORT_LANGUAGES.map(item).into()
            }),
            Some(Permissions) => {
                self.list("Permissions", "enter choose · del revoke a rule · esc back", permissions)
            }
            Some(Tasks { .. }) => self.list("Tasks", "enter choose · del cancel a task · esc back", tasks),
            Some(Agents(_)) => self.list("Agents", "enter switch · esc back", agents),
            Some(Sessions(sessions)) if !sessions.is_empty() => self.open_sessions(sessions),
            Some(Skills { active })
                if self.chat().info.as_ref().is_some_and(|info| !info.skills.is_empty()) =>
            {
                self.open_skills(active)
            }
            Some(Mcp) => self.panels.push(Panel::Pager(Pager::text("MCP servers", text))),
            Some(File(path)) => self.open_file(path, text),
            Some(Todos(todos)) if !todos.is_empty() => {
                let todos = self::Todos(todos);
                self.panels
                    .push(Panel::Pager(Pager::new("Todos", move |columns, look| todos.rows(columns, look))));
            }
            Some(ApiKeys(keys)) => self.open_keys(keys),
            Some(EnterKey(variable)) => self.ask_for_key(variable),
            Some(Rewind(turns)) if !turns.is_empty() => self.open_turns(turns),
            Some(Rewound(rewound)) => {
                self.chat_mut().note(text);
                rewound.turn.into_iter().for_each(|(_, preview)| self.offer_again(preview));
            }
            Some(Diff(files)) if !files.is_empty() => {
                let diffs: Vec<_> =
                    files.into_iter().map(|file| self::Diff::from_patch(file.path, &file.patch)).collect();
                let title = format!("Changes in {}", plural(diffs.len(), "file"));
                let render = move |columns, look: &Look| {
                    let file = |diff: &self::Diff| {
                        [
                            diff.title(look).wrap(columns, crate::row::Break::Anywhere),
                            diff.rows(None, columns, look),
                        ]
                        .concat()
                    };
                    diffs.iter().map(file).collect::<Vec<_>>().join(&Row::default())
                };
                self.panels.push(Panel::Pager(Pager::new(title, render)));
            }
            Some(Memory(entries)) if !entries.is_empty() => {
                let item = |entry: &strands_harness::memory::Entry| {
                    let forget = format!("/memory forget {}", entry.name());
                    explained(entry.name(), &entry.content).remove(move |app| {
                        app.panels.pop();
                        app.composer.set(&forget);
                    })
                };
                self.list("Memory", "enter read · del forget · esc back", move |_| {
                    entries.iter().map(item).collect()
                });
            }
            _ if text.contains('\n') => {
                let chat = &mut self.chats[index];
                chat.transcript.push(Entry::Output { command: chat.last_command.clone(), text });
            }
            _ => self.chats[index].note(text),
        }
    }

    /// Hands back the prompt of a turn that was rewound, without displacing a draft.
    fn offer_again(&mut self, preview: String) {
        // A turn's record has only the start of a long prompt.
        let mut sent = self.composer.history.prompts().iter().rev();
        let whole = sent.find(|prompt| clip(prompt, PROMPT_PREVIEW_CHARS) == preview).cloned();
        match whole.or(Some(preview).filter(|preview| !preview.is_empty() && !preview.ends_with('…'))) {
            Some(prompt) if self.composer.is_empty() => self.composer.set(&prompt),
            Some(prompt) => {
                self.composer.history.add(&prompt, false);
                self.chat_mut().note("Your draft is kept. Up recalls that turn's prompt.");
            }
            None => {}
        }
    }

    fn list(&mut self, title: &str, hint: &'static str, items: impl Fn(&App) -> Vec<Item> + 'static) {
        self.panels.push(Panel::List(List::new(title, hint, items)));
    }

    fn open_context(&mut self, report: ContextReport, text: String) {
        let render = move |columns: usize, look: &Look| {
            let theme = &look.theme;
            let mut rows = paragraph(&text, theme.text, columns);
            let Some(window) = report.window else { return rows };
            let conversation = report.tokens.saturating_sub(report.system_tokens + report.tool_tokens);
            let parts = [
                ("system", report.system_tokens, theme.art),
                ("tools", report.tool_tokens, theme.hover),
                ("messages", conversation, theme.accent),
            ];
            let (mut bar, mut legend) = (Row::default(), Row::default());
            for (name, tokens, style) in parts {
                let cells = tokens.saturating_mul(columns as u64).div_ceil(window.max(1)) as usize;
                bar.push("█".repeat(cells.min(columns - bar.width())), style);
                legend = legend.with("■ ", style).with(format!("{name}  "), theme.muted);
            }
            let free = "░".repeat(columns - bar.width());
            rows.splice(..0, [bar.with(free, theme.border), legend, Row::default()]);
            rows
        };
        self.panels.push(Panel::Pager(Pager::new("Context", render)));
    }

    fn open_models(&mut self, models: Vec<String>, problems: Vec<Error>) {
        self.models.clone_from(&models);
        self.list("Model", CHOOSE, move |app| {
            let current = app.chat().info.as_ref().map(|info| &info.model);
            let item = |model: &String| {
                sends(Item::new(model, ""), format!("/model {model}")).current(Some(model) == current)
            };
            models
                .iter()
                .map(item)
                .chain(problems.iter().map(|problem| explained("Not listed", &problem.message)))
                .collect()
        });
    }

    fn open_efforts(&mut self) {
        self.list("Effort", "←→ slide · enter choose · esc back", |app| {
            let (Some(info), theme) = (&app.chat().info, &app.look.theme) else { return Vec::new() };
            let item = |effort: &Effort| {
                let level = (*effort as usize).saturating_sub(Effort::Off as usize);
                let meter = Row::new("■".repeat(level), theme.accent)
                    .with("□".repeat(Effort::ALL.len() - 2 - level), theme.border);
                let meter =
                    if *effort == Effort::Auto { Row::new("the model's usual", theme.muted) } else { meter };
                sends(Item::new(effort.to_string(), "").value(meter), format!("/effort {effort}"))
                    .current(*effort == info.setup.profile.effort)
            };
            info.efforts.iter().map(item).collect()
        });
    }

    fn open_sessions(&mut self, sessions: Vec<CatalogEntry>) {
        self.list("Sessions", CHOOSE, move |app| {
            let open = app.chat().info.as_ref().and_then(|info| info.session_id.as_ref());
            let item = |entry: &CatalogEntry| {
                let (is_here, chosen) = (entry.workspace == app.look.host.workspace, Box::new(entry.clone()));
                let place = if is_here { entry.id.clone() } else { app.look.path(&entry.workspace) };
                let item = Item::new(entry.title(), place)
                    .value(Row::new(age(entry.modified), app.look.theme.muted));
                item.current(is_here && open == Some(&entry.id))
                    .then(move |app| app.chat_mut().request("Resuming", Command::Resume(chosen.clone())))
            };
            sessions.iter().map(item).collect()
        });
    }

    fn open_skills(&mut self, active: Vec<String>) {
        self.list("Skills", CHOOSE, move |app| {
            let skills = app.chat().info.iter().flat_map(|info| &info.skills).map(|skill| {
                let state = Row::new(
                    if active.contains(&skill.name) { "active" } else { "" },
                    app.look.theme.success,
                );
                let start = format!("${} ", skill.name);
                Item::new(&skill.name, &skill.description)
                    .value(state)
                    .then(move |app| app.composer.editor.replace(0..0, &start))
            });
            skills.collect()
        });
    }

    fn open_file(&mut self, path: PathBuf, text: String) {
        let language =
            path.extension().or(path.file_name()).unwrap_or_default().to_string_lossy().into_owned();
        let render = move |columns: usize, look: &Look| {
            let (numbers, lines): (Vec<_>, Vec<_>) =
                text.lines().map(|line| line.split_once('\t').unwrap_or(("", line))).unzip();
            let digits = numbers.iter().map(|number| number.trim().len()).max().unwrap_or(0);
            let numbered = |(number, line): (&&str, Row)| {
                let number = Row::new(format!("{:>digits$}  ", number.trim()), look.theme.muted);
                hang(&number, line.wrap(columns.saturating_sub(digits + 2), Break::Anywhere))
            };
            numbers
                .iter()
                .zip(look.highlighter.rows(&language, &lines, &look.theme))
                .flat_map(numbered)
                .collect()
        };
        self.panels.push(Panel::Pager(Pager::new(self.look.path(&path), render)));
    }

    fn open_keys(&mut self, keys: Vec<(&'static str, bool)>) {
        self.list("API keys", CHOOSE, move |app| {
            let item = |&(variable, is_set): &(&'static str, bool)| {
                let theme = &app.look.theme;
                let state =
                    if is_set { Row::new("set", theme.success) } else { Row::new("not set", theme.muted) };
                Item::new(variable, "").value(state).then(move |app| app.ask_for_key(variable))
            };
            keys.iter().map(item).collect()
        });
    }

    fn ask_for_key(&mut self, variable: &'static str) {
        let input =
            Input::new(variable, "It is kept in memory for this run, and saved nowhere.", move |app, key| {
                app.chat_mut()
                    .request("Working", Command::SetVariables([(variable, key)].into_iter().collect()));
            });
        self.panels.push(Panel::Input(input.secret()));
    }

    fn open_turns(&mut self, turns: Vec<TurnSummary>) {
        self.list("Rewind files and conversation to before…", CHOOSE, move |app| {
            let item = |turn: &TurnSummary| {
                let files =
                    turn.files.as_ref().map_or("no checkpoint".into(), |files| plural(files.len(), "file"));
                let prompt =
                    if turn.prompt.is_empty() { "(results of background tasks)" } else { &turn.prompt };
                let item = Item::new(format!("{}. {prompt}", turn.number), "")
                    .value(Row::new(files, app.look.theme.muted));
                sends(item, format!("/rewind {}", turn.number))
            };
            turns.iter().rev().map(item).collect()
        });
    }
}

fn sends(item: Item, line: String) -> Item {
    item.then(move |app| app.command(&line))
}

fn switch(app: &App, label: &str, purpose: &str, command: &'static str, is_on: bool) -> Item {
    let [now, next] = if is_on { ["on", "off"] } else { ["off", "on"] };
    Item::new(label, purpose)
        .value(Row::new(now, app.look.theme.hover))
        .does(move |app| app.command(format!("{command} {next}")))
}

fn permissions(app: &App) -> Vec<Item> {
    let (chat, Some(info)) = (app.chat(), &app.chat().info) else { return Vec::new() };
    let mut items = vec![Item::heading(format!("Mode (the sandbox is {})", info.setup.sandbox_mode()))];
    items.extend(PermissionMode::ALL.map(|mode| {
        let item =
            Item::new(mode.name(), mode.description()).current(mode == info.setup.options.permission_mode);
        sends(item, format!("/permissions mode {}", mode.name()))
    }));
    items.push(switch(
        app,
        "Stop asking",
        "For this run; the sandbox stays",
        "/approve",
        chat.granted.stop_asking,
    ));
    items.extend((!chat.granted.allow.is_empty()).then(|| Item::heading("Always allowed")));
    items.extend(chat.granted.allow.iter().cloned().map(|rule| {
        Item::new(&rule, "").remove(move |app| app.command(format!("/permissions revoke {rule}")))
    }));
    let denied = &info.setup.config.permissions.deny;
    items.extend((!denied.is_empty()).then(|| Item::heading("Never allowed")));
    items.extend(denied.iter().map(|rule| Item::new(rule, "")));
    items
}

fn tasks(app: &App) -> Vec<Item> {
    let chat = app.chat();
    let waits = chat.info.as_ref().is_some_and(|info| !info.setup.detaches_tasks());
    let mut items = vec![switch(
        app,
        "Wait for completion",
        "A turn stays open until its tasks end",
        "/tasks wait",
        waits,
    )];
    items.extend(chat.tasks.is_empty().then(|| Item::heading("There is no background task.")));
    items.extend(chat.tasks.iter().rev().map(|task| {
        let room = app.look.width.saturating_sub(crate::row::width(&task.task_id) + 12);
        let progress =
            chat.transcript.call(&task.tool_use_id).map(|call| call.summary(room, &app.look).text());
        let status = format!("{:?}", task.status).to_lowercase();
        let cancel = format!("/tasks cancel {}", task.task_id);
        let item = Item::new(progress.unwrap_or_else(|| task.tool_name.clone()), "")
            .value(Row::new(status, app.look.theme.muted));
        item.remove(move |app| app.command(&cancel))
    }));
    items
}

fn agents(app: &App) -> Vec<Item> {
    let theme = &app.look.theme;
    let items = app.chat().agents.iter().map(|agent| {
        let index = app.chats.iter().position(|chat| chat.agent_id() == Some(&agent.id));
        let status = match agent.status {
            _ if index.is_some_and(|index| !app.chats[index].questions.is_empty()) => {
                Row::new("waiting for you", theme.warning)
            }
            AgentStatus::Working => Row::new("working", theme.accent),
            AgentStatus::Idle => Row::new("idle", theme.muted),
        };
        let detail = agent.parent.as_ref().map_or(agent.id.clone(), |parent| format!("subagent of {parent}"));
        let item = Item::new(&agent.name, detail).value(status).current(index == Some(app.shown));
        match index {
            Some(index) => item.then(move |app| app.switch_to(index)),
            None => item,
        }
    });
    items.collect()
}

fn age(time: SystemTime) -> String {
    match time.elapsed().unwrap_or_default().as_secs() / 60 {
        0 => "just now".into(),
        minutes @ ..60 => format!("{minutes}m ago"),
        minutes @ ..1440 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}
