//! Between the protocol's content blocks and ours.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use strands_core::{Block, Image};
use strands_harness::Error;
use strands_harness::commands::attachment_from_bytes;

use crate::rpc::{self, Fault, parse};

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Prompt {
    prompt: Vec<Content>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", expecting = "a content block")]
enum Content {
    Text { text: String },
    Image { data: String },
    Audio {},
    ResourceLink { name: String, uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
struct Resource {
    uri: String,
    text: Option<String>,
    blob: Option<String>,
}

/// The blocks of a `session/prompt` request.
pub(crate) fn prompt(params: &Value) -> Result<Vec<Block>, Fault> {
    let blocks = parse::<Prompt>(params)?.prompt.into_iter().map(block).collect::<Result<Vec<_>, _>>();
    let mut blocks = blocks.map_err(Fault::invalid)?;
    blocks.retain(|block| !block.is_blank());
    if blocks.is_empty() { Err(Fault::new(rpc::INVALID_PARAMS, "the prompt is empty")) } else { Ok(blocks) }
}

fn block(content: Content) -> Result<Block, Error> {
    let decode = |data: String| {
        let compact: String = data.split_ascii_whitespace().collect();
        BASE64_STANDARD
            .decode(compact)
            .map_err(|error| Error::new(format!("the data is not base64: {error}")))
    };
    // The user did not write a file's name, so it must not close a tag that attaches another file.
    let label = |name: &str| name.replace("</", "<\\/").replace('\n', " ");
    let quoted = |uri: &str, text: &str| Block::Text(format!("{}\n{}", label(uri), fenced("", text)));
    Ok(match content {
        Content::Text { text } => Block::Text(text),
        Content::Image { data } => attachment_from_bytes("image", &decode(data)?)?,
        Content::Audio {} => "[The user attached audio, which you cannot hear.]".into(),
        Content::ResourceLink { name, uri } => Block::Text(label(&format!("{name}: {uri}"))),
        Content::Resource { resource: Resource { uri, text: Some(text), .. } } => quoted(&uri, &text),
        Content::Resource { resource: Resource { uri, blob: Some(blob), .. } } => {
            let bytes = decode(blob)?;
            let as_text = || std::str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
            attachment_from_bytes(&uri, &bytes)
                .or_else(|error| as_text().map(|text| quoted(&uri, text)).ok_or(error))?
        }
        Content::Resource { .. } => return Err(Error::new("a resource needs `text` or `blob`")),
    })
}

pub(crate) fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

pub(crate) fn image(image: &Image) -> Value {
    json!({"type": "image", "mimeType": format!("image/{}", image.format.name()), "data": image.source.base64})
}

/// `text` as a Markdown code block that nothing in it can end.
pub(crate) fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}
