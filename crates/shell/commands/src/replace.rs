//! Replacing a file's text in one step, for the commands that edit in place.

use strands_shell_kit::Result;
use strands_shell_kit::vfs::{self, Open, Vfs, path};

/// The file keeps its mode, and is either wholly new or untouched. `backup` gets the old text.
pub(crate) fn replace_file(fs: &Vfs, name: &[u8], text: Vec<u8>, backup: Option<&[u8]>) -> Result<()> {
    let mode = fs.metadata(name)?.mode;
    if let Some(backup) = backup {
        fs.write(backup, fs.read(name)?)?;
        fs.set_mode(backup, mode)?;
    }
    let mut attempt = 0;
    let (temporary, mut file) = loop {
        let temporary = path::join(path::parent(name), format!(".edit{attempt}").as_bytes());
        match fs.open(&temporary, Open::CreateNew) {
            Err(vfs::Error::Exists) => attempt += 1,
            file => break (temporary, file?),
        }
    };
    let written = fs.set_mode(&temporary, mode).and_then(|()| file.write_shared(text.into()));
    drop(file);
    let replaced = written.and_then(|()| fs.rename(&temporary, name));
    if replaced.is_err() {
        fs.remove_file(&temporary).ok();
    }
    Ok(replaced?)
}
