use std::time::Duration;

use strands_shell::{Limit, Run};
use strands_testkit::Server;

use crate::{check, echo, shell, text};

const LISTED: &str = "allowed_urls = ['URL']";

#[test]
fn bodies() {
    let server = echo();
    let shell = &mut shell(&server, LISTED);
    check(
        shell,
        r"printf 'a\r\nb' >f.txt; curl -d x=1 -d @f.txt --data-raw @y $URL",
        "POST / - x=1&ab&@y",
        0,
    );
    check(shell, "curl -X PATCH --data-binary @- $URL <f.txt", "PATCH / - a\r\nb", 0);
    check(shell, "curl -G --data-urlencode 'q=a b&' $URL/?p", "GET /?p&q=a+b%26 -", 0);
    check(shell, "curl -T f.txt $URL/in/", "PUT /in/f.txt - a\r\nb", 0);
    check(shell, "curl --json {} -H 'Content-Length: 0' --url $URL", "POST / - {}", 0);
    check(shell, "curl -F a=1 -F b=@f.txt -o /dev/null $URL", "", 0);
    let requests = server.requests();
    assert_eq!(requests[0].header("content-type"), Some("application/x-www-form-urlencoded"));
    assert_eq!(requests[4].header("content-type"), Some("application/json"));
    let boundary = requests[5].header("content-type").unwrap().split_once('=').unwrap().1;
    let form = "--B\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1\r\n--B\r\nContent-Disposition: form-data; \
        name=\"b\"; filename=\"f.txt\"\r\nContent-Type: text/plain\r\n\r\na\r\nb\r\n--B--\r\n";
    assert_eq!(String::from_utf8_lossy(&requests[5].body).replace(boundary, "B"), form);
}

#[test]
fn headers() {
    let server = echo();
    let shell = &mut shell(&server, LISTED);
    check(shell, "curl -u a:b -A me -b x=1 -b y=2 -H 'Accept: a/b' -r 0-9 $URL", "GET / Basic YTpi", 0);
    let request = &server.requests()[0];
    let sent = ["user-agent", "cookie", "accept", "range"].map(|name| request.header(name).unwrap());
    assert_eq!(sent, ["me", "x=1; y=2", "a/b", "bytes=0-9"]);
    check(shell, "curl http://a:b@${URL#*//}", "GET / Basic YTpi", 0);
    check(shell, r"curl -H $'A: 1\r\nB: 2' $URL", "curl: a header cannot contain a control character\n", 2);
}

#[test]
fn output() {
    let server = echo();
    let shell = &mut shell(&server, LISTED);
    let report =
        r"curl -so d/f --create-dirs -w '%{http_code} %{size_download} %{content_type}\n' $URL; cat d/f";
    check(shell, report, "200 7 text/plain\nGET / -", 0);
    check(shell, "curl -O $URL/a/name; cat name", "GET /a/name -", 0);
    check(shell, "curl -i $URL | head -n 1", "HTTP/1.1 200 OK\r\n", 0);
    check(shell, "curl -w %{http_code} $URL/go?/x", "302", 0);
    check(shell, "curl -L -d a -w ' %{num_redirects}' $URL/go?/go?/x", "GET /x - 2", 0);
}

#[test]
fn failures() {
    let server = Server::new(|request| match &*request.path {
        "/loop" => text(307, "").header("location", "/loop"),
        _ => text(404, "gone"),
    });
    let shell = &mut shell(&server, LISTED);
    check(shell, "curl", "curl: no URL specified\n", 2);
    check(shell, "curl ${URL#*//} 2>/dev/null", "", 1);
    check(shell, "curl $URL", "gone", 0);
    check(shell, "curl -fsS $URL", "curl: (22) The requested URL returned error: 404\n", 22);
    check(shell, "curl -s --fail-with-body $URL", "gone", 22);
    check(shell, "echo old >f; curl -sf -o f $URL; cat f", "old\n", 0);
    check(shell, "curl -L $URL/loop", "curl: (47) Maximum (10) redirects followed\n", 47);
    check(shell, "curl --proto =https $URL", "curl: Protocol \"http\" is not allowed\n", 1);
    check(shell, "curl -L --proto-redir -all,https $URL/loop", "curl: Protocol \"http\" is not allowed\n", 1);
    check(shell, "curl -o /no/f $URL", "curl: cannot write '/no/f': No such file or directory\n", 23);
}

#[test]
fn a_passing_failure_is_retried() {
    let server = Server::scripted([text(503, "busy"), text(200, "done")]);
    check(&mut shell(&server, LISTED), "curl --retry 3 --retry-delay 0.001 $URL", "done", 0);
}

#[test]
fn a_stalled_server_meets_the_time_limits() {
    let server = Server::new(|_| text(200, "").then_stall());
    let shell = &mut shell(&server, LISTED);
    check(shell, "curl -m 0.05 $URL", "curl: (28) Operation timed out\n", 28);
    assert_eq!(shell.run(Run::new("curl $URL").timeout(Duration::from_millis(50))).limit, Some(Limit::Time));
}

#[test]
fn it_works_inside_a_runtime() {
    let (server, runtime) = (echo(), tokio::runtime::Builder::new_current_thread().build().unwrap());
    runtime.block_on(async { check(&mut shell(&server, LISTED), "curl $URL", "GET / -", 0) });
}
