//! What print mode does, once the turn has ended, about the changes that wait in the shell sandbox.

use serde_json::{Value, json};
use strands_harness::checkpoints::FileDiff;
use strands_harness::commands::Input;
use strands_harness::{Command, Error, Result, SandboxMode, Setup, Update};

use crate::console;

/// Asks for the diff, and then has it applied if that is wanted.
pub(crate) struct Review {
    apply: bool,
    files: Vec<FileDiff>,
    /// What `/apply` answered.
    applied: Option<String>,
    pub(crate) failure: Option<Error>,
}

impl Review {
    /// `None` in any other sandbox.
    pub(crate) fn new(setup: &Setup, apply: bool) -> Result<Option<Self>> {
        match setup.options.sandbox {
            SandboxMode::Shell => Ok(Some(Self { apply, files: Vec::new(), applied: None, failure: None })),
            _ if apply => Err(Error::new("--apply needs --sandbox shell")
                .hint("add that, or leave --apply out: other sandboxes make changes at once")),
            _ => Ok(None),
        }
    }

    /// What to send after `update`, which is the turn's end or an answer to the last command.
    pub(crate) fn next(&mut self, update: Update) -> Command {
        match update {
            Update::TurnEnded(report) => {
                // Work that was cut short is for a person to judge.
                self.apply &= report.answer().is_ok();
                return Command::Diff { turn: None };
            }
            Update::Diff(files) => {
                self.files = files;
                if self.apply && !self.files.is_empty() {
                    return Command::Input(Input::new("/apply"));
                }
            }
            Update::Responded(response) => self.applied = Some(response.text),
            Update::Failed(error) => self.failure = Some(error),
            _ => {}
        }
        Command::Close
    }

    pub(crate) fn patch(&self) -> String {
        self.files.iter().map(FileDiff::readable).collect()
    }

    pub(crate) fn add_to(&self, summary: &mut Value) {
        let change = |file: &FileDiff| json!({"path": file.path.to_string_lossy(), "patch": file.patch});
        summary["changes"] = self.files.iter().map(change).collect();
        summary["applied"] = self.applied.is_some().into();
        if let Some(error) = &self.failure {
            summary["error"] = error.message.as_str().into();
        }
    }

    /// Says on standard error what became of the changes.
    pub(crate) fn conclude(&self, session_id: Option<&str>) {
        match (&self.applied, session_id) {
            (Some(text), _) => console::note(text),
            _ if self.files.is_empty() => {}
            (None, Some(id)) => console::note(&format!(
                "the changes are not applied; to write them, run `strands apply --session-id {id}`"
            )),
            (None, None) => {
                console::warn("the changes are not applied, and not saved, since sessions are off")
            }
        }
    }
}
