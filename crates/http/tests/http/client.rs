use strands_core::Env;
use strands_http::{Client, ClientError};
use strands_testkit::{Response, Server};

fn redirect(location: &str) -> Response {
    Response::new(307, "text/plain", "").header("location", location)
}

async fn get(variables: &[(&str, &str)], url: &str) -> u16 {
    let client = Client::new(variables.iter().copied().collect());
    client.shared().unwrap().get(url).header("x-api-key", "secret").send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_its_origin() {
    let other = Server::scripted([]);
    let server = Server::scripted([redirect("/moved"), redirect(&other.url())]);
    assert_eq!(get(&[], &server.url()).await, 307);
    assert_eq!((server.requests().len(), other.requests().len()), (2, 0));
}

#[tokio::test]
async fn the_proxy_serves_every_host_but_this_one() {
    let proxy = Server::new(|_| Response::new(200, "text/plain", ""));
    let local = Server::new(|_| Response::new(201, "text/plain", ""));
    let address = proxy.url().replace("//", "//me:pw@");
    let variables = [("HTTP_PROXY", &*address)];
    assert_eq!(get(&variables, "http://models.invalid/v1").await, 200);
    assert_eq!(get(&variables, &local.url()).await, 201);
    let [request] = &proxy.requests()[..] else { panic!("one request goes through the proxy") };
    assert_eq!(request.path, "http://models.invalid/v1");
    assert_eq!(request.header("proxy-authorization"), Some("Basic bWU6cHc="));
}

#[test]
fn a_bad_proxy_is_named_without_its_value() {
    let client = Client::new(Env::from_iter([("HTTPS_PROXY", "http://me:pw@[")]));
    assert_eq!(client.shared().err(), Some(ClientError::Proxy { variable: "HTTPS_PROXY" }));
}
