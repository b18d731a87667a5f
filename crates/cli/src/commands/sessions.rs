//! `strands sessions`.

use jiff::ZonedDateTime;
use strands_core::text::clip;
use strands_harness::session::catalog;
use strands_harness::{Error, Result, Setup};

use crate::console;

pub(super) fn run(setup: &Setup) -> Result<()> {
    let root = setup.session_dir().ok_or(Error::new("sessions are off").hint("add --session on"))?;
    for session in catalog(setup)?.into_iter().filter(|session| session.directory == root) {
        let modified = ZonedDateTime::try_from(session.modified).map_err(Error::new)?;
        console::say(&format!(
            "{}  {}  {}",
            modified.strftime("%F %R"),
            session.id,
            clip(session.title().lines().next().unwrap_or_default(), 70)
        ))?;
    }
    Ok(())
}
