//! A case's input as a prompt.

use std::path::Path;

use serde_json::Value;
use strands_core::{Block, Image, ImageFormat, MediaSource};

use crate::case::text_of;
use crate::files::read_bytes;
use crate::{Error, Result};

const MAX_IMAGE_BYTES: u64 = 20 << 20;

/// How each format begins, in base64.
const SIGNATURES: [(&str, ImageFormat); 4] = [
    ("iVBORw0K", ImageFormat::Png),
    ("/9j/", ImageFormat::Jpeg),
    ("R0lGOD", ImageFormat::Gif),
    ("UklGR", ImageFormat::Webp),
];

/// The images of `input`, if it has any, and its text.
pub(crate) fn blocks(input: &Value, directory: &Path) -> Result<Vec<Block>> {
    let text = text(input);
    if input.is_null() || text.trim().is_empty() {
        return Err(Error::new("the input is blank"));
    }
    let mut blocks = images(input, directory)?;
    blocks.push(Block::Text(text));
    Ok(blocks)
}

/// The input without its images.
pub(crate) fn text(input: &Value) -> String {
    match (input["instruction"].as_str().filter(|_| input.get("media").is_some()), input["context"].as_str())
    {
        (Some(instruction), Some(context)) => format!("{context}\n\n{instruction}"),
        (Some(instruction), None) => instruction.to_owned(),
        (None, _) => text_of(input),
    }
}

/// Each is a path, a `data:` URL or base64, alone or as `{source}`.
pub(crate) fn images(input: &Value, directory: &Path) -> Result<Vec<Block>> {
    let Some(media) = input.get("media").filter(|_| input["instruction"].is_string()) else {
        return Ok(Vec::new());
    };
    let format_of = |base64: &str| SIGNATURES.into_iter().find(|(start, _)| base64.starts_with(start));
    let image = |item: &Value| {
        let source = item.get("source").unwrap_or(item).as_str();
        let source = source.ok_or(Error::new("an image is not a path, a data URL or base64"))?;
        let source = match source.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
            Some((_, base64)) => MediaSource { base64: base64.to_owned() },
            None if format_of(source).is_some() => MediaSource { base64: source.to_owned() },
            None => MediaSource::new(&read_bytes(&directory.join(source), MAX_IMAGE_BYTES)?),
        };
        let (_, format) =
            format_of(&source.base64).ok_or(Error::new("an image is not PNG, JPEG, GIF or WebP"))?;
        Ok(Block::Image(Image { format, source }))
    };
    let items = media.as_array().map_or(std::slice::from_ref(media), Vec::as_slice);
    items.iter().map(image).collect::<Result<_>>().map_err(|error: Error| error.within("input.media"))
}
