//! The help panel: keys, commands and tools in one list.

use strands_harness::commands::{BUILTINS, Spec};

use super::App;
use crate::panel::{Item, List, Pager, Panel};

const KEYS: [(&str, &str); 24] = [
    ("Enter", "Send; during a turn, queue"),
    ("Alt+Enter", "Steer the running turn at its next step"),
    ("Shift+Enter, Ctrl+J", "New line; so is Enter after a backslash"),
    ("Esc", "Interrupt, and keep the draft"),
    ("Esc Esc", "Rewind to an earlier turn"),
    ("Ctrl+C", "Interrupt, clear the draft, or exit"),
    ("Ctrl+D", "Exit"),
    ("Up, Down", "Earlier prompts; Up takes back a queued one"),
    ("Ctrl+R", "Search earlier prompts"),
    ("Ctrl+G", "Write the draft in $VISUAL or $EDITOR"),
    ("Ctrl+V", "Paste an image from the clipboard"),
    ("Ctrl+_", "Undo in the draft"),
    ("Shift+Tab", "Switch plan mode"),
    ("Space", "With /voice on and nothing typed, mute the microphone"),
    ("@path", "Attach a file, an image or a directory's listing"),
    ("!command", "Run a shell command yourself"),
    ("$skill", "Use a skill"),
    ("PgUp, PgDn, wheel", "Scroll; Ctrl+Home and Ctrl+End go to the ends"),
    ("Ctrl+F", "Search the conversation"),
    ("Ctrl+O, click", "Show all of what is shortened"),
    ("Drag", "Copy"),
    ("Ctrl+X", "Copy the last reply as Markdown"),
    ("Ctrl+L", "Redraw"),
    ("Ctrl+Z", "Suspend"),
];

impl App {
    pub(super) fn open_help(&mut self) {
        let items = |app: &App| {
            let fits = |spec: &&Spec| app.chat().info.as_ref().is_none_or(|info| spec.fits(&info.setup));
            let commands = BUILTINS.iter().filter(fits).map(|spec| {
                let aliases: String = spec.aliases.iter().map(|alias| format!(" /{alias}")).collect();
                let also = if aliases.is_empty() { String::new() } else { format!(" (also{aliases})") };
                explained(&format!("/{}", spec.name), &format!("{}{also}\n\n{}", spec.help, spec.signature()))
            });
            let tools = app.chat().info.iter().flat_map(|info| &info.tools);
            let controls =
                [Item::heading("Controls")].into_iter().chain(KEYS.map(|(keys, what)| explained(keys, what)));
            let items = controls
                .chain([Item::heading("Commands")])
                .chain(commands)
                .chain([Item::heading("Available tools")]);
            items.chain(tools.map(|tool| explained(&tool.name, &tool.description))).collect()
        };
        self.panels.push(Panel::List(List::new("Help", "type to search · enter more · esc back", items)));
    }
}

/// An item that shows the first line of `text`, and all of it when it is chosen.
pub(super) fn explained(name: &str, text: &str) -> Item {
    let (name, text) = (name.to_owned(), text.to_owned());
    Item::new(&name, text.lines().next().unwrap_or_default())
        .does(move |app| app.panels.push(Panel::Pager(Pager::text(&name, text.clone()))))
}
