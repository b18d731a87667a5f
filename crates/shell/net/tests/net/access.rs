use strands_testkit::Server;

use crate::{check, echo, shell, text};

const UNLISTED: &str =
    "curl: access denied: 127.0.0.1 (a private address is reachable only through allowed_urls)\n";
const SECRET: &str = "s3cr/et+key";

fn private(host: &str) -> String {
    format!("curl: access denied: {host} (a private address is reachable only through allowed_urls)\n")
}

fn with_credential(keys: &str) -> String {
    format!("allowed_urls = ['URL']\n[[cred]]\nurl = 'URL/v1'\napi_key = '{SECRET}'\n{keys}")
}

#[test]
fn nothing_is_reachable_by_default() {
    let server = echo();
    check(&mut shell(&server, ""), "curl -s $URL", UNLISTED, 1);
    check(&mut shell(&server, "allowed_urls = ['http://']"), "curl -s $URL", UNLISTED, 1);
    check(
        &mut shell(&server, "network = 'public'"),
        "curl file:///f",
        "curl: Protocol \"file\" is not allowed\n",
        1,
    );
    assert!(server.requests().is_empty());
}

#[test]
fn a_listed_url_covers_whole_segments() {
    let server = echo();
    let shell = &mut shell(&server, "allowed_urls = ['URL/v1']");
    check(shell, "curl $URL/v1 $URL/v1/x?q", "GET /v1 -GET /v1/x?q -", 0);
    for path in ["/", "/v10", "/v1/../x", "/v1/%2e%2e/x", "/v1/..%2fx", "/v1/..;/x"] {
        check(shell, &format!("curl \"$URL{path}\""), UNLISTED, 1);
    }
    let refusal = "curl: access denied: 127.0.0.1 (the Host header of a granted URL cannot be changed)\n";
    check(shell, "curl -H 'Host: other' $URL/v1", refusal, 1);
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_private_address_needs_listing_however_it_is_spelled() {
    let server = echo();
    for (spelling, host) in [
        ("127.0.0.1", "127.0.0.1"),
        ("2130706433", "127.0.0.1"),
        ("0x7f.1", "127.0.0.1"),
        ("[::ffff:127.0.0.1]", "[::ffff:7f00:1]"),
        ("localhost", "localhost"),
        ("app.localhost", "app.localhost"),
    ] {
        for config in ["", "network = 'public'"] {
            let script = format!("curl \"http://{spelling}:${{URL##*:}}\"");
            check(&mut shell(&server, config), &script, &private(host), 1);
        }
    }
    let credential = "[[cred]]\nurl = 'URL'\nkind = 'bearer'\napi_key = 'unused'";
    check(&mut shell(&server, credential), "curl $URL", &private("127.0.0.1"), 1);
    assert!(server.requests().is_empty());

    let named = server.url().replace("127.0.0.1", "app.localhost");
    let listed = &mut shell(&server, &format!("allowed_urls = ['{named}']"));
    check(listed, &format!("curl {named}"), "GET / -", 0);
}

#[test]
fn each_redirect_is_checked() {
    let (server, other) = (echo(), echo());
    let script = format!("curl -L -u a:b $URL/go?{}", other.url());
    check(&mut shell(&server, "allowed_urls = ['URL']"), &script, UNLISTED, 1);
    check(
        &mut shell(&server, "network = 'public'\nallowed_urls = ['URL']"),
        &script,
        &private("127.0.0.1"),
        1,
    );
    assert!(other.requests().is_empty());
    check(&mut shell(&server, &format!("allowed_urls = ['URL', '{}']", other.url())), &script, "GET / -", 0);
}

#[test]
fn a_bearer_token_goes_with_the_first_matching_request_alone() {
    let server = echo();
    let shell = &mut shell(&server, &with_credential("kind = 'bearer'\nmethods = ['get']"));
    check(shell, "curl -H 'Authorization: mine' $URL/v1/x", "GET /v1/x Bearer [REDACTED]", 0);
    let sent: Vec<_> =
        server.requests()[0].headers.iter().filter(|it| it.0 == "authorization").cloned().collect();
    assert_eq!(sent, [("authorization".into(), format!("Bearer {SECRET}"))]);
    check(shell, "curl $URL/v10", "GET /v10 -", 0);
    check(shell, "curl -X DELETE $URL/v1", "DELETE /v1 -", 0);
    check(shell, "curl -L $URL/v1/go?/v1/x", "GET /v1/x -", 0);
}

#[test]
fn a_secret_is_never_visible() {
    let (server, other) = (echo(), echo());
    let config = with_credential("kind = 'query'\nparam = 'key'")
        .replace("['URL']", &format!("['URL', '{}']", other.url()));
    let shell = &mut shell(&server, &config);
    check(shell, "curl \"$URL/v1?key=mine&a=1\"", "GET /v1?a=1&key=[REDACTED] -", 0);
    assert_eq!(server.requests()[0].path, "/v1?a=1&key=s3cr%2Fet%2Bkey");
    let script = format!(
        "set -- -vi -D - -w '%{{url_effective}} %{{redirect_url}} %header{{x-path}} %{{errormsg}}'
        curl \"$@\" $URL/v1 $URL/v1/go?/x; curl \"$@\" -L $URL/v1/go?/x $URL/v1/go?{}/; set; env",
        other.url()
    );
    let output = shell.run(script.as_str());
    let seen = format!("{}{}", output.stdout_text(), output.stderr_text());
    assert!(seen.contains("x-path: /v1?key=[REDACTED]") && !seen.contains("s3cr"), "{seen}");
    assert_eq!(other.requests()[0].path, "/&key=[REDACTED]");
}

#[test]
fn a_failed_transfer_shows_no_secret() {
    let server = Server::new(|_| text(200, "key s3cr/et").in_chunks_of(1).then_cut());
    let output = shell(&server, &with_credential("kind = 'query'\nparam = 'key'")).run("curl $URL/v1");
    assert_eq!((&*output.stdout_text(), output.status), ("key ", 18));
    assert!(!output.stderr_text().contains("s3cr"));
}
