use serde_json::{Value, json};
use strands_core::{Access, FileChange, Tool, ToolOutput};
use strands_tools::{edit, write};

use crate::Workspace;

fn replacing(old: &str, new: &str) -> Value {
    json!({ "path": "f", "old_str": old, "new_str": new })
}

async fn check_edit(before: &[u8], old: &str, new: &str, after: &[u8]) {
    let workspace = Workspace::with("f", before);
    let report = workspace.text(&edit(), replacing(old, new)).await;
    assert_eq!((&*report, workspace.file("f")), ("Edited f.", after.escape_ascii().to_string()));
}

async fn check_write(before: &[u8], content: &str, after: &[u8]) {
    let workspace = Workspace::with("f", before);
    workspace.call(&write(), json!({ "path": "f", "content": content })).await.unwrap();
    assert_eq!(workspace.file("f"), after.escape_ascii().to_string());
}

async fn check_refusal(content: &str, old: &str, why: &str) {
    let workspace = Workspace::with("f", content);
    assert_eq!(workspace.text(&edit(), replacing(old, "x")).await, format!("Error: cannot edit `f`: {why}"));
    assert_eq!(workspace.file("f"), content.as_bytes().escape_ascii().to_string());
}

#[tokio::test]
async fn an_edit_keeps_every_line_ending() {
    check_edit(b"a\r\nb\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\n").await;
    check_edit(b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc").await;
    check_edit(b"a\r\nb\r\nc", "\nb", "", b"a\r\nc").await;
    check_edit(b"a\nb\r\nc\nd\r\n", "a\nb\nc\nd", "a\nnew\nb\nC\nd", b"a\nnew\nb\r\nC\nd\r\n").await;
    check_edit(b"a\nb\r\nc\n", "a\nb\nc", "b\nc", b"b\r\nc\n").await;
    check_edit(b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n").await;
}

#[tokio::test]
async fn an_edit_keeps_the_bytes_around_it() {
    check_edit(b"\xef\xbb\xbfa\n\xe9\rb", "a", "$0\\1", b"\xef\xbb\xbf$0\\1\n\xe9\rb").await;
}

#[tokio::test]
async fn an_edit_does_not_put_utf_8_into_latin_1() {
    let workspace = Workspace::with("f", b"caf\xe9 a");
    assert!(workspace.text(&edit(), replacing(" a", " à")).await.contains("would mix two encodings"));
    assert_eq!(workspace.file("f"), "caf\\xe9 a");
    check_edit(b"\xc3\xa9 \xff a", "a", "à", b"\xc3\xa9 \xff \xc3\xa0").await;
}

#[tokio::test]
async fn an_edit_that_spells_out_line_endings_changes_them() {
    check_edit(b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n").await;
}

#[tokio::test]
async fn a_refused_edit_says_why_and_changes_nothing() {
    check_refusal("a", "", "`old_str` is empty; to create a file, use `write`").await;
    check_refusal("alpha", "omega", "`old_str` was not found; read the file again").await;
    check_refusal("a\0b\0", "ab", "it is binary; change it with the shell").await;
    let twice = |lines| format!("`old_str` occurs 2 times, first on lines {lines}; include more around it");
    check_refusal("a\nb\r\na\r\nb", "a\nb", &twice("1 and 3")).await;
    check_refusal("aaa", "aa", &twice("1 and 1")).await;
}

#[tokio::test]
async fn a_failed_edit_shows_the_nearest_match() {
    let file = "fn first() {\n\treturn one();\n}\n\nfn second() {\n\treturn two();\n}\n";
    let near = |lines| format!("`old_str` was not found. The nearest match is:\n{lines}");
    let second = near("     5\tfn second() {\n     6\t\treturn two();");
    check_refusal(file, "fn second() {\n    return two();", &second).await;
    check_refusal(file, "fn secnod() {\n\treturn two();", &second).await;
    check_refusal(file, "return onne();", &near("     2\t\treturn one();")).await;
}

#[tokio::test]
async fn repetitive_text_does_not_slow_a_failed_edit() {
    let workspace = Workspace::with("f", "a\n".repeat(1_000_000));
    let text = workspace.text(&edit(), replacing(&("a\n".repeat(200_000) + "b"), "")).await;
    assert_eq!(text.lines().count(), 41);
}

#[tokio::test]
async fn edits_that_run_together_land_in_order() {
    let (workspace, tool) = (Workspace::with("f", "a b"), edit());
    let second = json!({ "path": "./f", "old_str": "A b", "new_str": "A B" });
    let reports = tokio::join!(workspace.text(&tool, replacing("a", "A")), workspace.text(&tool, second));
    assert_eq!((&*reports.0, &*reports.1, &*workspace.file("f")), ("Edited f.", "Edited ./f.", "A B"));
}

#[tokio::test]
async fn a_write_keeps_what_the_model_could_not_see() {
    check_write(b"\xef\xbb\xbfa\r\nb\r\n", "a\nx\ny\n", b"\xef\xbb\xbfa\r\nx\r\ny\r\n").await;
    check_write(b"a\r\nb\ncaf\xe9\r\n", "a\nB\ncaf\u{fffd}\n", b"a\r\nB\ncaf\xe9\r\n").await;
    check_write(b"\xef\xbb\xbfa", "\u{feff}b", b"\xef\xbb\xbfb").await;
}

#[tokio::test]
async fn a_write_is_exact_where_it_says_what_it_wants() {
    check_write(b"a\n", "a\r\nb", b"a\r\nb").await;
    check_write(b"\0\r\n", "a\n", b"a\n").await;
    check_write(b"\xef\xbb\xbfa", "", b"").await;
}

#[tokio::test]
async fn the_preview_is_the_change_that_the_call_makes() {
    let (workspace, tool) = (Workspace::new(), write());
    let input = json!({ "path": "./new/f", "content": "a\nb\n" });
    let path = workspace.cx.sandbox().unwrap().workspace().join("new/f");
    let change = Some(FileChange { path: path.clone(), before: None, after: "a\nb\n".into() });
    assert_eq!(tool.access(&input), Access::WriteFile("./new/f".into()));
    assert_eq!((tool.preview(&workspace.cx, &input).await, path.exists()), (change.clone(), false));
    let report = "Wrote 3 lines to ./new/f.".to_owned();
    assert_eq!(workspace.call(&tool, input).await, Ok(ToolOutput { change, ..report.into() }));
    assert_eq!(workspace.file("new/f"), r"a\nb\n");
}

#[tokio::test]
async fn a_tilde_makes_no_directory() {
    let workspace = Workspace::new();
    let text = workspace.text(&write(), json!({ "path": "~/f", "content": "" })).await;
    assert_eq!(text, "Error: `~` is not expanded; give an absolute path or one in the workspace");
    assert_eq!(workspace.dir.path().read_dir().unwrap().count(), 0);
}
