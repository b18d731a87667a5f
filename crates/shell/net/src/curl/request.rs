//! From the command line to a request.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use strands_http::reqwest::Method;
use strands_http::reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::path::base_name;
use strands_shell_kit::{About, Bytes, Context, Error, Lease, Options, Result, fail};
use url::Url;
use url::form_urlencoded::byte_serialize;

/// A request as the script asked for it. It never holds an injected credential.
#[derive(Clone)]
pub(super) struct Request {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) body: Option<Bytes>,
}

/// What the requests for all the URLs of one command have in common.
pub(super) struct Template {
    method: Method,
    headers: HeaderMap,
    body: Option<Bytes>,
    query: Option<String>,
    upload_name: Option<String>,
    _memory: Lease,
}

/// A body that is put together from files, within the budget.
struct Body {
    bytes: Vec<u8>,
    memory: Lease,
}

impl Template {
    pub(super) fn new(cx: &Context, options: &Options) -> Result<Self> {
        let mut built = Body { bytes: Vec::new(), memory: cx.budget.lease() };
        let has_data = built.add_data(cx, options)?;
        let kinds = [has_data, options.has("F") || options.has("form-string"), options.has("T")];
        if kinds.into_iter().filter(|&given| given).count() > 1 {
            fail!("only one of --data, --form and --upload-file can be used");
        }
        let mut headers = HeaderMap::new();
        let mut set = |name, value: &[u8]| header_value(value).map(|value| drop(headers.insert(name, value)));
        set(header::USER_AGENT, options.value("A").unwrap_or(b"curl/8 (strands-shell)"))?;
        set(header::ACCEPT, if options.has("json") { b"application/json" } else { b"*/*" })?;
        let (method, body, query) = match options.value("T") {
            Some(path) => (Method::PUT, Some(read(cx, path)?), None),
            None if kinds[1] => {
                set(header::CONTENT_TYPE, built.add_form(cx, options)?.as_bytes())?;
                (Method::POST, Some(built.bytes.into()), None)
            }
            None if !has_data => (Method::GET, None, None),
            None if options.has("G") => (Method::GET, None, Some(show(&built.bytes).into_owned())),
            None => {
                let kind = if options.has("json") { "json" } else { "x-www-form-urlencoded" };
                set(header::CONTENT_TYPE, format!("application/{kind}").as_bytes())?;
                (Method::POST, Some(built.bytes.into()), None)
            }
        };
        let method = match options.value("X") {
            Some(name) => Method::from_bytes(name).map_err(Error::new).about(name)?,
            None if options.has("I") => Method::HEAD,
            None => method,
        };
        let cookies: Vec<_> = options.values("b").collect();
        if let Some(file) = cookies.iter().find(|cookie| !cookie.contains(&b'=')) {
            fail!("cookie files are not supported; use -b NAME=VALUE instead of '{}'", show(file));
        }
        let simple = [
            (header::COOKIE, (!cookies.is_empty()).then(|| cookies.join(b"; ".as_slice()))),
            (header::REFERER, options.value("e").map(Vec::from)),
            (header::RANGE, options.value("r").map(|range| [b"bytes=", range].concat())),
            (header::AUTHORIZATION, options.value("u").map(basic)),
            (header::AUTHORIZATION, options.value("oauth2-bearer").map(|token| [b"Bearer ", token].concat())),
        ];
        for (name, value) in simple {
            value.map(|value| set(name, &value)).transpose()?;
        }
        add_headers(cx, options, &mut headers)?;
        let upload_name =
            options.value("T").filter(|path| *path != b"-").map(|it| show(base_name(it)).into());
        Ok(Self { method, headers, body, query, upload_name, _memory: built.memory })
    }

    pub(super) fn request(&self, text: &[u8]) -> Result<Request> {
        let text = show(text);
        if !text.contains("://") {
            return Err(
                Error::new(format_args!("{text}: a URL must begin with http:// or https://")).with_status(1)
            );
        }
        let mut url =
            Url::parse(&text).map_err(|error| super::failure(3, format_args!("URL rejected: {error}")))?;
        if let Some(query) = &self.query {
            url.set_query(Some(&url.query().map_or_else(|| query.clone(), |own| format!("{own}&{query}"))));
        }
        if let Some(name) = self.upload_name.as_ref().filter(|_| url.path().ends_with('/')) {
            url.set_path(&format!("{}{}", url.path(), strands_http::percent_encode(name)));
        }
        let mut headers = self.headers.clone();
        if !url.username().is_empty() || url.password().is_some() {
            let user = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let user: Vec<u8> = percent_decode_str(&user).collect();
            headers.entry(header::AUTHORIZATION).or_insert(header_value(&basic(&user))?);
        }
        Ok(Request { method: self.method.clone(), url: bare(url), headers, body: self.body.clone() })
    }
}

impl Request {
    /// Becomes the request that a redirect asks for.
    pub(super) fn redirect(&mut self, status: u16, to: Url, keeps_method: bool) {
        if (status == 303 && self.method != Method::HEAD) || (status < 303 && self.method == Method::POST) {
            self.body = None;
            self.headers.remove(header::CONTENT_TYPE);
            if !keeps_method {
                self.method = Method::GET;
            }
        }
        if to.origin() != self.url.origin() {
            for name in [header::AUTHORIZATION, header::COOKIE, header::HOST] {
                self.headers.remove(name);
            }
        }
        self.url = bare(to);
    }
}

impl Body {
    fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.memory.grow(bytes.len()).map(|()| self.bytes.extend_from_slice(bytes))
    }

    /// Adds `--data` and its kin, and tells whether there was any.
    fn add_data(&mut self, cx: &Context, options: &Options) -> Result<bool> {
        let names = ["d", "data-raw", "data-binary", "data-urlencode", "json"];
        let mut any = false;
        for flag in options.flags.iter().filter(|flag| names.contains(&flag.name)) {
            if std::mem::replace(&mut any, true) && flag.name != "json" {
                self.add(b"&")?;
            }
            match (flag.name, flag.value.unwrap_or_default()) {
                ("data-urlencode", value) => self.add_encoded(cx, value)?,
                ("d", [b'@', path @ ..]) => {
                    read(cx, path)?
                        .split(|byte| b"\r\n\0".contains(byte))
                        .try_for_each(|line| self.add(line))?;
                }
                ("data-binary" | "json", [b'@', path @ ..]) => self.add(&read(cx, path)?)?,
                (_, value) => self.add(value)?,
            }
        }
        Ok(any)
    }

    fn add_encoded(&mut self, cx: &Context, value: &[u8]) -> Result<()> {
        let (name, content) = match (split(value, b'='), split(value, b'@')) {
            (Some((name, text)), _) => (name, Bytes::copy_from_slice(text)),
            (_, Some((name, path))) => (name, read(cx, path)?),
            _ => (&[][..], Bytes::copy_from_slice(value)),
        };
        if !name.is_empty() {
            self.add(&[name, b"="].concat())?;
        }
        byte_serialize(&content).try_for_each(|piece| self.add(piece.as_bytes()))
    }

    /// Adds the fields of a multipart form, and gives its content type.
    fn add_form(&mut self, cx: &Context, options: &Options) -> Result<String> {
        let random = || getrandom::u64().map_err(Error::new);
        let boundary = format!("------------{:016x}{:016x}", random()?, random()?);
        let quoted = |text: &[u8]| show(text).replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
        for flag in options.flags.iter().filter(|flag| matches!(flag.name, "F" | "form-string")) {
            let field = flag.value.unwrap_or_default();
            let Some((name, mut value)) = split(field, b'=') else {
                fail!("a form field must be NAME=VALUE, not '{}'", show(field));
            };
            let (mut kind, mut file_name) = (None, None);
            while let Some(at) = memchr::memrchr(b';', value).filter(|_| flag.name == "F") {
                match split(value[at + 1..].trim_ascii_start(), b'=') {
                    Some((b"type", given)) => kind = Some(given),
                    Some((b"filename", given)) => file_name = Some(given),
                    _ => break,
                }
                value = &value[..at];
            }
            let content = match (flag.name, value) {
                ("F", [b'@', path @ ..]) => {
                    file_name.get_or_insert(base_name(path));
                    kind.get_or_insert(media_type(path).as_bytes());
                    read(cx, path)?
                }
                ("F", [b'<', path @ ..]) => read(cx, path)?,
                _ => Bytes::copy_from_slice(value),
            };
            let head = format!(
                "--{boundary}\r\nContent-Disposition: form-data; name=\"{}\"{}{}\r\n\r\n",
                quoted(name),
                file_name.map(|name| format!("; filename=\"{}\"", quoted(name))).unwrap_or_default(),
                kind.map(|kind| format!("\r\nContent-Type: {}", quoted(kind))).unwrap_or_default(),
            );
            [head.as_bytes(), &content, b"\r\n"].into_iter().try_for_each(|part| self.add(part))?;
        }
        self.add(format!("--{boundary}--\r\n").as_bytes())?;
        Ok(format!("multipart/form-data; boundary={boundary}"))
    }
}

/// Applies `-H`: `Name: value` replaces a default, `Name:` removes it, and `Name;` sends it empty.
fn add_headers(cx: &Context, options: &Options, headers: &mut HeaderMap) -> Result<()> {
    let mut given = HeaderMap::new();
    let mut add = |line: &[u8]| {
        let empty = || Some((line.strip_suffix(b";")?, None));
        let Some((name, value)) = split(line, b':').map(|(name, value)| (name, Some(value))).or_else(empty)
        else {
            fail!("a header must be 'Name: value', not '{}'", show(line));
        };
        let name = HeaderName::from_bytes(name).map_err(Error::new).about(name)?;
        // A length that differs from the body's would let the body be read as a second, unchecked request.
        if name == header::CONTENT_LENGTH || name == header::TRANSFER_ENCODING {
            return Ok(());
        }
        headers.remove(&name);
        match value.map(<[u8]>::trim_ascii) {
            Some([]) => Ok(()),
            value => {
                given.try_append(name, header_value(value.unwrap_or_default())?).map(drop).map_err(Error::new)
            }
        }
    };
    for value in options.values("H") {
        match value {
            [b'@', path @ ..] => {
                let text = read(cx, path)?;
                let lines = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text).split(|&byte| byte == b'\n');
                lines.map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).try_for_each(&mut add)?;
            }
            line => add(line)?,
        }
    }
    given
        .iter()
        .try_for_each(|(name, value)| headers.try_append(name, value.clone()).map(drop).map_err(Error::new))
}

fn header_value(value: &[u8]) -> Result<HeaderValue> {
    HeaderValue::from_bytes(value).map_err(|_| Error::new("a header cannot contain a control character"))
}

fn basic(user: &[u8]) -> Vec<u8> {
    let colon: &[u8] = if user.contains(&b':') { b"" } else { b":" };
    format!("Basic {}", STANDARD.encode([user, colon].concat())).into()
}

/// Without the parts that are not sent. A URL that cannot have a user has none to remove.
fn bare(mut url: Url) -> Url {
    let _ = (url.set_username(""), url.set_password(None));
    url.set_fragment(None);
    url
}

fn media_type(path: &[u8]) -> &'static str {
    match path.rsplit(|&byte| byte == b'.').next().unwrap_or_default().to_ascii_lowercase().as_slice() {
        b"gif" => "image/gif",
        b"htm" | b"html" => "text/html",
        b"jpeg" | b"jpg" => "image/jpeg",
        b"pdf" => "application/pdf",
        b"png" => "image/png",
        b"svg" => "image/svg+xml",
        b"txt" => "text/plain",
        b"xml" => "application/xml",
        _ => "application/octet-stream",
    }
}

fn split(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(separator, text).map(|at| (&text[..at], &text[at + 1..]))
}

pub(super) fn read(cx: &Context, path: &[u8]) -> Result<Bytes> {
    let content = cx.open(path).and_then(|mut input| input.read_all());
    content.cannot("read", path).map_err(|error| error.with_status(26))
}
