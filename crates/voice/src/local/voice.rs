//! Speech from `piper` or `espeak-ng`. The text goes to the program's standard input, never its arguments.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use strands_core::text::printable;
use strands_core::{Env, ModelError, async_trait, lock};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use super::{Synthesizer, fatal};
use crate::Audio;

const PIPER: &str = "piper";
const ESPEAK: &str = "espeak-ng";
/// Those that are offered. Any other of `espeak-ng --voices` can be named.
const ESPEAK_VOICES: [&str; 4] = ["en-us", "en-us+f3", "en-gb", "en-gb+f3"];
const HOW_TO_GET_ONE: &str = "install espeak-ng; or, for a more natural voice, `pip install piper-tts` and put a \
    voice's .onnx and .onnx.json files in ~/.local/share/piper";
const TIMEOUT: Duration = Duration::from_secs(60);

/// A voice of an installed speech program.
pub struct Voice {
    name: String,
    env: Env,
    /// A Piper model and its sample rate. Without one, the voice is espeak-ng's.
    model: Option<(PathBuf, u32)>,
    /// Piper takes a second to load, so the process for the next sentence is started ahead.
    spare: Mutex<Option<Child>>,
}

impl Voice {
    /// The names of the voices to choose from, best first.
    pub fn installed(env: &Env) -> Vec<String> {
        let dir = piper_dir(env).filter(|_| is_installed(PIPER, env));
        let files = dir.and_then(|dir| dir.read_dir().ok()).into_iter().flatten().flatten();
        let mut names: Vec<String> =
            files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".onnx")?.into())).collect();
        names.sort();
        if is_installed(ESPEAK, env) {
            names.extend(ESPEAK_VOICES.map(String::from));
        }
        names
    }

    /// An installed voice, the path of a Piper model or any voice of espeak-ng. `None` is the best installed.
    pub fn new(name: Option<&str>, env: &Env) -> Result<Self, ModelError> {
        let name =
            name.map(|name| name.trim().to_owned()).or_else(|| Self::installed(env).into_iter().next());
        let name =
            name.ok_or_else(|| fatal("no voice is installed to speak with").with_hint(HOW_TO_GET_ONE))?;
        let path = if name.ends_with(".onnx") {
            Some(PathBuf::from(&name))
        } else {
            piper_dir(env).map(|dir| dir.join(format!("{name}.onnx"))).filter(|path| path.is_file())
        };
        let model = path.map(|path| rate_of(&path).map(|rate| (path, rate))).transpose()?;
        let voice = Self { name, env: env.clone(), model, spare: Mutex::default() };
        if !is_installed(voice.program(), env) {
            return Err(voice.failure("it is not on PATH"));
        }
        Ok(voice)
    }

    /// What it was chosen by.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn program(&self) -> &'static str {
        if self.model.is_some() { PIPER } else { ESPEAK }
    }

    fn start(&self) -> io::Result<Child> {
        let mut command = Command::new(self.program());
        match &self.model {
            Some((path, _)) => command.arg("--model").arg(std::path::absolute(path)?).arg("--output_raw"),
            None => command.args(["--stdin", "--stdout", "-b", "1", "-v", &self.name]),
        };
        command.env_clear().envs(self.env.iter()).process_group(0).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
    }

    async fn run(&self, line: &str) -> io::Result<Audio> {
        let next = self.model.is_some().then(|| self.start()).transpose()?;
        let spare = std::mem::replace(&mut *lock(&self.spare), next);
        let mut child = spare.map_or_else(|| self.start(), Ok)?;
        let mut stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        // If the program does not read, its own words say why.
        let write = async move { stdin.write_all(line.as_bytes()).await.ok() };
        let output = tokio::join!(write, child.wait_with_output()).1?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            let reason = stderr.trim().lines().last().map_or_else(|| output.status.to_string(), String::from);
            return Err(io::Error::other(reason));
        }
        match self.model {
            Some((_, rate)) => Ok(Audio::from_le_bytes(&output.stdout, rate)),
            None => Audio::from_wav(&output.stdout[..]),
        }
    }

    fn failure(&self, cause: &str) -> ModelError {
        let message = format!("`{}` cannot speak as `{}`: {cause}", self.program(), self.name);
        fatal(printable(&message)).with_hint(format!("choose another voice, or {HOW_TO_GET_ONE}"))
    }
}

#[async_trait]
impl Synthesizer for Voice {
    async fn synthesize(&self, text: &str) -> Result<Audio, ModelError> {
        // Both programs take `[[…]]` for phonemes, and espeak-ng obeys control characters.
        let line = text.replace(|mark: char| mark.is_control() || matches!(mark, '[' | ']'), " ") + "\n";
        let sound = tokio::time::timeout(TIMEOUT, self.run(&line)).await.map_err(io::Error::from).flatten();
        sound.map_err(|cause| self.failure(&cause.to_string()))
    }
}

fn piper_dir(env: &Env) -> Option<PathBuf> {
    let home = || Some(Path::new(env.get("HOME")?).join(".local/share"));
    Some(env.get("XDG_DATA_HOME").map(PathBuf::from).or_else(home)?.join(PIPER))
}

fn is_installed(program: &str, env: &Env) -> bool {
    std::env::split_paths(env.get("PATH").unwrap_or_default()).any(|dir| dir.join(program).is_file())
}

fn rate_of(model: &Path) -> Result<u32, ModelError> {
    #[derive(serde::Deserialize)]
    struct Description {
        audio: Format,
    }
    #[derive(serde::Deserialize)]
    struct Format {
        sample_rate: u32,
    }
    let description: Description = super::read_json(&model.with_added_extension("json"))
        .map_err(|error| error.with_hint("a Piper voice is an .onnx file with its .onnx.json beside it"))?;
    Ok(description.audio.sample_rate)
}
