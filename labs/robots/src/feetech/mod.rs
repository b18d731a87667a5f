//! An arm of Feetech STS servos on one serial bus, such as the SO-101.

mod bus;

use std::f64::consts::TAU;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};
use strands_core::text::decode;

use self::bus::{Bus, Status};
use crate::error::Result;
use crate::{Joint, JointState, Kinematics, Robot, RobotError, Scene};

const HOMING_OFFSET: u8 = 31;
const MODE: u8 = 33;
const TORQUE_ENABLE: u8 = 40;
const ACCELERATION: u8 = 41;
const GOAL_POSITION: u8 = 42;
const PRESENT_POSITION: u8 = 56;
const PRESENT_SPEED: u8 = 58;

const LAST_TICK: u16 = 4095;
const TICKS_PER_RADIAN: f64 = 4096.0 / TAU;
/// As many as fit into one packet of goals.
const MAX_SERVOS: usize = 30;
const ERRORS: [(u8, &str); 5] = [
    (1, "wrong voltage"),
    (2, "angle sensor error"),
    (4, "overheating"),
    (8, "overcurrent"),
    (32, "overload"),
];

/// An arm of Feetech STS servos. Opening and reading it write nothing, and closing it leaves it holding.
pub struct FeetechArm {
    bus: Bus,
    servos: Vec<Servo>,
    joints: Vec<Joint>,
    kinematics: Option<Kinematics>,
    /// Whether every servo had its torque on when last read.
    powered: bool,
}

/// An entry of a LeRobot calibration file.
#[derive(Deserialize)]
struct Servo {
    id: u8,
    drive_mode: u8,
    homing_offset: i32,
    range_min: u16,
    range_max: u16,
}

impl FeetechArm {
    /// Connects, and checks that the servos are those of `calibration`, a file in LeRobot's format.
    pub fn open(port: &Path, calibration: &Path) -> Result<Self> {
        let text = std::fs::read(calibration).and_then(|bytes| decode(&bytes));
        let servos = parse_calibration(&text.map_err(RobotError::file(calibration))?).map_err(|problem| {
            RobotError::Refused(format!("`{}` is not a valid calibration: {problem}", calibration.display()))
        })?;
        let (joints, servos): (Vec<_>, Vec<_>) = servos.into_iter().unzip();
        let mut bus = Bus::open(port, servos.iter().map(|servo| servo.id).collect())?;
        for (servo, status) in servos.iter().zip(bus.read(HOMING_OFFSET, MODE + 1 - HOMING_OFFSET)?) {
            // With another offset, the calibrated range is not the range in which the joint can move.
            let problem = match (signed(&status.data, 11), status.data[usize::from(MODE - HOMING_OFFSET)]) {
                (offset, 0) if offset == servo.homing_offset => continue,
                (offset, 0) => format!(
                    "has the homing offset {offset}, and the calibration says {}; calibrate again",
                    servo.homing_offset
                ),
                _ => "is not in position mode".into(),
            };
            return Err(RobotError::Refused(format!("servo {} {problem}", servo.id)));
        }
        Ok(Self { bus, servos, joints, kinematics: None, powered: false })
    }

    /// Adds the arm's geometry, which `move_to` and the tip's speed limit need.
    pub fn with_scene(self, scene: &Scene) -> Result<Self> {
        Ok(Self { kinematics: Some(Kinematics::load(scene, &self.joints)?), ..self })
    }
}

impl Robot for FeetechArm {
    fn name(&self) -> String {
        format!("the real arm on `{}`", self.bus.path.display())
    }

    fn joints(&self) -> &[Joint] {
        &self.joints
    }

    fn read(&mut self) -> Result<Vec<JointState>> {
        let answers = self.bus.read(TORQUE_ENABLE, PRESENT_SPEED + 2 - TORQUE_ENABLE)?;
        let powered = |status: &Status| status.data[0] != 0;
        self.powered = answers.iter().all(powered);
        let state = |(servo, status): (&Servo, &Status)| {
            let word = |address: u8| signed(&status.data[usize::from(address - TORQUE_ENABLE)..], 15);
            JointState {
                position: servo.radians(word(PRESENT_POSITION)),
                velocity: f64::from(word(PRESENT_SPEED)) / servo.ticks_per_radian(),
                target: servo.radians(word(if powered(status) { GOAL_POSITION } else { PRESENT_POSITION })),
                fault: (status.errors != 0).then(|| describe(status.errors)),
            }
        };
        Ok(self.servos.iter().zip(&answers).map(state).collect())
    }

    fn command(&mut self, targets: &[f64], max_speed: f64) -> Result<()> {
        // To a servo, a speed of 0 means no limit, and the top bit is a sign.
        let [speed_low, speed_high] = ((max_speed * TICKS_PER_RADIAN) as u16).clamp(1, 0x7FFF).to_le_bytes();
        let goal = |(servo, target): (&Servo, &f64)| {
            let [low, high] = servo.ticks(*target).to_le_bytes();
            [0, low, high, 0, 0, speed_low, speed_high]
        };
        self.bus.write(ACCELERATION, &self.servos.iter().zip(targets).map(goal).collect::<Vec<_>>())?;
        // After the goals, or a servo would leap to the one that it had before.
        if !self.powered {
            self.bus.write(TORQUE_ENABLE, &vec![[1]; self.servos.len()])?;
        }
        Ok(())
    }

    fn kinematics(&mut self) -> Option<&mut Kinematics> {
        self.kinematics.as_mut()
    }
}

impl Servo {
    fn ticks_per_radian(&self) -> f64 {
        if self.drive_mode == 0 { TICKS_PER_RADIAN } else { -TICKS_PER_RADIAN }
    }

    fn zero(&self) -> f64 {
        f64::from(self.range_min).midpoint(self.range_max.into())
    }

    fn radians(&self, ticks: i32) -> f64 {
        (f64::from(ticks) - self.zero()) / self.ticks_per_radian()
    }

    fn ticks(&self, radians: f64) -> u16 {
        ((self.zero() + radians * self.ticks_per_radian()).round() as u16).min(LAST_TICK)
    }
}

fn parse_calibration(text: &str) -> std::result::Result<Vec<(Joint, Servo)>, String> {
    let entries: Map<String, Value> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if !(1..=MAX_SERVOS).contains(&entries.len()) {
        return Err(format!("it must have 1 to {MAX_SERVOS} joints"));
    }
    let mut servos: Vec<(Joint, Servo)> = Vec::new();
    for (name, entry) in entries {
        let servo = Servo::deserialize(entry).map_err(|error| format!("`{name}`: {error}"))?;
        if servo.range_min >= servo.range_max || servo.range_max > LAST_TICK {
            return Err(format!("`{name}` needs range_min < range_max <= {LAST_TICK}"));
        }
        if servo.id > 252 || servos.iter().any(|(_, other)| other.id == servo.id) {
            return Err(format!("`{name}` needs an id of its own, up to 252"));
        }
        let reach = servo.radians(servo.range_max.into()).abs();
        servos.push((Joint { name, range: [-reach, reach] }, servo));
    }
    Ok(servos)
}

/// A little-endian word that holds a magnitude and a sign bit.
fn signed(bytes: &[u8], sign_bit: u8) -> i32 {
    let word = i32::from(u16::from_le_bytes([bytes[0], bytes[1]]));
    if word & (1 << sign_bit) == 0 { word } else { -(word & !(1 << sign_bit)) }
}

fn describe(errors: u8) -> String {
    let known: Vec<_> = ERRORS.iter().filter(|(bit, _)| errors & bit != 0).map(|(_, name)| *name).collect();
    if known.is_empty() { format!("error {errors:#04x}") } else { known.join(" and ") }
}
