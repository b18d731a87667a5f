//! From a model's name to its files on this disk.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Notify;
use crate::error::{Result, fatal, unreadable};
use crate::hub::{Hub, Listing, is_repo};
use crate::machine::{Machine, resident_bytes};

pub(crate) const DEFAULT_QUANTISATION: &str = "Q4_K_M";
const REQUIRED: [&str; 3] = ["config.json", "tokenizer.json", "tokenizer_config.json"];
const OPTIONAL: [&str; 1] = ["chat_template.jinja"];

/// A model as a user names it, after `local/`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Source {
    pub(crate) place: Place,
    /// Picks among GGUF files, or says what safetensors are converted to. In upper case.
    pub(crate) quantisation: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Place {
    Path(PathBuf),
    Hub { repo: String, file: Option<String> },
}

/// A model on this disk.
pub(crate) enum Files {
    Gguf(PathBuf),
    Safetensors { dir: PathBuf, shards: Vec<PathBuf> },
}

impl Source {
    /// `OWNER/NAME`, `OWNER/NAME/FILE.gguf`, or a path; then perhaps `:QUANTISATION`.
    pub(crate) fn parse(name: &str, hub: &Hub, workspace: &Path) -> Result<Self> {
        let is_tag =
            |tag: &str| !tag.is_empty() && tag.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let (name, quantisation) = match name.rsplit_once(':') {
            Some((name, tag)) if is_tag(tag) => (name, Some(tag.to_ascii_uppercase())),
            _ => (name, None),
        };
        let (repo, file) = match name.match_indices('/').nth(1) {
            Some((at, _)) => (&name[..at], Some(name[at + 1..].to_owned())),
            None => (name, None),
        };
        let place = if is_repo(repo) && !is_gguf(repo) && file.as_deref().is_none_or(is_gguf) {
            Place::Hub { repo: repo.to_owned(), file }
        } else {
            let path = workspace.join(hub.expand(name));
            fs::metadata(&path).map_err(|error| {
                unreadable(&path, error)
                    .with_hint("write the model as local, local/OWNER/NAME or local/./PATH")
            })?;
            Place::Path(path)
        };
        if quantisation.is_some() && is_gguf(name) {
            return Err(
                fatal(format!("`{name}` has its quantisation already")).with_hint("leave out the `:` part")
            );
        }
        Ok(Self { place, quantisation })
    }

    /// The files, if all are here.
    pub(crate) fn cached(&self, hub: &Hub) -> Option<Files> {
        match &self.place {
            Place::Path(_) => None,
            Place::Hub { repo, file: Some(file) } => {
                Some(hub.cached(repo)?.join(file)).filter(|path| path.is_file()).map(Files::Gguf)
            }
            Place::Hub { repo, file: None } => self.find_in(&hub.cached(repo)?).ok(),
        }
    }

    /// The files, downloaded if need be.
    pub(crate) async fn obtain(&self, hub: &Hub, machine: Machine, notify: &Notify) -> Result<Files> {
        match (&self.place, self.cached(hub)) {
            (_, Some(files)) => Ok(files),
            (Place::Path(path), _) if path.is_dir() => self.find_in(path),
            (Place::Path(path), _) => Ok(Files::Gguf(path.clone())),
            (Place::Hub { repo, .. }, _) => self.download(hub, &hub.list(repo).await?, machine, notify).await,
        }
    }

    pub(crate) async fn download(
        &self,
        hub: &Hub,
        listing: &Listing,
        machine: Machine,
        notify: &Notify,
    ) -> Result<Files> {
        let names: Vec<_> = listing.files().map(|(name, _)| name).collect();
        let chosen = match &self.place {
            Place::Hub { file: Some(file), .. } => vec![file.as_str()],
            _ => self.choose(&names)?,
        };
        let sizes = listing.files().filter(|(name, _)| chosen.contains(name)).map(|(_, size)| size);
        let bytes = sizes.fold(0, u64::saturating_add);
        if is_gguf(chosen[0]) {
            machine.reserve(resident_bytes(bytes))?;
        } else {
            // No conversion leaves less than a quarter of 16-bit weights.
            machine.reserve(resident_bytes(bytes / 4))?;
            // The weights can take an hour to come, so first see that they would run.
            let dir = hub.download(listing, &REQUIRED[..1], &(std::sync::Arc::new(|_| {}) as Notify)).await?;
            crate::convert::check(&dir, self.quantisation.as_deref())?;
        }
        Ok(Files::new(&hub.download(listing, &chosen, notify).await?, &chosen))
    }

    fn find_in(&self, dir: &Path) -> Result<Files> {
        let entries = fs::read_dir(dir).map_err(|error| unreadable(dir, error))?.flatten();
        let files = entries.filter(|entry| entry.path().is_file());
        let names: Vec<_> = files.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        Ok(Files::new(dir, &self.choose(&names.iter().map(String::as_str).collect::<Vec<_>>())?))
    }

    /// The files that make the model, with the weights last, so that the rest is there whenever they are.
    fn choose<'a>(&self, names: &[&'a str]) -> Result<Vec<&'a str>> {
        let place = match &self.place {
            Place::Path(path) => path.display().to_string(),
            Place::Hub { repo, .. } => repo.clone(),
        };
        let mut names = names.to_vec();
        names.sort_unstable();
        let tag = self.quantisation.as_deref().unwrap_or(DEFAULT_QUANTISATION);
        let ggufs: Vec<_> = names.iter().copied().filter(|name| is_gguf(name)).collect();
        let has_tag = |name: &&str| {
            let stem = name[..name.len() - ".gguf".len()].to_ascii_uppercase();
            stem.strip_suffix(tag).is_some_and(|rest| !rest.ends_with(char::is_alphanumeric))
        };
        if let Some(tagged) = ggufs.iter().copied().filter(has_tag).min_by_key(|name| name.len()) {
            return Ok(vec![tagged]);
        }

        let is_shard =
            |name: &&str| name.starts_with("model") && name.ends_with(".safetensors") && !name.contains('/');
        let shards: Vec<_> = names.iter().copied().filter(is_shard).collect();
        let lacks = |what: &str| {
            fatal(format!("`{place}` has no {what}"))
                .with_hint("a local model is a GGUF file, or safetensors with their JSON files")
        };
        match (shards.first(), ggufs.as_slice()) {
            (None, []) => Err(lacks("GGUF or safetensors weights")),
            (None, [only]) if self.quantisation.is_none() => Ok(vec![only]),
            (None, _) => {
                Err(lacks(&format!("{tag} file")).with_hint(format!("name one of {}", ggufs.join(", "))))
            }
            (Some(first), _) => {
                let count = first.trim_end_matches(".safetensors").rsplit_once("-of-");
                if count.is_some_and(|(_, count)| count.parse() != Ok(shards.len())) {
                    return Err(lacks("complete set of safetensors"));
                }
                if let Some(missing) = REQUIRED.iter().find(|name| !names.contains(name)) {
                    return Err(lacks(missing));
                }
                let small =
                    names.iter().copied().filter(|name| REQUIRED.contains(name) || OPTIONAL.contains(name));
                Ok(small.chain(shards).collect())
            }
        }
    }
}

impl Files {
    fn new(dir: &Path, names: &[&str]) -> Self {
        let shards = names.iter().filter(|name| name.ends_with(".safetensors")).map(|name| dir.join(name));
        match names {
            [only] => Self::Gguf(dir.join(only)),
            _ => Self::Safetensors { dir: dir.to_owned(), shards: shards.collect() },
        }
    }
}

/// The cached models that could run, named as after `local/`.
pub(crate) fn cached_models(hub: &Hub) -> Vec<String> {
    let runs = |repo: &String| {
        let source = Source { place: Place::Hub { repo: repo.clone(), file: None }, quantisation: None };
        match source.cached(hub) {
            Some(Files::Safetensors { dir, .. }) => crate::convert::check(&dir, None).is_ok(),
            found => found.is_some(),
        }
    };
    hub.cached_repos().into_iter().filter(runs).collect()
}

fn is_gguf(name: &str) -> bool {
    Path::new(name).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf"))
}
