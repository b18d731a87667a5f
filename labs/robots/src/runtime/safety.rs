//! What outlives a process: the audit log and the emergency stop, as files in one directory.
//!
//! The latch is a file so that a restart does not clear it, and so that another process can set it.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use serde_json::{Value, json};
use strands_core::lock;

use crate::RobotError;
use crate::error::Result;

const VERSION: u32 = 1;
const LATCH: &str = "emergency-stop.json";
const MOVING: &str = "moving.json";

/// The audit log and the emergency stop of a directory. An operator holds one; no action reaches it.
pub struct Safety {
    log: Mutex<File>,
    log_path: PathBuf,
    latch_path: PathBuf,
    moving_path: PathBuf,
    /// Holds the latch if the disk would not.
    unsaved: Mutex<Option<String>>,
}

/// Says on disk that a real robot is moving. The lock ends with the process, and the text does not.
pub(super) struct Moving(File);

impl Safety {
    /// Opens or creates the directory. If a process died there during a motion, that latches the stop.
    pub fn open(directory: &Path) -> Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)
            .map_err(RobotError::file(directory))?;
        let log_path = directory.join("audit.jsonl");
        let safety = Self {
            log: Mutex::new(open_log(&log_path).map_err(RobotError::file(&log_path))?),
            log_path,
            latch_path: directory.join(LATCH),
            moving_path: directory.join(MOVING),
            unsaved: Mutex::default(),
        };
        safety.claim()?;
        Ok(safety)
    }

    /// Refuses a directory that no robot has used, so that a mistyped one does not pass for a stopped robot.
    pub fn check_used(directory: &Path) -> Result<()> {
        let unused = || {
            RobotError::Refused(format!(
                "no robot has used `{}`; give the server's --state",
                directory.display()
            ))
        };
        directory.join(MOVING).exists().then_some(()).ok_or_else(unused)
    }

    /// Latches the emergency stop of the robots that use this directory, even if its log cannot be written.
    pub fn latch_directory(directory: &Path, reason: &str) -> Result<()> {
        Self::check_used(directory)?;
        let path = directory.join(LATCH);
        if !path.exists() {
            save_latch(&path, reason).map_err(RobotError::file(&path))?;
        }
        drop(Self::open(directory).and_then(|safety| safety.latch(reason)));
        Ok(())
    }

    /// Why the emergency stop is latched, if it is. A latch that cannot be read counts.
    pub fn latched(&self) -> Option<String> {
        match fs::read(&self.latch_path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => lock(&self.unsaved).clone(),
            read => {
                let latch: Value = serde_json::from_slice(&read.unwrap_or_default()).unwrap_or_default();
                Some(latch["reason"].as_str().unwrap_or("no reason is on record").into())
            }
        }
    }

    /// Latches the emergency stop, keeping the first reason. After an error it holds in this process only.
    pub fn latch(&self, reason: &str) -> Result<()> {
        if self.latched().is_none()
            && let Err(error) = save_latch(&self.latch_path, reason)
        {
            *lock(&self.unsaved) = Some(reason.into());
            return Err(RobotError::file(&self.latch_path)(error));
        }
        // The stop holds, and must not be reported as failed. A broken log refuses the next action.
        drop(self.record("latched", json!({ "reason": reason })));
        Ok(())
    }

    /// Clears the emergency stop. Call it only on a person's word.
    pub fn resume(&self) -> Result<()> {
        self.record("resumed", json!({}))?;
        *lock(&self.unsaved) = None;
        match fs::remove_file(&self.latch_path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(RobotError::file(&self.latch_path)),
        }
    }

    pub(super) fn record(&self, event: &str, details: Value) -> Result<()> {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as f64 / 1e3;
        let mut record =
            json!({ "version": VERSION, "time": time, "pid": std::process::id(), "event": event });
        for (key, value) in details.as_object().into_iter().flatten() {
            record[key] = value.clone();
        }
        // One write, so that the lines of two processes do not mix.
        lock(&self.log).write_all(format!("{record}\n").as_bytes()).map_err(RobotError::file(&self.log_path))
    }

    /// Puts the log so far on disk, and marks a real motion as under way until the result is dropped.
    pub(super) fn begin_motion(&self) -> Result<Moving> {
        let busy =
            || RobotError::Refused("another process is moving a robot with this state directory".into());
        let mut moving = self.claim()?.ok_or_else(busy)?;
        lock(&self.log).sync_data().map_err(RobotError::file(&self.log_path))?;
        writeln!(moving.0, "{}", json!({ "version": VERSION }))
            .map_err(RobotError::file(&self.moving_path))?;
        Ok(moving)
    }

    /// `None` while a live process is moving a robot.
    fn claim(&self) -> Result<Option<Moving>> {
        let failed = RobotError::file(&self.moving_path);
        let file = private().open(&self.moving_path).map_err(&failed)?;
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) => return Ok(None),
            locked => locked.map_err(|error| failed(error.into()))?,
        }
        if file.metadata().map_err(&failed)?.len() > 0 {
            self.latch("the process that drove the robot died during a motion")?;
        }
        Ok(Some(Moving(file)))
    }
}

impl Drop for Moving {
    fn drop(&mut self) {
        // If this fails, the next motion finds the mark and latches, which is the safe side.
        let _ = self.0.set_len(0);
        // Closing would not do it while a child that is being started shares the descriptor.
        let _ = self.0.unlock();
    }
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).append(true).create(true).mode(0o600);
    options
}

fn save_latch(path: &Path, reason: &str) -> io::Result<()> {
    let mut file = private().open(path)?;
    writeln!(file, "{}", json!({ "version": VERSION, "reason": reason }))?;
    file.sync_all()
}

fn open_log(path: &Path) -> io::Result<File> {
    let mut log = private().open(path)?;
    let metadata = log.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    log.set_permissions(Permissions::from_mode(0o600))?;
    // A line that a crash cut short must not swallow the next.
    let mut last = *b"\n";
    log.read_at(&mut last, metadata.len().saturating_sub(1))?;
    if last != *b"\n" {
        log.write_all(b"\n")?;
    }
    Ok(log)
}
