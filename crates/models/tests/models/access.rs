//! Addresses and credentials.

use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use strands_core::{Agent, ModelErrorKind, Run};
use strands_http::aws::{Credential, Signer};
use strands_http::reqwest;
use strands_models::ModelSettings;
use strands_testkit::{Request, Response};

use crate::support::{KEY, ask, chats, providers_with, serve, variables};
use crate::wire::{Script, Wire};

const AWS_KEYS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE"),
    ("AWS_SECRET_ACCESS_KEY", "secret"),
    ("AWS_SESSION_TOKEN", "session-token"),
];

/// The request that `model` makes. In `changes`, `HOST` stands for the server's host and port.
async fn request(model: &str, changes: &[(&str, &str)]) -> Request {
    let server = serve(|_| Response::new(400, "text/plain", ""));
    let url = server.url();
    let changes: Vec<_> =
        changes.iter().map(|(name, value)| (*name, value.replace("HOST", &url[7..]))).collect();
    let mut variables = variables(&url);
    variables.extend(changes.iter().map(|(name, value)| (*name, value.as_str())));
    let model = providers_with(&variables, json!({})).connect(model, &ModelSettings::default()).unwrap();
    ask(&*model).await.unwrap_err();
    chats(&server).remove(0)
}

#[tokio::test]
async fn each_provider_has_its_path_and_its_header() {
    let bearer = ("authorization", &*format!("Bearer {KEY}"));
    let cases = [
        ("anthropic/m", "/v1/messages", ("x-api-key", KEY)),
        ("anthropic/m", "/v1/messages", ("anthropic-version", "2023-06-01")),
        ("openai/m", "/responses", bearer),
        ("litellm/m", "/v1/chat/completions", bearer),
        ("ollama/m", "/api/chat", bearer),
        ("google/models/m", "/v1beta/models/m:streamGenerateContent?alt=sse", ("x-goog-api-key", KEY)),
        ("google/../a?b", "/v1beta/models/..%2Fa%3Fb:streamGenerateContent?alt=sse", ("x-goog-api-key", KEY)),
        ("a.b-v1:0", "/model/a.b-v1%3A0/converse-stream", bearer),
        (
            "arn:aws:bedrock:us-east-1:1:x/y",
            "/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Ax%2Fy/converse-stream",
            bearer,
        ),
        ("bedrock-mantle/openai.gpt-oss-20b", "/v1/responses", bearer),
        ("bedrock-mantle/openai.gpt-5.6-sol", "/openai/v1/responses", bearer),
        ("bedrock-mantle/xai.grok-4.6", "/openai/v1/responses", bearer),
        ("bedrock-mantle/anthropic.claude-opus-5", "/anthropic/v1/messages", bearer),
    ];
    for (model, path, (header, value)) in cases {
        let request = request(model, &[]).await;
        assert_eq!((&*request.path, request.header(header)), (path, Some(value)), "{model}");
    }
}

#[tokio::test]
async fn a_base_url_is_read_as_people_write_it() {
    let cases = [
        ("litellm/m", "LITELLM_BASE_URL", "http://HOST/v1/", "/v1/chat/completions"),
        ("litellm/m", "LITELLM_BASE_URL", " \"http://HOST/api\"\r", "/api/v1/chat/completions"),
        ("anthropic/m", "ANTHROPIC_BASE_URL", "http://HOST/v1", "/v1/messages"),
        (
            "openai/m",
            "OPENAI_BASE_URL",
            "http://HOST/openai/v1?api-version=1",
            "/openai/v1/responses?api-version=1",
        ),
        ("ollama/m", "OLLAMA_HOST", "HOST", "/api/chat"),
        ("ollama/m", "OLLAMA_HOST", "http://HOST/v1/", "/api/chat"),
        ("bedrock-mantle/m", "AWS_BEDROCK_BASE_URL", "http://HOST/openai/v1", "/v1/responses"),
        (
            "bedrock-mantle/anthropic.claude-opus-5",
            "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
            "http://HOST/a",
            "/a/v1/messages",
        ),
        ("m", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "http://HOST/a/", "/a/model/m/converse-stream"),
    ];
    for (model, variable, url, path) in cases {
        assert_eq!(request(model, &[(variable, url)]).await.path, path, "{url}");
    }
}

#[tokio::test]
async fn keys_are_read_as_people_write_them() {
    let token = [("ANTHROPIC_API_KEY", ""), ("ANTHROPIC_AUTH_TOKEN", " token\r\n")];
    assert_eq!(request("anthropic/m", &token).await.header("authorization"), Some("Bearer token"));
    assert_eq!(
        request("google/m", &[("GOOGLE_API_KEY", "first")]).await.header("x-goog-api-key"),
        Some("first")
    );
    assert_eq!(request("litellm/m", &[("LITELLM_API_KEY", "")]).await.header("authorization"), None);
    let login = [("OLLAMA_API_KEY", ""), ("OLLAMA_HOST", "http://me:p%40w@HOST")];
    assert_eq!(request("ollama/m", &login).await.header("authorization"), Some("Basic bWU6cEB3"));
}

#[test]
fn a_missing_or_unusable_setting_is_named_without_its_value() {
    let cases: [(_, &[_], _); 9] = [
        ("anthropic/m", &[], "ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN is not set"),
        ("openai/m", &[("OPENAI_API_KEY", " ")], "OPENAI_API_KEY is not set"),
        ("google/m", &[], "GEMINI_API_KEY is not set"),
        ("bedrock/m", &[], "no AWS credentials were found for the profile `default`"),
        (
            "bedrock-mantle/m",
            &[("AWS_PROFILE", "work")],
            "no AWS credentials were found for the profile `work`",
        ),
        ("bedrock/m", &[("AWS_REGION", "x.example/")], "`x.example/` is not an AWS region"),
        ("openai/m", &[("OPENAI_API_KEY", "“hunter2”")], "OPENAI_API_KEY holds a character that no key has"),
        (
            "litellm/m",
            &[("LITELLM_BASE_URL", "me:hunter2@host")],
            "LITELLM_BASE_URL is not an HTTP or HTTPS URL",
        ),
        (
            "ollama/m",
            &[("OLLAMA_CONTEXT_LENGTH", "64k")],
            "OLLAMA_CONTEXT_LENGTH is `64k`, which is not a number",
        ),
    ];
    for (model, variables, cause) in cases {
        let error =
            providers_with(variables, json!({})).connect(model, &ModelSettings::default()).err().unwrap();
        assert!(error.kind == ModelErrorKind::Fatal && error.message.ends_with(cause), "{error:?}");
        assert!(error.hint.is_some() && !format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[test]
fn the_default_model_follows_the_credentials_at_hand() {
    let mut variables = Vec::new();
    let error = providers_with(&variables, json!({})).default_model().unwrap_err();
    assert!(error.hint.unwrap().contains("ANTHROPIC_API_KEY"));
    let steps: [(&[_], _); 4] = [
        (&[("GEMINI_API_KEY", KEY)], "google/gemini-3.8-flash"),
        (&[("OPENAI_API_KEY", KEY)], "openai/gpt-5.6-sol"),
        (&[("ANTHROPIC_API_KEY", KEY), ("AWS_REGION", "us-east-1")], "anthropic/claude-opus-5"),
        (&AWS_KEYS, "bedrock/global.anthropic.claude-opus-5"),
    ];
    for (more, model) in steps {
        variables.extend(more);
        let providers = providers_with(&variables, json!({}));
        assert_eq!(providers.default_model().unwrap(), model);
        assert!(providers.connect(model, &ModelSettings::default()).unwrap().price().is_some());
    }
}

#[tokio::test]
async fn the_signature_covers_each_body_as_it_was_sent() {
    let server = serve(|_| Wire::Bedrock.reply(&Script::saying("Hi")));
    let url = server.url();
    let variables = [&AWS_KEYS[..], &[("AWS_ENDPOINT_URL", &url), ("AWS_REGION", "us-east-1")]].concat();
    let arn = "arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-5";
    let settings = ModelSettings { caching: true, ..ModelSettings::default() };
    let mut agent =
        Agent::builder(providers_with(&variables, json!({})).connect(arn, &settings).unwrap()).build();
    for _ in 0..4 {
        agent.invoke(vec!["Go.".into()], &Run::new(drop)).await.unwrap();
    }
    let credential = &Credential {
        access_key_id: "AKIDEXAMPLE".into(),
        secret_access_key: "secret".into(),
        session_token: Some("session-token".into()),
        expires_in: None,
    };
    for sent in server.requests() {
        let time =
            SystemTime::try_from(sent.header("x-amz-date").unwrap().parse::<jiff::Timestamp>().unwrap())
                .unwrap();
        let mut again =
            reqwest::Request::new(reqwest::Method::POST, format!("{url}{}", sent.path).parse().unwrap());
        again.headers_mut().insert("content-type", "application/json".parse().unwrap());
        let hash = ring::digest::digest(&ring::digest::SHA256, &sent.body);
        Signer { credential, region: "eu-west-1", service: "bedrock", time }
            .sign(&mut again, hash.as_ref())
            .unwrap();
        assert_eq!(sent.header("authorization").unwrap(), again.headers()["authorization"]);
    }
}

#[tokio::test]
async fn mantle_gets_a_key_made_from_aws_credentials() {
    let request =
        request("bedrock-mantle/m", &[&AWS_KEYS[..], &[("AWS_BEARER_TOKEN_BEDROCK", "")]].concat()).await;
    let key = request.header("authorization").unwrap().strip_prefix("Bearer bedrock-api-key-").unwrap();
    let url = String::from_utf8(BASE64_STANDARD.decode(key).unwrap()).unwrap();
    assert!(
        url.contains("%2Fus-west-2%2Fbedrock%2F") && url.contains("&X-Amz-Security-Token=session-token&"),
        "{url}"
    );
}

#[tokio::test]
async fn a_session_token_that_bedrock_quotes_is_hidden() {
    let server =
        serve(|_| Response::json(403, &json!({"message": "Expected x-amz-security-token:session-token"})));
    let url = server.url();
    let providers = providers_with(&[&AWS_KEYS[..], &[("AWS_ENDPOINT_URL", &url)]].concat(), json!({}));
    let error = ask(&*providers.connect("m", &ModelSettings::default()).unwrap()).await.unwrap_err();
    assert_eq!(error.message, "bedrock: Expected x-amz-security-token:[hidden] (HTTP 403)");
}
