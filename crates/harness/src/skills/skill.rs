//! One skill: its `SKILL.md`, and what the model is given when it is used.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use strands_core::text::{clip, printable};

use crate::config::document;
use crate::markup::escape_line;

/// The limits of the Agent Skills specification.
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1_024;
/// A name that breaks the rules only warns, up to this size.
const MAX_USABLE_NAME_BYTES: usize = 256;

const RESOURCE_DIRECTORIES: [&str; 3] = ["scripts", "references", "assets"];
const MAX_RESOURCES: usize = 20;
const MAX_RESOURCE_DEPTH: usize = 3;
const MAX_RESOURCE_ENTRIES: usize = 2_000;

pub(super) struct Skill {
    pub(super) name: String,
    pub(super) description: String,
    /// The file's path or URL.
    pub(super) location: String,
    /// Whether only the user may start it.
    pub(super) user_only: bool,
    /// With links resolved. `None` for a skill from a URL.
    directory: Option<PathBuf>,
    instructions: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct FrontMatter {
    name: String,
    description: String,
    #[serde(default, alias = "allowed_tools")]
    allowed_tools: Value,
    #[serde(default)]
    compatibility: Value,
    #[serde(default)]
    disable_model_invocation: bool,
}

impl Skill {
    pub(super) fn parse(text: &str, location: String, directory: Option<PathBuf>) -> Result<Self, String> {
        let (front, body): (FrontMatter, _) = document::front_matter(text)?;
        let name = front.name.trim().to_owned();
        let description = front.description.split_whitespace().collect::<Vec<_>>().join(" ");
        if name.is_empty() || name.len() > MAX_USABLE_NAME_BYTES || name.contains(char::is_control) {
            return Err("its `name` must be one short line".into());
        }
        if description.is_empty() {
            return Err("its `description` is blank".into());
        }
        let mut instructions = body.trim().replace("\r\n", "\n") + "\n";
        for (label, value) in [("Allowed tools", front.allowed_tools), ("Compatibility", front.compatibility)]
        {
            let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            match value {
                Value::Null => {}
                Value::Array(items) => {
                    instructions +=
                        &format!("\n{label}: {}", items.iter().map(text).collect::<Vec<_>>().join(", "));
                }
                one => instructions += &format!("\n{label}: {}", text(&one)),
            }
        }
        let description = clip(&printable(&description), MAX_DESCRIPTION_CHARS).into_owned();
        Ok(Self {
            name,
            description,
            location,
            user_only: front.disable_model_invocation,
            directory,
            instructions,
        })
    }

    /// The naming rule that the skill breaks, if any.
    pub(super) fn name_fault(&self) -> Option<&'static str> {
        let is_word = |word: &str| {
            !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
        };
        let folder = self.directory.as_deref().and_then(Path::file_name);
        if self.name.len() > MAX_NAME_CHARS || !self.name.split('-').all(is_word) {
            Some("should be up to 64 lowercase letters, digits and single inner hyphens")
        } else {
            folder
                .is_some_and(|folder| *folder != *self.name)
                .then_some("should be the name of its directory")
        }
    }

    /// Its entry in the system prompt.
    pub(super) fn listing(&self) -> String {
        let [name, description, location] =
            [&self.name, &self.description, &self.location].map(|text| escape_line(text));
        format!(
            "<skill><name>{name}</name><description>{description}</description><location>{location}</location></skill>\n"
        )
    }

    /// The instructions, where they are, and the files that come with them.
    pub(super) fn text(&self) -> String {
        let mut text = format!("{}\nLocation: {}", self.instructions, self.location);
        let files = self.directory.as_deref().map(resources).unwrap_or_default();
        if !files.is_empty() {
            text += "\nFiles, relative to that directory:";
            text.extend(files.iter().take(MAX_RESOURCES).map(|file| format!("\n  {}", escape_line(file))));
        }
        if files.len() > MAX_RESOURCES {
            text += "\n  (and more)";
        }
        text
    }
}

/// The files in a skill's resource directories. Links are left out, since they could lead anywhere.
fn resources(root: &Path) -> Vec<String> {
    let walk = |name: &str| {
        let directory =
            Some(root.join(name)).filter(|path| path.symlink_metadata().is_ok_and(|found| found.is_dir()));
        let mut files = Vec::new();
        let (mut waiting, mut budget) =
            (Vec::from_iter(directory.map(|path| (path, 1))), 0..MAX_RESOURCE_ENTRIES);
        while let Some((directory, depth)) = waiting.pop() {
            for (entry, _) in fs::read_dir(directory).into_iter().flatten().flatten().zip(&mut budget) {
                match entry.file_type() {
                    Ok(kind) if kind.is_dir() && depth < MAX_RESOURCE_DEPTH => {
                        waiting.push((entry.path(), depth + 1))
                    }
                    Ok(kind) if kind.is_file() => {
                        files.extend(entry.path().strip_prefix(root).map(|path| path.display().to_string()))
                    }
                    _ => {}
                }
            }
        }
        files.sort_unstable();
        files
    };
    RESOURCE_DIRECTORIES.into_iter().flat_map(walk).collect()
}
