//! Runs a test on each kind of machine. On Linux, a filter and a user belong to a thread and pass to what it
//! starts, so a thread can stand for a container or a normal user's session.

use std::ffi::c_long;
use std::process::Command;
use std::thread;

use rustix::process::{Gid, Uid};
use strands_sandbox::{Enforcement, Mode};

use crate::fixture::Fixture;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Host {
    Native,
    /// Namespaces can be made but are of no use, as on Ubuntu 24.04.
    NoMounts,
    /// No namespaces and no `pidfd_getfd`, as under Docker's default filter.
    Container,
    /// Nor Landlock.
    Bare,
}

/// Runs `test` at each level of enforcement, as this user and, for root, as a normal one too.
pub(crate) fn confined(test: impl Fn(Fixture) + Sync) {
    // SAFETY: with this flag, the call only returns the version.
    if unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1) } < 3 {
        return eprintln!("skipped: this kernel has no Landlock");
    }
    on(&[Host::Native, Host::NoMounts, Host::Container], test);
}

/// As [`confined`], and then with the sandbox off.
pub(crate) fn every_mode(test: impl Fn(Fixture) + Sync) {
    confined(&test);
    unconfined(test);
}

pub(crate) fn unconfined(test: impl Fn(Fixture) + Sync) {
    on(&[Host::Bare], |mut fixture| {
        fixture.policy.mode = Mode::Off;
        test(fixture);
    });
}

pub(crate) fn on(hosts: &[Host], test: impl Fn(Fixture) + Sync) {
    let users: &[_] = if rustix::process::geteuid().is_root() { &[None, Some(4321)] } else { &[None] };
    for (&host, &user) in hosts.iter().flat_map(|host| users.iter().map(move |user| (host, user))) {
        let run = || {
            if let Some(id) = user {
                let (user, group) = (Uid::from_raw(id), Gid::from_raw(id));
                rustix::thread::set_thread_groups(&[]).unwrap();
                rustix::thread::set_thread_res_gid(group, group, group).unwrap();
                rustix::thread::set_thread_res_uid(user, user, user).unwrap();
            }
            host.imitate();
            test(Fixture::new(host));
        };
        let builder = thread::Builder::new().name(format!("{host:?}, user {user:?}"));
        thread::scope(|scope| drop(builder.spawn_scoped(scope, run).unwrap()));
    }
}

impl Host {
    fn imitate(self) {
        let mut denied: Vec<(c_long, i32)> = vec![(libc::SYS_mount, !0)];
        let container =
            [(libc::SYS_unshare, !0), (libc::SYS_clone, libc::CLONE_NEWNS), (libc::SYS_pidfd_getfd, !0)];
        match self {
            Self::Native => return,
            Self::NoMounts => {}
            Self::Container => denied.extend(container),
            Self::Bare => {
                denied.extend(container.into_iter().chain([(libc::SYS_landlock_create_ruleset, !0)]))
            }
        }
        let op = |code: u32, k: u32, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
        let load = |offset| op(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
        let mut code = Vec::new();
        for (call, flags) in denied {
            code.extend([load(0), op(libc::BPF_JMP | libc::BPF_JEQ, call as u32, 0, 3), load(16)]);
            code.push(op(libc::BPF_JMP | libc::BPF_JSET, flags as u32, 0, u8::from(flags != !0)));
            code.push(op(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0, 0));
        }
        code.push(op(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0));
        let program = libc::sock_fprog { len: code.len() as u16, filter: code.as_mut_ptr() };
        rustix::thread::set_no_new_privs(true).unwrap();
        // SAFETY: the kernel only reads the program.
        let result = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &program) };
        assert_eq!(result, 0);
    }
}

#[test]
fn the_strongest_level_is_chosen() {
    confined(|f| {
        let trial = Command::new("unshare").args(["-Urpfn", "--mount-proc", "true"]).output();
        match f.host {
            Host::Native if !trial.is_ok_and(|output| output.status.success()) => {
                assert_ne!(f.enforcement(), Enforcement::None);
            }
            Host::Native => assert_eq!(f.enforcement(), Enforcement::Full),
            _ => assert_eq!(f.enforcement(), Enforcement::Partial),
        }
    });
    unconfined(|f| assert_eq!(f.enforcement(), Enforcement::None));
}

#[test]
fn where_nothing_can_be_enforced_commands_are_refused() {
    on(&[Host::Bare], |f| {
        assert_eq!(f.enforcement(), Enforcement::None);
        let error = f.execute("touch ran", |_| {}).unwrap_err();
        assert!(error.to_string().ends_with("pass `--sandbox off` to run them unconfined"), "{error}");
        assert!(!f.path("ran").exists());
        f.execute("touch ../outside/approved", |command| command.unconfined = true).unwrap();
        assert!(f.path("../outside/approved").exists());
        // File operations need nothing from the kernel.
        f.write("new", "text").unwrap();
        f.cannot_write("../outside/new");
    });
}
