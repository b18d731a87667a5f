//! A response as text, and the cache that keeps it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use strands_core::{ToolError, lock};
use tokio::time::Instant;
use url::Url;

use super::{Body, MAX_BODY_BYTES, html};

const CACHE_TIME: Duration = Duration::from_secs(15 * 60);
const CACHE_PAGES: usize = 256;
const CACHE_BYTES: usize = 16 << 20;
/// How much of a body is looked at to tell what it is.
const SNIFF_BYTES: usize = 2_048;

/// Markdown if the body is HTML, and otherwise its text.
pub(super) fn text_of(body: &Body, content_type: &str, url: &Url) -> Result<String, ToolError> {
    let content_type = content_type.to_ascii_lowercase();
    let kind = content_type.split(';').next().unwrap_or_default().trim();
    let head = String::from_utf8_lossy(&body.bytes[..body.bytes.len().min(SNIFF_BYTES)]).to_ascii_lowercase();
    let start = head.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']);
    let is_html = matches!(kind, "text/html" | "application/xhtml+xml")
        || kind.is_empty() && (start.starts_with("<!doctype html") || start.starts_with("<html"));

    // A page that could be read as ASCII this far is not UTF-16, whatever it says.
    let in_page = || head.split("<meta").skip(1).find_map(charset).map(Encoding::output_encoding);
    let encoding = charset(&content_type).or_else(|| is_html.then(in_page)?).unwrap_or(UTF_8);
    let (text, ..) = encoding.decode(&body.bytes);
    if !is_html && (start.starts_with("%pdf-") || text.bytes().take(SNIFF_BYTES).any(|byte| byte == 0)) {
        let kind = if kind.is_empty() { "binary" } else { kind };
        return Err(ToolError(format!("it is {kind}, not text; download it with the shell")));
    }

    let mut text = if is_html { html::to_markdown(&text, url) } else { text.into_owned() };
    if body.cut {
        text += &format!("\n[Only the first {} MiB were downloaded.]", MAX_BODY_BYTES >> 20);
    } else if is_html && text.is_empty() && !body.bytes.is_empty() {
        text += "[The page has no text. It may need JavaScript.]";
    }
    Ok(text)
}

/// The encoding that `charset=` names in a header or tag.
fn charset(text: &str) -> Option<&'static Encoding> {
    let (_, rest) = text.split('>').next()?.split_once("charset")?;
    let label = rest.trim_start().strip_prefix('=')?.trim_start_matches([' ', '"', '\'']);
    Encoding::for_label_no_replacement(label.split([' ', '"', '\'', ';', '/']).next()?.as_bytes())
}

/// Recent pages, oldest first.
#[derive(Default)]
pub(super) struct Cache(Mutex<VecDeque<(Url, Instant, Arc<str>)>>);

impl Cache {
    pub(super) fn get(&self, url: &Url) -> Option<Arc<str>> {
        let mut pages = lock(&self.0);
        pages.retain(|(_, fetched, _)| fetched.elapsed() < CACHE_TIME);
        pages.iter().find(|(key, ..)| key == url).map(|(.., text)| text.clone())
    }

    pub(super) fn insert(&self, url: Url, text: Arc<str>) {
        let mut pages = lock(&self.0);
        pages.push_back((url, Instant::now(), text));
        while pages.len() > CACHE_PAGES
            || pages.iter().map(|(.., text)| text.len()).sum::<usize>() > CACHE_BYTES
        {
            pages.pop_front();
        }
    }

    /// Drops the pages of a site that a request may have changed.
    pub(super) fn forget_site(&self, url: &Url) {
        lock(&self.0).retain(|(key, ..)| key.host() != url.host());
    }
}
