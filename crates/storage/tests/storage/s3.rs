use std::io::ErrorKind;
use std::time::Duration;

use strands_core::Storage;
use strands_storage::S3Storage;
use strands_testkit::{FakeS3, Response, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::time;

use crate::backends::keeps_the_contract;

fn storage(url: &str, endpoint: &str) -> std::io::Result<S3Storage> {
    S3Storage::new(url, FakeS3::variables_for(endpoint).into_iter().collect())
}

#[tokio::test]
async fn a_bucket_keeps_the_contract_under_its_prefix() {
    let s3 = FakeS3::default();
    let storage = storage(" S3://bucket/a b&c//d/", &s3.server.url()).unwrap();
    storage.at("s3://bucket").unwrap().write("a b&c/d-other", Vec::new()).await.unwrap();
    keeps_the_contract(&storage).await;
    assert_eq!(s3.keys(), ["a b&c/d-other", "a b&c/d/a/c/é", "a b&c/d/ab", "a b&c/d/b"]);
}

#[tokio::test]
async fn a_create_whose_answer_was_lost_knows_its_own_object_from_an_equal_one() {
    let s3 = FakeS3::default();
    let storage = storage("s3://bucket", &s3.server.url()).unwrap();
    for is_first in [true, false] {
        s3.lose_answers(1);
        assert_eq!(storage.create("key", b"same".into()).await.unwrap(), is_first);
    }
}

#[tokio::test]
async fn a_bucket_in_another_region_is_followed() {
    let moved = Response::new(301, "application/xml", "").header("x-amz-bucket-region", "eu-north-1");
    let found = Response::new(200, "text/plain", "value");
    let server = Server::scripted([moved, found.clone(), found]);
    let storage = storage("s3://bucket", &server.url()).unwrap();
    for _ in 0..2 {
        assert_eq!(storage.read("key").await.unwrap(), Some(b"value".into()));
    }
    let requests = server.requests();
    let regions =
        requests.iter().map(|request| request.header("authorization").unwrap().split('/').nth(2).unwrap());
    assert_eq!(regions.collect::<Vec<_>>(), ["us-west-2", "eu-north-1", "eu-north-1"]);
}

#[tokio::test]
async fn errors_name_their_cause() {
    let s3 = FakeS3::default();
    s3.refuse_writes(true);
    let cut = Server::new(|_| Response::new(200, "text/plain", "half").then_cut());
    let page = Server::new(|_| Response::new(200, "text/html", "<html><p>Welcome</p></html>"));
    let errors = [
        storage("s3://other", &s3.server.url()).unwrap().read("key").await.unwrap_err(),
        storage("s3://bucket", &s3.server.url()).unwrap().write("key", Vec::new()).await.unwrap_err(),
        storage("s3://bucket", &cut.url()).unwrap().read("key").await.unwrap_err(),
        storage("s3://bucket", &page.url()).unwrap().list("").await.unwrap_err(),
    ];
    let starts = [
        "there is no bucket `other`",
        "no access to the bucket `bucket` (AccessDenied: No.)",
        &format!("no answer from S3 at {}: ", cut.url()),
        "the server's answer is no S3 listing",
    ];
    for (error, start) in errors.iter().zip(starts) {
        assert!(error.to_string().starts_with(start), "{error}");
    }
    assert_eq!(cut.requests().len(), 4);

    for url in ["s3://", "s3://Bucket", "s3://a@b:1/c", "s3://bucket/../c", "/a/path"] {
        assert_eq!(
            storage(url, &page.url()).err().map(|error| error.kind()),
            Some(ErrorKind::InvalidInput),
            "{url}"
        );
    }
    assert!(storage("s3://bucket", "no url").is_err());
}

#[tokio::test]
async fn a_listing_keeps_the_spaces_around_a_key() {
    let s3 = FakeS3::default();
    let storage = storage("s3://bucket", &s3.server.url()).unwrap();
    storage.write(" a & b ", Vec::new()).await.unwrap();
    assert_eq!(storage.list("").await.unwrap(), [" a & b "]);
}

/// Reads a key from a server that lets `gap` pass before each byte of the value.
async fn read_slowly(gap: Duration) -> std::io::Result<Option<Vec<u8>>> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let storage = storage("s3://bucket", &format!("http://{}", listener.local_addr().unwrap())).unwrap();
    let serving = async {
        loop {
            let (mut client, _) = listener.accept().await.unwrap();
            client.set_nodelay(true).unwrap();
            assert!(client.read(&mut [0; 4096]).await.unwrap() > 0);
            for piece in ["HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\n", "s", "l", "o", "w"] {
                let _ = client.write_all(piece.as_bytes()).await;
                // The client shares this thread, and reads the piece in these turns.
                for _ in 0..100 {
                    tokio::task::yield_now().await;
                }
                time::pause();
                time::advance(gap).await;
                time::resume();
            }
        }
    };
    tokio::select! {
        outcome = storage.read("key") => outcome,
        never = serving => never,
    }
}

#[tokio::test]
async fn a_download_may_be_slow_but_may_not_stall() {
    assert_eq!(read_slowly(Duration::from_secs(20)).await.unwrap(), Some(b"slow".into()));
    let error = read_slowly(Duration::from_secs(40)).await.unwrap_err().to_string();
    assert!(error.starts_with("no answer from S3 at ") && error.ends_with("timed out"), "{error}");
}
