//! Lets commands connect to their own servers and to nothing else on the host.
//!
//! No namespace hides a Unix socket that has a path, and one such as Docker's is a way out. So every
//! `connect` comes here. The supervisor copies the address, judges the copy and makes the call itself, which
//! leaves the caller no moment at which to swap it.

use std::collections::HashSet;
use std::ffi::c_int;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags};

use super::supervisor::{Answer, Call};
use super::{check, errno, opened};
use crate::files;
use crate::rules::{Access, Rules};

/// The most calls to `listen` in a session.
const MAX_SERVERS: usize = 1 << 20;

/// How IP traffic is confined.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Network {
    /// By a network namespace.
    Private,
    /// On the host's loopback, to TCP ports on which only commands listen.
    OwnServers,
    Open,
}

pub(super) struct Sockets {
    pub(super) network: Network,
    rules: Arc<Rules>,
    /// The inodes of the sockets on which commands have listened.
    servers: Arc<Mutex<HashSet<u64>>>,
}

/// An address that was judged.
struct Destination {
    family: c_int,
    address: Vec<u8>,
    /// The socket file to which `address` refers.
    _file: Option<OwnedFd>,
}

impl Sockets {
    pub(super) fn new(network: Network, rules: Arc<Rules>) -> Self {
        Self { network, rules, servers: Arc::default() }
    }

    /// For commands with other rules, which have their servers in common with these.
    pub(super) fn shared_with(&self, rules: Arc<Rules>) -> Self {
        Self { network: self.network, rules, servers: self.servers.clone() }
    }

    /// Makes a TCP socket that is tied to loopback, so that a server on it is out of the network's reach.
    pub(super) fn create(&self, call: &Call) -> Result<Answer, Errno> {
        let socket = new_socket(call.int(0), call.int(1), true)?;
        call.give(socket.as_fd(), None, call.int(1)).map(Answer::Done)
    }

    pub(super) fn listen(&self, call: &Call) -> Result<Answer, Errno> {
        let name = fs::read_link(call.proc(format!("fd/{}", call.int(0)))).map_err(|_| Errno::BADF)?;
        let inode =
            name.to_str().and_then(|name| name.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok());
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        if servers.len() == MAX_SERVERS {
            return Err(Errno::NOBUFS);
        }
        servers.insert(inode.ok_or(Errno::NOTSOCK)?);
        Ok(Answer::Proceed)
    }

    pub(super) fn connect(&self, call: Call) {
        let destination = match self.judge(&call) {
            Ok(destination) => destination,
            Err(error) => return call.answer(Err(error)),
        };
        // Connecting can block for minutes.
        let (waiting, network) = (call.clone(), self.network);
        let work =
            move || waiting.answer(connect_for(&waiting, &destination, network).map(|()| Answer::Done(0)));
        if thread::Builder::new().spawn(work).is_err() {
            call.answer(Err(Errno::AGAIN));
        }
    }

    fn judge(&self, call: &Call) -> Result<Destination, Errno> {
        let length = usize::try_from(call.int(2)).ok().filter(|&n| n <= size_of::<libc::sockaddr_storage>());
        let address = call.read(1, length.ok_or(Errno::INVAL)?)?;
        let (family, rest) = address.split_first_chunk().ok_or(Errno::INVAL)?;
        let family = c_int::from(u16::from_ne_bytes(*family));
        match (family, rest) {
            (libc::AF_UNIX, [0, name @ ..]) if self.network != Network::Private => {
                self.judge_abstract(call, name)?
            }
            (libc::AF_UNIX, [1..=255, ..]) => {
                let file =
                    self.open_socket_file(call, rest.split(|&byte| byte == 0).next().unwrap_or(rest))?;
                let address =
                    [&address[..2], format!("/proc/self/fd/{}\0", file.as_raw_fd()).as_bytes()].concat();
                return Ok(Destination { family, address, _file: Some(file) });
            }
            (libc::AF_INET | libc::AF_INET6, _) if self.network == Network::OwnServers => {
                self.judge_tcp(family, rest)?
            }
            _ => {}
        }
        Ok(Destination { family, address, _file: None })
    }

    fn judge_tcp(&self, family: c_int, address: &[u8]) -> Result<(), Errno> {
        let (port, rest) = address.split_first_chunk().ok_or(Errno::INVAL)?;
        let ip = match family {
            libc::AF_INET => rest.first_chunk::<4>().map(|ip| IpAddr::from(*ip)),
            _ => rest.get(4..).and_then(<[u8]>::first_chunk::<16>).map(|ip| IpAddr::from(*ip)),
        };
        let ip = ip.ok_or(Errno::INVAL)?.to_canonical();
        if !ip.is_loopback() && !ip.is_unspecified() {
            return Err(Errno::NETUNREACH);
        }
        let port = format!(":{:04X}", u16::from_be_bytes(*port));
        // The kernel lists the listening sockets, in state 0A, before the others.
        let listening = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(|path| {
            table(path.as_ref(), 10).take_while(|row| row[3] == "0A").filter(|row| row[1].ends_with(&port))
        });
        self.require_own(listening.map(|row| row[9].parse().ok()))
    }

    fn judge_abstract(&self, call: &Call, name: &[u8]) -> Result<(), Errno> {
        let shown = format!("@{}", String::from_utf8_lossy(name).replace('\0', "@"));
        // The table shows any other name ambiguously.
        if !shown.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Errno::ACCESS);
        }
        self.require_own(unix_servers(call).filter(|(_, name)| *name == shown).map(|(inode, _)| inode))
    }

    fn open_socket_file(&self, call: &Call, path: &[u8]) -> Result<OwnedFd, Errno> {
        let path = call.resolve(libc::AT_FDCWD, path, true)?;
        let (dir, name) = files::open_parent(&path, false).map_err(errno)?;
        let file =
            rustix::fs::openat(dir, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
        if self.rules.access(&path) != Access::Write {
            return Err(Errno::ACCESS);
        }
        // The table has each path as it was given, perhaps relative, so only the last name is compared.
        let named = |bound: &str| Path::new(bound).file_name() == Some(name);
        let mut servers = unix_servers(call).filter(|(_, bound)| named(bound));
        if path.starts_with(&self.rules.temp) || servers.any(|(inode, _)| self.require_own([inode]).is_ok()) {
            return Ok(file);
        }
        Err(Errno::CONNREFUSED)
    }

    /// Requires that there are servers, and that commands started all of them.
    fn require_own(&self, inodes: impl IntoIterator<Item = Option<u64>>) -> Result<(), Errno> {
        let servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        let own = inodes.into_iter().map(|inode| inode.is_some_and(|inode| servers.contains(&inode)));
        if own.reduce(|all, own| all && own) == Some(true) { Ok(()) } else { Err(Errno::CONNREFUSED) }
    }
}

/// Whether this process may copy a descriptor out of another. Docker's default filter forbids it.
pub(super) fn can_borrow() -> bool {
    let own = rustix::process::pidfd_open(rustix::process::getpid(), PidfdFlags::empty());
    own.and_then(|own| rustix::process::pidfd_getfd(&own, own.as_raw_fd(), PidfdGetfdFlags::empty())).is_ok()
}

fn connect_for(call: &Call, destination: &Destination, network: Network) -> Result<(), Errno> {
    let connect = |socket: &OwnedFd| {
        call.confirm()?;
        let (address, length) = (destination.address.as_ptr().cast(), destination.address.len() as _);
        // SAFETY: the kernel reads `length` bytes at `address`.
        check(unsafe { libc::connect(socket.as_raw_fd(), address, length) }).map(drop)
    };
    let fd = call.int(0);
    let process = field(&call.proc("status"), "Tgid:", 10).and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
    let process = rustix::process::pidfd_open(process, PidfdFlags::empty());
    match process.and_then(|process| rustix::process::pidfd_getfd(process, fd, PidfdGetfdFlags::empty())) {
        Ok(socket) => connect(&socket),
        Err(Errno::PERM | Errno::NOSYS) if network != Network::Private => {
            // A like socket takes the place of the caller's, without the options that were set on it.
            let mut protocol = [0; 32];
            let length =
                rustix::fs::getxattr(call.proc(format!("fd/{fd}")), "system.sockprotoname", &mut protocol)?;
            let kind = match (destination.family, &protocol[..length]) {
                (libc::AF_UNSPEC, _) => return Ok(()),
                (libc::AF_UNIX, b"UNIX\0") => libc::SOCK_SEQPACKET,
                (libc::AF_UNIX, _) | (libc::AF_INET | libc::AF_INET6, [b'T', b'C', b'P', ..]) => {
                    libc::SOCK_STREAM
                }
                (libc::AF_INET | libc::AF_INET6, _) if network == Network::Open => libc::SOCK_DGRAM,
                _ => return Err(Errno::ACCESS),
            };
            let flags = field(&call.proc(format!("fdinfo/{fd}")), "flags:", 8).ok_or(Errno::BADF)?;
            let loopback = network == Network::OwnServers && destination.family != libc::AF_UNIX;
            let socket = new_socket(destination.family, kind | flags & libc::O_NONBLOCK, loopback)?;
            let result = connect(&socket);
            if matches!(result, Ok(()) | Err(Errno::INPROGRESS)) {
                call.give(socket.as_fd(), Some(fd), flags)?;
            }
            result
        }
        Err(error) => Err(error),
    }
}

fn new_socket(family: c_int, kind: c_int, loopback_only: bool) -> Result<OwnedFd, Errno> {
    // SAFETY: the descriptor is new.
    let socket = unsafe { opened(libc::socket(family, kind | libc::SOCK_CLOEXEC, 0).into())? };
    if loopback_only {
        let (level, option) = (libc::SOL_SOCKET, libc::SO_BINDTODEVICE);
        // SAFETY: the kernel reads two bytes of the name.
        check(unsafe { libc::setsockopt(socket.as_raw_fd(), level, option, c"lo".as_ptr().cast(), 2) })?;
    }
    Ok(socket)
}

/// The inode and address of each listening Unix socket in the caller's network namespace.
fn unix_servers(call: &Call) -> impl Iterator<Item = (Option<u64>, String)> + use<> {
    let listening = table(&call.proc("net/unix"), 8).filter(|row| row[3] == "00010000");
    listening.map(|row| (row[6].parse().ok(), row[7..].join(" ")))
}

/// The rows of a table in `/proc` that have at least so many columns.
fn table(path: &Path, columns: usize) -> impl Iterator<Item = Vec<String>> + use<> {
    let lines =
        File::open(path).into_iter().flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    let split = |line: Vec<u8>| String::from_utf8_lossy(&line).split_whitespace().map(String::from).collect();
    lines.skip(1).map(split).filter(move |row: &Vec<_>| row.len() >= columns)
}

/// The number after `label` in a file in `/proc`.
fn field(path: &Path, label: &str, radix: u32) -> Option<c_int> {
    let bytes = fs::read(path).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    c_int::from_str_radix(text.lines().find_map(|line| line.strip_prefix(label))?.trim(), radix).ok()
}
