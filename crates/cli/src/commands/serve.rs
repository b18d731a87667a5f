//! `strands serve`.

use std::net::SocketAddr;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use strands_core::CancellationToken;
use strands_harness::{Error, Result, SandboxMode, Setup};
use strands_serve::{Auth, Files, Options, Server, expire_sessions};
use tokio::net::{TcpListener, TcpSocket};
use url::Url;

use crate::args::count;
use crate::console;
use crate::signals::Signals;

/// A variable and not a flag, which other users could read. Its name also keeps it from commands.
const TOKEN: &str = "STRANDS_SERVE_TOKEN";
const BACKLOG: u32 = 4096;
const OPEN_FILES: u64 = 65_536;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to listen. Anywhere but loopback needs STRANDS_SERVE_TOKEN or --behind-gateway
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port, or 0 for any that is free
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,
    /// State that a gateway authenticates every request that can reach the port
    #[arg(long)]
    behind_gateway: bool,
    /// The address that the agent card gives
    #[arg(long, value_name = "URL")]
    public_url: Option<Url>,
    /// Let web pages from this origin call; repeatable
    #[arg(long, value_name = "URL")]
    allow_origin: Vec<Url>,
    /// Have all sessions work in the workspace, where they see each other's files
    #[arg(long)]
    shared_files: bool,
    /// Let sessions also read this directory or file; repeatable
    #[arg(long, value_name = "PATH", conflicts_with = "shared_files")]
    allow_read: Vec<PathBuf>,
    /// Refuse a larger request
    #[arg(long, value_name = "BYTES", value_parser = size, default_value_t = Options::default().max_body_bytes)]
    max_body: usize,
    /// Refuse a turn while this many run
    #[arg(long, value_name = "N", value_parser = size, default_value_t = Options::default().max_concurrent)]
    max_concurrent: usize,
    /// Keep at most this many sessions open between turns
    #[arg(long, value_name = "N", default_value_t = Options::default().max_idle_sessions)]
    max_idle_sessions: usize,
    /// Close a session after this long without a turn; use 0 where replicas share a directory
    #[arg(long, value_name = "SECONDS", default_value_t = Options::default().idle_timeout.as_secs())]
    idle_timeout: u64,
    /// Delete a session, with its files and memory, after this long without a turn
    #[arg(long, value_name = "DAYS", value_parser = count)]
    expire_after: Option<NonZeroU64>,
    /// On SIGTERM, give running turns this long to end
    #[arg(long, value_name = "SECONDS", default_value_t = Options::default().drain_timeout.as_secs())]
    drain_timeout: u64,
}

/// Serves until a signal, and then drains. A second signal ends it at once.
pub(crate) async fn run(args: Args, setup: Setup) -> Result<()> {
    // Each turn holds a client's socket, a provider's, and its session's files.
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|current| current.max(maximum.unwrap_or(u64::MAX).min(OPEN_FILES)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });

    let (mut signals, stop) = (Signals::catch()?, CancellationToken::new());
    // Unlike a chat, a server has work for every core.
    let workers =
        tokio::runtime::Runtime::new().map_err(|error| Error::new(format!("cannot start: {error}")))?;
    let serving = workers.spawn(serve(args, setup, stop.clone()));
    let signalled = async {
        signals.next().await;
        stop.cancel();
        signals.next().await;
    };
    let outcome = tokio::select! {
        served = serving => served.unwrap_or_else(|error| Err(Error::new(error))),
        () = signalled => Err(Error::new("stopped before every turn had ended")),
    };
    workers.shutdown_background();
    outcome
}

async fn serve(args: Args, mut setup: Setup, stop: CancellationToken) -> Result<()> {
    let auth = match setup.host.env.get(TOKEN) {
        Some(token) => Auth::Bearer(token.trim().to_owned()),
        None if args.behind_gateway => Auth::Gateway,
        // As after `STRANDS_SERVE_TOKEN=$MISSPELT`, which must not leave the server open.
        None if setup.host.env.iter().any(|(name, _)| name == TOKEN) => {
            return Err(Error::new(format!("{TOKEN} is empty")).hint("give it a token, or unset it"));
        }
        None => Auth::Loopback,
    };
    for path in &args.allow_read {
        let path = setup.host.absolute(&setup.host.workspace, path);
        let real = path.canonicalize().map_err(|error| {
            Error::file("use", &path, error).hint("give --allow-read a directory or file that exists")
        })?;
        // The shell sandbox has no links to the host, and the others need those on the way.
        setup.options.allow_read.push(if setup.options.sandbox == SandboxMode::Shell { real } else { path });
    }
    let cannot_listen = |cause: std::io::Error| {
        Error::new(format!("cannot listen on {}:{}: {cause}", args.host, args.port))
            .hint("choose another --host or --port")
    };
    let found = tokio::net::lookup_host((args.host.trim().trim_matches(['[', ']']), args.port)).await;
    let address = found.and_then(|all| all.min().ok_or(std::io::ErrorKind::AddrNotAvailable.into()));
    let address = address.map_err(cannot_listen)?;
    if !auth.permits(address.ip()) {
        return Err(Error::new(format!("anyone who reaches {address} could use the agent"))
            .hint(format!("set {TOKEN}, or add --behind-gateway if a gateway authenticates every request")));
    }
    let listener = listen(address).map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    let options = Options {
        auth,
        allowed_origins: args.allow_origin,
        public_url: args.public_url,
        max_body_bytes: args.max_body,
        max_concurrent: args.max_concurrent,
        max_idle_sessions: args.max_idle_sessions,
        idle_timeout: Duration::from_secs(args.idle_timeout),
        drain_timeout: Duration::from_secs(args.drain_timeout),
        warn: console::warn,
        ..Options::default()
    };
    // They have been shown.
    setup.options.warnings.clear();
    let files = if args.shared_files { Files::Shared } else { Files::Separate };
    if let Some(days) = args.expire_after {
        expire_hourly(setup.clone(), Duration::from_secs(days.get().saturating_mul(24 * 3600)))?;
    }
    let server = Server::harness(setup, files, options).await?;
    console::note(&format!("listening on http://{address}"));
    server.serve(listener, stop).await.map_err(Error::new)
}

fn expire_hourly(setup: Setup, age: Duration) -> Result<()> {
    // No session is this old, so this only checks the setup.
    expire_sessions(&setup, Duration::MAX)?;
    std::thread::spawn(move || {
        loop {
            if let Err(error) = expire_sessions(&setup, age) {
                console::warn(&error.message);
            }
            std::thread::sleep(Duration::from_secs(3600));
        }
    });
    Ok(())
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn size(text: &str) -> Result<usize, &'static str> {
    count(text).map(NonZeroU64::get).map(|size| size.try_into().unwrap_or(usize::MAX))
}
