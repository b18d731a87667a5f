//! Why an action did not happen, or did not finish.

use std::io;
use std::path::{Path, PathBuf};

/// Why an action did not happen, or did not finish. The model reads this text.
#[derive(Debug, thiserror::Error)]
pub enum RobotError {
    /// The request is not valid, or breaks a limit. Nothing of it ran.
    #[error("refused: {0}")]
    Refused(String),
    /// The question was put to a person, and the call will be made again with the answer.
    #[error("waiting for a person's approval")]
    Pending,
    /// A stop or a cancellation ended the action.
    #[error("stopped before the end; the robot holds its position")]
    Stopped,
    /// The emergency stop is latched, for this reason.
    #[error("the emergency stop is latched ({0}); only a person can clear it, with `strands-robot resume`")]
    Latched(String),
    /// The hardware, the simulator or a policy failed.
    #[error("{0}")]
    Fault(String),
    /// A file or device could not be used.
    #[error("cannot use `{}`", path.display())]
    File {
        /// Which.
        path: PathBuf,
        /// Why.
        source: io::Error,
    },
}

pub(crate) type Result<T> = std::result::Result<T, RobotError>;

impl RobotError {
    pub(crate) fn file(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::File { path: path.into(), source }
    }

    pub(crate) fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known = known.into_iter().collect::<Vec<_>>().join(", ");
        let known = if known.is_empty() { "none" } else { &known };
        Self::Refused(format!("there is no {kind} `{name}`; there are: {known}"))
    }
}

/// Refuses a number that is out of range. NaN and the infinities always are.
pub(crate) fn within(what: &str, value: f64, min: f64, max: f64) -> Result<f64> {
    if value.is_finite() && (min..=max).contains(&value) {
        return Ok(value);
    }
    let [min, max] = [min, max].map(|end| if end.abs() < 1e-4 { end } else { rounded(end) });
    // Written out, a number can have 300 digits.
    let value = if value == 0.0 || (1e-9..1e9).contains(&value.abs()) {
        value.to_string()
    } else {
        format!("{value:e}")
    };
    Err(RobotError::Refused(format!("{what} is {value}, outside {min} to {max}")))
}

/// Refuses a point or a direction that no scene could hold.
pub(crate) fn in_space(what: &str, point: [f64; 3]) -> Result<()> {
    point.iter().try_for_each(|&part| within(&format!("a part of {what}"), part, -1e3, 1e3).map(drop))
}

/// To a tenth of a millimetre or milliradian. More digits only cost tokens.
pub(crate) fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4 + 0.0
}
