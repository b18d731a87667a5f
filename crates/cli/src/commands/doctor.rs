//! `strands doctor`.

use strands_harness::doctor::{self, Check, Health};
use strands_harness::{Error, Result, Setup};

use crate::console::say;

pub(super) async fn run(setup: &Setup) -> Result<()> {
    let checks = doctor::examine(setup).await;
    let width = checks.iter().map(|check| check.subject.len()).max().unwrap_or(0);
    for Check { health, subject, text, hint } in &checks {
        let mark = match health {
            Health::Good => "ok",
            Health::Unused => "-",
            Health::Warning => "warn",
            Health::Failed => "FAIL",
        };
        say(&format!("{mark:4}  {subject:width$}  {}", text.replace('\n', " ")))?;
        hint.iter().try_for_each(|hint| say(&format!("{:4}  {:width$}  hint: {hint}", "", "")))?;
    }
    match checks.iter().filter(|check| check.health == Health::Failed).count() {
        0 => Ok(()),
        failed => Err(Error::new(format!("{failed} of {} checks failed", checks.len()))
            .hint("see the lines marked FAIL")),
    }
}
