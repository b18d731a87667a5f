//! The report that `--write-out` prints.

use std::time::Duration;

use strands_http::reqwest::header::HeaderMap;
use strands_shell_kit::text::show;
use strands_shell_kit::{Context, Result, fail};

/// What is known of a transfer, however it ended. It holds no secret.
#[derive(Default)]
pub(super) struct Facts {
    pub(super) status: u16,
    pub(super) version: String,
    pub(super) method: String,
    pub(super) url: String,
    pub(super) redirect_url: String,
    pub(super) redirects: usize,
    pub(super) headers: HeaderMap,
    pub(super) downloaded: usize,
    pub(super) uploaded: usize,
    pub(super) until_response: Duration,
    pub(super) total: Duration,
    pub(super) file: String,
    pub(super) exit_code: i32,
    pub(super) error: String,
}

impl Facts {
    pub(super) fn write(&self, cx: &mut Context, mut format: &[u8]) -> Result<()> {
        while !format.is_empty() {
            let enclosed = |opening: &[u8]| {
                let rest = format.strip_prefix(opening)?;
                memchr::memchr(b'}', rest).map(|end| (show(&rest[..end]), opening.len() + end + 1))
            };
            let (text, length) = match (format, enclosed(b"%{"), enclosed(b"%header{")) {
                (_, Some((name, length)), _) => (self.variable(&name)?.into_bytes(), length),
                (_, _, Some((name, length))) => (self.header(&name).into_bytes(), length),
                ([b'%', b'%', ..], ..) => (vec![b'%'], 2),
                ([b'\\', b'n', ..], ..) => (vec![b'\n'], 2),
                ([b'\\', b'r', ..], ..) => (vec![b'\r'], 2),
                ([b'\\', b't', ..], ..) => (vec![b'\t'], 2),
                _ => (vec![format[0]], 1),
            };
            cx.out.write(&text)?;
            format = &format[length..];
        }
        Ok(())
    }

    fn variable(&self, name: &str) -> Result<String> {
        Ok(match name {
            "content_type" => self.header("content-type"),
            "errormsg" => self.error.clone(),
            "exitcode" => self.exit_code.to_string(),
            "filename_effective" => self.file.clone(),
            "http_code" | "response_code" => format!("{:03}", self.status),
            "http_version" => self.version.clone(),
            "method" => self.method.clone(),
            "num_headers" => self.headers.len().to_string(),
            "num_redirects" => self.redirects.to_string(),
            "redirect_url" => self.redirect_url.clone(),
            "size_download" => self.downloaded.to_string(),
            "size_upload" => self.uploaded.to_string(),
            "speed_download" => format!("{:.0}", self.downloaded as f64 / self.total.as_secs_f64().max(1e-6)),
            "time_starttransfer" => format!("{:.6}", self.until_response.as_secs_f64()),
            "time_total" => format!("{:.6}", self.total.as_secs_f64()),
            "url_effective" => self.url.clone(),
            _ => fail!("unknown --write-out variable: '{name}'"),
        })
    }

    fn header(&self, name: &str) -> String {
        self.headers.get(name).map(|value| show(value.as_bytes()).into_owned()).unwrap_or_default()
    }
}
