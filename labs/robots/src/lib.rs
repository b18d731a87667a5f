//! Robots as agent tools, in simulation and on a servo bus.
//!
//! A [`Robot`] only reads joints and sets their targets. The [`Runtime`] owns it, and is the one way by which
//! an action reaches it: limits, approval, stopping and the audit log live there. [`RobotTool`] and
//! [`serve`] offer a runtime to an agent and to an MCP client.
//!
//! ```no_run
//! use strands_robots::{RobotTool, Runtime, Scene, Settings, Simulation};
//!
//! let simulation = Simulation::new(Scene::default())?;
//! let tool = RobotTool::new(Runtime::new(simulation, Settings::new("robot-state"))?);
//! # Ok::<(), strands_robots::RobotError>(())
//! ```

#![warn(missing_docs)]

mod action;
mod error;
mod feetech;
mod mcp;
mod policy;
mod robot;
mod runtime;
mod sim;
mod tool;

pub use action::{Action, Shape, Targets};
pub use error::RobotError;
pub use feetech::FeetechArm;
pub use mcp::serve;
pub use policy::{Observation, Policy, ProcessPolicy};
pub use robot::{Joint, JointState, Robot};
pub use runtime::{Caller, Consent, Limits, Question, Report, Runtime, Safety, Settings};
pub use sim::{Kinematics, Scene, Simulation};
pub use tool::RobotTool;
