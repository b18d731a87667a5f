//! The wizard's entries that bring an agent in as a project, and take one away.

use serde_json::Value;
use strands_harness::commands::EXPORT_LANGUAGES;
use strands_harness::wizard::Draft;

use crate::app::{App, Mail};
use crate::panel::{Input, Item, Panel};

pub(super) fn entries(app: &App, draft: &Draft) -> Vec<Item> {
    let mut items = vec![
        Item::new("Import", "Use a ZIP, a folder, an agent.ts or an agent.py").does(App::ask_for_project),
    ];
    if draft.setup().parts.exporter.is_some() {
        items.push(Item::new("Export", "Save the agent as a project").does(App::open_languages));
    }
    if let Some(project) = draft.get(&["agentProject"]).as_str() {
        let remark = format!(
            "{} is imported, and runs in place of your own profile.",
            app.look.path(project.as_ref())
        );
        items.push(
            Item::new("Remove import", "Go back to your own profile")
                .does(|app| app.choose_project(Value::Null)),
        );
        items.push(Item::remark(remark, app.look.theme.warning));
    }
    items
}

impl App {
    fn ask_for_project(&mut self) {
        let explanation = "Its path. You are asked before any code in it is installed or run.";
        let input = Input::new("Import", explanation, |app, typed| {
            // A terminal quotes or escapes the path of a file that is dropped on it.
            let (host, path) = (&app.look.host, typed.trim_matches(['"', '\'']).replace("\\ ", " "));
            if !path.is_empty() {
                let path = Value::from(host.absolute(&host.workspace, path).to_string_lossy());
                app.choose_project(path);
            }
        });
        self.panels.push(Panel::Input(input));
    }

    fn choose_project(&mut self, path: Value) {
        if self.edit(|draft| draft.set(&["agentProject"], path)) {
            self.finish_wizard();
        }
    }

    fn open_languages(&mut self) {
        let item = |language: &'static str| Item::new(language, "").then(move |app| app.export(language));
        let list = self.screen("Export".into(), "enter choose · esc back", move |_, _| {
            EXPORT_LANGUAGES.map(item).into()
        });
        self.panels.push(Panel::List(list));
    }

    fn export(&self, language: &'static str) {
        let Some(setup) = self.wizard.as_ref().map(|wizard| wizard.draft.setup().clone()) else { return };
        let (Some(exporter), mail) = (setup.parts.exporter.clone(), self.mail.clone()) else { return };
        tokio::task::spawn_blocking(move || {
            mail.send(Mail::Exported(exporter(&setup, Some(language), None))).is_ok()
        });
    }
}
