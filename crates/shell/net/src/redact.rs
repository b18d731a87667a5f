//! Takes secrets out of what comes back, since servers repeat requests in errors, links and redirects.

use memchr::memmem::Finder;
use strands_shell_kit::Bytes;

const MARK: &[u8] = b"[REDACTED]";

/// Replaces secrets in whole texts, or in a stream that is cut anywhere.
#[derive(Default)]
pub(crate) struct Redactor {
    /// Longest first, so that a secret which contains another goes whole.
    forms: Vec<Finder<'static>>,
    /// The end of the stream so far, which may be the start of a secret.
    held: Vec<u8>,
}

impl Redactor {
    /// Adds a secret: as it is, and as URLs and JSON spell it.
    pub(crate) fn add(&mut self, secret: &str) {
        let json = serde_json::Value::from(secret).to_string();
        let json = &json[1..json.len() - 1];
        let encoded = strands_http::percent_encode(secret);
        let in_form: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        for form in
            [secret, json, &json.replace('/', "\\/"), &encoded, &encoded.replace('%', "%25"), &in_form]
        {
            if !form.is_empty() && self.forms.iter().all(|known| known.needle() != form.as_bytes()) {
                self.forms.push(Finder::new(form).into_owned());
            }
        }
        self.forms.sort_by_key(|form| std::cmp::Reverse(form.needle().len()));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.forms.is_empty()
    }

    pub(crate) fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.into())).into_owned()
    }

    pub(crate) fn bytes(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        for form in &self.forms {
            let (mut clean, mut done) = (Vec::new(), 0);
            for start in form.find_iter(&bytes) {
                clean.extend_from_slice(&bytes[done..start]);
                clean.extend_from_slice(MARK);
                done = start + form.needle().len();
            }
            if done > 0 {
                clean.extend_from_slice(&bytes[done..]);
                bytes = clean;
            }
        }
        bytes
    }

    /// Takes the next part of a stream, and gives what is safe to pass on.
    pub(crate) fn push(&mut self, chunk: Bytes) -> Bytes {
        let Some(longest) = self.forms.first().map(|form| form.needle().len()) else { return chunk };
        let mut bytes = self.bytes([&self.held, &*chunk].concat());
        let begins_secret = |&at: &usize| self.forms.iter().any(|it| it.needle().starts_with(&bytes[at..]));
        let cut = (bytes.len().saturating_sub(longest)..bytes.len()).find(begins_secret);
        self.held = bytes.split_off(cut.unwrap_or(bytes.len()));
        bytes.into()
    }

    /// What was held back, once the stream has come to its proper end.
    pub(crate) fn finish(&mut self) -> Bytes {
        std::mem::take(&mut self.held).into()
    }
}
