//! Why a call failed, in the words of `strerror`.

use rustix::io::Errno;

pub type Result<T> = std::result::Result<T, Error>;

/// The cause alone: the caller knows the operation and the path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("No such file or directory")]
    NotFound,
    #[error("File exists")]
    Exists,
    #[error("Not a directory")]
    NotADirectory,
    #[error("Is a directory")]
    IsADirectory,
    #[error("Directory not empty")]
    NotEmpty,
    #[error("Permission denied")]
    Denied,
    #[error("Operation not permitted")]
    NotPermitted,
    #[error("Read-only file system")]
    ReadOnly,
    #[error("Too many levels of symbolic links")]
    Loop,
    #[error("File name too long")]
    NameTooLong,
    #[error("Invalid argument")]
    Invalid,
    #[error("Invalid cross-device link")]
    CrossDevice,
    #[error("Device or resource busy")]
    Busy,
    #[error("Bad file descriptor")]
    BadDescriptor,
    #[error("Stale file handle")]
    Stale,
    #[error("No space left on device")]
    NoSpace,
    #[error("file size limit exceeded (max_file_size)")]
    FileTooLarge,
    #[error("filesystem inode limit exceeded (max_inodes)")]
    TooManyInodes,
    #[error("memory limit exceeded (max_memory)")]
    OutOfMemory,
    /// Any other error number from the host.
    #[error("{}", std::io::Error::from_raw_os_error(*.0))]
    Host(i32),
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::NOENT => Self::NotFound,
            Errno::EXIST => Self::Exists,
            Errno::NOTDIR => Self::NotADirectory,
            Errno::ISDIR => Self::IsADirectory,
            Errno::NOTEMPTY => Self::NotEmpty,
            Errno::ACCESS => Self::Denied,
            Errno::PERM => Self::NotPermitted,
            Errno::ROFS => Self::ReadOnly,
            Errno::LOOP => Self::Loop,
            Errno::NAMETOOLONG => Self::NameTooLong,
            Errno::INVAL => Self::Invalid,
            Errno::XDEV => Self::CrossDevice,
            Errno::BUSY => Self::Busy,
            Errno::BADF => Self::BadDescriptor,
            Errno::NOSPC => Self::NoSpace,
            other => Self::Host(other.raw_os_error()),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Errno::from_io_error(&error).unwrap_or(Errno::IO).into()
    }
}
