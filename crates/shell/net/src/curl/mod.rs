//! `curl`, for HTTP and HTTPS.

mod request;
mod send;
mod write_out;

use std::fmt::Display;
use std::time::{Duration, Instant};

use strands_http::reqwest::Version;
use strands_http::reqwest::header::{self, HeaderMap, HeaderValue};
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{Open, path};
use strands_shell_kit::{About, Context, Error, Options, Result, Writer, fail, task};
use url::{Position, Url};

use self::request::{Request, Template};
use self::send::{Connection, Response};
use self::write_out::Facts;
use crate::access::secrets_known_to;
use crate::redact::Redactor;

/// The last line asks for what is always so: no globs, no meter, no delay, and a body that is not encoded.
const OPTIONS: &str =
    "s,silent S,show-error v,verbose i,include,show-headers I,head D,dump-header= w,write-out=
    o,output= O,remote-name output-dir= create-dirs f,fail fail-with-body url=
    X,request= H,header= A,user-agent= e,referer= b,cookie= u,user= oauth2-bearer= r,range=
    d,data,data-ascii= data-raw= data-binary= data-urlencode= json= G,get F,form= form-string= T,upload-file=
    L,location max-redirs= proto= proto-redir= k,insecure m,max-time= connect-timeout=
    retry= retry-delay= retry-connrefused retry-all-errors
    g,globoff no-progress-meter N,no-buffer compressed";
const MAX_REDIRECTS: usize = 10;
const SCHEMES: [&str; 2] = ["http", "https"];

struct Settings<'a> {
    options: &'a Options<'a>,
    connection: Connection,
    max_time: Option<Duration>,
    max_redirects: usize,
    retries: u32,
    retry_delay: Option<Duration>,
    schemes: Vec<&'static str>,
    redirect_schemes: Vec<&'static str>,
}

/// One attempt at one URL, with its redirects.
struct Transfer<'a> {
    settings: &'a Settings<'a>,
    facts: Facts,
    redactor: Redactor,
    start: Instant,
    /// The head of every response so far.
    heads: Vec<u8>,
}

pub(crate) fn curl(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let mut urls = options.operands.clone();
    for flag in options.flags.iter().rev().filter(|flag| flag.name == "url") {
        urls.insert(flag.position, flag.value.unwrap_or_default());
    }
    if urls.is_empty() {
        fail!("no URL specified");
    }
    let (settings, template) = (Settings::new(&options)?, Template::new(cx, &options)?);
    let report = match options.value("w") {
        Some([b'@', path @ ..]) => request::read(cx, path)?.to_vec(),
        format => format.unwrap_or_default().to_vec(),
    };
    let mut dump = options.value("D").map(|path| create(cx, path, &options)).transpose()?;
    let mut outputs = options.flags.iter().filter(|flag| matches!(flag.name, "o" | "O"));
    let mut status = 0;
    for url in urls {
        let mut transfer = Transfer::new(&settings);
        let output = outputs.next();
        let outcome = template.request(url).and_then(|request| {
            let file = output.map(|flag| file_name(flag.value, &request.url, &options)).transpose()?;
            transfer.run(cx, &request, file.as_deref(), dump.as_mut())
        });
        status = transfer.conclude(cx, outcome)?;
        transfer.facts.write(cx, &report)?;
        cx.out.flush()?;
    }
    Ok(status)
}

impl<'a> Settings<'a> {
    fn new(options: &'a Options<'a>) -> Result<Self> {
        let seconds = |name| match options.number::<f64>(name, "number of seconds")? {
            None | Some(0.0) => Ok(None),
            Some(seconds) => Duration::try_from_secs_f64(seconds).map(Some).map_err(Error::new),
        };
        let max_redirects = options.number::<isize>("max-redirs", "number of redirects")?;
        Ok(Self {
            options,
            connection: Connection { insecure: options.has("k"), timeout: seconds("connect-timeout")? },
            max_time: seconds("m")?,
            max_redirects: max_redirects.map_or(MAX_REDIRECTS, isize::cast_unsigned),
            retries: options.number("retry", "number of retries")?.unwrap_or(0),
            retry_delay: seconds("retry-delay")?,
            schemes: schemes(options.value("proto")),
            redirect_schemes: schemes(options.value("proto-redir")),
        })
    }

    fn is_worth_retrying(&self, outcome: &Result<Response>) -> bool {
        match outcome {
            Ok(response) => {
                let status = response.status.as_u16();
                matches!(status, 408 | 429 | 500 | 502..=504)
                    || (status >= 400 && self.options.has("f") && self.options.has("retry-all-errors"))
            }
            Err(Error::Failed { status: Some(6 | 28), .. }) => true,
            Err(Error::Failed { status: Some(7), .. }) if self.options.has("retry-connrefused") => true,
            Err(Error::Failed { status: Some(3..), .. }) => self.options.has("retry-all-errors"),
            Err(_) => false,
        }
    }
}

impl<'a> Transfer<'a> {
    fn new(settings: &'a Settings<'a>) -> Self {
        let (facts, redactor) = Default::default();
        Self { settings, facts, redactor, start: Instant::now(), heads: Vec::new() }
    }

    fn run(
        &mut self,
        cx: &Context,
        request: &Request,
        file: Option<&[u8]>,
        dump: Option<&mut Writer>,
    ) -> Result<()> {
        let (settings, options) = (self.settings, self.settings.options);
        let mut outcome = self.follow(cx, request.clone());
        for attempt in 0..settings.retries {
            if !settings.is_worth_retrying(&outcome) {
                break;
            }
            task::sleep(settings.retry_delay.unwrap_or(Duration::from_secs(1 << attempt.min(9))))?;
            *self = Self::new(settings);
            outcome = self.follow(cx, request.clone());
        }
        if let Some(dump) = dump {
            dump.write(&self.heads).and_then(|()| dump.flush())?;
        }
        let mut response = outcome?;
        let status = response.status.as_u16();
        let refusal = || Err(failure(22, format_args!("The requested URL returned error: {status}")));
        if status >= 400 && options.has("f") {
            return refusal();
        }
        // Only now, so that a failed request leaves an existing file as it was.
        let mut out = create(cx, file.unwrap_or(b"-"), options)?;
        self.facts.file = show(file.unwrap_or_default()).into_owned();
        if options.has("i") || options.has("I") {
            out.write(&self.heads)?;
        }
        loop {
            out.flush_unless(response.body.is_ready())?;
            let Some(chunk) = response.body.next()?.transpose()? else { break };
            self.facts.downloaded += chunk.len();
            out.write_shared(self.redactor.push(chunk))?;
        }
        out.write_shared(self.redactor.finish())?;
        out.flush()?;
        if status >= 400 && options.has("fail-with-body") { refusal() } else { Ok(()) }
    }

    /// Sends the request and, with `--location`, those that it leads to. Each is checked like the first.
    fn follow(&mut self, cx: &Context, mut request: Request) -> Result<Response> {
        let (settings, grants) = (self.settings, cx.process.grants());
        let deadline = settings.max_time.and_then(|time| self.start.checked_add(time));
        let mut memory = cx.budget.lease();
        loop {
            let (scheme, is_first) = (request.url.scheme(), self.facts.redirects == 0);
            if !settings.schemes.contains(&scheme)
                || !(is_first || settings.redirect_schemes.contains(&scheme))
            {
                return Err(Error::new(format_args!("Protocol \"{scheme}\" is not allowed")).with_status(1));
            }
            secrets_known_to(&request.url, grants).for_each(|secret| self.redactor.add(secret.trim()));
            self.note_request(cx, &request)?;
            let response = send::send(grants, &request, settings.connection, deadline, is_first)?;
            self.note_response(cx, &response)?;
            memory.set(self.heads.len())?;

            let location =
                response.headers.get(header::LOCATION).filter(|_| response.status.is_redirection());
            let Some(location) = location.map(|value| show(value.as_bytes())) else { return Ok(response) };
            // A secret in the location may go back to the server that wrote it, and to no other.
            let target = request.url.join(&location).ok().filter(|url| url.origin() == request.url.origin());
            let target = target.map_or_else(|| request.url.join(&self.redactor.text(&location)), Ok);
            if !settings.options.has("L") {
                let shown = request.url.join(&self.redactor.text(&location));
                self.facts.redirect_url = shown.map(String::from).unwrap_or_default();
                return Ok(response);
            }
            if self.facts.redirects == settings.max_redirects {
                return Err(failure(
                    47,
                    format_args!("Maximum ({}) redirects followed", settings.max_redirects),
                ));
            }
            let target = target.map_err(|error| failure(3, format_args!("Redirect rejected: {error}")))?;
            request.redirect(response.status.as_u16(), target, settings.options.has("X"));
            self.facts.redirects += 1;
        }
    }

    fn note_request(&mut self, cx: &Context, request: &Request) -> Result<()> {
        self.facts.url = self.redactor.text(request.url.as_str());
        self.facts.method = request.method.to_string();
        self.facts.uploaded = request.body.as_ref().map_or(0, |body| body.len());
        let (target, host) = (&request.url[Position::BeforePath..], request.url.authority());
        let first = format!("{} {target} HTTP/1.1\r\nhost: {host}", request.method);
        self.trace(cx, b"> ", &self.head(first, &request.headers))
    }

    fn note_response(&mut self, cx: &Context, response: &Response) -> Result<()> {
        let version = match response.version {
            Version::HTTP_10 => "1.0",
            Version::HTTP_2 => "2",
            _ => "1.1",
        };
        let reason = response.status.canonical_reason().unwrap_or_default();
        let head =
            self.head(format!("HTTP/{version} {} {reason}", response.status.as_u16()), &response.headers);
        self.facts.status = response.status.as_u16();
        self.facts.version = version.into();
        self.facts.until_response = self.start.elapsed();
        self.facts.headers = response.headers.clone();
        for value in self.facts.headers.values_mut() {
            *value =
                HeaderValue::from_bytes(&self.redactor.bytes(value.as_bytes().into())).map_err(Error::new)?;
        }
        self.heads.extend_from_slice(&head);
        self.trace(cx, b"< ", &head)
    }

    fn head(&self, first_line: String, headers: &HeaderMap) -> Vec<u8> {
        let mut head = first_line.into_bytes();
        for (name, value) in headers {
            head.extend([b"\r\n", name.as_str().as_bytes(), b": ", value.as_bytes()].concat());
        }
        head.extend(b"\r\n\r\n");
        self.redactor.bytes(head)
    }

    fn trace(&self, cx: &Context, mark: &[u8], head: &[u8]) -> Result<()> {
        let mut stderr = cx.stderr();
        for line in head.split_inclusive(|&byte| byte == b'\n').filter(|_| self.settings.options.has("v")) {
            stderr.write(&[mark, line].concat())?;
        }
        stderr.flush()
    }

    /// Prints a failure, and gives the exit status.
    fn conclude(&mut self, cx: &mut Context, outcome: Result<()>) -> Result<i32> {
        self.facts.total = self.start.elapsed();
        let status = match &outcome {
            Ok(()) => return Ok(0),
            Err(error) if error.is_fatal() => return Err(error.clone()),
            Err(Error::Failed { status: Some(status), .. }) => *status,
            // Only writing fails without a status of its own.
            Err(_) => 23,
        };
        let message = self.redactor.text(&outcome.err().map(|error| error.to_string()).unwrap_or_default());
        // A refusal is shown even with `--silent`: otherwise it looks like an empty reply.
        if status == 1 || !self.settings.options.has("s") || self.settings.options.has("S") {
            cx.warn(&message)?;
        }
        self.facts.error = message.trim_start_matches(&format!("({status}) ")).into();
        self.facts.exit_code = status;
        Ok(status)
    }
}

/// A failure with one of curl's exit statuses.
fn failure(status: i32, message: impl Display) -> Error {
    Error::new(format_args!("({status}) {message}")).with_status(status)
}

/// The schemes that a list such as `=https` or `-all,+http` leaves.
fn schemes(list: Option<&[u8]>) -> Vec<&'static str> {
    let list = show(list.unwrap_or_default()).to_ascii_lowercase();
    let is_allowed = |scheme: &&str| {
        list.split(',').fold(true, |allowed, item| {
            let named = ["all", scheme].contains(&item.trim_start_matches(['+', '-', '=']));
            match item.as_bytes().first() {
                Some(b'=') => named,
                Some(b'-') => allowed && !named,
                _ => allowed || named,
            }
        })
    };
    SCHEMES.into_iter().filter(is_allowed).collect()
}

fn file_name(given: Option<&[u8]>, url: &Url, options: &Options) -> Result<Vec<u8>> {
    match given.unwrap_or_else(|| url.path().rsplit('/').next().unwrap_or_default().as_bytes()) {
        b"" => Err(failure(23, "No file name to write to")),
        b"-" if given.is_some() => Ok(b"-".into()),
        name => Ok(path::join(options.value("output-dir").unwrap_or_default(), name)),
    }
}

fn create(cx: &Context, file: &[u8], options: &Options) -> Result<Writer> {
    if file == b"-" {
        return Ok(Writer::new(cx.out.stream().clone(), cx.budget));
    }
    if options.has("create-dirs") {
        cx.fs.create_dir_all(path::parent(file)).cannot("create directory", path::parent(file))?;
    }
    cx.create(file, Open::Write).cannot("write", file)
}
