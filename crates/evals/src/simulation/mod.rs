//! What stands in for the world around an agent: a user, tools, faults, and an attacker.

mod attack;
mod faults;
mod tool;
mod user;

pub use attack::{AttackGoal, RedTeamConfig, Severity, Strategy, StrategyKind};
pub(crate) use faults::Injector;
pub use faults::{Effects, ModelEffect, ToolEffect};
pub use tool::SimulatedTool;
pub(crate) use tool::World;
pub use user::{SimulatedUser, UserTurn};

/// The most turns that any simulated conversation may have.
const MAX_TURNS: usize = 50;

fn check_turns(turns: Option<usize>) -> crate::Result<()> {
    match turns {
        None | Some(1..=MAX_TURNS) => Ok(()),
        Some(_) => Err(crate::Error::new(format!("`max_turns` must be from 1 to {MAX_TURNS}"))),
    }
}
