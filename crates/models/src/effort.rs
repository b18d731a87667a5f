//! How hard a model thinks.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How much reasoning to ask for. Each model takes `Auto`, `Off` and some of the levels.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    /// `High` for a model that is known to have levels; otherwise the server's own default.
    #[default]
    Auto,
    /// As little as the model allows.
    Off,
    /// The lowest level, on models that have it.
    Minimal,
    /// A little.
    Low,
    /// A moderate amount.
    Medium,
    /// A lot.
    High,
    /// More than `High`, on models that have it.
    Xhigh,
    /// The most, on models that have it.
    Max,
}

/// A word that names no [`Effort`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not an effort; use auto, off, minimal, low, medium, high, xhigh or max")]
pub struct UnknownEffort(String);

impl Effort {
    /// Every value, with the levels in rising order.
    pub const ALL: [Self; 8] =
        [Self::Auto, Self::Off, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::Xhigh, Self::Max];

    fn name(self) -> &'static str {
        ["auto", "off", "minimal", "low", "medium", "high", "xhigh", "max"][self as usize]
    }

    /// The word that providers use.
    pub(crate) fn wire_name(self) -> &'static str {
        if self == Self::Off { "none" } else { self.name() }
    }
}

impl fmt::Display for Effort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Effort {
    type Err = UnknownEffort;

    fn from_str(word: &str) -> Result<Self, UnknownEffort> {
        let found = Self::ALL.into_iter().find(|effort| effort.name().eq_ignore_ascii_case(word.trim()));
        found.ok_or_else(|| UnknownEffort(word.to_owned()))
    }
}

/// The efforts of one model. `None` means that the request says nothing about reasoning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Levels {
    pub(crate) offered: &'static [Effort],
    pub(crate) auto: Option<Effort>,
    pub(crate) off: Option<Effort>,
}

impl Levels {
    /// A model that does not reason.
    pub(crate) const NONE: Self = Self::on_request(&[]);

    /// A model that always reasons, so that `off` is its lowest level.
    pub(crate) const fn always(offered: &'static [Effort]) -> Self {
        Self { offered, auto: Some(Effort::High), off: Some(offered[0]) }
    }

    /// A model with a switch for its reasoning.
    pub(crate) const fn switchable(offered: &'static [Effort]) -> Self {
        Self { offered, auto: Some(Effort::High), off: Some(Effort::Off) }
    }

    /// A model that reasons only when the request asks.
    pub(crate) const fn opt_in(offered: &'static [Effort]) -> Self {
        Self { offered, auto: Some(Effort::High), off: None }
    }

    /// A model that we know nothing of: a level is sent only if the user names one.
    pub(crate) const fn on_request(offered: &'static [Effort]) -> Self {
        Self { offered, auto: None, off: None }
    }

    /// Every value that the model takes.
    pub(crate) fn accepted(self) -> Vec<Effort> {
        [&[Effort::Auto, Effort::Off], self.offered].concat()
    }
}
