//! The settings panel, the themes, and the editor for the user's own colours.

use serde_json::{Value, json};
use strands_harness::config::{ColorRole, Config, Rgb, Settings, ThemeName};

use super::App;
use crate::panel::{Input, Item, List, Pager, Panel};
use crate::row::Row;
use crate::theme::{color, is_light};

const SWITCH: &[&str] = &[];
/// Each setting's key, label, purpose and values.
#[rustfmt::skip]
const SETTINGS: [(&str, &str, &str, &[&str]); 10] = [
    ("colorMode", "Colour mode", "Auto follows COLORFGBG", &["auto", "light", "dark"]),
    ("transcriptSpacing", "Spacing", "Blank lines between entries", &["comfortable", "compact"]),
    ("toolOutput", "Tool output", "How much of a result is shown", &["compact", "full", "hidden"]),
    ("showReasoning", "Reasoning", "Show what the model thinks", SWITCH),
    ("animations", "Animations", "Spinners and the intro", SWITCH),
    ("nativeScrollback", "Native scrollback", "The terminal scrolls, selects and searches", SWITCH),
    ("agentMessaging", "Agent messaging", "From the next launch", SWITCH),
    ("mcpDiscovery", "MCP discovery", "Other tools' servers, from the next launch", SWITCH),
    ("skillDiscovery", "Skill discovery", "Other tools' skills, from the next launch", SWITCH),
    ("telemetry", "Usage ping", "Only to an endpoint that you have set", SWITCH),
];
const THEMES: [ThemeName; 8] = {
    use ThemeName::*;
    [Classic, Minimal, Homeland, Merlin, Kikker, Cyborg, Spectre, Solar]
};
const ROLES: [(ColorRole, &str); 13] = [
    (ColorRole::Background, "Behind everything"),
    (ColorRole::Foreground, "Text"),
    (ColorRole::Muted, "Details and hints"),
    (ColorRole::Surface, "Behind your messages"),
    (ColorRole::Panel, "Behind the chosen item"),
    (ColorRole::Selection, "Behind selected text"),
    (ColorRole::Border, "Boxes and rules"),
    (ColorRole::Accent, "Markers and headings"),
    (ColorRole::Hover, "Code and links"),
    (ColorRole::Success, "Added lines and strings"),
    (ColorRole::Warning, "Questions and numbers"),
    (ColorRole::Error, "Errors and removed lines"),
    (ColorRole::Frog, "Artwork and keywords"),
];

impl App {
    pub(super) fn open_settings(&mut self, runtime: String) {
        let items = move |app: &App| {
            let (settings, style) = (json!(app.look.settings), app.look.theme.hover);
            let setting =
                |(key, label, purpose, values): (&'static str, &str, &str, &'static [&'static str])| {
                    let now = settings[key].clone();
                    let shown = now.as_str().unwrap_or(if now == true { "on" } else { "off" });
                    Item::new(label, purpose).value(Row::new(shown, style)).turns(move |app, by| {
                        let index = values.iter().position(|value| now == *value);
                        let next = index.map(|index| {
                            values[(index + values.len()).saturating_add_signed(by) % values.len()]
                        });
                        app.save(&[key], next.map_or(json!(now != true), Value::from));
                    })
                };
            let theme = Item::new("Theme", "With a preview")
                .value(Row::new(format!("{:?}", app.look.settings.theme), style));
            let runtime = runtime.clone();
            let runtime = Item::new("Runtime", "The model, session and sandbox in use")
                .does(move |app| app.panels.push(Panel::Pager(Pager::text("Runtime", runtime.clone()))));
            let setup =
                Item::new("Setup", "Providers and the default agent").then(|app| app.command("/setup"));
            [theme.does(App::open_themes)]
                .into_iter()
                .chain(SETTINGS.map(setting))
                .chain([setup, runtime])
                .collect()
        };
        self.panels.push(Panel::List(List::new("Settings", "enter change · esc back", items)));
    }

    fn open_themes(&mut self) {
        let saved = self.look.settings.theme;
        let preview =
            |app: &mut App, theme| app.look.restyle(Settings { theme, ..app.look.settings.clone() });
        let items = move |app: &App| {
            let item = |theme: ThemeName| {
                let settings = Settings { theme, ..app.look.settings.clone() };
                let roles = [ColorRole::Accent, ColorRole::Hover, ColorRole::Frog];
                let swatches = roles
                    .into_iter()
                    .fold(Row::default(), |row, role| row.join(&app.swatch(&settings, role)));
                let item = Item::new(format!("{theme:?}"), "")
                    .value(swatches.with(if theme == saved { "" } else { "  " }, app.look.theme.text));
                item.current(theme == saved).preview(move |app| preview(app, theme)).then(move |app| {
                    app.save(&["frogTheme"], json!(theme));
                    if theme == ThemeName::Custom {
                        app.open_colors();
                    }
                })
            };
            THEMES.into_iter().chain([ThemeName::Custom]).map(item).collect()
        };
        let list = List::new("Theme", "↑↓ preview · enter apply · esc cancel", items);
        self.panels.push(Panel::List(list.on_cancel(move |app| preview(app, saved))));
    }

    /// Edits the variant that is on the screen, so that each change is seen.
    fn open_colors(&mut self) {
        let items = |app: &App| {
            let (settings, theme) = (&app.look.settings, &app.look.theme);
            let light = is_light(settings, &app.look.host.env);
            let [variant, other] = if light { ["light", "dark"] } else { ["dark", "light"] };
            let base = THEMES.iter().position(|base| *base == settings.custom_theme.base).unwrap_or(0);
            let mut items = vec![
                Item::new("Base", "For the colours that you leave alone")
                    .value(Row::new(format!("{:?}", THEMES[base]), theme.hover))
                    .turns(move |app, by| {
                        app.save(
                            &["customTheme", "base"],
                            json!(THEMES[(base + THEMES.len()).saturating_add_signed(by) % THEMES.len()]),
                        )
                    }),
                Item::new("Variant", "Each has its own colours; this sets the colour mode")
                    .value(Row::new(variant, theme.hover))
                    .turns(move |app, _| app.save(&["colorMode"], other.into())),
                Item::new("Reset", format!("Forget your {variant} colours"))
                    .does(move |app| app.save(&["customTheme", variant], json!({}))),
            ];
            items.extend(ROLES.map(|(role, purpose)| {
                let now = color(settings, light, role);
                let value = Row::new(format!("{now} "), theme.muted).join(&app.swatch(settings, role));
                Item::new(format!("{role:?}"), purpose)
                    .value(value)
                    .does(move |app| app.ask_for_color(variant, role, format!("Now {now}")))
            }));
            items
        };
        self.panels.push(Panel::List(List::new("Custom theme", "enter change · esc back", items)));
    }

    fn ask_for_color(&mut self, variant: &'static str, role: ColorRole, explanation: String) {
        let key = format!("{role:?}").to_lowercase();
        let input = Input::new(format!("{role:?}, as #RRGGBB"), explanation, move |app, typed| {
            match Rgb::try_from(typed.to_owned()) {
                Ok(color) => app.save(&["customTheme", variant, &key], json!(color)),
                Err(problem) => app.ask_for_color(variant, role, problem),
            }
        });
        self.panels.push(Panel::Input(input));
    }

    fn swatch(&self, settings: &Settings, role: ColorRole) -> Row {
        Row::new("██", self.look.theme.ink(color(settings, is_light(settings, &self.look.host.env), role)))
    }

    /// Saves one setting, and shows its effect at once, during a turn too.
    pub(super) fn save(&mut self, keys: &[&str], value: Value) {
        match Config::save_setting(&self.look.host.home, keys, value) {
            Ok(config) => self.look.restyle(config.settings),
            Err(error) => self.chat_mut().report(&error),
        }
    }
}
