//! `strands-robot`: a robot as an MCP server, and the operator's emergency stop.

#![allow(clippy::print_stderr)]

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use mujoco_rs::prelude::{MjLogMessage, MjtLogLevel, set_log_handler};
use strands_core::text::{error_chain, printable};
use strands_core::{BoxError, is_yes};
use strands_robots::{FeetechArm, Limits, ProcessPolicy, Runtime, Safety, Scene, Settings, Simulation};

/// A simulated or real robot for agents.
#[derive(Parser)]
#[command(name = "strands-robot", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Where the audit log and the emergency stop are kept [default: ~/.strands/robot]
    #[arg(long, global = true, value_name = "DIR")]
    state: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a robot over MCP on standard input and output. Without --port it is simulated
    Serve(Serve),
    /// Stop every robot that uses the state directory, and refuse motion until `resume`
    EmergencyStop,
    /// Clear the emergency stop, after a question on the terminal
    Resume,
}

#[derive(Args)]
struct Serve {
    /// An MJCF scene in place of the built-in arm. With --port, the real arm's geometry
    #[arg(long, value_name = "FILE")]
    scene: Option<PathBuf>,
    /// The site that move_to moves [default: tip]
    #[arg(long, value_name = "SITE", requires = "scene")]
    tip: Option<String>,
    /// The gripper's joint [default: gripper]
    #[arg(long, value_name = "JOINT")]
    gripper: Option<String>,
    /// The serial port of a real arm of Feetech STS servos
    #[arg(long, value_name = "DEVICE", requires = "calibration")]
    port: Option<PathBuf>,
    /// The real arm's calibration, in LeRobot's format
    #[arg(long, value_name = "FILE", requires = "port")]
    calibration: Option<PathBuf>,
    /// A policy that the agent may run. Can be repeated
    #[arg(long, value_name = "NAME=COMMAND", value_parser = policy)]
    policy: Vec<(String, String)>,
    /// How far one command may move a joint, in radians or metres
    #[arg(long, value_name = "N", default_value_t = Limits::default().max_step)]
    max_step: f64,
    /// How fast a joint may move, in radians or metres a second
    #[arg(long, value_name = "N", default_value_t = Limits::default().max_speed)]
    max_speed: f64,
    /// How fast the tip may move, in metres a second
    #[arg(long, value_name = "N", default_value_t = Limits::default().max_tip_speed)]
    max_tip_speed: f64,
    /// How long the client or a policy may be quiet during a real motion [default: 1000]
    #[arg(long, value_name = "MS", requires = "port", value_parser = clap::value_parser!(u64).range(50..=60_000))]
    watchdog: Option<u64>,
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", printable(&error_chain(&*error)));
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result<(), BoxError> {
    let directory = cli.state.or_else(|| Some(std::env::home_dir()?.join(".strands/robot")));
    let directory = directory.ok_or("there is no home directory; give --state")?;
    match cli.command {
        Command::Serve(options) => serve(options, directory),
        Command::EmergencyStop => {
            Safety::latch_directory(&directory, "an operator asked for it")?;
            eprintln!("The emergency stop is latched for every robot that uses `{}`.", directory.display());
            Ok(())
        }
        Command::Resume => {
            Safety::check_used(&directory)?;
            resume(&Safety::open(&directory)?)
        }
    }
}

fn serve(options: Serve, directory: PathBuf) -> Result<(), BoxError> {
    // By default MuJoCo logs to standard output, which is the protocol's, and to a file in the workspace.
    // SAFETY: no other thread exists yet.
    unsafe { set_log_handler(show_trouble) };

    let Serve { max_step, max_speed, max_tip_speed, gripper, .. } = options;
    let limits = Limits { max_step, max_speed, max_tip_speed };
    let mut settings = Settings { limits, gripper, ..Settings::new(directory) };
    settings.watchdog = options.watchdog.map_or(settings.watchdog, Duration::from_millis);
    for (name, command) in options.policy {
        if settings.policies.insert(name.clone(), Arc::new(ProcessPolicy::new(command))).is_some() {
            return Err(format!("there are two policies named `{name}`").into());
        }
    }
    let scene = Scene { path: options.scene, tip: options.tip };
    let runtime = match options.port.zip(options.calibration) {
        None => Runtime::new(Simulation::new(scene)?, settings)?,
        Some((port, calibration)) => {
            let arm = FeetechArm::open(&port, &calibration)?;
            Runtime::new(if scene.path.is_some() { arm.with_scene(&scene)? } else { arm }, settings)?
        }
    };
    let threads = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = threads.block_on(strands_robots::serve(runtime, tokio::io::stdin(), tokio::io::stdout()));
    // Time for a motion to end and hold, but no wait for a read of standard input that may never return.
    threads.shutdown_timeout(Duration::from_secs(1));
    served
}

fn show_trouble(message: &MjLogMessage) {
    if matches!(message.level(), MjtLogLevel::mjLOG_WARNING | MjtLogLevel::mjLOG_ERROR) {
        eprintln!("MuJoCo: {}", printable(message.subject()));
    }
}

fn resume(safety: &Safety) -> Result<(), BoxError> {
    let Some(reason) = safety.latched() else {
        eprintln!("The emergency stop is not latched.");
        return Ok(());
    };
    if !io::stdin().is_terminal() {
        return Err("only a person at a terminal can clear the emergency stop".into());
    }
    eprint!(
        "The emergency stop is latched: {}.\nIs the area clear, and may the robot move? [y/N] ",
        printable(&reason)
    );
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !is_yes(&answer.into()) {
        return Err("the emergency stop stays latched".into());
    }
    Ok(safety.resume()?)
}

fn policy(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, command)| !name.is_empty() && !command.is_empty());
    parts.map(|(name, command)| (name.into(), command.into())).ok_or("expected NAME=COMMAND")
}
