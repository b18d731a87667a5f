//! What layout depends on besides the thing laid out, and how quantities are written.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use strands_harness::Host;
use strands_harness::config::Settings;

use crate::highlight::Highlighter;
use crate::theme::Theme;

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const SPINNER_STEP: Duration = Duration::from_millis(100);

pub(crate) struct Look {
    pub(crate) theme: Theme,
    pub(crate) settings: Settings,
    pub(crate) highlighter: Highlighter,
    pub(crate) width: usize,
    pub(crate) height: usize,
    /// Whether everything that is usually shortened is shown whole.
    pub(crate) expanded: bool,
    /// Rows that were laid out in another epoch are stale.
    pub(crate) epoch: u64,
    pub(crate) host: Host,
    began: Instant,
}

impl Look {
    pub(crate) fn new(settings: Settings, host: Host, highlighter: Highlighter) -> Self {
        let theme = Theme::new(&settings, &host.env);
        let began = Instant::now();
        Self { theme, settings, highlighter, width: 80, height: 24, expanded: false, epoch: 0, host, began }
    }

    pub(crate) fn restyle(&mut self, settings: Settings) {
        self.theme = Theme::new(&settings, &self.host.env);
        self.settings = settings;
        self.epoch += 1;
    }

    pub(crate) fn resize(&mut self, (width, height): (u16, u16)) {
        (self.width, self.height) = (width.into(), height.into());
        self.epoch += 1;
    }

    pub(crate) fn spinner(&self) -> &'static str {
        let step = self.began.elapsed().as_millis() / SPINNER_STEP.as_millis();
        if self.settings.animations { SPINNER[step as usize % SPINNER.len()] } else { "●" }
    }

    /// How often the screen changes by itself while something runs.
    pub(crate) fn tick(&self) -> Duration {
        if self.settings.animations { SPINNER_STEP } else { Duration::from_secs(1) }
    }

    /// `path` from the workspace or the home directory, if it is under one.
    pub(crate) fn path(&self, path: &Path) -> String {
        let inside = path.strip_prefix(&self.host.workspace).ok().filter(|rest| *rest != Path::new(""));
        let at_home = || Some(PathBuf::from("~").join(path.strip_prefix(&self.host.home).ok()?));
        let short = inside.map(Path::to_owned).or_else(at_home).unwrap_or_else(|| path.to_owned());
        short.components().as_path().display().to_string()
    }
}

/// `8s`, `2m 05s` or `1h 02m`.
pub(crate) fn duration(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// `950`, `12.3k` or `1.2M`.
pub(crate) fn count(number: u64) -> String {
    match number {
        ..1_000 => number.to_string(),
        1_000..999_950 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

pub(crate) fn dollars(cost: f64) -> String {
    if cost > 0.0 && cost < 0.01 { format!("${cost:.4}") } else { format!("${cost:.2}") }
}

/// `1 line` or `2 lines`.
pub(crate) fn plural(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
