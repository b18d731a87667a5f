//! The setup wizard: a stack of lists over one draft of the configuration, so that Escape is always a step back.

mod options;
mod projects;
mod providers;

use std::collections::BTreeMap;

use serde_json::Value;
use strands_harness::config::Config;
use strands_harness::wizard::{Draft, Finding};
use strands_harness::{Error, Result, Setup};

use super::App;
use crate::panel::{Item, List, Panel};
use crate::row::Row;

pub(super) struct Wizard {
    draft: Draft,
    /// A provider that is missing here is still being looked for.
    findings: BTreeMap<&'static str, Finding>,
    /// Counts the searches, so that a late answer to an earlier one is dropped.
    round: u32,
    /// The providers that the user has ticked or cleared.
    ticks: BTreeMap<&'static str, bool>,
    /// Whether the run began with an agent that is not the built-in one.
    was_authored: bool,
    /// Why the last edit was refused. It goes with the next key.
    pub(super) problem: Option<Error>,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Providers,
    Model,
    Agent,
    Capabilities,
    Data,
    Approvals,
}

/// A way through the steps, and how far along it a screen is.
#[derive(Clone, Copy)]
struct Route {
    name: &'static str,
    steps: &'static [Step],
    at: usize,
}

const QUICKSTART: Route =
    Route { name: "Quickstart", steps: &[Step::Providers, Step::Model, Step::Capabilities], at: 0 };
const CUSTOMIZE: Route = {
    use Step::*;
    Route { name: "Customize", steps: &[Providers, Model, Agent, Capabilities, Data, Approvals], at: 0 }
};

impl App {
    /// Before the session has started, the wizard starts it. Later, it saves for the next launch.
    pub(super) fn open_wizard(&mut self, setup: &Setup) -> Result<()> {
        let (draft, (findings, ticks)) = (Draft::open(setup)?, Default::default());
        let round = self.wizard.as_ref().map_or(0, |wizard| wizard.round + 1);
        self.wizard =
            Some(Wizard { draft, findings, round, ticks, was_authored: setup.is_authored(), problem: None });
        self.open_routes();
        Ok(())
    }

    /// Whether the wizard is on the screen with no session behind it.
    pub(super) fn is_setting_up(&self) -> bool {
        self.wizard.is_some() && self.chat().info.is_none() && !self.panels.is_empty()
    }

    /// Gives the user another go at a setup that could not start, if the wizard made it.
    pub(super) fn start_failed(&mut self, error: Error) {
        if self.wizard.is_none() {
            self.ending.get_or_insert(Err(error));
            return;
        }
        self.chat_mut().report(&error);
        self.open_routes();
    }

    fn open_routes(&mut self) {
        let is_first = self.chat().info.is_none();
        let hint = if is_first { "enter choose · esc skip" } else { "enter choose · esc close" };
        let list = self.screen("Setup".into(), hint, move |app, wizard| {
            let route = |route: Route, purpose| {
                Item::new(route.name, purpose).does(move |app| {
                    app.look_for_providers();
                    app.open_step(route);
                })
            };
            let mut items = vec![
                route(QUICKSTART, "Pick a model and what the agent can do"),
                route(CUSTOMIZE, "Also its instructions, data paths and approvals"),
            ];
            items.extend(projects::entries(app, &wizard.draft));
            if wizard.draft.has_edits() {
                items.push(
                    Item::new("Save", "Keep your changes, which Escape discards").does(App::finish_wizard),
                );
            }
            let path = app.look.path(&Config::path(&app.look.host.home));
            items.push(Item::remark(
                format!("Choices are saved in {path}. Keys never are."),
                app.look.theme.muted,
            ));
            items
        });
        self.panels.push(Panel::List(list.on_cancel(App::leave_wizard)));
    }

    fn open_step(&mut self, route: Route) {
        let step = route.steps[route.at];
        let (name, hint) = match step {
            Step::Providers => ("Providers", "enter choose or tick · esc back"),
            Step::Model => ("Model", "type to filter · enter choose · esc back"),
            Step::Agent => ("Agent", "enter change · esc back"),
            Step::Capabilities => ("Capabilities", "enter choose or tick · esc back"),
            Step::Data => ("Context and data", "enter change · esc back"),
            Step::Approvals => ("Approvals", "enter change · esc back"),
        };
        let title = format!("{} {} of {} · {name}", route.name, route.at + 1, route.steps.len());
        let list = self.screen(title, hint, move |app, wizard| {
            let items = match step {
                Step::Model => return providers::models(app, wizard, route),
                Step::Providers => providers::providers(app, wizard),
                Step::Agent => options::agent(app, &wizard.draft),
                Step::Capabilities => options::capabilities(app, &wizard.draft),
                Step::Data => options::data(app, &wizard.draft),
                Step::Approvals => options::approvals(app, &wizard.draft),
            };
            let label = match (route.at + 1 < route.steps.len(), app.chat().info.is_none()) {
                (true, _) => "Continue",
                (false, true) => "Save and start",
                (false, false) => "Save for the next launch",
            };
            let onward = Item::new(label, "").value(Row::new("→", app.look.theme.accent));
            [onward.does(move |app| app.go_on_from(route))].into_iter().chain(items).collect()
        });
        self.panels.push(Panel::List(list));
    }

    fn go_on_from(&mut self, route: Route) {
        match route.at + 1 {
            at if at < route.steps.len() => self.open_step(Route { at, ..route }),
            _ => self.finish_wizard(),
        }
    }

    /// A list that also says why the last edit was refused.
    fn screen(
        &self,
        title: String,
        hint: &'static str,
        items: impl Fn(&App, &Wizard) -> Vec<Item> + 'static,
    ) -> List {
        List::new(title, hint, move |app| {
            let Some(wizard) = &app.wizard else { return Vec::new() };
            let problem =
                wizard.problem.iter().map(|problem| Item::remark(in_words(problem), app.look.theme.error));
            problem.chain(items(app, wizard)).collect()
        })
    }

    /// Says whether the edit was accepted.
    fn edit(&mut self, edit: impl FnOnce(&mut Draft) -> Result<()>) -> bool {
        let Some(wizard) = &mut self.wizard else { return false };
        wizard.problem = edit(&mut wizard.draft).err();
        wizard.problem.is_none()
    }

    fn finish_wizard(&mut self) {
        let Some(wizard) = &mut self.wizard else { return };
        let (enabled, mut saved) = (wizard.enabled_providers(), None);
        let save = |draft: &mut Draft| {
            enabled
                .into_iter()
                .try_for_each(|names| draft.set(&["providers", "enabled"], Value::from(names)))?;
            draft.save().map(|setup| saved = Some(setup))
        };
        self.edit(save);
        let (Some(setup), Some(wizard)) = (saved, &self.wizard) else { return };
        let path = self.look.path(&Config::path(&setup.host.home));
        let typed =
            wizard.draft.typed_keys().iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        let overridden =
            setup.profile.model.clone().filter(|model| wizard.draft.profile().model.as_ref() != Some(model));
        self.panels.clear();
        self.look.restyle(setup.config.settings.clone());
        let is_first = self.chat().info.is_none();
        let mut note = format!("Saved in {path}. ");
        note += if is_first { "/setup opens this again." } else { "It applies from the next launch." };
        if !typed.is_empty() {
            note += &format!(" {typed} is not saved: export it before the next launch.");
        }
        if let Some(model) = overridden.filter(|_| is_first) {
            note += &format!(" This run's flags choose {model}.");
        }
        self.chat_mut().note(note);
        if is_first {
            self.launch();
        }
    }

    /// An agent that is not the built-in one may need trust and an installation, which the program sees to.
    fn launch(&mut self) {
        let Some(Wizard { draft, was_authored, .. }) = &self.wizard else { return };
        if *was_authored || draft.setup().is_authored() {
            (self.start_over, self.ending) =
                (Some(draft.typed_keys().iter().cloned().collect()), Some(Ok(0)));
        } else {
            self.begin(draft.setup().clone());
        }
    }

    /// Drops the edits. Skipping counts as having seen the wizard.
    fn leave_wizard(&mut self) {
        if self.chat().info.is_none()
            && let Some(Wizard { draft, .. }) = &mut self.wizard
        {
            if let Err(error) = draft.revert().and_then(|()| draft.save()) {
                self.chat_mut().report(&error);
            }
            self.launch();
        }
        self.wizard = None;
    }
}

fn in_words(Error { message, hint }: &Error) -> String {
    hint.iter().fold(message.clone(), |text, hint| format!("{text}; {hint}"))
}

/// An item with a box before its label.
fn ticked(on: bool, label: &str, detail: impl Into<String>) -> Item {
    Item::new(format!("[{}] {label}", if on { 'x' } else { ' ' }), detail)
}
