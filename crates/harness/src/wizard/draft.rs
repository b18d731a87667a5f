//! The configuration as setup edits it. Every edit is checked, and nothing is written until it is saved.

use std::path::Path;

use serde_json::{Value, json};
use strands_core::Env;
use strands_models::{Capabilities, Effort, ModelSettings};

use super::ONBOARDED;
use crate::config::{CREDENTIAL_VARIABLES, Config, Profile, SearchChoice, changes, document, restore_nulls};
use crate::{Error, Result, Setup, permissions, secrets, services};

/// The user's configuration, with edits.
#[derive(Debug, Clone)]
pub struct Draft {
    saved: Value,
    edited: Value,
    /// The saved profile with the edits, and without this run's flags.
    profile: Profile,
    /// What this run would be with the edits.
    setup: Setup,
    /// Keys that were typed in. They hold for this run.
    keys: Vec<(String, String)>,
}

impl Draft {
    /// Starts from the file as it is now.
    pub fn open(setup: &Setup) -> Result<Self> {
        let mut saved = document::read(&Config::path(&setup.host.home))?.unwrap_or_else(|| json!({}));
        restore_nulls(&mut saved);
        let (profile, edited) = (Profile::default(), saved.clone());
        let mut draft = Self { saved, edited, profile, setup: setup.clone(), keys: Vec::new() };
        draft.recheck()?;
        // What only the running session has was typed in after /apikey.
        let typed = setup.host.env.iter().filter(|(name, value)| {
            CREDENTIAL_VARIABLES.contains(name) && draft.setup.host.env.get(name) != Some(value)
        });
        draft.keys = typed.map(|(name, value)| (name.into(), value.into())).collect();
        draft.recheck().map(|()| draft)
    }

    /// What this run would be with the edits: its flags and variables count too.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The profile as it would be saved.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// Whether there is anything to save.
    pub fn has_edits(&self) -> bool {
        self.saved != self.edited
    }

    /// The value at `keys`, or null.
    pub fn get(&self, keys: &[&str]) -> &Value {
        keys.iter().fold(&self.edited, |value, key| &value[key])
    }

    pub(super) fn saved_value(&self, keys: &[&str]) -> &Value {
        keys.iter().fold(&self.saved, |value, key| &value[key])
    }

    /// Sets the value at `keys`, or with null removes it. If that is not valid, nothing changes.
    pub fn set(&mut self, keys: &[&str], value: Value) -> Result<()> {
        let name = keys.last().copied().unwrap_or_default();
        let mut checked = value.clone();
        if CREDENTIAL_VARIABLES.contains(&name)
            || secrets::redact(name, &mut checked, &secrets::Secrets::new(&self.setup))
        {
            return Err(Error::new("that holds a secret, and secrets are never saved")
                .hint("export it in your shell, or put it in a file for --env-file"));
        }
        let before = self.edited.clone();
        match keys.split_last() {
            Some((_, parents)) if value.is_null() => {
                let parent = parents.iter().try_fold(&mut self.edited, |value, key| value.get_mut(key));
                parent.and_then(Value::as_object_mut).map(|object| object.shift_remove(name));
            }
            _ => *document::slot(&mut self.edited, keys) = value,
        }
        self.recheck().inspect_err(|_| self.edited = before)
    }

    /// Sets a key for this run alone.
    pub fn enter_key(&mut self, variable: &str, key: &str) -> Result<()> {
        self.keys.retain(|(name, _)| name != variable);
        self.keys.extend((!key.is_empty()).then(|| (variable.into(), key.into())));
        self.recheck()
    }

    /// The keys that were typed in, each after its variable.
    pub fn typed_keys(&self) -> &[(String, String)] {
        &self.keys
    }

    /// Reads the env files again.
    pub fn recheck(&mut self) -> Result<()> {
        let name = Config::path(&self.setup.host.home);
        let config =
            Config::from_document(self.edited.clone(), Path::new(name.file_name().unwrap_or_default()))?;
        let (profile, _) = Profile::from_json(&config.profile.clone().into()).map_err(Error::new)?;
        permissions::check_interventions(&Setup { profile: profile.clone(), ..self.setup.clone() })?;
        let mut setup = self.setup.regathered(config)?;
        let typed = self.keys.iter().map(|(name, key)| (name.as_str(), key.as_str()));
        setup.host.env = setup.host.env.iter().chain(typed).collect::<Env>();
        (self.profile, self.setup) = (profile, setup);
        Ok(())
    }

    /// What the chosen model can do.
    pub fn capabilities(&self) -> Option<Capabilities> {
        services::providers_of(&self.setup).capabilities(self.profile.model.as_ref()?).ok()
    }

    /// Chooses a model, if it can be reached, and drops the choices that it cannot honour.
    pub fn choose_model(&mut self, model: &str) -> Result<()> {
        let providers = services::providers_of(&self.setup);
        providers.connect(model, &ModelSettings::default())?;
        let capabilities = providers.capabilities(model)?;
        self.set(&["profile", "modelModule"], Value::Null)?;
        self.set(&["profile", "model"], model.into())?;
        if self.profile.effort != Effort::Auto && !capabilities.efforts.contains(&self.profile.effort) {
            self.set(&["profile", "effort"], Value::Null)?;
        }
        if self.profile.builtin_tools.web_search == SearchChoice::Native && !capabilities.native_search {
            self.set_tool("web_search", Value::Null)?;
        }
        Ok(())
    }

    /// Writes the edits and nothing else, notes that setup was done, and gives the setup to start with.
    pub fn save(&mut self) -> Result<Setup> {
        if self.setup.config.onboarding.version < ONBOARDED {
            self.set(&["onboarding", "version"], ONBOARDED.into())?;
        }
        Config::save(&self.setup.host.home, &changes(&self.saved, &self.edited))?;
        self.saved = self.edited.clone();
        Ok(self.setup.clone())
    }

    /// Forgets the edits.
    pub fn revert(&mut self) -> Result<()> {
        self.edited = self.saved.clone();
        self.recheck()
    }
}
