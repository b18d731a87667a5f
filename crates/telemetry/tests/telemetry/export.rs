use std::net::TcpListener;

use strands_core::Run;
use strands_telemetry::{Error, Options, Telemetry};
use strands_testkit::{Response, Server};

use crate::{echoing, mail};

const ON: [(&str, &str); 2] = [("OTEL_TRACES_EXPORTER", "otlp"), ("OTEL_METRICS_EXPORTER", " OTLP ")];
const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

fn start(variables: &[(&str, &str)]) -> Result<Option<Telemetry>, Error> {
    Telemetry::start(&ON.iter().chain(variables).copied().collect(), Options::default())
}

/// Runs an agent, and gives what the shutdown says.
async fn export(variables: &[(&str, &str)]) -> Result<(), String> {
    let (telemetry, mut run) = (start(variables).unwrap().unwrap(), Run::default());
    run.tracer = Some(telemetry.tracer());
    let outcome = echoing(mail()).invoke(vec!["Go.".into()], &run).await.unwrap();
    assert_eq!(outcome.text, "Done, ada@example.com.");
    telemetry.shutdown().map_err(|error| error.to_string())
}

#[test]
fn nothing_starts_unless_an_exporter_is_named() {
    let only_an_address = [(ENDPOINT, "http://127.0.0.1:1")].into_iter().collect();
    assert!(Telemetry::start(&only_an_address, Options::default()).unwrap().is_none());
    assert!(start(&[("OTEL_SDK_DISABLED", "TRUE")]).unwrap().is_none());
    assert!(
        start(&[("OTEL_TRACES_EXPORTER", "otlp,none"), ("OTEL_METRICS_EXPORTER", "none")]).unwrap().is_none()
    );
}

#[test]
fn a_setting_that_cannot_be_followed_is_named() {
    for (variable, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_METRICS_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "key.pem"),
        (ENDPOINT, "collector:4318"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_METRICS_EXPORTER", "console"),
        ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "maybe"),
    ] {
        let error = start(&[(ENDPOINT, "http://127.0.0.1:1"), (variable, value)]).err().unwrap().to_string();
        assert!(error.starts_with(&format!("{variable} is ")), "{error}");
    }
}

#[test]
fn headers_in_another_form_are_refused_without_being_shown() {
    let with = |headers| start(&[(ENDPOINT, "http://127.0.0.1:1"), ("OTEL_EXPORTER_OTLP_HEADERS", headers)]);
    for headers in ["Authorization: Bearer plum", "Authorization: Basic plum==", "a=b,plum", "a=b\nkey=plum"]
    {
        let error = with(headers).err().unwrap().to_string();
        assert!(error.starts_with("OTEL_EXPORTER_OTLP_HEADERS is ") && !error.contains("plum"), "{error}");
    }
    assert!(with("a=b%20c, Authorization=Basic plum==,").is_ok());
}

#[tokio::test]
async fn each_signal_goes_to_its_own_path() {
    let server = Server::new(|_| Response::new(200, "application/x-protobuf", ""));
    let (base, own) = (format!("{}/otel/", server.url()), format!("{}/own", server.url()));
    let gzip = ("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "gzip");
    export(&[(ENDPOINT, &base), ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", &own), gzip]).await.unwrap();
    let requests = server.requests();
    let mut seen: Vec<_> = requests.iter().map(|it| (&*it.path, it.header("content-encoding"))).collect();
    seen.sort_unstable();
    assert_eq!(seen, [("/otel/v1/traces", Some("gzip")), ("/own", None)]);
}

#[tokio::test]
async fn a_collector_that_refuses_or_is_silent_fails_no_run() {
    let busy = Server::new(|_| Response::new(503, "text/plain", "").header("retry-after", "30"));
    let said = export(&[(ENDPOINT, &busy.url())]).await;
    assert_eq!(
        said,
        Err(format!("cannot export telemetry: {} answered 503 Service Unavailable", busy.url()))
    );
    assert_eq!(busy.requests().len(), 2, "the exit makes no second attempt");

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let said = export(&[(ENDPOINT, &format!("http://{}", silent.local_addr().unwrap()))]).await;
    assert_eq!(said, Err("cannot export telemetry: the collector did not answer in time".into()));
}

#[tokio::test]
async fn each_signal_has_its_headers_and_an_empty_variable_is_unset() {
    let server = Server::new(|_| Response::new(200, "application/x-protobuf", ""));
    let variables = [
        (ENDPOINT, &*server.url()),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=b, x-team = c%20d=="),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", ""),
        ("OTEL_EXPORTER_OTLP_METRICS_HEADERS", "x-team=own"),
    ];
    export(&variables).await.unwrap();
    let requests = server.requests();
    let mut seen: Vec<_> = requests.iter().map(|it| (&*it.path, it.header("x-team"))).collect();
    seen.sort_unstable();
    assert_eq!(seen, [("/v1/metrics", Some("own")), ("/v1/traces", Some("c d=="))]);
}
