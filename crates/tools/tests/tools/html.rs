use serde_json::json;
use strands_testkit::Response;

use crate::fetch::Site;

async fn markdown(html: impl Into<Vec<u8>>) -> String {
    let response = Response::new(200, "text/html", html);
    Site::new(move |_| response.clone()).text(json!({ "url": "/docs/page" })).await
}

async fn check(html: &str, expected: &str) {
    assert_eq!(markdown(html).await, expected, "{html}");
}

#[tokio::test]
async fn text_keeps_its_structure() {
    check("<title>A &amp; B</title><h2>One</h2><p>a\n  b<p>c<br>d", "Title: A & B\n\n## One\n\na b\n\nc\nd")
        .await;
    check("<p>a<b> b </b><i></i>c <del>d</del> 2<sup>n-1</sup>-1", "a **b** c ~~d~~ 2^(n-1)-1").await;
    check("<b>a <strong>b</strong> c</b>", "**a b c**").await;
    check("snake_case * 1 < 2 &lt;p&gt; &#x6f22;", "snake_case * 1 < 2 <p> 漢").await;
    check("x<blockquote><p>a</p><p>b</p></blockquote>c", "x\n\n> a\n>\n> b\n\nc").await;
    check("<h2>Use<a href=#use>¶</a></h2>", "## Use").await;
    check("<h1></h1><ul><li></li></ul><p>a", "a").await;
}

#[tokio::test]
async fn what_a_reader_never_sees_is_left_out() {
    check("<style>p>a{}</style><script>if (a<b) x('</p>')</script>a<!-- <p>b -->", "a").await;
    check("<template><p>a<template>b</template>c</template>d<noscript><p>e</noscript>", "d").await;
    check("<svg><title/><style/><text>a</text></svg>b<svg/>c<svg><path><p>d", "bc\n\nd").await;
    check(
        "<div id=root></div><script src=app.js></script>",
        "[The page has no text. It may need JavaScript.]",
    )
    .await;
}

#[tokio::test]
async fn links_are_absolute() {
    check("<a href='next?a=1&amp;b'> Next </a>.", "[Next](http://site.test/docs/next?a=1&b) .").await;
    check(
        "<base href=/v2/><a href=a>A<a href=b><code>B</code></a>",
        "[A](http://site.test/v2/a)[`B`](http://site.test/v2/b)",
    )
    .await;
    check("<a href=#top>a</a> <a href=JavaScript:x>b</a><a href=/c></a>", "a b").await;
    check(
        "<img src=/a.png alt=Map> <img src=b.png><img src=data:,x alt=Dot>",
        "![Map](http://site.test/a.png) ![Dot]",
    )
    .await;
}

#[tokio::test]
async fn menus_come_after_the_content() {
    check("a<nav><ul><li>b<nav>c</nav></ul></nav>d", "a\n\nd\n\nNavigation:\n\n- b\n\n  c").await;
}

#[tokio::test]
async fn lists_nest_without_end_tags() {
    check("<ol start=9><li>a<ul><li>b<li>c</ul><li>d</ol>e", "9. a\n   - b\n   - c\n10. d\n\ne").await;
    check("<ul><li><p>a<pre>x\n\n y</pre></ul>", "- a\n\n  ```\n  x\n\n   y\n  ```").await;
}

#[tokio::test]
async fn code_is_kept_exactly() {
    let highlighted = "<pre>\r\n<code class='x language-rust'><b>fn</b> <a href=f>f</a>() {\r\n\t1 &lt; 2\r\n}\r\n</code></pre>";
    check(highlighted, "```rust\nfn f() {\n\t1 < 2\n}\n```").await;
    check("<pre><div>a</div><div> b<br>```</div></pre>", "````\na\n b\n```\n````").await;
    check("Use <code>a`b</code> or <code>c<p>d", "Use `` a`b `` or `c`\n\nd").await;
}

#[tokio::test]
async fn a_table_with_a_header_is_a_grid_and_any_other_keeps_its_lines() {
    let grid = "<table><tr><th>A<th>B<tr><td><p>a|b<p>c<td><tr><td colspan=2><pre>d\ne</pre></table>f";
    check(grid, "| A | B |\n|---|---|\n| a\\|b c | |\n| `d e` | |\n\nf").await;
    check("<table><tr><td>a<td><td>b<tr><td>c<td><p>d<p>e</table>", "a | | b\nc\n\nd\n\ne").await;
    check("<table><tr><th>A<tr><td><table><tr><td>a<td>b</table></table>", "| A |\n|---|\n| a b |").await;
}

#[tokio::test]
async fn any_depth_of_nesting_keeps_the_text() {
    for tag in ["<div>", "<span>", "<b>", "<blockquote>", "<ul><li>", "<table><tr><td>", "<nav>", "<pre>"] {
        let text = markdown(tag.repeat(20_000) + "<script>hidden</script>deep").await;
        assert!(text.contains("deep") && !text.contains("hidden") && text.len() < 100, "{tag}: {text}");
    }
}

#[tokio::test]
async fn a_page_cannot_multiply_its_size() {
    let page = format!("<base href=/{}/>{}", "a".repeat(2_000), "<a href=b>c".repeat(100_000));
    assert!(markdown(page).await.contains(" of 83"), "the text stops at 8 MiB");
}

#[tokio::test]
async fn tags_in_any_order_lose_no_word() {
    let names = "a b i p div ul ol li table thead tr td th pre code blockquote h1 nav br img".split(' ');
    let tags: Vec<_> =
        names.flat_map(|name| [format!("<{name} href=/ alt=y>"), format!("</{name}>")]).collect();
    let site = Site::new(move |request| {
        let mut random = fastrand::Rng::with_seed(request.path[1..].parse().unwrap());
        let mut piece =
            || (0..random.usize(..8)).map(|_| random.choice(&tags).unwrap().as_str()).collect::<String>();
        Response::new(200, "text/html", (0..100).map(|_| piece() + "漢").collect::<String>())
    });
    for seed in 0..300 {
        let text = site.text(json!({ "url": format!("/{seed}") })).await;
        assert_eq!(text.matches('漢').count(), 100, "seed {seed}");
    }
}
