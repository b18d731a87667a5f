//! The tests' servo bus, for trying the path to real hardware without any.
//!
//! Writes a calibration to the file that is named, prints the port, and at the end of its input prints the
//! servos' positions.

#![allow(clippy::print_stdout, clippy::unwrap_used)]

#[path = "../tests/robots/emulator.rs"]
mod emulator;

use std::io;

fn main() -> io::Result<()> {
    let path = std::env::args_os().nth(1).ok_or(io::Error::other("name the calibration file to write"))?;
    std::fs::write(path, emulator::Emulator::calibration().to_string())?;
    let arm = emulator::Emulator::start();
    println!("{}", arm.port.display());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    println!("{:?}", arm.bus().positions());
    Ok(())
}
