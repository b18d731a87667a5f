//! What this machine has to offer a model.

use std::fs;

use crate::error::{Result, fatal};
use crate::hub::Size;

/// The resources that decide which models can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Machine {
    /// Bytes that can be taken without swapping. `None` where the system does not say.
    pub memory: Option<u64>,
    pub cores: usize,
}

impl Machine {
    /// This machine as it is now, within a container's limits.
    pub fn detect() -> Self {
        let free = fs::read_to_string("/proc/meminfo").ok().and_then(|text| {
            let kib = text.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
            Some(kib.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
        });
        let limit = fs::read_to_string("/sys/fs/cgroup/memory.max").ok();
        let limit = limit.and_then(|text| text.trim().parse().ok());
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { memory: free.into_iter().chain(limit).min(), cores }
    }

    /// Whether candle would start more threads than there are cores to run them. It counts the hardware's, whatever
    /// an affinity mask or a quota allows, and its threads spin while they wait for each other. Only
    /// `RAYON_NUM_THREADS`, in the process's own environment, changes that.
    pub fn is_oversubscribed(self) -> bool {
        candle_core::utils::get_num_threads() > self.cores
    }

    /// The memory that is left once `bytes` are taken.
    pub(crate) fn reserve(self, bytes: u64) -> Result<u64> {
        let free = self.memory.unwrap_or(u64::MAX);
        free.checked_sub(bytes).ok_or_else(|| {
            fatal(format!("too little memory: the model needs {}, and {} is free", Size(bytes), Size(free)))
                .with_hint("close other programs, or choose a smaller model")
        })
    }
}

/// The memory that quantised weights take. Beside each matrix, candle keeps a copy in its kernels' layout.
pub(crate) fn resident_bytes(file_bytes: u64) -> u64 {
    (file_bytes / 2).saturating_mul(5)
}
