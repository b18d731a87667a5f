//! `--record` and `--replay`, and making a case of a saved session.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use strands_evals::Experiment;
use strands_evals::recording::{Recording, session_case};
use strands_harness::{Error, Result, Setup};

use crate::console;

#[derive(clap::Args)]
#[group(id = "Recording")]
#[command(next_help_heading = "Recording")]
pub(super) struct Args {
    /// Keep the models' replies in PATH. What it holds already is not asked for again
    #[arg(long, value_name = "PATH")]
    record: Option<PathBuf>,
    /// Take every reply from PATH, with no key and no network
    #[arg(long, value_name = "PATH", conflicts_with = "record")]
    replay: Option<PathBuf>,
}

impl Args {
    pub(super) fn is_chosen(&self) -> bool {
        self.record.is_some() || self.replay.is_some()
    }

    pub(super) fn is_replay(&self) -> bool {
        self.replay.is_some()
    }

    /// Puts the recording, if there is one, before the models of `setup`. The command will write `outputs`.
    pub(super) fn install(&self, setup: &mut Setup, outputs: &[&PathBuf]) -> Result<Option<Arc<Recording>>> {
        let Some(path) = self.record.as_ref().or(self.replay.as_ref()) else { return Ok(None) };
        let path = setup.host.absolute(&setup.host.workspace, path);
        setup.options.hidden.push(path.clone());
        let recording = if self.record.is_some() {
            Recording::record(&path, setup)
        } else {
            Recording::replay(&path, setup)
        }?;
        let real = path.canonicalize().ok();
        if outputs.iter().any(|output| real.is_some() && output.canonicalize().ok() == real) {
            return Err(Error::new(format!("the result would replace the recording `{}`", path.display()))
                .hint("give it another name"));
        }
        Ok(Some(recording))
    }
}

pub(super) fn tell(recording: &Recording) {
    console::note(&format!("replies: {} replayed, {} recorded", recording.replayed(), recording.recorded()));
}

/// Writes a new experiment, whose case is the session that `setup` names, or else the latest.
pub(super) async fn save_session(file: &Path, setup: &Setup) -> Result<()> {
    if file.symlink_metadata().is_ok() {
        return Err(
            Error::file("write", file, "it exists").hint("name a new file, and copy the case from that")
        );
    }
    let (case, left_out) = session_case(setup).await?;
    for path in left_out {
        console::warn(&format!("the case lacks {}, which is not a small text file", path.display()));
    }
    let done = format!("Saved session {} as a case in {}.", case.label(0), file.display());
    Experiment::new([case]).save(file)?;
    console::say(&done)
}
