//! The `settings` key: preferences that are not part of the portable profile.

use serde::Deserialize;

/// Presentation and discovery.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "an object")]
pub struct Settings {
    pub transcript_spacing: TranscriptSpacing,
    pub tool_output: ToolOutputStyle,
    pub color_mode: ColorMode,
    pub show_reasoning: bool,
    pub mcp_discovery: bool,
    pub skill_discovery: bool,
}

/// Whether blank lines separate the entries of a transcript.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TranscriptSpacing {
    Comfortable,
    Compact,
}

/// How much of a tool's result is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolOutputStyle {
    Compact,
    Hidden,
    Full,
}

/// The background that colours are chosen for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColorMode {
    Auto,
    Light,
    Dark,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            transcript_spacing: TranscriptSpacing::Comfortable,
            tool_output: ToolOutputStyle::Compact,
            color_mode: ColorMode::Auto,
            show_reasoning: true,
            mcp_discovery: false,
            skill_discovery: false,
        }
    }
}
