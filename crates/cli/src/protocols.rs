//! Serves another program on standard input and output.

use std::process::ExitCode;

use strands_acp::Connection;
use strands_core::CancellationToken;
use strands_harness::Result;

use crate::console;
use crate::signals::Signals;

/// Runs `serve` until its input ends. A signal ends it in good order, and a second one at once.
pub(crate) async fn run(serve: impl AsyncFnOnce(Connection)) -> Result<ExitCode> {
    let (mut signals, stop) = (Signals::catch()?, CancellationToken::new());
    let (input, output) = (Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout()));
    let mut serving =
        std::pin::pin!(serve(Connection { input, output, stop: stop.clone(), warn: console::warn }));
    let status = tokio::select! {
        () = &mut serving => return Ok(ExitCode::SUCCESS),
        status = signals.next() => status,
    };
    stop.cancel();
    tokio::select! {
        () = serving => {}
        _ = signals.next() => {}
    }
    Ok(status.into())
}
