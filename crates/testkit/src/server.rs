//! An HTTP server on a loopback port that can split, stall and cut its replies.
//!
//! It runs on threads of its own, so it serves async tests and child processes alike.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use serde_json::Value;
use strands_core::lock;

/// How long a test waits for something that should happen at once, allowing for a loaded machine.
const PATIENCE: Duration = Duration::from_secs(60);

/// A running server. It stops accepting connections when dropped.
pub struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    handler: Box<dyn Fn(&Request) -> Response + Send + Sync>,
    requests: Mutex<Vec<Request>>,
    arrived: Condvar,
    stopped: AtomicBool,
}

/// A request that the server got.
#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// With its query.
    pub path: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// What the server sends.
#[derive(Debug, Clone)]
pub struct Response {
    status: u16,
    headers: Vec<(String, String)>,
    chunks: Vec<Vec<u8>>,
    ending: Ending,
}

#[derive(Debug, Clone, Copy)]
enum Ending {
    Complete,
    Cut,
    Stall,
}

impl Server {
    /// Answers each request with what `handler` returns.
    pub fn new(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port is free");
        let address = listener.local_addr().expect("a bound socket has an address");
        let shared = Arc::new(Shared {
            handler: Box::new(handler),
            requests: Mutex::default(),
            arrived: Condvar::new(),
            stopped: AtomicBool::new(false),
        });
        let accepting = shared.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if accepting.stopped.load(Ordering::SeqCst) {
                    break;
                }
                let shared = accepting.clone();
                std::thread::spawn(move || serve(client, &shared));
            }
        });
        Self { address, shared }
    }

    /// Sends `responses` in order, then 400 to anything more.
    pub fn scripted(responses: impl IntoIterator<Item = Response>) -> Self {
        let responses = Mutex::new(responses.into_iter().collect::<Vec<_>>().into_iter());
        let ended = || Response::new(400, "text/plain", "the script has ended");
        Self::new(move |_| lock(&responses).next().unwrap_or_else(ended))
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.shared.requests).clone()
    }

    /// Blocks until `count` requests have arrived.
    pub fn wait_for_requests(&self, count: usize) {
        let waiting = |requests: &mut Vec<Request>| requests.len() < count;
        let waited = self.shared.arrived.wait_timeout_while(lock(&self.shared.requests), PATIENCE, waiting);
        assert!(waited.is_ok_and(|(_, wait)| !wait.timed_out()), "request {count} never came");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        // Wakes the thread that is blocked in accept.
        drop(TcpStream::connect(self.address));
    }
}

impl Request {
    /// The value of a header, by its lower-case name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The body, which must be JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("the request body is JSON")
    }
}

impl Response {
    /// A complete response.
    pub fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let headers = vec![("content-type".to_owned(), content_type.to_owned())];
        Self { status, headers, chunks: vec![body.into()], ending: Ending::Complete }
    }

    /// A JSON response.
    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, "application/json", body.to_string())
    }

    /// A stream with one `data:` event for each item.
    pub fn sse(events: impl IntoIterator<Item = impl std::fmt::Display>) -> Self {
        let body: String = events.into_iter().map(|event| format!("data: {event}\n\n")).collect();
        Self::new(200, "text/event-stream", body)
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sends the body in pieces of `size` bytes.
    pub fn in_chunks_of(self, size: usize) -> Self {
        self.in_chunks(|| size)
    }

    /// Sends the body in pieces, asking `size` for the length of each.
    pub fn in_chunks(self, mut size: impl FnMut() -> usize) -> Self {
        let body = self.chunks.concat();
        let mut rest = body.as_slice();
        let next = || Some(rest.split_off(..size().min(rest.len()).max(1))?.to_vec());
        Self { chunks: std::iter::from_fn(next).collect(), ..self }
    }

    /// Drops the connection after the body, without ending the response.
    pub fn then_cut(self) -> Self {
        Self { ending: Ending::Cut, ..self }
    }

    /// Goes silent after the body, until the client leaves.
    pub fn then_stall(self) -> Self {
        Self { ending: Ending::Stall, ..self }
    }
}

fn serve(mut client: TcpStream, shared: &Shared) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut reader = BufReader::new(client.try_clone()?);
    while let Some(request) = read_request(&mut reader)? {
        lock(&shared.requests).push(request.clone());
        shared.arrived.notify_all();
        let response = (shared.handler)(&request);

        let headers: String =
            response.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("HTTP/1.1 {} \r\n{headers}transfer-encoding: chunked\r\n\r\n", response.status);
        client.write_all(head.as_bytes())?;
        for chunk in response.chunks.iter().filter(|chunk| !chunk.is_empty()) {
            client.write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat())?;
        }
        match response.ending {
            Ending::Complete => client.write_all(b"0\r\n\r\n")?,
            Ending::Cut => break,
            Ending::Stall => return io::copy(&mut reader, &mut io::sink()).map(drop),
        }
    }
    Ok(())
}

fn read_request(reader: &mut impl BufRead) -> io::Result<Option<Request>> {
    let mut lines = reader.by_ref().lines().take_while(|line| !matches!(line.as_deref(), Ok("")));
    let Some(first) = lines.next().transpose()? else { return Ok(None) };
    let mut words = first.split(' ').map(str::to_owned);
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let mut request = Request { method, path, headers: Vec::new(), body: Vec::new() };
    for line in lines {
        if let Some((name, value)) = line?.split_once(':') {
            request.headers.push((name.to_ascii_lowercase(), value.trim().to_owned()));
        }
    }
    let length = request.header("content-length").and_then(|length| length.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_end(&mut request.body)?;
    Ok(Some(request))
}
