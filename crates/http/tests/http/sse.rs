use strands_http::sse::Framer;
use strands_http::{MAX_EVENT_BYTES, TooLong};

#[track_caller]
fn check(stream: &str, expected: &[(&str, &str)]) {
    for size in 1..=stream.len() {
        let (mut framer, mut events) = (Framer::default(), Vec::new());
        for chunk in stream.as_bytes().chunks(size) {
            framer.push(chunk);
            while let Some(event) = framer.next_event().unwrap() {
                events.push((event.name.to_owned(), event.data.to_owned()));
            }
        }
        let events: Vec<_> = events.iter().map(|(name, data)| (&**name, &**data)).collect();
        assert_eq!(events, expected, "in chunks of {size}");
    }
}

#[test]
fn events_are_the_same_wherever_chunks_end() {
    check("event: a\ndata: é漢🙂\n\ndata:2\n\n", &[("a", "é漢🙂"), ("", "2")]);
    check("data: 1\r\ndata:  2\r\n\r\ndata: 3\r\r", &[("", "1\n 2"), ("", "3")]);
    check("\u{feff}data: 1\n\n: comment\n\nevent: lost\n\nid: 7\ndata\n\n", &[("", "1"), ("", "")]);
    check("data: 1\n\ndata: unfinished\n", &[("", "1")]);
}

#[test]
fn an_endless_line_or_event_is_refused() {
    let piece = "x".repeat(1 << 20);
    for chunk in [format!("data: {piece}\n"), piece] {
        let mut framer = Framer::default();
        let refusal = (0..=MAX_EVENT_BYTES >> 20).find_map(|_| {
            framer.push(chunk.as_bytes());
            framer.next_event().err()
        });
        assert_eq!(refusal, Some(TooLong));
    }
}
