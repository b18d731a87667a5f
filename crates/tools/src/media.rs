//! Images, documents and videos. A provider that refuses one refuses every later request too, so the type comes from
//! the bytes and the limits are those of the strictest provider.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use strands_core::{Document, Image, ImageFormat, MediaSource, ResultBlock};

/// Five million bytes once it is base64.
const MAX_IMAGE_BYTES: u64 = 3_750_000;
const MAX_IMAGE_SIDE: usize = 8_000;
const MAX_DOCUMENT_BYTES: u64 = 4_500_000;
const MAX_VIDEO_BYTES: u64 = 30_000_000;

#[derive(Clone, Copy)]
pub(crate) enum Media {
    Image(ImageFormat),
    Document(&'static str),
    Video(&'static str),
}

impl Media {
    /// What a file that starts with `head` is. A name that promises media and is wrong is an error.
    pub(crate) fn detect(path: &Path, head: &[u8]) -> io::Result<Option<Self>> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let is_video = matches!(extension.as_str(), "mp4" | "m4v" | "mov" | "webm" | "mkv" | "avi");
        Ok(Some(match (head, extension.as_str()) {
            ([0x89, b'P', b'N', b'G', ..], _) => Self::Image(ImageFormat::Png),
            ([0xFF, 0xD8, 0xFF, ..], _) => Self::Image(ImageFormat::Jpeg),
            ([b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..], _) => Self::Image(ImageFormat::Gif),
            ([b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..], _) => {
                Self::Image(ImageFormat::Webp)
            }
            ([b'%', b'P', b'D', b'F', b'-', ..], _) => Self::Document("pdf"),
            // Office formats share their containers with others, so the name counts too.
            ([b'P', b'K', 3, 4, ..], "doc" | "docx") => Self::Document("docx"),
            ([b'P', b'K', 3, 4, ..], "xls" | "xlsx") => Self::Document("xlsx"),
            ([0xD0, 0xCF, 0x11, 0xE0, ..], "doc") => Self::Document("doc"),
            ([0xD0, 0xCF, 0x11, 0xE0, ..], "xls") => Self::Document("xls"),
            // So do videos, with sound files and photographs. Recorders often name one container as another.
            ([_, _, _, _, b'f', b't', b'y', b'p', ..], "mov") => Self::Video("mov"),
            ([_, _, _, _, b'f', b't', b'y', b'p', ..], _) if is_video => Self::Video("mp4"),
            ([0x1A, 0x45, 0xDF, 0xA3, ..], "webm") => Self::Video("webm"),
            ([0x1A, 0x45, 0xDF, 0xA3, ..], _) if is_video => Self::Video("mkv"),
            ([b'R', b'I', b'F', b'F', _, _, _, _, b'A', b'V', b'I', b' ', ..], _) if is_video => {
                Self::Video("avi")
            }
            (_, "png" | "jpg" | "jpeg" | "gif" | "webp" | "pdf" | "doc" | "docx" | "xls" | "xlsx") => {
                return Err(io::Error::other(format!("its content is not {extension}; look with the shell")));
            }
            _ => return Ok(None),
        }))
    }

    pub(crate) fn load(self, path: &Path, file: impl Read) -> io::Result<ResultBlock> {
        let refuse = |why| Err(io::Error::other(format!("the {self} is {why}; make a smaller copy")));
        let limit = match self {
            Self::Image(_) => MAX_IMAGE_BYTES,
            Self::Document(_) => MAX_DOCUMENT_BYTES,
            Self::Video(_) => MAX_VIDEO_BYTES,
        };
        let mut bytes = Vec::new();
        if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
            return refuse(format!("over {limit} bytes"));
        }
        let source = MediaSource::new(&bytes);
        match self {
            Self::Image(format) => {
                let size = imagesize::blob_size(&bytes).ok().filter(|size| size.width.min(size.height) > 0);
                let size = size.ok_or_else(|| io::Error::other(format!("the {self} is damaged")))?;
                if size.width.max(size.height) > MAX_IMAGE_SIDE {
                    return refuse(format!("{}x{} pixels, over {MAX_IMAGE_SIDE}", size.width, size.height));
                }
                Ok(ResultBlock::Image(Image { format, source }))
            }
            Self::Document(format) | Self::Video(format) => {
                let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                Ok(ResultBlock::Document(Document { format: format.into(), name, source }))
            }
        }
    }
}

impl fmt::Display for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(format) => write!(f, "{} image", format.name()),
            Self::Document(format) => write!(f, "{format} document"),
            Self::Video(format) => write!(f, "{format} video"),
        }
    }
}
