//! Accepts connections. `axum::serve` would put no bound on their number, nor on a silent peer's time.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use strands_core::CancellationToken;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::Options;

/// For a request's headers, and so for an idle connection. Load balancers commonly keep theirs for 60 s.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
/// Connections besides those of running turns, so that a full server can still say so.
const SPARE_CONNECTIONS: usize = 4096;
/// How long clients get to read what is left, once the last turn has ended.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a refused client may go on sending.
const LINGER_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(250);

pub(crate) async fn serve(
    listener: TcpListener,
    router: Router,
    options: &Options,
    stop: CancellationToken,
    drain: impl Future<Output = ()>,
) {
    let (mut connections, closing) = (JoinSet::new(), CancellationToken::new());
    let limit = options.max_concurrent.saturating_add(SPARE_CONNECTIONS);
    // It listens while it drains, so that a balancer hears 503 and a client can still cancel.
    let mut drained = pin!(async {
        stop.cancelled().await;
        drain.await;
    });
    loop {
        tokio::select! {
            biased;
            () = &mut drained => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < limit => match accepted {
                Ok((stream, _)) => drop(connections.spawn(converse(stream, router.clone(), closing.clone()))),
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    (options.warn)(&format!("cannot accept a connection: {error}"));
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            },
        }
    }
    drop(listener);
    closing.cancel();
    let _ = tokio::time::timeout(FLUSH_TIMEOUT, connections.join_all()).await;
}

async fn converse(mut stream: TcpStream, router: Router, closing: CancellationToken) {
    let _ = stream.set_nodelay(true);
    // Drops a peer that has taken no byte for a minute, whether it is gone or merely does not read.
    #[cfg(target_os = "linux")]
    let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, 60_000);
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let ended = {
        let mut connection =
            pin!(builder.serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router)));
        let ended = closing.run_until_cancelled(connection.as_mut()).await;
        if ended.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
        ended
    };
    // Closing on an unread body resets the connection, and a client that is still sending never sees its 413.
    if matches!(ended, Some(Ok(()))) {
        let mut sink = tokio::io::sink();
        let discard = tokio::time::timeout(LINGER_TIMEOUT, tokio::io::copy(&mut stream, &mut sink));
        let _ = closing.run_until_cancelled(discard).await;
    }
}
