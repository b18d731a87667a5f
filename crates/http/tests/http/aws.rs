//! Signatures against botocore's, and each link of the credential chain against a loopback server.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use strands_core::Env;
use strands_http::aws::{Aws, Credential, Signer};
use strands_http::{Client, reqwest};
use strands_testkit::{Response, Server};
use tempfile::TempDir;

const LATER: &str = "2100-01-01T00:00:00Z";

fn example() -> Credential {
    Credential {
        access_key_id: "AKIDEXAMPLE".into(),
        secret_access_key: "secret".into(),
        ..Credential::default()
    }
}

fn signer(credential: &Credential) -> Signer<'_> {
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_225_600);
    Signer { credential, region: "us-east-1", service: "bedrock", time }
}

/// A home directory with AWS files in it, and a proxy that keeps any stray request on this machine.
struct Home(TempDir, Server);

impl Home {
    fn new(files: &[(&str, &str)]) -> Self {
        let home = Self(tempfile::tempdir().unwrap(), Server::scripted([]));
        for (name, content) in files {
            let path = home.0.path().join(".aws").join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        home
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn aws(&self, variables: &[(&str, &str)]) -> Aws {
        let base =
            [("HOME", &*self.path("")), ("AWS_EC2_METADATA_DISABLED", "true"), ("PATH", "/usr/bin:/bin")];
        let proxy = [("ALL_PROXY", &*self.1.url())];
        let env: Env = base.iter().chain(&proxy).chain(variables).copied().collect();
        Aws::load(env.clone(), Client::new(env)).unwrap()
    }
}

async fn key_id(aws: &Aws) -> String {
    aws.credential().await.unwrap().access_key_id
}

fn temporary(id: &str, expiration: &str) -> Value {
    json!({"Version": 1, "Code": "Success", "AccessKeyId": id, "SecretAccessKey": "s", "Token": "t", "Expiration": expiration})
}

fn sts(action: &str) -> Server {
    let keys = "<AccessKeyId>ASIAROLE00000000</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>";
    let credentials = format!("<Credentials>{keys}<Expiration>{LATER}</Expiration></Credentials>");
    let body = format!("<{action}Response><{action}Result>{credentials}</{action}Result></{action}Response>");
    Server::new(move |_| Response::new(200, "text/xml", body.clone()))
}

#[test]
fn a_request_is_signed_as_botocore_signs_it() {
    let url = "https://bedrock-runtime.us-east-1.amazonaws.com/model/a.b-v1%3A0/converse-stream";
    let mut request = reqwest::Request::new(reqwest::Method::POST, url.parse().unwrap());
    request.headers_mut().insert("content-type", "application/json".parse().unwrap());
    signer(&example())
        .sign(&mut request, ring::digest::digest(&ring::digest::SHA256, b"{}").as_ref())
        .unwrap();
    assert_eq!(
        request.headers()["authorization"],
        "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20260101/us-east-1/bedrock/aws4_request, \
         SignedHeaders=content-type;host;x-amz-date, \
         Signature=05ef54d248c3173d2df6a67fbc0e9fe6db60424e1c10a3167fe90e00f8260a7f"
    );
}

#[test]
fn an_api_key_is_made_as_botocore_presigns_it() {
    let key = signer(&example()).bedrock_api_key(Duration::from_hours(12));
    let url =
        String::from_utf8(BASE64_STANDARD.decode(key.strip_prefix("bedrock-api-key-").unwrap()).unwrap())
            .unwrap();
    assert!(url.starts_with("bedrock.amazonaws.com/?Action=CallWithBearerToken&X-Amz-Algorithm="), "{url}");
    let end = "&X-Amz-Signature=65c591034f3113562a9c2f57973d66b7843ba1498b667fe1d36818afbad728ef&Version=1";
    assert!(url.ends_with(end), "{url}");
}

#[tokio::test]
async fn variables_come_before_profiles() {
    let keys =
        |profile, id| format!("[{profile}]\r\naws_access_key_id = {id}\r\naws_secret_access_key = s\r\n");
    let credentials = format!("\u{feff}{}{}", keys("default", "DEFAULT"), keys("work", "WORK"));
    let home =
        Home::new(&[("credentials", &credentials), ("config", "[profile work]\nregion = eu-west-1\n")]);
    let cases: [(&[_], _, _); 4] = [
        (&[("AWS_PROFILE", "")], "DEFAULT", "us-west-2"),
        (&[("AWS_PROFILE", "work")], "WORK", "eu-west-1"),
        (&[("AWS_PROFILE", "work"), ("AWS_DEFAULT_REGION", "us-east-2")], "WORK", "us-east-2"),
        (
            &[("AWS_ACCESS_KEY_ID", "ENV"), ("AWS_SECRET_ACCESS_KEY", "s"), ("AWS_REGION", "us-east-1")],
            "ENV",
            "us-east-1",
        ),
    ];
    for (variables, id, region) in cases {
        let aws = home.aws(variables);
        assert_eq!((aws.is_configured(), &*key_id(&aws).await, aws.region()), (true, id, region));
    }
}

#[test]
fn the_most_specific_endpoint_wins() {
    let config = "[default]\nendpoint_url = http://profile\nservices = mine\n[services other]\nbedrock =\n  \
                  endpoint_url = http://other\n[services mine]\nbedrock_runtime =\n  endpoint_url = http://service\n";
    let home = Home::new(&[("config", config)]);
    let (general, own) =
        (("AWS_ENDPOINT_URL", "http://general"), ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "http://own"));
    let cases: [(&[_], _, _); 5] = [
        (&[], "bedrock", Some("http://profile")),
        (&[], "bedrock_runtime", Some("http://service")),
        (&[general], "bedrock_runtime", Some("http://general")),
        (&[general, own], "bedrock_runtime", Some("http://own")),
        (&[own, ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "True")], "bedrock_runtime", None),
    ];
    for (variables, service, url) in cases {
        assert_eq!(home.aws(variables).endpoint_url(service).as_deref(), url);
    }
}

#[tokio::test]
async fn roles_are_assumed_along_their_source_profiles() {
    let role =
        |name, more| format!("[profile {name}]\nrole_arn = arn:aws:iam::123456789012:role/{name}\n{more}\n");
    let config = [
        role("outer", "source_profile = inner\nexternal_id = outsider"),
        role("inner", "source_profile = inner\naws_access_key_id = BASE\naws_secret_access_key = s"),
        role("circle", "source_profile = circle"),
        role("orphan", "source_profile = absent"),
    ];
    let (home, sts) = (Home::new(&[("config", &config.concat())]), sts("AssumeRole"));
    let aws = |profile| home.aws(&[("AWS_PROFILE", profile), ("AWS_ENDPOINT_URL_STS", &sts.url())]);
    assert_eq!(key_id(&aws("outer")).await, "ASIAROLE00000000");
    let [request] = &sts.requests()[..] else { panic!("keys end the walk") };
    assert!(request.header("authorization").unwrap().contains("Credential=BASE/"));
    assert!(
        request.path.contains("role%2Fouter") && request.path.contains("ExternalId=outsider"),
        "{request:?}"
    );
    for (profile, fault) in [("circle", "is in a circle"), ("orphan", "without credentials")] {
        assert!(aws(profile).credential().await.unwrap_err().message.contains(fault));
    }
}

#[tokio::test]
async fn a_web_identity_is_exchanged() {
    let (home, sts) = (Home::new(&[("token", "jwt-token")]), sts("AssumeRoleWithWebIdentity"));
    let aws = home.aws(&[
        ("AWS_WEB_IDENTITY_TOKEN_FILE", &home.path(".aws/token")),
        ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/agent"),
        ("AWS_ENDPOINT_URL_STS", &sts.url()),
    ]);
    assert_eq!(key_id(&aws).await, "ASIAROLE00000000");
}

#[tokio::test]
async fn an_sso_session_is_used_while_it_lasts() {
    let config = "[profile work]\nsso_session = s\nsso_account_id = 123456789012\nsso_role_name = Agent\n\
                  [sso-session s]\nsso_region = us-east-1\nsso_start_url = https://sso.invalid/start\n";
    let keys = json!({"accessKeyId": "SSO", "secretAccessKey": "s", "sessionToken": "t", "expiration": 4_102_444_800_000_u64});
    let portal = Server::scripted([Response::json(200, &json!({"roleCredentials": keys}))]);
    let variables = [("AWS_PROFILE", "work"), ("AWS_SSO_ENDPOINT", &portal.url())];
    // The file is named by the SHA-1 of the session's name.
    let cache = "sso/cache/a0f1490a20d0211c997b44bc357e1972deab8ae3.json";
    let home = |expiry| {
        Home::new(&[
            ("config", config),
            (cache, &json!({"accessToken": "sso-token", "expiresAt": expiry}).to_string()),
        ])
    };
    assert_eq!(key_id(&home(LATER).aws(&variables)).await, "SSO");
    assert_eq!(portal.requests()[0].header("x-amz-sso_bearer_token"), Some("sso-token"));
    let error = home("2020-01-01T00:00:00Z").aws(&variables).credential().await.unwrap_err();
    assert_eq!((&*error.hint, error.is_transient), ("sign in with `aws sso login --profile work`", false));
}

#[cfg(unix)]
#[tokio::test]
async fn a_program_can_supply_credentials_and_its_failure_is_final() {
    let keys = Home::new(&[("keys", &temporary("PROCESS", LATER).to_string())]);
    let home =
        |command: &str| Home::new(&[("config", &format!("[default]\ncredential_process = {command}\n"))]);
    assert_eq!(key_id(&home(&format!("cat \"{}\"", keys.path(".aws/keys"))).aws(&[])).await, "PROCESS");

    let container = Server::scripted([Response::json(200, &temporary("CONTAINER", LATER))]);
    let failing = home("false");
    let aws = failing.aws(&[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &container.url())]);
    assert!(aws.credential().await.unwrap_err().message.contains("failed with status 1"));
    assert!(container.requests().is_empty());
}

#[tokio::test]
async fn a_container_role_is_kept_until_it_nears_its_end() {
    let soon = (jiff::Timestamp::now() + Duration::from_secs(100)).to_string();
    let replies = [("FIRST", &*soon), ("SECOND", LATER), ("THIRD", LATER)];
    let container = Server::scripted(replies.map(|(id, expiry)| Response::json(200, &temporary(id, expiry))));
    let home = Home::new(&[]);
    let aws = home.aws(&[
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &container.url()),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN", "a"),
    ]);
    assert_eq!([key_id(&aws).await, key_id(&aws).await, key_id(&aws).await], ["FIRST", "SECOND", "SECOND"]);
    aws.forget_credential().await;
    assert_eq!(key_id(&aws).await, "THIRD");
    assert_eq!(container.requests()[0].header("authorization"), Some("a"));
}

#[tokio::test]
async fn an_instance_role_is_asked_for_only_when_it_is_needed() {
    let text = |body: &str| Response::new(200, "text/plain", body);
    let metadata =
        Server::scripted([text("token"), text("role"), Response::json(200, &temporary("INSTANCE", LATER))]);
    let (home, url) = (Home::new(&[]), metadata.url());
    let endpoint = ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &*url);

    let disabled = home.aws(&[endpoint]);
    assert_eq!(disabled.credential().await.err(), Some(disabled.check().unwrap_err()));
    let aws = home.aws(&[endpoint, ("AWS_EC2_METADATA_DISABLED", "false")]);
    assert_eq!((aws.is_configured(), aws.check(), metadata.requests().len()), (false, Ok(()), 0));
    assert_eq!(key_id(&aws).await, "INSTANCE");
}
