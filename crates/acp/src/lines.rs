//! One JSON message a line, in both directions.

use serde_json::Value;
use strands_core::CancellationToken;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::Connection;

const MAX_LINE_BYTES: u64 = 32 << 20;
const BOM: &[u8] = b"\xef\xbb\xbf";

/// A line that holds no message.
#[derive(Debug)]
pub(crate) enum BadLine {
    TooLong,
    NotJson(serde_json::Error),
}

/// Both directions of a connection.
pub(crate) struct Lines {
    incoming: mpsc::Receiver<Result<Value, BadLine>>,
    pub(crate) output: Output,
    /// Cancelled once there will be no more input, or no way to answer it.
    pub(crate) ended: CancellationToken,
    writer: JoinHandle<()>,
}

/// Sends messages in order. `None` ends the output.
#[derive(Clone)]
pub(crate) struct Output(mpsc::UnboundedSender<Option<String>>);

impl Lines {
    pub(crate) fn open(Connection { input, output, stop, .. }: Connection) -> Self {
        let (sender, incoming) = mpsc::channel(1);
        let (outgoing, queue) = mpsc::unbounded_channel();
        tokio::spawn(read(input, sender));
        let writer = tokio::spawn(write(output, queue, stop.clone()));
        Self { incoming, output: Output(outgoing), ended: stop, writer }
    }

    /// The next message, or `None` at the end. Nothing is lost if the future is dropped.
    pub(crate) async fn next(&mut self) -> Option<Result<Value, BadLine>> {
        let line = self.ended.run_until_cancelled(self.incoming.recv()).await.flatten();
        if line.is_none() {
            self.ended.cancel();
        }
        line
    }

    /// Returns once all that was sent has been written.
    pub(crate) async fn close(self) {
        let _ = self.output.0.send(None);
        let _ = self.writer.await;
    }
}

impl Output {
    pub(crate) fn send(&self, message: &Value) {
        let _ = self.0.send(Some(message.to_string()));
    }
}

impl std::fmt::Display for BadLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::TooLong => write!(f, "the message is larger than {} MiB", MAX_LINE_BYTES >> 20),
            Self::NotJson(error) => write!(f, "the line is not JSON: {error}"),
        }
    }
}

async fn read(input: impl AsyncRead + Unpin, lines: mpsc::Sender<Result<Value, BadLine>>) -> Option<()> {
    let mut input = BufReader::with_capacity(64 << 10, input);
    let mut skipping = false;
    loop {
        let mut line = Vec::new();
        let length = (&mut input).take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line).await.ok()?;
        let is_cut = length as u64 > MAX_LINE_BYTES && !line.ends_with(b"\n");
        let text = line.strip_prefix(BOM).unwrap_or(&line).trim_ascii();
        match std::mem::replace(&mut skipping, is_cut) {
            _ if length == 0 => return None,
            true => {}
            false if is_cut => lines.send(Err(BadLine::TooLong)).await.ok()?,
            false if text.is_empty() => {}
            false => lines.send(serde_json::from_slice(text).map_err(BadLine::NotJson)).await.ok()?,
        }
    }
}

/// Whatever has gathered goes out in one write.
async fn write(
    mut output: impl AsyncWrite + Unpin,
    mut queue: mpsc::UnboundedReceiver<Option<String>>,
    ended: CancellationToken,
) {
    const BATCH: usize = 256;
    let _ended = ended.drop_guard();
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, BATCH).await > 0 {
        let text: String = batch.iter().flatten().flat_map(|line| [line.as_str(), "\n"]).collect();
        if output.write_all(text.as_bytes()).await.is_err()
            || output.flush().await.is_err()
            || batch.contains(&None)
        {
            return;
        }
        batch.clear();
    }
}
