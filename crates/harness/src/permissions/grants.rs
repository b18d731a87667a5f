//! What a person has granted or taken back during a run. It outlives every reconfiguration.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::watch;

use super::Granted;
use super::rule::{Rule, Side};
use crate::config::Config;
use crate::link::Link;
use crate::{Error, Result, Update};

pub(crate) struct Grants {
    home: PathBuf,
    link: Arc<Link>,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    /// The main agent's configured rules, for reports.
    configured: Vec<Arc<Rule>>,
    added: Vec<Arc<Rule>>,
    revoked: BTreeSet<String>,
    stop_asking: bool,
}

impl Grants {
    pub(super) fn new(home: &Path, link: &Arc<Link>) -> Arc<Self> {
        Arc::new(Self { home: home.to_owned(), link: link.clone(), state: watch::Sender::default() })
    }

    /// Adds allow rules, and saves them.
    pub(crate) fn allow(&self, texts: &[String]) {
        self.try_allow(texts).unwrap_or_else(|error| self.link.send(Update::Failed(error)));
    }

    /// Like [`allow`](Self::allow), for a caller that reports a bad rule itself.
    pub(crate) fn try_allow(&self, texts: &[String]) -> Result<()> {
        let rules = Rule::parse_all(texts, Side::Allow).map_err(Error::new)?;
        if let Err(error) = self.save(|saved| saved.extend(rules.iter().map(|rule| rule.text.clone()))) {
            self.link.warn(format!("{error}; the rule holds for this run only"));
        }
        self.change(|state| state.added.extend(rules));
        Ok(())
    }

    /// Removes an allow rule, and saves that.
    pub(crate) fn revoke(&self, text: &str) {
        let text = text.trim();
        if let Err(error) = self.save(|saved| saved.retain(|rule| rule.trim() != text)) {
            self.link.warn(format!("{error}; the rule is removed for this run only"));
        }
        self.change(|state| {
            state.added.retain(|rule| rule.text != text);
            state.revoked.insert(text.to_owned());
        });
    }

    pub(crate) fn stop_asking(&self, stop: bool) {
        self.change(|state| state.stop_asking = stop);
    }

    pub(super) fn stopped_asking(&self) -> bool {
        self.state.borrow().stop_asking
    }

    /// `configured`, with this run's changes.
    pub(super) fn in_force(&self, configured: &[Arc<Rule>]) -> Vec<Arc<Rule>> {
        self.state.borrow().in_force(configured)
    }

    pub(super) fn announce(&self, configured: &[Arc<Rule>]) {
        self.change(|state| state.configured = configured.to_vec());
    }

    /// Returns once `holds` does, which is tried now and after each change.
    pub(super) async fn until(&self, holds: impl Fn() -> bool) {
        let mut changes = self.state.subscribe();
        while !holds() {
            // The sender is in `self`, so the channel cannot close.
            let _ = changes.changed().await;
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(change);
        self.link.send(Update::Granted(self.granted()));
    }

    pub(crate) fn granted(&self) -> Granted {
        let state = self.state.borrow();
        let allow: BTreeSet<_> =
            state.in_force(&state.configured).iter().map(|rule| rule.text.clone()).collect();
        Granted { allow: allow.into_iter().collect(), stop_asking: state.stop_asking }
    }

    fn save(&self, change: impl FnOnce(&mut BTreeSet<String>)) -> Result<Config> {
        Config::update(&self.home, &["permissions", "allow"], |value| {
            // A list that someone has broken meanwhile goes back as it is, which makes the save fail.
            let Ok(saved) = serde_json::from_value::<Option<BTreeSet<String>>>(value.clone()) else {
                return value;
            };
            let mut saved = saved.unwrap_or_default();
            change(&mut saved);
            Value::from_iter(saved)
        })
    }
}

impl State {
    fn in_force(&self, configured: &[Arc<Rule>]) -> Vec<Arc<Rule>> {
        configured
            .iter()
            .filter(|rule| !self.revoked.contains(&rule.text))
            .chain(&self.added)
            .cloned()
            .collect()
    }
}
