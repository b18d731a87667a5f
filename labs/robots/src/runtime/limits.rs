//! From a request to a path that keeps every limit, or to a refusal. Nothing is clamped, and nothing moves.

use crate::error::{Result, rounded, within};
use crate::{Joint, JointState, Robot, RobotError, Targets};

/// The longest time between two commands, and so the furthest that a target runs ahead of the robot.
const TICK: f64 = 0.02;
pub(super) const MAX_SECONDS: f64 = 600.0;
/// The least time that a motion takes by default, so that a gripper does not snap shut.
const SHORTEST_DEFAULT: f64 = 0.5;

/// What no motion may exceed, besides the joints' own ranges.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
pub struct Limits {
    /// How far one command may move a joint, in radians or metres.
    pub max_step: f64,
    /// How fast a joint may move, in radians or metres a second.
    pub max_speed: f64,
    /// How fast the tip may move, in metres a second, where the arm's geometry is known.
    pub max_tip_speed: f64,
}

/// A motion at constant joint speeds.
pub(super) struct Glide {
    from: Vec<f64>,
    pub(super) to: Vec<f64>,
    pub(super) seconds: f64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_step: 1.6, max_speed: 2.0, max_tip_speed: 2.0 }
    }
}

impl Limits {
    pub(super) fn validate(&self) -> Result<()> {
        within("the step limit", self.max_step, 1e-3, 100.0)?;
        within("the speed limit", self.max_speed, 1e-2, 100.0)?;
        within("the tip's speed limit", self.max_tip_speed, 1e-3, 100.0).map(drop)
    }

    /// Plans a motion from the targets `from`. By default it goes at half of what the limits allow.
    pub(super) fn glide(
        &self,
        robot: &mut dyn Robot,
        from: Vec<f64>,
        targets: &Targets,
        seconds: Option<f64>,
    ) -> Result<Glide> {
        let (mut to, mut needs) = (from.clone(), Vec::new());
        for (name, &target) in targets {
            let joint = find_joint(robot.joints(), name)?;
            let [min, max] = robot.joints()[joint].range;
            // `state` rounds the range, and what it shows must be accepted.
            within(&format!("the target of `{name}`"), target, min.min(rounded(min)), max.max(rounded(max)))?;
            let step = (target - from[joint]).abs();
            if step > self.max_step {
                return Err(RobotError::Refused(format!(
                    "`{name}` would move by {}, and the step limit is {}; go in stages",
                    rounded(step),
                    self.max_step
                )));
            }
            to[joint] = target;
            needs.push((format!("`{name}`"), step, self.max_speed));
        }
        let mut glide = Glide { from, to, seconds: 0.0 };
        if let Some(kinematics) = robot.kinematics() {
            const SAMPLES: u8 = 32;
            let tips: Vec<_> = (0..=SAMPLES)
                .map(|at| kinematics.tip(&glide.at(f64::from(at) / f64::from(SAMPLES))).0)
                .collect();
            let strides = tips.windows(2).map(|pair| distance(pair[0], pair[1]));
            needs.push((
                "the tip".into(),
                strides.fold(0.0, f64::max) * f64::from(SAMPLES),
                self.max_tip_speed,
            ));
        }
        let least = needs.iter().map(|(_, way, limit)| way / limit).fold(0.0, f64::max);
        let seconds = seconds.unwrap_or((2.0 * least).max(SHORTEST_DEFAULT));
        glide.seconds = within("`seconds`", seconds, 1e-3, MAX_SECONDS)?;
        match needs.iter().find(|(_, way, limit)| way / seconds > limit + 1e-9) {
            None => Ok(glide),
            Some((what, way, limit)) => Err(RobotError::Refused(format!(
                "{what} would move at {} a second, and the speed limit is {limit}; this takes at least {} s",
                rounded(way / seconds),
                (least * 100.0).ceil() / 100.0
            ))),
        }
    }
}

impl Glide {
    /// Each command, and how long it stands.
    pub(super) fn ticks(&self) -> impl Iterator<Item = (Vec<f64>, f64)> {
        let count = (self.seconds / TICK).ceil();
        (1..=count as u32).map(move |tick| (self.at(f64::from(tick) / count), self.seconds / count))
    }

    fn at(&self, part: f64) -> Vec<f64> {
        self.from.iter().zip(&self.to).map(|(from, to)| from + (to - from) * part).collect()
    }
}

pub(super) fn find_joint(joints: &[Joint], name: &str) -> Result<usize> {
    let names = || joints.iter().map(|joint| joint.name.as_str());
    names().position(|known| known == name).ok_or_else(|| RobotError::unknown("joint", name, names()))
}

pub(super) fn targets_of(states: &[JointState]) -> Vec<f64> {
    states.iter().map(|state| state.target).collect()
}

fn distance(a: [f64; 3], b: [f64; 3]) -> f64 {
    (a[0] - b[0]).hypot(a[1] - b[1]).hypot(a[2] - b[2])
}
