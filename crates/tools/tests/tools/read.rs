use serde_json::json;
use strands_core::{Access, Document, Image, ImageFormat, MediaSource, ResultBlock, Tool, ToolOutput};
use strands_testkit::{ScriptedModel, Step};
use strands_tools::read;

use crate::Workspace;

async fn text_of(name: &str, content: impl AsRef<[u8]>) -> String {
    Workspace::with(name, content).text(&read(true), json!({ "path": name })).await
}

fn png(width: u32, height: u32) -> Vec<u8> {
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".as_slice(), &width.to_be_bytes(), &height.to_be_bytes(), &[0; 9]]
        .concat()
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let utf16: Vec<u8> = "\u{feff}é\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in ["é\nb\n".as_bytes(), "\u{feff}é\r\nb\r\n".as_bytes(), &utf16] {
        assert_eq!(text_of("f", content).await, "     1\té\n     2\tb\n     3\t");
    }
    assert_eq!(text_of("f", b"caf\xe9").await, "     1\tcaf\u{fffd}");
    assert_eq!(text_of("f", "").await, "     1\t");
}

#[tokio::test]
async fn offset_and_limit_choose_the_lines() {
    let (workspace, tool) = (Workspace::with("f", "a\nb\nc"), read(true));
    let page = async |offset: u64, limit: u64| {
        workspace.text(&tool, json!({ "path": "f", "offset": offset, "limit": limit })).await
    };
    assert_eq!(page(2, 1).await, "     2\tb\n[Showing lines 2-2 of 3. Use offset/limit to read more.]");
    assert_eq!(
        page(3, u64::MAX).await,
        "     3\tc\n[Showing lines 3-3 of 3. Use offset/limit to read more.]"
    );
    assert_eq!(page(0, 3).await, "     1\ta\n     2\tb\n     3\tc");
    assert_eq!(page(4, 1).await, "[File has 3 lines; offset 4 is past the end.]");
}

#[tokio::test]
async fn following_the_offsets_shows_every_line_once() {
    let lines: Vec<_> = (0..3_000).map(|n| "漢".repeat(n % 70)).collect();
    let (workspace, mut seen) = (Workspace::with("f", lines.join("\r\n")), Vec::new());
    while seen.len() < lines.len() {
        let first = seen.len() + 1;
        let page = workspace.text(&read(true), json!({ "path": "f", "offset": first })).await;
        let (body, ending) = page.rsplit_once('\n').unwrap();
        seen.extend(body.split('\n').map(|line| line[7..].to_owned()));
        let last = seen.len();
        let next = if last < 3_000 { format!("offset={}", last + 1) } else { "offset/limit".into() };
        assert_eq!(ending, format!("[Showing lines {first}-{last} of 3000. Use {next} to read more.]"));
        assert!(page.len() < 100_100);
    }
    assert_eq!(seen, lines);
}

#[tokio::test]
async fn a_page_takes_an_eighth_of_a_small_window_unless_code_reads_it() {
    let mut workspace = Workspace::with("f", format!("{}\n", "x".repeat(92)).repeat(1_000));
    for (window, nested, ending) in [
        (8_000, false, "[Showing lines 1-40 of 1001. Use offset=41 to read more.]"),
        (32_000, false, "[Showing lines 1-160 of 1001. Use offset=161 to read more.]"),
        (0, false, "[Showing lines 1-20 of 1001. Use offset=21 to read more.]"),
        (8_000, true, "  1001\t"),
    ] {
        workspace.cx.model = ScriptedModel::from_fn(window, |_| Step::text("unused"));
        workspace.cx.nested = nested;
        let page = workspace.text(&read(true), json!({ "path": "f" })).await;
        assert_eq!(page.rsplit('\n').next(), Some(ending));
    }
}

#[tokio::test]
async fn a_line_of_fifty_megabytes_is_cut_between_characters() {
    let expected = format!(
        "     1\t{} [line cut after 99999 bytes]\n[Showing lines 1-1 of 2. Use offset=2 to read more.]",
        "漢".repeat(33_333)
    );
    assert_eq!(text_of("f", "漢".repeat(17_000_000) + "\nend").await, expected);
}

#[tokio::test]
async fn media_is_known_by_its_bytes() {
    let image = Image { format: ImageFormat::Png, source: MediaSource::new(&png(8_000, 1)) };
    let document = Document { format: "pdf".into(), name: "a".into(), source: MediaSource::new(b"%PDF-1.4") };
    for (name, bytes, block) in [
        ("a.JPG", png(8_000, 1), ResultBlock::Image(image)),
        ("a", b"%PDF-1.4".to_vec(), ResultBlock::Document(document)),
    ] {
        let output = Workspace::with(name, bytes).call(&read(true), json!({ "path": name })).await;
        assert_eq!(output, Ok(ToolOutput::new(vec![block])));
    }
    let described = Workspace::with("a", png(1, 1)).text(&read(false), json!({ "path": "a" })).await;
    assert_eq!(described, "[png image, 33 bytes. This model cannot view it.]");
}

#[tokio::test]
async fn what_a_provider_would_refuse_is_an_error() {
    let heavy = [png(1, 1), vec![0; 3_750_000]].concat();
    for (name, content, why) in [
        ("a.png", b"<html>".to_vec(), "its content is not png; look with the shell"),
        ("a.png", png(9_000, 2), "the png image is 9000x2 pixels, over 8000; make a smaller copy"),
        ("a.png", heavy, "the png image is over 3750000 bytes; make a smaller copy"),
        ("a.png", png(1, 1)[..14].to_vec(), "the png image is damaged"),
        ("a.out", b"\x7fELF\0\0".to_vec(), "it is a binary file of 6 bytes"),
    ] {
        assert_eq!(text_of(name, content).await, format!("Error: cannot read `{name}`: {why}"));
    }
}

#[tokio::test]
async fn what_is_not_a_file_is_named_in_the_error() {
    for path in ["missing", ".", "/dev/zero"] {
        let text = Workspace::new().text(&read(true), json!({ "path": path })).await;
        assert!(text.starts_with(&format!("Error: cannot read `{path}`: ")), "{text}");
    }
}

#[test]
fn access_is_the_path_unless_the_call_cannot_run() {
    assert_eq!(read(true).access(&json!({ "path": "../f" })), Access::ReadFile("../f".into()));
    assert_eq!(read(true).access(&json!({ "path": "f", "offset": "x" })), Access::Internal);
}
