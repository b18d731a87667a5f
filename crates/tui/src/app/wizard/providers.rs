//! The steps that find providers and choose a model.

use strands_harness::commands::API_KEYS;
use strands_harness::config::STORABLE_VARIABLES;
use strands_harness::wizard::{EMBEDDED_MODEL, Finding, Reach, detect, detectable};

use super::options::{Form, text_field};
use super::{Route, Wizard, in_words, ticked};
use crate::app::{App, Mail};
use crate::look::plural;
use crate::panel::{Input, Item, Panel};
use crate::row::Row;

pub(super) fn providers(app: &App, wizard: &Wizard) -> Vec<Item> {
    let theme = &app.look.theme;
    let item = |provider: &'static str| {
        let (finding, is_on) = (wizard.findings.get(provider), wizard.is_enabled(provider));
        let state = match finding.map(|finding| &finding.reach) {
            None => Row::new("looking…", theme.muted),
            Some(Reach::Absent) => Row::default(),
            Some(Reach::Failed(_)) => Row::new("failed", theme.error),
            Some(Reach::Listed(models)) => Row::new(plural(models.len(), "model"), theme.success),
        };
        let item = ticked(is_on, provider, finding.map_or("", |finding| &finding.source)).value(state);
        let item = match finding.map(|finding| &finding.reach) {
            Some(Reach::Failed(error)) => item.footnote(in_words(error)),
            _ => item,
        };
        item.does(move |app| {
            app.wizard.iter_mut().for_each(|wizard| _ = wizard.ticks.insert(provider, !is_on))
        })
    };
    let recheck = |app: &mut App| {
        if app.edit(|draft| draft.recheck()) {
            app.look_for_providers();
        }
    };
    let actions = [
        Item::new("Recheck", "Read the env files again, and look again").does(recheck),
        Item::new("Enter a key…", "For this run; it is never saved").does(App::open_key_entry),
        Item::new("Servers and AWS…", "Addresses, AWS profile and region").does(App::open_variables),
    ];
    let nothing = (wizard.has_looked() && !wizard.findings.values().any(Finding::is_usable)).then(|| {
        Item::remark(
            "No provider was found. Enter a key, or continue to a model that runs on this machine.",
            theme.warning,
        )
    });
    detectable().map(item).chain(actions).chain(nothing).collect()
}

pub(super) fn models(app: &App, wizard: &Wizard, route: Route) -> Vec<Item> {
    let (theme, current) = (&app.look.theme, wizard.draft.profile().model.as_deref());
    let item = |model: &str, detail: &str| {
        let (item, model) = (Item::new(model, detail).current(Some(model) == current), model.to_owned());
        item.does(move |app| app.choose_model(&model, route))
    };
    let findings =
        || detectable().filter(|name| wizard.is_enabled(name)).filter_map(|name| wizard.findings.get(name));
    let answered = || findings().filter(|finding| matches!(finding.reach, Reach::Listed(_)));
    let usual: Vec<_> = answered().filter_map(|finding| finding.usual_model.as_deref()).collect();
    let doubtful = findings().filter(|finding| matches!(finding.reach, Reach::Failed(_)));
    let others = answered()
        .chain(doubtful)
        .flat_map(Finding::models)
        .map(String::as_str)
        .filter(|model| !usual.contains(model));
    let mut models: Vec<_> = usual.iter().copied().chain(others).collect();
    if let Some(current) = current.filter(|current| !models.contains(current) && *current != EMBEDDED_MODEL) {
        models.insert(0, current);
    }
    let waiting =
        (!wizard.has_looked()).then(|| Item::remark("Asking the providers for their models…", theme.muted));
    // An Enter that comes early must not choose the embedded model for want of the others.
    if models.is_empty() && waiting.is_some() {
        return waiting.into_iter().collect();
    }
    let problems = findings().filter_map(|finding| match &finding.reach {
        Reach::Failed(error) => Some(in_words(error)),
        Reach::Absent => Some(format!("{}: {}", finding.provider, finding.source)),
        Reach::Listed(models) => models.is_empty().then(|| format!("{} has no model yet", finding.provider)),
    });
    let typed = Item::new("Another model…", "Type its name").does(move |app| {
        let explanation = "As provider/id. A bare id is one of Amazon Bedrock.";
        let input = Input::new("Model", explanation, move |app, model| app.choose_model(model, route));
        app.panels.push(Panel::Input(input));
    });
    (models.iter().map(|model| item(model, if usual.contains(model) { "suggested" } else { "" })))
        .chain([item(EMBEDDED_MODEL, "Small; runs here, with no account"), typed])
        .chain(waiting)
        .chain(problems.map(|text| Item::remark(text, theme.warning)))
        .collect()
}

impl Wizard {
    fn has_looked(&self) -> bool {
        detectable().all(|provider| self.findings.contains_key(provider))
    }

    /// Until the user has saved a choice, the providers that were found are enabled.
    fn is_enabled(&self, provider: &str) -> bool {
        let saved = self.draft.get(&["providers", "enabled"]).as_array().filter(|names| !names.is_empty());
        let found = || self.findings.get(provider).is_some_and(Finding::is_usable);
        let usual = || saved.map_or_else(found, |names| names.iter().any(|name| name == provider));
        self.ticks.get(provider).copied().unwrap_or_else(usual)
    }

    /// Those that are ticked, and that of the model. `None` if the user has not seen the list.
    pub(super) fn enabled_providers(&self) -> Option<Vec<&'static str>> {
        let own = self.draft.profile().model.as_deref().and_then(|model| model.split('/').next());
        let enabled = detectable().filter(|name| self.is_enabled(name) || own == Some(name));
        (!self.findings.is_empty()).then(|| enabled.collect())
    }
}

impl App {
    /// Nothing is contacted before this, so merely opening the wizard asks no server.
    pub(super) fn look_for_providers(&mut self) {
        let Some(wizard) = &mut self.wizard else { return };
        wizard.round += 1;
        wizard.findings.clear();
        for provider in detectable() {
            let (setup, mail, round) = (wizard.draft.setup().clone(), self.mail.clone(), wizard.round);
            tokio::spawn(
                async move { mail.send(Mail::Found(round, detect(&setup, provider).await)).is_ok() },
            );
        }
    }

    pub(in crate::app) fn take_finding(&mut self, round: u32, finding: Finding) {
        if let Some(wizard) = self.wizard.as_mut().filter(|wizard| wizard.round == round) {
            wizard.findings.insert(finding.provider, finding);
        }
    }

    fn choose_model(&mut self, model: &str, route: Route) {
        if !model.is_empty() && self.edit(|draft| draft.choose_model(model)) {
            self.go_on_from(route);
        }
    }

    fn open_key_entry(&mut self) {
        let list = self.screen("Enter a key".into(), "enter choose · esc back", |_, _| {
            let item = |(service, variable): (&'static str, &'static str)| {
                Item::new(service, variable).then(move |app| {
                    let explanation = "It is kept in memory for this run, and saved nowhere.";
                    let input = Input::new(variable, explanation, move |app, key| {
                        app.edit(|draft| draft.enter_key(variable, key));
                        let provider = detectable().find(|provider| *provider == service && !key.is_empty());
                        app.wizard
                            .iter_mut()
                            .for_each(|wizard| wizard.ticks.extend(provider.zip(Some(true))));
                        app.look_for_providers();
                    });
                    app.panels.push(Panel::Input(input.secret()));
                })
            };
            API_KEYS.map(item).into()
        });
        self.panels.push(Panel::List(list));
    }

    fn open_variables(&mut self) {
        let list = self.screen("Servers and AWS".into(), "enter change · esc back", |app, wizard| {
            let item = |name: &'static str| {
                let keys = ["providers", "environment", name];
                let in_force = wizard.draft.setup().host.env.get(name);
                let purpose = match in_force.filter(|value| wizard.draft.get(&keys) != *value) {
                    Some(_) => "Set by your shell or an env file",
                    None => "",
                };
                text_field(app, &wizard.draft, (name, purpose), &keys, Form::Line)
            };
            STORABLE_VARIABLES.map(item).into()
        });
        self.panels.push(Panel::List(list.on_cancel(App::look_for_providers)));
    }
}
