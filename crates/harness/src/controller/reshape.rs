//! Applies the change that the agent has made to its own profile, once its turn is over.

use super::Live;
use crate::Result;

use crate::self_config::Approved;

impl Live {
    pub(super) async fn reshape(&mut self) {
        let Some(approved) = self.services.self_config.take_approved() else { return };
        let outcome = self.rebuild_and_save(approved).await;
        let (link, draft) = (&self.services.link, &self.services.self_config);
        match outcome {
            Ok(()) => {
                link.notice("The new configuration is in force, and saved.");
                draft.conclude("Your configuration change is now in force.".into());
            }
            Err(error) => {
                link.warn(format!("The configuration stays as it was: {error}"));
                let cause = crate::markup::defuse(&error.message, &["system-reminder"]);
                draft.conclude(format!("Your configuration change failed and was discarded: {cause}"));
            }
        }
    }

    /// Saving comes last, so the file never holds a profile that cannot start.
    async fn rebuild_and_save(&mut self, approved: Approved) -> Result<()> {
        let before = self.services.setup.clone();
        let mut setup = before.clone();
        setup.profile = approved.profile.clone();
        // The open conversation stays where it is kept, and keeps waiting for tasks as /tasks has it.
        setup.profile.session = before.profile.session.clone();
        let tasks = |setup: &crate::Setup| {
            setup.profile.to_json().get("agentConfig")?.get("backgroundTasks").cloned()
        };
        if tasks(&setup) == tasks(&before) {
            setup.profile.agent_config.background_tasks =
                before.profile.agent_config.background_tasks.clone();
        } else {
            self.refuse_with_open_tasks("change how tasks run")?;
        }
        self.reconfigure(setup).await?;
        if let Err(error) = approved.save(&before) {
            self.reconfigure(before).await?;
            return Err(error);
        }
        Ok(())
    }
}
