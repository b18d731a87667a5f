//! Runs the program on a pseudo-terminal, and reads what it writes as a stream of text or as a screen.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};
use strands_core::lock;

use crate::support::wait_until;

pub(crate) struct Terminal {
    child: Child,
    keyboard: File,
    output: Arc<Mutex<Vec<u8>>>,
    emulator: Arc<Mutex<vt100::Parser>>,
    /// How much of the output `expect` has passed.
    consumed: usize,
}

impl Terminal {
    /// Starts `command` with the terminal as its input and error output. Its output goes to `stdout`, or
    /// else to the terminal too.
    pub(crate) fn start(command: Command, stdout: Option<File>) -> Self {
        Self::sized(command, stdout, (120, 40))
    }

    pub(crate) fn sized(mut command: Command, stdout: Option<File>, (columns, rows): (u16, u16)) -> Self {
        let open = || -> std::io::Result<(File, File)> {
            let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
            pty::unlockpt(&master)?;
            termios::tcsetwinsize(
                &master,
                Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
            )?;
            let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
            let slave = rustix::fs::open(pty::ptsname(&master, [])?, flags, rustix::fs::Mode::empty())?;
            Ok((master.into(), slave.into()))
        };
        let (keyboard, slave) = open().expect("a pseudo-terminal");
        let copy = |file: &File| file.try_clone().expect("a free descriptor");
        command.env("TERM", "xterm-256color").stdin(copy(&slave)).stderr(copy(&slave));
        command.stdout(Stdio::from(stdout.unwrap_or(slave)));
        // SAFETY: both are plain system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
            })
        };
        let child = command.spawn().expect("the program starts");

        let (output, mut screen) = (Arc::<Mutex<Vec<u8>>>::default(), copy(&keyboard));
        let emulator = Arc::new(Mutex::new(vt100::Parser::new(rows, columns, 1_000)));
        let (sink, display) = (output.clone(), emulator.clone());
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(count @ 1..) = screen.read(&mut chunk) {
                lock(&display).process(&chunk[..count]);
                lock(&sink).extend(&chunk[..count]);
            }
        });
        Self { child, keyboard, output, emulator, consumed: 0 }
    }

    /// What a person would see now.
    pub(crate) fn screen(&self) -> vt100::Screen {
        lock(&self.emulator).screen().clone()
    }

    pub(crate) fn resize(&self, columns: u16, rows: u16) {
        lock(&self.emulator).screen_mut().set_size(rows, columns);
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&self.keyboard, size).expect("a terminal");
    }

    /// Waits for `text` after whatever was last expected.
    #[track_caller]
    pub(crate) fn expect(&mut self, text: &str) -> &mut Self {
        let mut found = None;
        wait_until(&format!("the terminal shows {text:?}"), || {
            found = lock(&self.output)[self.consumed..]
                .windows(text.len())
                .position(|window| window == text.as_bytes());
            found.is_some()
        });
        self.consumed += found.unwrap_or(0) + text.len();
        self
    }

    pub(crate) fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).expect("an open terminal");
        self
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("a running program");
    }

    /// Everything written so far.
    pub(crate) fn output(&self) -> String {
        String::from_utf8_lossy(&lock(&self.output)).into_owned()
    }

    /// Waits for the exit status, and checks that the terminal was left as it was found.
    #[track_caller]
    pub(crate) fn status(&mut self) -> Option<i32> {
        let mut status = None;
        wait_until("the program exits", || {
            status = self.child.try_wait().expect("a child");
            status.is_some()
        });
        let modes = termios::tcgetattr(&self.keyboard).expect("a terminal").local_modes;
        assert!(modes.contains(LocalModes::ICANON | LocalModes::ECHO), "the terminal is still raw");
        status?.code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let screen = self.screen();
            let shown = if screen.bracketed_paste() {
                screen.contents()
            } else {
                self.output().escape_debug().to_string()
            };
            let _ = writeln!(std::io::stderr(), "the terminal showed:\n{shown}");
        }
        let _ = (self.child.kill(), self.child.wait());
    }
}
