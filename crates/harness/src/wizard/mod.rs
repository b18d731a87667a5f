//! Setup without its screens: what this machine can reach, and a configuration that is being edited.
//!
//! Invariant: a key is never part of a [`Draft`], so it cannot be saved.

mod capability;
mod detect;
mod draft;

pub use capability::{Capability, EXA_WARNING};
pub use detect::{Finding, Reach, detect, detectable};
pub use draft::Draft;

use crate::{Setup, services};

/// The `onboarding.version` of a user who has been through setup, or has skipped it.
const ONBOARDED: u32 = 1;

/// The model that runs inside this program, and needs no account.
pub const EMBEDDED_MODEL: &str = "local";

/// Whether a chat should open with setup: no model is named, and the user is new or has no credentials.
pub fn is_due(setup: &Setup) -> bool {
    setup.profile.model.is_none()
        && setup.parts.model.is_none()
        && !setup.is_authored()
        && (setup.config.onboarding.version < ONBOARDED
            || services::providers_of(setup).remote.default_model().is_err())
}
