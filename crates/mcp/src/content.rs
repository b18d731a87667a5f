//! MCP content as blocks that a model can be sent. What none can take becomes a note that says what it was.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use imagesize::ImageType;
use serde_json::Value;
use strands_core::{
    Block, Document, Image, ImageFormat, MediaSource, Message, ResultBlock, ToolOutput, ToolStatus,
};

use crate::items;

/// The strictest limits among providers.
const MAX_MEDIA_BYTES: usize = 3_750_000;
const MAX_IMAGE_SIDE: usize = 8_000;
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(crate) fn tool_output(result: &Value) -> ToolOutput {
    let mut content: Vec<_> = items(&result["content"]).iter().map(block).collect();
    let structured = &result["structuredContent"];
    if !structured.is_null() && !repeats(&content, structured) {
        content.push(ResultBlock::Json(structured.clone()));
    }
    let status = if result["isError"] == true { ToolStatus::Error } else { ToolStatus::Success };
    ToolOutput { status, ..ToolOutput::new(content) }
}

/// A message of a prompt or a sampling request, unless it is blank.
pub(crate) fn message(message: &Value) -> Option<Message> {
    let content = &message["content"];
    let parts = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
    let blocks = parts.iter().filter_map(|part| match block(part) {
        ResultBlock::Text(text) => (!text.trim().is_empty()).then_some(Block::Text(text)),
        ResultBlock::Json(json) => Some(Block::Text(json.to_string())),
        ResultBlock::Image(image) => Some(Block::Image(image)),
        ResultBlock::Document(document) => Some(Block::Document(document)),
    });
    let blocks = Some(blocks.collect::<Vec<_>>()).filter(|blocks| !blocks.is_empty())?;
    Some(if message["role"] == "assistant" { Message::assistant(blocks) } else { Message::user(blocks) })
}

/// The contents of a resource.
pub(crate) fn resource(contents: &Value) -> ResultBlock {
    match contents["text"].as_str() {
        Some(text) => ResultBlock::Text(text.to_owned()),
        None => media(&contents["blob"], &contents["mimeType"]),
    }
}

/// One line about a resource, a link to one or a template.
pub(crate) fn describe(resource: &Value) -> String {
    let fields =
        ["uri", "uriTemplate", "name", "mimeType", "description"].map(|field| resource[field].as_str());
    fields.into_iter().flatten().filter(|text| !text.is_empty()).collect::<Vec<_>>().join(" | ")
}

/// Whether the text blocks already say all of `structured`, as servers arrange for the sake of older clients.
fn repeats(content: &[ResultBlock], structured: &Value) -> bool {
    let says = |value: &Value| {
        content.iter().any(|block| {
            matches!(block, ResultBlock::Text(text) if value == text || text.parse().is_ok_and(|json: Value| json == *value))
        })
    };
    // Python's SDK wraps anything but an object as `{"result": value}`.
    let wrapped = structured.as_object().is_some_and(|fields| fields.keys().eq(["result"]));
    says(structured) || wrapped && says(&structured["result"])
}

fn block(block: &Value) -> ResultBlock {
    match (block["type"].as_str().unwrap_or_default(), block["text"].as_str()) {
        ("text", Some(text)) => ResultBlock::Text(text.to_owned()),
        ("image" | "audio", _) => media(&block["data"], &block["mimeType"]),
        ("resource", _) => resource(&block["resource"]),
        ("resource_link", _) => ResultBlock::Text(format!("Resource: {}", describe(block))),
        _ => ResultBlock::Json(block.clone()),
    }
}

/// The bytes decide the type, since one mislabelled image would fail every later request.
fn media(data: &Value, label: &Value) -> ResultBlock {
    let label = label.as_str().unwrap_or("binary");
    let note = |reason: &str| ResultBlock::Text(format!("[{label} content left out: {reason}]"));
    let encoded: String = data.as_str().unwrap_or_default().split_ascii_whitespace().collect();
    let Ok(bytes) = BASE64.decode(encoded) else { return note("it is not valid base64") };
    let format = match imagesize::image_type(&bytes) {
        Ok(ImageType::Png) => Some(ImageFormat::Png),
        Ok(ImageType::Jpeg) => Some(ImageFormat::Jpeg),
        Ok(ImageType::Gif) => Some(ImageFormat::Gif),
        Ok(ImageType::Webp) => Some(ImageFormat::Webp),
        _ => None,
    };
    match format.zip(imagesize::blob_size(&bytes).ok()) {
        None if !bytes.starts_with(b"%PDF-") => match str::from_utf8(&bytes) {
            Ok(text) if !text.contains('\0') => ResultBlock::Text(text.to_owned()),
            _ => note(&format!("{} bytes that are not text, an image or a PDF", bytes.len())),
        },
        _ if bytes.len() > MAX_MEDIA_BYTES => note(&format!("it is larger than {MAX_MEDIA_BYTES} bytes")),
        Some((_, size))
            if ![size.width, size.height].iter().all(|side| (1..=MAX_IMAGE_SIDE).contains(side)) =>
        {
            note(&format!(
                "it is {}x{} pixels, and the limit is {MAX_IMAGE_SIDE} a side",
                size.width, size.height
            ))
        }
        Some((format, _)) => ResultBlock::Image(Image { format, source: MediaSource::new(&bytes) }),
        None => ResultBlock::Document(Document {
            format: "pdf".into(),
            name: "resource".into(),
            source: MediaSource::new(&bytes),
        }),
    }
}
