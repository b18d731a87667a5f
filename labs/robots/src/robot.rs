//! The seam between the runtime and a simulator or a driver.

use crate::{Kinematics, RobotError, Simulation};

/// Something with joints that follow position targets. It checks no limits: the runtime does.
///
/// Slices hold one value for each of [`Robot::joints`], in that order. Units are radians, metres and seconds.
pub trait Robot: Send {
    /// What a person who is asked for approval, and the audit log, call it.
    fn name(&self) -> String;

    /// The joints that can be commanded. They never change.
    fn joints(&self) -> &[Joint];

    /// Measures every joint, and moves nothing.
    fn read(&mut self) -> Result<Vec<JointState>, RobotError>;

    /// Sets every joint's target. A driver that can limit speed by itself should use `max_speed`.
    fn command(&mut self, targets: &[f64], max_speed: f64) -> Result<(), RobotError>;

    /// The geometry of the arm, if it is known.
    fn kinematics(&mut self) -> Option<&mut Kinematics> {
        None
    }

    /// The simulated world. A robot without one is real: it needs approval and moves in real time.
    fn simulation(&mut self) -> Option<&mut Simulation> {
        None
    }
}

/// A joint that can be commanded.
#[derive(Debug, Clone, PartialEq)]
pub struct Joint {
    /// What actions call it.
    pub name: String,
    /// The lowest and the highest target, which may be infinite.
    pub range: [f64; 2],
}

/// A joint as it was measured.
#[derive(Debug, Clone, PartialEq)]
pub struct JointState {
    /// Where it is.
    pub position: f64,
    /// How fast it moves.
    pub velocity: f64,
    /// Where it is being driven to. For a limp joint, where it is.
    pub target: f64,
    /// What its motor says is wrong.
    pub fault: Option<String>,
}
