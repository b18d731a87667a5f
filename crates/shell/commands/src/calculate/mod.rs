//! Arithmetic of any precision.

mod bc;
mod decimal;
mod expr;
mod program;

use strands_shell_kit::Utility;

pub(crate) const UTILITIES: &[Utility] =
    &[Utility::new("bc", bc::bc), Utility::new("expr", expr::expr).failing_with(2)];
