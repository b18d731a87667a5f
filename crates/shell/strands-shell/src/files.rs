//! The file operations that a program gets beyond those of the filesystem.

use strands_shell_kit::Bytes;
use strands_shell_kit::vfs::{self, Vfs, path};

use crate::FileError;

/// An entry of a directory. A link is described by its target, if it has one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileInfo {
    pub name: Vec<u8>,
    pub is_dir: bool,
    /// `None` for a directory.
    pub size: Option<u64>,
}

pub(crate) fn write(fs: &Vfs, path: &[u8], content: Bytes) -> Result<(), FileError> {
    match fs.create_dir_all(path::parent(path)) {
        Err(FileError::Exists) => Err(FileError::NotADirectory),
        made => made.and_then(|()| fs.write(path, content)),
    }
}

pub(crate) fn list(fs: &Vfs, directory: &[u8]) -> Result<Vec<FileInfo>, FileError> {
    let describe = |entry: vfs::Entry| {
        let target =
            (entry.kind == vfs::Kind::Symlink).then(|| fs.metadata(&path::join(directory, &entry.name)).ok());
        let file = target.flatten().map_or_else(|| entry.node.metadata(fs), Ok)?;
        Ok(FileInfo {
            name: entry.name.to_vec(),
            is_dir: file.is_dir(),
            size: (!file.is_dir()).then_some(file.size),
        })
    };
    fs.read_dir(directory)?.into_iter().map(describe).collect()
}
