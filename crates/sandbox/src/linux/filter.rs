//! The seccomp filter: refuses the system calls that lead around the sandbox, and refers those that name a
//! file or a socket to the supervisor.

use std::ffi::{c_int, c_long};
use std::io;
use std::os::fd::OwnedFd;

use libc::sock_filter;
use rustix::io::Errno;

use super::names::{self, Action};
use super::opened;
use super::sockets::Network;
use crate::rules::{Access, Layer, Rules};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xC000_00B7;
#[cfg(target_arch = "riscv64")]
const ARCHITECTURE: u32 = 0xC000_00F3;

/// Calls above this are unknown here, and might change files in new ways.
const LAST_KNOWN_CALL: u32 = 462;
const SOCKET_TYPE_MASK: c_int = 0xF;

/// Programs fall back from these when the kernel seems to lack them. No filter sees what io_uring does, or
/// the flags of `clone3`; the keyring holds credentials.
const ABSENT: [c_long; 7] = [
    libc::SYS_io_uring_setup,
    libc::SYS_clone3,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_open_by_handle_at,
];

/// Instructions that either return a verdict or fall through to those that follow.
type Code = Vec<sock_filter>;

pub(super) struct Filter(Code);

impl Filter {
    pub(super) fn new(rules: &Rules, network: Network, has_mounts: bool) -> Self {
        let mut calls: Vec<(c_long, Code)> = ABSENT.map(|call| (call, fail(libc::ENOSYS))).into();
        let no_user_namespace = if_any(0, libc::CLONE_NEWUSER, fail(libc::EPERM));
        // TCP Fast Open connects without `connect`.
        let no_fast_open = |flags| if_any(flags, libc::MSG_FASTOPEN, fail(libc::EOPNOTSUPP));
        let no_typing =
            [libc::TIOCSTI, libc::TIOCLINUX].map(|request| if_is(1, request as _, fail(libc::EPERM)));
        calls.extend([
            (libc::SYS_clone, no_user_namespace.clone()),
            (libc::SYS_unshare, no_user_namespace),
            (libc::SYS_setns, fail(libc::EPERM)),
            (libc::SYS_ioctl, no_typing.concat()),
            (libc::SYS_socket, socket(network)),
            (libc::SYS_socketpair, socket(Network::Private)),
            (libc::SYS_connect, ask()),
            (libc::SYS_listen, ask()),
        ]);
        if network == Network::OwnServers {
            let senders = [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)];
            calls.extend(senders.map(|(call, flags)| (call, no_fast_open(flags))));
        }

        let is_exposed = |layer: &Layer| {
            layer.access == Access::Hidden && matches!(layer.within, Access::Write | Access::Protected)
        };
        let watch_reads = !has_mounts && rules.layers.iter().any(is_exposed);
        for &(call, action, _) in names::CALLS {
            calls.push(match action {
                Action::Open { flags } if watch_reads => {
                    let writes = if_any(flags, names::WRITING, ask());
                    (call, [writes, if_any(flags, libc::O_DIRECTORY, allow()), ask()].concat())
                }
                Action::Open { flags } => (call, if_any(flags, names::WRITING, ask())),
                // Read-only mounts cover these; Landlock does not.
                Action::Describe(_) if has_mounts => continue,
                _ => (call, ask()),
            });
        }

        let mut code = vec![load(4), jump(libc::BPF_JEQ, ARCHITECTURE, 1, 0)];
        code.extend(verdict(libc::SECCOMP_RET_KILL_PROCESS));
        code.extend([load(0), jump(libc::BPF_JGT, LAST_KNOWN_CALL, 0, 1)]);
        code.extend(fail(libc::ENOSYS));
        for (call, body) in calls {
            code.push(jump(libc::BPF_JEQ, call as u32, 0, body.len() + 1));
            code.extend(body.into_iter().chain(allow()));
        }
        code.extend(allow());
        Self(code)
    }

    /// Binds this process and its descendants. Returns the file on which their questions arrive.
    pub(super) fn install(&self) -> io::Result<OwnedFd> {
        let program = libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        let install = |flags: libc::c_ulong| {
            let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            // SAFETY: the kernel only reads the program, and the descriptor is new.
            unsafe {
                opened(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))
            }
        };
        // Since Linux 5.19, a signal need not restart a call that the supervisor is already making.
        match install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
            Err(Errno::INVAL) => Ok(install(0)?),
            listener => Ok(listener?),
        }
    }
}

/// A datagram socket can send to any address without `connect`, so it is allowed only where that is harmless.
fn socket(network: Network) -> Code {
    let of_type = |kind, then| if_masked(1, SOCKET_TYPE_MASK, kind, then);
    let unix = [of_type(libc::SOCK_STREAM, allow()), of_type(libc::SOCK_SEQPACKET, allow())].concat();
    let internet = match network {
        Network::OwnServers => {
            of_type(libc::SOCK_STREAM, [0, libc::IPPROTO_TCP].map(|tcp| if_is(2, tcp, ask())).concat())
        }
        Network::Private | Network::Open => allow(),
    };
    let netlink = [libc::NETLINK_ROUTE, libc::NETLINK_SOCK_DIAG].map(|kind| if_is(2, kind, allow())).concat();
    [
        if_is(0, libc::AF_UNIX, unix),
        if_is(0, libc::AF_INET, internet.clone()),
        if_is(0, libc::AF_INET6, internet),
        if_is(0, libc::AF_NETLINK, netlink),
        fail(libc::EACCES),
    ]
    .concat()
}

fn if_is(argument: usize, value: c_int, then: Code) -> Code {
    if_masked(argument, !0, value, then)
}

fn if_masked(argument: usize, mask: c_int, value: c_int, then: Code) -> Code {
    let and = statement(libc::BPF_ALU | libc::BPF_AND, mask as u32);
    [vec![load_argument(argument), and, jump(libc::BPF_JEQ, value as u32, 0, then.len())], then].concat()
}

fn if_any(argument: usize, bits: c_int, then: Code) -> Code {
    [vec![load_argument(argument), jump(libc::BPF_JSET, bits as u32, 0, then.len())], then].concat()
}

fn allow() -> Code {
    verdict(libc::SECCOMP_RET_ALLOW)
}

fn ask() -> Code {
    verdict(libc::SECCOMP_RET_USER_NOTIF)
}

fn fail(error: c_int) -> Code {
    verdict(libc::SECCOMP_RET_ERRNO | error as u32)
}

fn verdict(value: u32) -> Code {
    vec![statement(libc::BPF_RET, value)]
}

/// The low half, which is all that the kernel reads of an `int`.
fn load_argument(index: usize) -> sock_filter {
    load(16 + 8 * index as u32)
}

/// A word of `struct seccomp_data`.
fn load(offset: u32) -> sock_filter {
    statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset)
}

fn jump(test: u32, value: u32, skip_if_true: u8, skip_if_false: usize) -> sock_filter {
    let jf = skip_if_false.try_into().expect("no branch is 256 instructions long");
    sock_filter { jt: skip_if_true, jf, ..statement(libc::BPF_JMP | test, value) }
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
