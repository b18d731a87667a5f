//! Commands reach their own servers and no others.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::{env, fs};

use strands_sandbox::{Enforcement, HostSandbox};

use crate::fixture::Fixture;
use crate::hosts::confined;

/// Not a test: the client and server that the tests run as a command.
#[test]
#[ignore = "run by the other tests"]
fn program() {
    let Ok(task) = env::var("SOCKET_TASK") else { return };
    let (verb, address) = task.split_once(' ').unwrap();
    let unix = || match address.strip_prefix('@') {
        Some(name) => SocketAddr::from_abstract_name(name),
        None => SocketAddr::from_pathname(address),
    };
    let announce =
        |text: String| fs::write("ready.new", text).and_then(|()| fs::rename("ready.new", "ready"));
    let run = || match verb {
        "serve-tcp" => {
            let server = TcpListener::bind(address)?;
            announce(server.local_addr()?.to_string())?;
            server.accept()?.0.write_all(b"hello")
        }
        "serve-unix" => {
            let server = UnixListener::bind_addr(&unix()?)?;
            announce(address.into())?;
            server.accept()?.0.write_all(b"hello")
        }
        "tcp" => relay(TcpStream::connect(address)?),
        "timed-tcp" => {
            relay(TcpStream::connect_timeout(&address.parse().unwrap(), std::time::Duration::from_secs(30))?)
        }
        "unix" => relay(UnixStream::connect_addr(&unix()?)?),
        "datagram" => UnixDatagram::pair()?.0.send_to_addr(b"x", &unix()?).map(drop),
        "device" => {
            let (server, mut name, mut length) = (TcpListener::bind(address)?, [0u8; 16], 16);
            let (fd, buffer) = (server.as_raw_fd(), name.as_mut_ptr().cast());
            // SAFETY: the kernel writes at most `length` bytes to the buffer.
            unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_BINDTODEVICE, buffer, &mut length) };
            relay(&name[..length as usize])
        }
        _ => unreachable!(),
    };
    std::process::exit(run().map_err(|error| writeln!(io::stderr(), "{error}")).map_or(1, |()| 0));
}

fn relay(mut stream: impl Read) -> io::Result<()> {
    io::copy(&mut stream, &mut io::stderr()).map(drop)
}

/// Copies this binary to where any user can run it, and gives the command that runs [`program`].
fn program_in(f: &Fixture) -> impl Fn(&str) -> String + use<> {
    let path = f.path("../outside/program");
    // A process of its own writes the copy, so that no fork of this one can hold it open.
    let mut copy = std::process::Command::new("sh");
    copy.args(["-c", r#"cat > "$0"; chmod +x "$0""#])
        .arg(&path)
        .stdin(fs::File::open("/proc/self/exe").unwrap());
    assert!(copy.status().unwrap().success());
    move |task| {
        format!(r#"SOCKET_TASK="{task}" {} --ignored --exact network::program > /dev/null"#, path.display())
    }
}

#[test]
fn a_server_that_one_command_starts_answers_the_next() {
    for allow_network in [false, true] {
        confined(|mut f| {
            f.policy.allow_network = allow_network;
            let program = program_in(&f);
            let name = format!("@strands-test-{}", fastrand::u64(..));
            for (client, server) in [
                ("tcp", "serve-tcp 127.0.0.1:0"),
                ("timed-tcp", "serve-tcp 127.0.0.1:0"),
                ("unix", "serve-unix own.sock"),
                ("unix", "serve-unix $TMPDIR/own.sock"),
                ("unix", &format!("serve-unix {name}")),
            ] {
                f.succeeds(&format!(
                    "rm -f ready; {} & until test -e ready; do sleep 0.01; done",
                    program(server)
                ));
                // The server outlives a change to what is hidden.
                f.host("touch ~/new; mv ~/new ~/.netrc");
                assert_eq!(f.succeeds(&program(&format!("{client} $(cat ready)"))), "hello", "{server}");
            }
        });
    }
}

#[test]
fn an_outer_sandbox_reaches_the_inner_ones_servers_and_is_out_of_its_sight() {
    for allow_network in [false, true] {
        confined(|mut outer| {
            let has_mounts = Fixture::new(outer.host).enforcement() == Enforcement::Full;
            let mut inner = Fixture::new(outer.host);
            outer.policy.allow_network = allow_network;
            inner.policy = outer.policy.clone();
            outer.host("mkdir sealed; echo answer > sealed/file");
            inner.policy.hidden.push("sealed".into());
            let nested = HostSandbox::nested(outer.policy.clone(), inner.policy.clone());
            assert_eq!(nested.is_ok(), has_mounts, "{:?}", nested.err());
            let Ok(sandboxes) = nested else { return };
            [outer.sandbox, inner.sandbox] = sandboxes.map(Into::into);

            let program = program_in(&outer);
            for (client, server) in [("tcp", "serve-tcp 127.0.0.1:0"), ("unix", "serve-unix own.sock")] {
                let server = program(server);
                inner.succeeds(&format!("rm -f ready; {server} & until test -e ready; do sleep 0.01; done"));
                assert_eq!(outer.succeeds(&program(&format!("{client} $(cat ready)"))), "hello", "{server}");
            }
            let start = "sleep 600 & until grep -qx sleep /proc/$!/comm; do :; done";
            let sleepers = "grep -lsx sleep /proc/[0-9]*/comm | cut -d/ -f3";
            inner.succeeds(start);
            outer.succeeds(start);
            assert_eq!([&outer, &inner].map(|f| f.succeeds(sleepers).lines().count()), [2, 1]);
            outer.succeeds(&format!("for pid in $({sleepers}); do kill $pid; done"));
            assert_eq!(outer.succeeds("cat sealed/file"), "answer\n");
            assert_eq!(inner.succeeds("cat sealed/file /proc/*/cwd/sealed/file 2>/dev/null || true"), "");
        });
    }
}

#[test]
fn ports_on_the_host_are_reached_only_with_allow_network() {
    for allow_network in [false, true] {
        confined(|mut f| {
            f.policy.allow_network = allow_network;
            let (tcp, udp) =
                (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
            for (kind, address) in [("tcp", tcp.local_addr()), ("udp", udp.local_addr())] {
                f.execute(&format!("echo x > /dev/{kind}/127.0.0.1/{}", address.unwrap().port()), |_| {})
                    .unwrap();
            }
            tcp.set_nonblocking(!allow_network).and(udp.set_nonblocking(!allow_network)).unwrap();
            assert_eq!((tcp.accept().is_ok(), udp.recv(&mut [0; 8]).is_ok()), (allow_network, allow_network));
        });
    }
}

#[test]
fn commands_have_no_interface_but_loopback() {
    confined(|f| match f.enforcement() {
        Enforcement::Full => assert_eq!(f.succeeds("tail -n +2 /proc/net/route"), ""),
        _ => assert_eq!(f.succeeds(&program_in(&f)("device 127.0.0.1:0")), "lo\0"),
    });
}

#[test]
fn unix_sockets_on_the_host_are_never_reached() {
    for allow_network in [false, true] {
        confined(|mut f| {
            f.policy.allow_network = allow_network;
            let program = program_in(&f);
            let name = format!("strands-test-{}", fastrand::u64(..));
            let servers = [
                UnixListener::bind(f.path("../outside/host.sock")),
                UnixListener::bind(f.path("host.sock")),
                UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()),
            ];
            let _log = UnixDatagram::bind(f.path("../outside/log.sock")).unwrap();
            f.host("ln -s ../outside/host.sock link");
            for address in ["../outside/host.sock", "link", "host.sock", &format!("@{name}")] {
                f.fails(&program(&format!("unix {address}")));
            }
            f.fails(&program("datagram ../outside/log.sock"));
            for server in servers.map(Result::unwrap) {
                server.set_nonblocking(true).unwrap();
                assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
            }
        });
    }
}
