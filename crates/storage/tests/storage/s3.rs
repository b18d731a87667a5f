use std::io::ErrorKind;

use strands_core::Storage;
use strands_storage::S3Storage;
use strands_testkit::{FakeS3, Response, Server};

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
