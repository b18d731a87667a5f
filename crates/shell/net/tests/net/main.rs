//! `curl`, through a shell, against servers on loopback.

mod access;
mod options;

use strands_shell::{Config, Shell};
use strands_testkit::{Response, Server};

/// A shell with the server's address in `$URL`, and in place of `URL` in its configuration.
fn shell(server: &Server, config: &str) -> Shell {
    let mut config = Config::from_toml(&config.replace("URL", &server.url())).expect("the TOML is valid");
    config.env.insert("URL".into(), server.url());
    Shell::new(config).expect("the config is valid")
}

#[track_caller]
fn check(shell: &mut Shell, script: &str, both_streams: &str, status: i32) {
    let output = shell.run(format!("{{ {script}; }} 2>&1").as_str());
    assert_eq!((&*output.stdout_text(), output.status), (both_streams, status), "{script}");
}

fn text(status: u16, body: impl Into<Vec<u8>>) -> Response {
    Response::new(status, "text/plain", body)
}

/// Redirects `…/go?TARGET`, and otherwise repeats the request a byte at a time.
fn echo() -> Server {
    Server::new(|request| match request.path.split_once("/go?") {
        Some((_, target)) => text(302, "").header("location", target),
        None => {
            let authorization = request.header("authorization").unwrap_or("-");
            let body = String::from_utf8_lossy(&request.body);
            let line = format!("{} {} {authorization} {body}", request.method, request.path);
            text(200, line.trim_end()).header("x-path", &request.path).in_chunks_of(1)
        }
    })
}
