//! Feetech's serial protocol. A packet is `FF FF id length code parameters… checksum`, where the code is an
//! instruction on the way out, and the servo's error flags on the way back.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, ControlModes, OptionalActions, QueueSelector};

use crate::RobotError;
use crate::error::Result;

const BAUD: u32 = 1_000_000;
const BROADCAST: u8 = 0xFE;
const SYNC_READ: u8 = 0x82;
const SYNC_WRITE: u8 = 0x83;
/// Servos answer within a millisecond, but a USB adapter may sit on the bytes for much longer.
const PATIENCE: Duration = Duration::from_millis(100);
const ATTEMPTS: usize = 3;

pub(super) struct Bus {
    port: File,
    pub(super) path: PathBuf,
    ids: Vec<u8>,
}

/// A servo's answer.
pub(super) struct Status {
    pub(super) errors: u8,
    pub(super) data: Vec<u8>,
}

impl Bus {
    pub(super) fn open(path: &Path, ids: Vec<u8>) -> Result<Self> {
        Ok(Self { port: open_port(path).map_err(RobotError::file(path))?, path: path.into(), ids })
    }

    /// Reads the same registers of every servo. A lost or damaged answer is asked for again.
    pub(super) fn read(&mut self, address: u8, length: u8) -> Result<Vec<Status>> {
        let mut problem = String::new();
        for _ in 0..ATTEMPTS {
            match self.ask(address, length).map_err(RobotError::file(&self.path))? {
                Ok(answers) => return Ok(answers),
                Err(this) => problem = this,
            }
        }
        Err(RobotError::Fault(format!("{problem} on `{}`, in {ATTEMPTS} attempts", self.path.display())))
    }

    /// Writes the same registers of every servo at once. Servos do not acknowledge it.
    pub(super) fn write<const N: usize>(&mut self, address: u8, rows: &[[u8; N]]) -> Result<()> {
        let mut parameters = vec![address, N as u8];
        for (id, row) in self.ids.iter().zip(rows) {
            parameters.push(*id);
            parameters.extend(row);
        }
        self.broadcast(SYNC_WRITE, &parameters).map_err(RobotError::file(&self.path))
    }

    fn broadcast(&self, instruction: u8, parameters: &[u8]) -> io::Result<()> {
        let mut packet = vec![0xFF, 0xFF, BROADCAST, parameters.len() as u8 + 2, instruction];
        packet.extend(parameters);
        packet.push(checksum(&packet[2..]));
        (&self.port).write_all(&packet)
    }

    /// The outer error is the port's, and the inner one a servo's.
    fn ask(&self, address: u8, length: u8) -> io::Result<std::result::Result<Vec<Status>, String>> {
        termios::tcflush(&self.port, QueueSelector::IFlush)?;
        self.broadcast(SYNC_READ, &[&[address, length], self.ids.as_slice()].concat())?;
        let (deadline, mut received) = (Instant::now() + PATIENCE, Vec::new());
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let timeout = Timespec::try_from(left).map_err(io::Error::other)?;
            let ready = rustix::io::retry_on_intr(|| {
                poll(&mut [PollFd::new(&self.port, PollFlags::IN)], Some(&timeout))
            })?;
            if ready > 0 {
                let mut chunk = [0; 1024];
                match (&self.port).read(&mut chunk)? {
                    0 => return Err(io::Error::other("the device is gone")),
                    count => received.extend(&chunk[..count]),
                }
            }
            let answers: std::result::Result<_, _> =
                self.ids.iter().map(|&id| find_status(&received, id, length)).collect();
            if answers.is_ok() || ready == 0 || left.is_zero() {
                return Ok(answers);
            }
        }
    }
}

/// Looks past noise, and past the echo of the request that some adapters give.
fn find_status(received: &[u8], id: u8, length: u8) -> std::result::Result<Status, String> {
    let end = usize::from(length) + 5;
    let mut problem = "did not answer";
    for packet in received.windows(end + 1).filter(|bytes| bytes.starts_with(&[0xFF, 0xFF, id, length + 2])) {
        if packet[end] == checksum(&packet[2..end]) {
            return Ok(Status { errors: packet[4], data: packet[5..end].to_vec() });
        }
        problem = "answered with a bad checksum";
    }
    Err(format!("servo {id} {problem}"))
}

fn checksum(bytes: &[u8]) -> u8 {
    !bytes.iter().fold(0, |sum: u8, byte| sum.wrapping_add(*byte))
}

fn open_port(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let port = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let mut settings = termios::tcgetattr(&port).map_err(|_| io::Error::other("it is not a serial port"))?;
    port.try_lock().map_err(|_| io::Error::other("another program is using it"))?;
    settings.make_raw();
    settings.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
    settings.control_modes -= ControlModes::CRTSCTS | ControlModes::CSTOPB;
    settings.set_speed(BAUD)?;
    termios::tcsetattr(&port, OptionalActions::Now, &settings)?;
    Ok(port)
}
