use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use strands_core::{Event, Model};
use strands_harness::config::{Config, Profile};
use strands_harness::{
    Command, Controller, Host, Options, Parts, SandboxMode, Setup, TurnReport, Update, Updates,
};
use strands_testkit::SeenRequest;
use tempfile::TempDir;

/// An empty home and workspace.
pub(crate) struct World(TempDir);

/// A running session, and every update that has been read from it.
pub(crate) struct Chat {
    pub(crate) controller: Controller,
    pub(crate) seen: Vec<Update>,
    updates: Updates,
}

impl World {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary directory"))
    }

    /// The directory with this name, which is made if need be.
    pub(crate) fn dir(&self, name: &str) -> PathBuf {
        std::fs::create_dir_all(self.0.path().join(name)).expect("a new directory");
        self.0.path().join(name).canonicalize().expect("it exists")
    }

    /// A setup with this profile. Memory is off unless the profile names it, since its calls would use up
    /// the script. The sandbox is off: the end-to-end tests cover it.
    pub(crate) fn setup(&self, model: Arc<dyn Model>, mut profile: Value) -> Setup {
        profile.as_object_mut().expect("an object").entry("memory").or_insert(false.into());
        let [workspace, home, temp_dir] = ["workspace", "home", "tmp"].map(|name| self.dir(name));
        let env =
            [("PATH", "/usr/bin:/bin".into()), ("HOME", home.display().to_string())].into_iter().collect();
        Setup {
            host: Host { workspace, home, temp_dir, executable: PathBuf::new(), env, opaque_env: Vec::new() },
            config: Config::default(),
            profile: Profile::from_json(&profile).expect("a valid profile").0,
            options: Options { sandbox: SandboxMode::Off, ..Options::default() },
            parts: Parts { model: Some(model), ..Parts::default() },
        }
    }
}

impl Chat {
    pub(crate) async fn start(setup: Setup) -> Self {
        let (controller, updates) = Controller::start(setup).await.expect("the session starts");
        Self::from_channels(controller, updates)
    }

    pub(crate) fn from_channels(controller: Controller, updates: Updates) -> Self {
        Self { controller, seen: Vec::new(), updates }
    }

    pub(crate) fn prompt(&self, text: &str) {
        self.controller.send(Command::Prompt(vec![text.into()]));
    }

    /// Runs one turn.
    pub(crate) async fn turn(&mut self, text: &str) -> TurnReport {
        self.prompt(text);
        self.turn_end().await
    }

    pub(crate) async fn turn_end(&mut self) -> TurnReport {
        self.until(|update| if let Update::TurnEnded(report) = update { Some(report.clone()) } else { None })
            .await
    }

    pub(crate) async fn until_event(&mut self, wanted: impl Fn(&Event) -> bool) {
        self.until(|update| matches!(update, Update::Event(event) if wanted(event)).then_some(())).await;
    }

    /// Reads updates until `pick` takes one.
    pub(crate) async fn until<T>(&mut self, pick: impl Fn(&Update) -> Option<T>) -> T {
        loop {
            let update = self.updates.recv().await.expect("the session is open");
            let picked = pick(&update);
            self.seen.push(update);
            if let Some(picked) = picked {
                return picked;
            }
        }
    }

    pub(crate) async fn close(mut self) {
        self.controller.send(Command::Close);
        self.until(|update| matches!(update, Update::Closed).then_some(())).await;
    }
}

/// The visible text of each message that has any.
pub(crate) fn texts(request: &SeenRequest) -> Vec<String> {
    request.messages.iter().map(|message| message.text()).filter(|text| !text.is_empty()).collect()
}

/// The text of each tool result.
pub(crate) fn results(request: &SeenRequest) -> Vec<String> {
    request.messages.iter().flat_map(|message| message.tool_results()).map(|result| result.text()).collect()
}
