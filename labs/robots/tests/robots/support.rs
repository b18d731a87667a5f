//! A runtime with its directory, and callers.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use strands_core::async_trait;
use strands_core::text::error_chain;
use strands_robots::{
    Caller, Consent, FeetechArm, Question, Report, Robot, Runtime, Scene, Settings, Simulation,
};
use tempfile::TempDir;

use crate::emulator::Emulator;

pub(crate) struct Rig {
    pub(crate) runtime: Runtime,
    pub(crate) directory: TempDir,
}

/// A caller that always gives this answer.
pub(crate) struct Says(pub(crate) Consent);

#[async_trait]
impl Caller for Says {
    async fn approve(&self, _: &Question) -> Consent {
        self.0
    }
}

impl Rig {
    pub(crate) fn new(robot: impl Robot + 'static, adjust: impl FnOnce(&mut Settings)) -> Self {
        let directory = TempDir::new().unwrap();
        // A loaded machine must not pass for a quiet caller.
        let mut settings = Settings { watchdog: Duration::from_secs(60), ..Settings::new(directory.path()) };
        adjust(&mut settings);
        Self { runtime: Runtime::new(robot, settings).unwrap(), directory }
    }

    pub(crate) fn simulated() -> Self {
        Self::new(Simulation::new(Scene::default()).unwrap(), |_| ())
    }

    pub(crate) fn real() -> (Self, Emulator) {
        let emulator = Emulator::start();
        (Self::new(connect(&emulator, &Emulator::calibration().to_string()).unwrap(), |_| ()), emulator)
    }

    pub(crate) async fn act_as(&self, caller: &dyn Caller, action: Value) -> Result<Value, String> {
        match self.runtime.act(serde_json::from_value(action).unwrap(), caller).await {
            Ok(Report::Json(json)) => Ok(json),
            Ok(Report::Png(png)) => Ok(png.into()),
            Err(error) => Err(error_chain(&error)),
        }
    }

    pub(crate) async fn act(&self, action: Value) -> Result<Value, String> {
        self.act_as(&Says(Consent::Given), action).await
    }

    pub(crate) fn log_path(&self) -> PathBuf {
        self.directory.path().join("audit.jsonl")
    }

    pub(crate) fn log(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.log_path()).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub(crate) fn connect(emulator: &Emulator, calibration: &str) -> Result<FeetechArm, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, calibration).unwrap();
    let hide = |text: String| text.replace(file.path().to_str().unwrap(), "FILE");
    FeetechArm::open(&emulator.port, file.path()).map_err(|error| hide(error_chain(&error)))
}

pub(crate) fn latched(reason: &str) -> String {
    format!(
        "the emergency stop is latched ({reason}); only a person can clear it, with `strands-robot resume`"
    )
}

pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("the condition never held");
}

#[track_caller]
pub(crate) fn assert_near(actual: &Value, expected: &[f64], tolerance: f64) {
    let actual: Vec<f64> =
        actual.as_f64().map_or_else(|| serde_json::from_value(actual.clone()).unwrap(), |one| vec![one]);
    let near = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(near && actual.len() == expected.len(), "{actual:?} is not {expected:?}");
}
