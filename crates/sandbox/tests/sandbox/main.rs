#![allow(clippy::unwrap_used)]

use std::time::Duration;

use strands_core::sandbox::{Command, Exit, Sandbox};
use strands_sandbox::{HostSandbox, Mode, Policy};

#[tokio::test]
async fn a_command_reads_what_was_written() {
    let dir = tempfile::tempdir().unwrap();
    let sandbox = HostSandbox::new(Policy::new(Mode::Off, dir.path())).unwrap();
    sandbox.write_file("a/b".as_ref(), b"hi".to_vec()).await.unwrap();
    let (cancel, mut output) = (Default::default(), Vec::new());
    let script = "sleep 60 & cat a/b; exit 3";
    let command = Command { script, timeout: Duration::from_secs(30), cancel: &cancel, unconfined: false };
    let exit = sandbox.execute(command, &mut |_, chunk| output.extend_from_slice(chunk)).await.unwrap();
    assert_eq!((exit, output), (Exit::Code(3), b"hi".to_vec()));
}
