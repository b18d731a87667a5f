//! Every request here is aimed at the test's own server. Other addresses are only classified.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use strands_core::text::error_chain;
use strands_http::Client;
use strands_http::guard::{Guard, is_public};
use strands_http::reqwest::{Method, Request, Url};
use strands_testkit::{Response, Server};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const REFUSED: &str = "127.0.0.1 is not a public address";

fn server() -> Server {
    Server::new(|_| Response::new(200, "text/plain", ""))
}

/// A guard for which every name but `missing.test` is this machine.
fn guard(variables: &[(&str, &str)]) -> Guard {
    Guard::from(Client::new(variables.iter().copied().collect())).with_resolver(async |host| match &*host {
        "missing.test" => Err(io::Error::other("no such name")),
        _ => Ok(vec![LOOPBACK]),
    })
}

fn named(server: &Server, host: &str) -> Url {
    server.url().replace("127.0.0.1", host).parse().unwrap()
}

async fn get(guard: &Guard, url: &Url) -> String {
    match guard.send(Request::new(Method::GET, url.clone())).await {
        Ok(response) => response.status().as_str().to_owned(),
        Err(error) => error_chain(&error),
    }
}

#[test]
fn only_addresses_of_the_public_internet_are_public() {
    let private = "0.0.0.0 10.0.0.1 100.64.0.0 100.100.100.200 127.255.0.1 168.63.129.16 169.254.169.254 \
        172.16.0.0 172.31.255.255 192.0.0.192 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 \
        ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2001::1 2001:db8::1 2002:7f00:1:: fc00::1 \
        fd00:ec2::254 fe80::1 fec0::1 ff02::1";
    let public = "1.1.1.1 100.63.255.255 100.128.0.0 168.63.129.17 172.15.255.255 172.32.0.0 223.255.255.255 \
        ::ffff:1.1.1.1 64:ff9b::101:101 2001:4860::1 2002:101:101:: 2606:4700::1";
    for (addresses, expected) in [(private, false), (public, true)] {
        for address in addresses.split(' ') {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[tokio::test]
async fn this_machine_is_refused_however_it_is_spelled() {
    let server = server();
    for host in ["127.0.0.1", "127.1", "2130706433", "0x7f.0.0.01", "site.test"] {
        assert_eq!(get(&guard(&[]), &named(&server, host)).await, REFUSED, "{host}");
    }
    let system = Guard::from(Client::new(Default::default()));
    assert!(get(&system, &named(&server, "localhost")).await.ends_with(" is not a public address"));
    assert_eq!(server.requests().len(), 0);
}

#[tokio::test]
async fn an_exemption_covers_one_origin() {
    let (allowed, other) = (server(), server());
    let guard = guard(&[]).allow(&named(&allowed, "site.test"));
    assert_eq!(get(&guard, &named(&allowed, "site.test")).await, "200");
    assert_eq!(get(&guard, &named(&allowed, "other.test")).await, REFUSED);
    assert_eq!(get(&guard, &named(&other, "site.test")).await, REFUSED);
}

#[tokio::test]
async fn a_request_resolves_its_name_once_and_follows_no_redirect() {
    let server = Server::scripted([Response::new(302, "text/plain", "").header("location", "/next")]);
    let (url, lookups) = (named(&server, "site.test"), Arc::new(AtomicUsize::new(0)));
    let counter = lookups.clone();
    let guard = guard(&[]).allow(&url).with_resolver(move |_| {
        counter.fetch_add(1, Ordering::SeqCst);
        async { Ok(vec![LOOPBACK]) }
    });
    assert_eq!(get(&guard, &url).await, "302");
    assert_eq!((lookups.load(Ordering::SeqCst), server.requests().len()), (1, 1));
}

#[tokio::test]
async fn a_proxy_gets_only_what_passed_the_check() {
    let (proxy, site) = (server(), server());
    let allowed = named(&site, "site.test");
    let guard = guard(&[("HTTP_PROXY", &proxy.url())]).allow(&allowed);
    assert_eq!(get(&guard, &named(&site, "inner.test")).await, REFUSED);
    assert_eq!(
        get(&guard, &named(&site, "missing.test")).await,
        "cannot resolve `missing.test`: no such name"
    );
    assert_eq!(get(&guard, &allowed).await, "200");
    let asked: Vec<_> = proxy.requests().into_iter().map(|request| request.path).collect();
    assert_eq!((asked, site.requests().len()), (vec![allowed.to_string()], 0));
}

#[tokio::test]
async fn other_schemes_are_refused() {
    let url = server().url().replace("http", "ftp").parse().unwrap();
    assert_eq!(get(&guard(&[]), &url).await, "only http and https URLs can be fetched");
}
