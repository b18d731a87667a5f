//! Downloads, the cache and the shortlist.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde_json::{Value, json};
use strands_core::Model;
use strands_http::{hex, sha256_hex};
use strands_local::hub::HubError;
use strands_local::{LocalModel, Machine, Settings};
use strands_testkit::{Request, Response, Server};

use crate::support::{Home, ask, assert_fails, greeter};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const REPO: &str = "acme/ears";
const SMOL: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";
const NAMES: [&str; 2] = ["config.json", "sub dir/weights.bin"];

type Files = Vec<(String, Vec<u8>)>;

fn sample() -> Files {
    vec![(NAMES[0].into(), b"{}".to_vec()), (NAMES[1].into(), (0..=255).cycle().take(100_000).collect())]
}

fn entry((path, content): &(String, Vec<u8>)) -> Value {
    let blob = [format!("blob {}\0", content.len()).as_bytes(), content].concat();
    let oid = hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, &blob).as_ref());
    let lfs = (!path.ends_with(".json")).then(|| json!({"oid": sha256_hex(content)}));
    json!({"type": "file", "path": path, "size": content.len(), "oid": oid, "lfs": lfs})
}

fn offset(request: &Request) -> usize {
    request
        .header("range")
        .map_or(0, |range| range["bytes=".len()..range.len() - 1].parse().expect("an offset"))
}

fn ranged(request: &Request, content: &[u8]) -> Response {
    Response::new(if offset(request) > 0 { 206 } else { 200 }, "", &content[offset(request)..])
        .in_chunks_of(5_000)
}

/// A hub with one repository, whose list has one file on each page. `send` answers for a file.
fn hub(
    repo: &'static str,
    files: Files,
    send: impl Fn(&Request, &[u8]) -> Response + Send + Sync + 'static,
) -> (Server, Home) {
    let server = Server::new(move |request| {
        let tree = format!("/api/models/{repo}/tree/{COMMIT}?");
        let file = request
            .path
            .strip_prefix(&format!("/{repo}/resolve/{COMMIT}/"))
            .map(|name| name.replace("%20", " "));
        if let Some((_, content)) = files.iter().find(|(name, _)| Some(name) == file.as_ref()) {
            send(request, content)
        } else if let Some(query) = request.path.strip_prefix(&tree) {
            let page: usize = query.parse().unwrap_or(0);
            let response = Response::json(200, &json!([entry(&files[page])]));
            let next = format!("<{tree}{}>; rel=\"next\"", page + 1);
            if page + 1 < files.len() { response.header("link", &next) } else { response }
        } else if request.path == format!("/api/models/{repo}/revision/main") {
            Response::json(200, &json!({"sha": COMMIT}))
        } else {
            Response::new(404, "", "")
        }
    });
    let home = Home::with(("HF_ENDPOINT", server.url()));
    (server, home)
}

/// A hub that lists `entry` and serves nothing.
fn listing(entry: Value) -> (Server, Home) {
    let server =
        Server::scripted([json!({"sha": COMMIT}), json!([entry])].map(|body| Response::json(200, &body)));
    let home = Home::with(("HF_ENDPOINT", server.url()));
    (server, home)
}

async fn fetch(home: &Home) -> Result<PathBuf, HubError> {
    let dir = home.hub().fetch(REPO, &NAMES, &home.notify()).await?;
    assert_eq!(NAMES.map(|name| (name.to_owned(), fs::read(dir.join(name)).expect("a file"))), sample()[..]);
    Ok(dir)
}

#[tokio::test]
async fn files_land_in_the_standard_cache_and_are_then_used_offline() {
    let (server, mut home) = hub(REPO, sample(), ranged);
    let dir = fetch(&home).await.expect("a download");
    let root = home.path(".cache/huggingface/hub/models--acme--ears");
    assert_eq!(dir, root.join("snapshots").join(COMMIT));
    assert_eq!(fs::read_to_string(root.join("refs/main")).expect("a ref"), COMMIT);
    let blob = format!("../../../blobs/{}", sha256_hex(&sample()[1].1));
    assert_eq!(fs::read_link(dir.join(NAMES[1])).expect("a link"), PathBuf::from(blob));
    let notices = home.take_notices();
    assert!(notices[0].starts_with("downloading acme/ears (101 kB) into "), "{notices:?}");
    assert!(
        notices.len() <= 11 && notices.ends_with(&["downloaded 101 kB of 101 kB (100%)".into()]),
        "{notices:?}"
    );

    let requests = server.requests().len();
    fetch(&home).await.expect("the cache");
    home.variables.push(("HF_HUB_OFFLINE", "True".into()));
    assert_fails(home.hub().fetch("acme/other", &NAMES, &home.notify()).await, "HF_HUB_OFFLINE is set");
    assert_eq!((server.requests().len(), home.take_notices()), (requests, vec![]));
}

#[tokio::test]
async fn variables_move_the_cache() {
    for (variable, hub_dir) in
        [("HF_HOME", "x/hub"), ("HF_HUB_CACHE", "x"), ("XDG_CACHE_HOME", "x/huggingface/hub")]
    {
        let (_server, mut home) = hub(REPO, sample(), ranged);
        home.variables.push((variable, "~/x".into()));
        assert!(
            fetch(&home)
                .await
                .expect("a download")
                .starts_with(home.path(hub_dir).join("models--acme--ears"))
        );
    }
}

#[tokio::test]
async fn a_cut_download_is_named_and_goes_on_from_there() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = is_mended.clone();
    let (server, home) = hub(REPO, sample(), move |request, content| match content.get(..30_000) {
        Some(start) if !mended.load(SeqCst) => ranged(request, start).then_cut(),
        _ => ranged(request, content),
    });
    assert_fails(fetch(&home).await, "the download of `sub dir/weights.bin` was cut at 30 kB of 100 kB");
    is_mended.store(true, SeqCst);
    home.take_notices();
    fetch(&home).await.expect("the rest");
    assert_eq!(server.requests().last().map(offset), Some(30_000));
    assert!(home.take_notices()[0].starts_with("resuming the download of acme/ears"));
}

#[tokio::test]
async fn a_server_that_ignores_ranges_is_read_from_the_start() {
    let was_cut = AtomicBool::new(false);
    let (_server, home) = hub(REPO, sample(), move |_, content| match content.get(..30_000) {
        Some(start) if !was_cut.swap(true, SeqCst) => Response::new(200, "", start).then_cut(),
        _ => Response::new(200, "", content),
    });
    fetch(&home).await.expect("a download");
}

#[tokio::test]
async fn a_corrupt_download_is_refused_and_deleted() {
    for (name, content) in sample() {
        let (_server, home) = hub(REPO, sample(), move |request, sent| {
            ranged(request, &sent.iter().map(|byte| byte ^ u8::from(sent == content)).collect::<Vec<_>>())
        });
        assert_fails(fetch(&home).await, &format!("the download of `{name}` is corrupt"));
        let blobs =
            fs::read_dir(home.path(".cache/huggingface/hub/models--acme--ears/blobs")).expect("blobs");
        assert_eq!(blobs.count(), usize::from(name != NAMES[0]));
    }
}

#[tokio::test]
async fn the_token_goes_to_the_hub_alone() {
    let storage = Server::new(|request| ranged(request, &sample()[1].1));
    let elsewhere = storage.url();
    let (server, home) = hub(REPO, sample(), move |request, content| match content {
        b"{}" => ranged(request, content),
        _ => Response::new(302, "", "").header("location", &elsewhere),
    });
    fs::create_dir_all(home.path(".cache/huggingface")).expect("a directory");
    fs::write(home.path(".cache/huggingface/token"), "hf_secret\r\n").expect("a file");
    fetch(&home).await.expect("a download");
    assert!(
        server.requests().iter().all(|request| request.header("authorization") == Some("Bearer hf_secret"))
    );
    assert!(matches!(&storage.requests()[..], [request] if request.header("authorization").is_none()));
}

#[tokio::test]
async fn two_downloads_of_one_file_take_turns() {
    let (server, home) = hub(REPO, sample(), ranged);
    let (first, second) = tokio::join!(fetch(&home), fetch(&home));
    assert_eq!(first.expect("a download"), second.expect("a download"));
    assert_eq!(server.requests().iter().filter(|request| request.path.ends_with(".bin")).count(), 1);
}

#[tokio::test]
async fn a_listing_cannot_lead_out_of_the_cache_or_overfill_the_disk() {
    for (path, oid, size, cause) in [
        ("../out", COMMIT, 1, "has no file `../out`"),
        ("file", "../../out", 1, "does not serve"),
        ("file", COMMIT, 1_u64 << 60, "the disk is too full"),
    ] {
        let (_server, home) = listing(json!({"type": "file", "path": path, "oid": oid, "size": size}));
        assert_fails(home.hub().fetch(REPO, &[path], &home.notify()).await, cause);
    }
}

#[tokio::test]
async fn weights_that_could_not_run_are_not_downloaded() {
    let (_server, home) =
        listing(json!({"type": "file", "path": "big-q4_k_m.gguf", "oid": COMMIT, "size": 1_u64 << 36}));
    assert_fails(
        ask(&home.open(REPO), "Hi").await,
        "too little memory: the model needs 171.8 GB, and 16.0 GB is free",
    );

    let mut model = greeter();
    model.config["model_type"] = "mamba".into();
    let (server, home) = hub(REPO, model.files(), ranged);
    assert_fails(ask(&home.open(REPO), "Hi").await, "the architecture `mamba` is not supported");
    assert!(server.requests().iter().all(|request| !request.path.ends_with(".safetensors")));
}

#[tokio::test]
async fn a_tag_or_a_name_picks_the_gguf_file() {
    let files = ["m-BF16.gguf", "m-F16.gguf", "m-Q4_K_M.gguf"].map(|name| (name.to_owned(), name.into()));
    let (_server, home) = hub(REPO, files.into(), ranged);
    for (suffix, cause) in [
        ("", "m-Q4_K_M.gguf`: it is not a GGUF file"),
        (":f16", "m-F16.gguf`: it is not a GGUF file"),
        ("/m-BF16.gguf", "m-BF16.gguf`: it is not a GGUF file"),
        (":Q2_K", "has no Q2_K file"),
    ] {
        assert_fails(ask(&home.open(&format!("{REPO}{suffix}")), "Hi").await, cause);
    }
}

#[tokio::test]
async fn plain_local_goes_down_the_shortlist_and_says_so() {
    let (server, home) = hub(SMOL, greeter().files(), ranged);
    let machine = Some(Machine { memory: Some(16_000_000_000), cores: 2 });
    let open = || LocalModel::new("", Settings { machine, ..home.settings() }).expect("a model");
    assert_eq!((open().context_window().await, server.requests().len()), (Ok(8_192), 0));
    assert_eq!(ask(&open(), "Hi").await.as_deref(), Ok("Hello there"));
    let passed_over = [
        "unsloth/Qwen3-4B-Instruct-2507-GGUF needs 8.5 GB of memory and 4 cores; trying the next model",
        "the hub does not serve `unsloth/Qwen3-1.7B-GGUF` (HTTP 404); trying the next model",
    ];
    assert_eq!(home.take_notices()[..2], passed_over);

    let requests = server.requests().len();
    assert_eq!(ask(&open(), "Hi").await.as_deref(), Ok("Hello there"));
    assert_eq!(
        (server.requests().len(), home.take_notices()),
        (requests, vec![format!("using local/{SMOL}")])
    );
}

#[tokio::test]
async fn the_list_has_cached_models_that_could_run() {
    let (_server, home) = hub(REPO, greeter().files(), ranged);
    let is_listed = || strands_local::list(&home.hub()).contains(&format!("local/{REPO}"));
    home.hub().fetch(REPO, &["config.json"], &home.notify()).await.expect("a download");
    assert!(!is_listed());
    ask(&home.open(REPO), "Hi").await.expect("a reply");
    assert!(is_listed());
}
