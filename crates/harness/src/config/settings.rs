//! The `settings` key: preferences that are not part of the portable profile.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Presentation and discovery.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "an object")]
pub struct Settings {
    /// Whether blank lines separate the entries of the transcript.
    pub transcript_spacing: TranscriptSpacing,
    /// How much of a tool's result is shown.
    pub tool_output: ToolOutputStyle,
    /// The background that colours are chosen for.
    pub color_mode: ColorMode,
    /// The set of colours, stored as `frogTheme`.
    #[serde(rename = "frogTheme")]
    pub theme: ThemeName,
    /// The colours of [`ThemeName::Custom`].
    pub custom_theme: CustomTheme,
    /// Whether the chat writes into the terminal's own scrollback instead of taking the whole screen.
    pub native_scrollback: bool,
    /// Whether spinners move and the first launch has an intro.
    pub animations: bool,
    /// Whether the model's reasoning is shown.
    pub show_reasoning: bool,
    /// Whether agents get the `message_agent` tool.
    pub agent_messaging: bool,
    /// Whether MCP servers are also looked for in the usual places.
    pub mcp_discovery: bool,
    /// Whether skills are also looked for in the usual places.
    pub skill_discovery: bool,
    /// Whether the usage ping may be sent, if the user has set an endpoint for it.
    pub telemetry: bool,
    /// What turns speech into text and back, for `/voice`.
    pub voice_service: VoiceService,
    /// The service's speech model. Empty for its default.
    pub voice_model: String,
    /// The voice that replies are spoken in. Empty for the service's default.
    pub voice_name: String,
    /// How long a pause ends an utterance.
    pub voice_turn: VoiceTurn,
    /// Whether replies are spoken.
    pub voice_replies: bool,
    /// Whether the microphone cannot hear the replies, so that no echo need be removed.
    pub voice_headset: bool,
}

/// What turns speech into text and back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VoiceService {
    /// This machine. The default.
    Local,
    /// Nova Sonic.
    Bedrock,
    /// OpenAI Realtime.
    OpenAi,
    /// Gemini Live.
    Google,
}

/// How long a pause ends an utterance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VoiceTurn {
    /// A short one.
    Fast,
    /// The default.
    Balanced,
    /// A long one.
    Patient,
}

/// Whether blank lines separate the entries of a transcript.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TranscriptSpacing {
    /// With blank lines. The default.
    Comfortable,
    /// Without blank lines.
    Compact,
}

/// How much of a tool's result is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolOutputStyle {
    /// A short form of it. The default.
    Compact,
    /// None of it, unless the call failed or is expanded.
    Hidden,
    /// The long form of it.
    Full,
}

/// The background that colours are chosen for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColorMode {
    /// Follows `COLORFGBG`, and is dark without it. The default.
    Auto,
    /// A light background.
    Light,
    /// A dark background.
    Dark,
}

/// A set of colours. The stored names are upstream's, and one that is unknown means Classic.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ThemeName {
    /// Stored as `minimal`. With [`ColorMode::Auto`], it keeps the terminal's background.
    Minimal,
    /// Stored as `homeland`.
    Homeland,
    /// Stored as `merlin`.
    Merlin,
    /// Stored as `kikker`.
    Kikker,
    /// Stored as `circuit`; `cyborg` is read too.
    #[serde(rename = "circuit", alias = "cyborg")]
    Cyborg,
    /// Stored as `spectre`.
    Spectre,
    /// Stored as `solar`.
    Solar,
    /// The colours of [`Settings::custom_theme`].
    Custom,
    /// The default, stored as `green`. With [`ColorMode::Auto`], it keeps the terminal's background.
    #[default]
    #[serde(rename = "green", other)]
    Classic,
}

/// The user's own colours, over those of a named theme.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, expecting = "an object")]
pub struct CustomTheme {
    /// Supplies the colours that are not overridden.
    pub base: ThemeName,
    /// The overrides for a light background.
    pub light: BTreeMap<ColorRole, Rgb>,
    /// The overrides for a dark background.
    pub dark: BTreeMap<ColorRole, Rgb>,
}

/// What a colour of a theme is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColorRole {
    /// Behind the whole screen.
    Background,
    /// Ordinary text.
    Foreground,
    /// Text that matters less.
    Muted,
    /// Behind text that is set apart, such as the user's prompts.
    Surface,
    /// Behind a panel.
    Panel,
    /// Behind what is selected.
    Selection,
    /// Frames and rules.
    Border,
    /// The main highlight.
    Accent,
    /// The second highlight: inline code, links, values and work in progress.
    Hover,
    /// What went well.
    Success,
    /// What needs attention.
    Warning,
    /// What failed.
    Error,
    /// The artwork.
    Frog,
}

/// A colour, written `#RRGGBB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rgb(pub [u8; 3]);

impl TryFrom<String> for Rgb {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_hex = |digits: &&str| digits.len() == 6 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        let digits = text.trim().strip_prefix('#').filter(is_hex);
        let value = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok());
        value.map(Self::from).ok_or_else(|| format!("`{text}` is not a colour of the form #RRGGBB"))
    }
}

impl From<u32> for Rgb {
    fn from(value: u32) -> Self {
        let [_, channels @ ..] = value.to_be_bytes();
        Self(channels)
    }
}

impl From<Rgb> for String {
    fn from(color: Rgb) -> Self {
        color.to_string()
    }
}

impl fmt::Display for Rgb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [red, green, blue] = self.0;
        write!(f, "#{red:02X}{green:02X}{blue:02X}")
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            transcript_spacing: TranscriptSpacing::Comfortable,
            tool_output: ToolOutputStyle::Compact,
            color_mode: ColorMode::Auto,
            theme: ThemeName::default(),
            custom_theme: CustomTheme::default(),
            native_scrollback: false,
            animations: true,
            show_reasoning: true,
            agent_messaging: true,
            mcp_discovery: false,
            skill_discovery: false,
            telemetry: true,
            voice_service: VoiceService::Local,
            voice_model: String::new(),
            voice_name: String::new(),
            voice_turn: VoiceTurn::Balanced,
            voice_replies: false,
            voice_headset: false,
        }
    }
}
