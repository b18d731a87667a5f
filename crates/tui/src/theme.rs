//! Colours: the named palettes, and their styles on a terminal with all colours, 256 or none.

use ratatui_core::style::{Color, Modifier, Style};
use strands_core::Env;
use strands_harness::config::{ColorMode, ColorRole, Rgb, Settings, ThemeName};

/// The styles that everything is drawn in.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Theme {
    /// Under the whole screen.
    pub(crate) base: Style,
    pub(crate) text: Style,
    pub(crate) strong: Style,
    pub(crate) muted: Style,
    pub(crate) border: Style,
    pub(crate) accent: Style,
    /// A second accent: links, code, the chosen item.
    pub(crate) hover: Style,
    pub(crate) success: Style,
    pub(crate) warning: Style,
    pub(crate) error: Style,
    pub(crate) art: Style,
    /// Under the user's messages.
    pub(crate) surface: Style,
    /// Under the chosen item of a list.
    pub(crate) panel: Style,
    pub(crate) selection: Style,
    pub(crate) found: Style,
    pub(crate) added: Style,
    pub(crate) removed: Style,
    /// Under the words that changed in a line.
    pub(crate) added_words: Style,
    pub(crate) removed_words: Style,
    depth: Depth,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Depth {
    None,
    Indexed,
    True,
}

impl Theme {
    pub(crate) fn new(settings: &Settings, env: &Env) -> Self {
        let depth = match (env.get("NO_COLOR"), env.get("COLORTERM")) {
            (Some(_), _) => Depth::None,
            (_, Some("truecolor" | "24bit")) => Depth::True,
            _ => Depth::Indexed,
        };
        let light = is_light(settings, env);
        let rgb = |role| color(settings, light, role);
        let ink = |role| depth.color(rgb(role)).map_or(Style::new(), |color| Style::new().fg(color));
        let paper =
            |color| depth.color(color).map_or(Style::new(), |color| ink(ColorRole::Foreground).bg(color));
        // The 256 colours have no faint reds or greens to round to.
        let tint = |role, percent, [dark, pale]: [u8; 2]| match depth {
            Depth::Indexed => ink(ColorRole::Foreground).bg(Color::Indexed(if light { pale } else { dark })),
            _ => paper(mix(rgb(ColorRole::Background), rgb(role), percent)),
        };
        let or_else =
            |style: Style, modifier| if depth == Depth::None { style.add_modifier(modifier) } else { style };
        // Until the user chooses colours, the terminal's own stay: they are right even if our guess is not.
        let keeps_background = settings.native_scrollback
            || settings.color_mode == ColorMode::Auto
                && matches!(settings.theme, ThemeName::Classic | ThemeName::Minimal);
        Self {
            base: if keeps_background { Style::new() } else { paper(rgb(ColorRole::Background)) },
            text: Style::new(),
            strong: Style::new().add_modifier(Modifier::BOLD),
            muted: or_else(ink(ColorRole::Muted), Modifier::DIM),
            border: or_else(ink(ColorRole::Border), Modifier::DIM),
            accent: ink(ColorRole::Accent),
            hover: ink(ColorRole::Hover),
            success: ink(ColorRole::Success),
            warning: ink(ColorRole::Warning),
            error: ink(ColorRole::Error),
            art: ink(ColorRole::Frog),
            surface: paper(rgb(ColorRole::Surface)),
            panel: or_else(paper(rgb(ColorRole::Panel)), Modifier::BOLD),
            selection: or_else(paper(rgb(ColorRole::Selection)), Modifier::REVERSED),
            found: ink(ColorRole::Warning).add_modifier(Modifier::REVERSED),
            added: tint(ColorRole::Success, 13, [22, 194]),
            removed: tint(ColorRole::Error, 13, [52, 224]),
            added_words: Style { fg: None, ..tint(ColorRole::Success, 28, [28, 157]) },
            removed_words: Style { fg: None, ..tint(ColorRole::Error, 28, [88, 217]) },
            depth,
        }
    }

    /// Text in this very colour.
    pub(crate) fn ink(&self, color: Rgb) -> Style {
        Style { fg: self.depth.color(color), ..Style::new() }
    }
}

/// `COLORFGBG` ends with the number of the background among the terminal's sixteen colours.
pub(crate) fn is_light(settings: &Settings, env: &Env) -> bool {
    let background = env.get("COLORFGBG").and_then(|pair| pair.rsplit(';').next()?.trim().parse::<u8>().ok());
    match settings.color_mode {
        ColorMode::Auto => matches!(background, Some(7 | 9..=15)),
        mode => mode == ColorMode::Light,
    }
}

/// One colour of the chosen theme.
pub(crate) fn color(settings: &Settings, light: bool, role: ColorRole) -> Rgb {
    let custom = &settings.custom_theme;
    let (name, own) = match settings.theme {
        ThemeName::Custom => (custom.base, if light { &custom.light } else { &custom.dark }.get(&role)),
        name => (name, None),
    };
    if let Some(color) = own {
        return *color;
    }
    let [_, _, accent, hover, art] = palette(name)[usize::from(light)].map(Rgb::from);
    let [background, foreground, ..] = palette(name)[usize::from(light)].map(Rgb::from);
    let between =
        |to, percent| mix(color(settings, light, ColorRole::Background), color(settings, light, to), percent);
    let signal = |dark: u32, deep: u32| Rgb::from(if light { deep } else { dark });
    match role {
        ColorRole::Background => background,
        ColorRole::Foreground => foreground,
        ColorRole::Muted => between(ColorRole::Foreground, if light { 65 } else { 56 }),
        ColorRole::Surface => between(ColorRole::Foreground, if light { 6 } else { 9 }),
        ColorRole::Panel => between(ColorRole::Foreground, if light { 8 } else { 12 }),
        ColorRole::Border => between(ColorRole::Foreground, 28),
        ColorRole::Selection => between(ColorRole::Hover, 32),
        ColorRole::Accent => accent,
        ColorRole::Hover => hover,
        ColorRole::Frog => art,
        ColorRole::Success => signal(0x6CC98A, 0x1A7F37),
        ColorRole::Warning => signal(0xE3B567, 0x946200),
        ColorRole::Error => signal(0xF07C7C, 0xC42B35),
    }
}

/// The background, foreground, accent, second accent and artwork: for the dark, and for the light.
fn palette(name: ThemeName) -> [[u32; 5]; 2] {
    match name {
        ThemeName::Classic | ThemeName::Custom => [
            [0x14171A, 0xDDE2E6, 0x4CC9A6, 0x7DB3F5, 0xC49BF2],
            [0xFFFFFF, 0x1F2428, 0x087A60, 0x1B62C4, 0x8046C9],
        ],
        ThemeName::Minimal => [
            [0x161616, 0xDCDCDC, 0xBDBDBD, 0xA3AEBB, 0x8F8F8F],
            [0xFFFFFF, 0x202020, 0x404040, 0x4D5B6B, 0x707070],
        ],
        ThemeName::Homeland => [
            [0x1C1915, 0xE8DFCE, 0xE39A5C, 0xA9BE7B, 0xD4B483],
            [0xFBF6EC, 0x33291C, 0xA8500F, 0x4F6F1C, 0x8A6530],
        ],
        ThemeName::Merlin => [
            [0x17142A, 0xE2DEF6, 0xB69CFF, 0x7CC4F7, 0xF2A3D4],
            [0xFAF8FF, 0x261F45, 0x6436D1, 0x1769AA, 0xB02F7D],
        ],
        ThemeName::Kikker => [
            [0x101A12, 0xDCEBD9, 0x9BDB4D, 0xFFA94D, 0x4FD1A1],
            [0xF6FBF2, 0x1B2B1A, 0x3C7A0B, 0xB45309, 0x0B7D5A],
        ],
        ThemeName::Cyborg => [
            [0x0B1219, 0xD3E6F0, 0x35D7EE, 0xFF7AB8, 0x8FA8FF],
            [0xF4FAFD, 0x10232E, 0x04748A, 0xBE1D6C, 0x3B56C9],
        ],
        ThemeName::Spectre => [
            [0x1A1D24, 0xD5DAE5, 0xA5C8D6, 0xB9AEDC, 0x8FD6C4],
            [0xF5F6F9, 0x272C38, 0x386A80, 0x63549B, 0x267563],
        ],
        ThemeName::Solar => [
            [0x1D1712, 0xF0E4D0, 0xFFC43D, 0xFF8F66, 0xF2789F],
            [0xFFFBF0, 0x362815, 0x966400, 0xBD4315, 0xB32D5E],
        ],
    }
}

fn mix(from: Rgb, to: Rgb, percent: u16) -> Rgb {
    Rgb([0, 1, 2]
        .map(|at| ((u16::from(from.0[at]) * (100 - percent) + u16::from(to.0[at]) * percent) / 100) as u8))
}

impl Depth {
    fn color(self, Rgb([red, green, blue]): Rgb) -> Option<Color> {
        match self {
            Self::None => None,
            Self::Indexed => Some(Color::Indexed(nearest_indexed([red, green, blue]))),
            Self::True => Some(Color::Rgb(red, green, blue)),
        }
    }
}

/// The closest of the 240 colours that are the same on every terminal: a cube, then a ramp of greys.
fn nearest_indexed(wanted: [u8; 3]) -> u8 {
    const LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];
    let channels = |index: u8| match index - 16 {
        cube @ ..216 => [cube / 36, cube / 6 % 6, cube % 6].map(|level| LEVELS[usize::from(level)]),
        grey => [8 + (grey - 216) * 10; 3],
    };
    let distance = |index: &u8| -> u32 {
        channels(*index).iter().zip(wanted).map(|(have, want)| u32::from(have.abs_diff(want)).pow(2)).sum()
    };
    (16..=255).min_by_key(distance).unwrap_or(16)
}
