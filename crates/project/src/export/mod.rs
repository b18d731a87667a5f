//! Writes an agent as a project in a ZIP: its definition and the files that it needs, and never its state or a
//! credential.

mod bundle;
mod layout;
mod secrets;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use bundle::Bundle;
use strands_harness::{Error, Result, Setup};

use crate::archive::{Files, is_zip};
use crate::project::{ENTRY_MARKER, MANIFESTS};
use crate::source::imports;
use crate::{Language, Project};

const MAX_SLUG_CHARS: usize = 48;

/// What [`export`] wrote.
#[derive(Debug)]
pub struct Exported {
    pub path: PathBuf,
    pub language: Language,
    /// What the project lacks, or needs from this machine.
    pub notes: Vec<String>,
}

/// Exports the agent of `setup`, which came from `project` if there is one. No file is ever replaced.
///
/// The language defaults to the project's own, and in that its sources are kept as they are. `destination` is
/// a file or a folder, and defaults to the workspace.
pub fn export(
    setup: &Setup,
    project: Option<&Project>,
    language: Option<Language>,
    destination: Option<&Path>,
) -> Result<Exported> {
    let own = project.map(|project| project.source.script.language());
    let no_language = || Error::new("the export needs a language").hint("choose typescript, python or rust");
    let language = language.or(own).ok_or_else(no_language)?;
    let folder_name =
        project.and_then(|project| project.root.file_name()?.to_str().filter(|_| !project.is_unpacked));
    let slug = slug(setup.profile.name.as_deref().or(folder_name).unwrap_or(setup.profile.display_name()));

    let (files, notes) = match project.map(Project::reread).transpose()? {
        Some(project) if own == Some(language) => {
            let servers = project.profile().and_then(|profile| profile.get("mcpServers")?.as_object());
            servers.into_iter().try_for_each(secrets::check_servers)?;
            let note = "It holds the project's sources as they are, without this run's flags.";
            (sources(&project)?, vec![note.to_owned()])
        }
        Some(Project { source, .. }) if source.profile.is_err() => {
            let own = source.script.language();
            return Err(Error::new(format!(
                "this agent is {own} code, which cannot be turned into {language}"
            ))
            .hint(format!("export it as {}", own.to_string().to_lowercase())));
        }
        _ => layout::project(Bundle::gather(setup, language)?, language, &slug)?,
    };
    secrets::check_files(&files, setup)?;

    let destination = destination.unwrap_or(Path::new("."));
    let mut place = setup.host.absolute(&setup.host.workspace, destination);
    let is_folder = place.is_dir() || destination.to_string_lossy().ends_with('/');
    // `--agent` knows a ZIP by its name.
    if !is_folder && !place.exists() && !is_zip(&place) {
        place.add_extension("zip");
    }
    let path = write(&files, &place, is_folder, &format!("{slug}-{}", language.to_string().to_lowercase()))?;
    Ok(Exported { path, language, notes })
}

impl std::fmt::Display for Exported {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Saved the {} project as {}", self.language, self.path.display())?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

fn sources(project: &Project) -> Result<Files> {
    let root = &project.root;
    // A lone script may lie in any folder, whose other files are none of its business.
    let is_whole = project.is_unpacked || MANIFESTS.iter().any(|name| root.join(name).is_file());
    let mut paths = imports::closure([project.entry().to_owned()], root)?;
    if is_whole {
        paths.extend(bundle::files_under(root)?);
    } else if let Some(profile) = project.profile() {
        paths.extend(bundle::named_files(&profile.clone().into(), root)?);
    }
    let mut files = Files::default();
    let name = |path: &Path| {
        let outside = || Error::file("bundle", path, "it is outside the project").hint("move it inside");
        path.strip_prefix(root).ok().and_then(Path::to_str).map(str::to_owned).ok_or_else(outside)
    };
    for path in paths.iter().filter(|path| !path.ends_with(ENTRY_MARKER)) {
        files.copy(&name(path)?, path)?;
    }
    files.add_text(ENTRY_MARKER, name(project.entry())? + "\n")?;
    Ok(files)
}

/// Writes to `place`, or if that is a folder, to the first free name in it.
fn write(files: &Files, place: &Path, is_folder: bool, stem: &str) -> Result<PathBuf> {
    let failed = |cause| Error::file("write", place, cause).hint("name another path");
    let folder = if is_folder { place } else { place.parent().unwrap_or(place) };
    std::fs::create_dir_all(folder).map_err(failed)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder).map_err(failed)?;
    files.zip().and_then(|zip| draft.write_all(&zip)).map_err(failed)?;
    let mut path = if is_folder { folder.join(format!("{stem}.zip")) } else { place.to_owned() };
    for number in 2.. {
        match draft.persist_noclobber(&path) {
            Ok(_) => break,
            Err(taken) if is_folder && taken.error.kind() == ErrorKind::AlreadyExists => draft = taken.file,
            Err(other) => return Err(failed(other.error)),
        }
        path = folder.join(format!("{stem}-{number}.zip"));
    }
    Ok(path)
}

/// A name that npm, pip and Cargo all accept.
fn slug(name: &str) -> String {
    let name: String = name.to_lowercase().chars().take(MAX_SLUG_CHARS).collect();
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let starts_well = words.first().is_some_and(|word| word.starts_with(char::is_alphabetic));
    (!starts_well).then_some("agent").into_iter().chain(words).collect::<Vec<_>>().join("-")
}
