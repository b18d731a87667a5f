//! `strands sessions`.

use jiff::ZonedDateTime;
use strands_harness::session::Session;
use strands_harness::{Error, Result, Setup};

use crate::console;

pub(super) fn run(setup: &Setup) -> Result<()> {
    let root = setup.session_dir().ok_or(Error::new("sessions are off").hint("add --session on"))?;
    for session in Session::list(&root) {
        let modified = ZonedDateTime::try_from(session.modified).map_err(Error::new)?;
        console::say(&format!("{}  {}", modified.strftime("%F %R"), session.id))?;
    }
    Ok(())
}
