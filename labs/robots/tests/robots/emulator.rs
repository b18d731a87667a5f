//! Six STS servos behind a pty. It shares no code with the driver, and Feetech's SDK is tested against it.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use serde_json::{Value, json};

const JOINTS: [&str; 6] =
    ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"];

pub(crate) struct Emulator {
    pub(crate) port: PathBuf,
    bus: Arc<Mutex<Bus>>,
    /// Keeps the pty alive between its users.
    _terminal: File,
}

#[derive(Default)]
pub(crate) struct Bus {
    /// The servo with id 1 comes first.
    pub(crate) servos: Vec<Servo>,
    /// Every packet that came, whole.
    pub(crate) packets: Vec<Vec<u8>>,
    /// Sent before each reply.
    pub(crate) noise: Vec<u8>,
}

pub(crate) struct Servo {
    pub(crate) registers: [u8; 256],
    pub(crate) errors: u8,
    pub(crate) silent: bool,
    pub(crate) blocked: bool,
    /// How many more replies get a bad checksum.
    pub(crate) garbled: usize,
}

/// A new pty: its master, and the path of its other end.
pub(crate) fn pty() -> (File, PathBuf) {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let path = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    (master.into(), path.into())
}

impl Emulator {
    pub(crate) fn start() -> Self {
        let (master, port) = pty();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let terminal = File::from(rustix::fs::open(&port, flags, rustix::fs::Mode::empty()).unwrap());
        let mut settings = tcgetattr(&terminal).unwrap();
        settings.make_raw();
        tcsetattr(&terminal, OptionalActions::Now, &settings).unwrap();

        let bus = Arc::new(Mutex::new(Bus { servos: (1..=6).map(Servo::new).collect(), ..Bus::default() }));
        let shared = bus.clone();
        std::thread::spawn(move || {
            let mut input = BufReader::new(&master);
            while let Some(packet) = read_packet(&mut input) {
                let reply = shared.lock().unwrap().handle(packet);
                let _ = (&master).write_all(&reply);
            }
        });
        Self { port, bus, _terminal: terminal }
    }

    pub(crate) fn calibration() -> Value {
        let entry = |id| json!({ "id": id, "drive_mode": 0, "homing_offset": -100, "range_min": 848, "range_max": 3248 });
        JOINTS.into_iter().zip(1..).map(|(name, id)| (name, entry(id))).collect()
    }

    pub(crate) fn bus(&self) -> MutexGuard<'_, Bus> {
        self.bus.lock().unwrap()
    }
}

impl Bus {
    pub(crate) fn positions(&self) -> Vec<u16> {
        self.servos.iter().map(|servo| servo.word(56)).collect()
    }

    fn handle(&mut self, packet: Vec<u8>) -> Vec<u8> {
        self.packets.push(packet.clone());
        let mut replies = Vec::new();
        if packet[2..].iter().map(|&byte| u32::from(byte)).sum::<u32>() % 256 != 255 {
            return replies;
        }
        for (servo, id) in self.servos.iter_mut().zip(1..).filter(|(servo, _)| !servo.silent) {
            let data = match (packet[2], packet[4], &packet[5..packet.len() - 1]) {
                (to, 1, []) if to == id => Vec::new(),
                (to, 2, [address, length]) if to == id => servo.read(*address, *length),
                (to, 3, [address, data @ ..]) if to == id => {
                    servo.write(*address, data);
                    Vec::new()
                }
                (0xFE, 0x82, [address, length, ids @ ..]) if ids.contains(&id) => {
                    servo.read(*address, *length)
                }
                (0xFE, 0x83, [address, length, rows @ ..]) => {
                    for row in rows.chunks(usize::from(*length) + 1).filter(|row| row[0] == id) {
                        servo.write(*address, &row[1..]);
                    }
                    continue;
                }
                _ => continue,
            };
            let body = [&[id, data.len() as u8 + 2, servo.errors], &data[..]].concat();
            let sum = body.iter().map(|&byte| usize::from(byte)).sum::<usize>() + servo.garbled.min(1);
            servo.garbled = servo.garbled.saturating_sub(1);
            replies.extend([&self.noise[..], &[0xFF, 0xFF], &body, &[255 - sum as u8]].concat());
        }
        replies
    }
}

impl Servo {
    /// Limp in the middle of its range, with a stale goal that it would leap to if its torque came on.
    fn new(id: u8) -> Self {
        let mut servo = Self { registers: [0; 256], errors: 0, silent: false, blocked: false, garbled: 0 };
        servo.registers[5] = id;
        for (address, word) in [(3, 777), (31, 0x800 | 100), (42, 100), (56, 2048)] {
            servo.set_word(address, word);
        }
        servo
    }

    pub(crate) fn word(&self, address: usize) -> u16 {
        u16::from_le_bytes([self.registers[address], self.registers[address + 1]])
    }

    pub(crate) fn set_word(&mut self, address: usize, word: u16) {
        self.registers[address..address + 2].copy_from_slice(&word.to_le_bytes());
    }

    fn read(&self, address: u8, length: u8) -> Vec<u8> {
        self.registers[address.into()..][..length.into()].to_vec()
    }

    fn write(&mut self, address: u8, data: &[u8]) {
        self.registers[address.into()..][..data.len()].copy_from_slice(data);
        if self.registers[40] == 1 && !self.blocked {
            self.set_word(56, self.word(42));
        }
    }
}

fn read_packet(input: &mut impl Read) -> Option<Vec<u8>> {
    let mut packet = vec![0; 4];
    while packet[..2] != [0xFF, 0xFF] || packet[2] == 0xFF || packet[3] < 2 {
        packet.rotate_left(1);
        input.read_exact(&mut packet[3..]).ok()?;
    }
    packet.resize(4 + usize::from(packet[3]), 0);
    input.read_exact(&mut packet[4..]).ok()?;
    Some(packet)
}
