//! The framing of model responses. Where the chunks end must make no difference.

use strands_http::{event_stream, sse};

pub(crate) fn sse(data: &[u8]) {
    check_chunking(data, |chunks| {
        let (mut framer, mut events) = (sse::Framer::default(), Vec::new());
        for chunk in chunks {
            framer.push(chunk);
            while let Ok(Some(event)) = framer.next_event() {
                events.push(format!("{event:?}"));
            }
        }
        events
    });
}

/// No fuzzer guesses a checksum, so the input is also sent as a frame: the headers' length, and what follows.
pub(crate) fn event_stream(data: &[u8]) {
    let Some((&headers_length, body)) = data.split_first() else { return };
    let sealed = |bytes: &[u8]| [bytes, &crc32fast::hash(bytes).to_be_bytes()].concat();
    let lengths = [body.len() as u32 + 16, headers_length.into()].map(u32::to_be_bytes).concat();
    let frame = sealed(&[&sealed(&lengths)[..], body].concat());
    let (prelude, rest) = data.split_at(data.len().min(8));
    check_chunking(&[&frame[..], &sealed(prelude), rest].concat(), |chunks| {
        let (mut framer, mut frames) = (event_stream::Framer::default(), Vec::new());
        for chunk in chunks {
            framer.push(chunk);
            while let Some(frame) = framer.next_frame().transpose() {
                frames.push(format!("{frame:?}"));
                if frame.is_err() {
                    return frames;
                }
            }
        }
        frames
    });
}

fn check_chunking(stream: &[u8], read: impl Fn(std::slice::Chunks<'_, u8>) -> Vec<String>) {
    let whole = read(stream.chunks(usize::MAX));
    for size in [1, 7] {
        assert_eq!(read(stream.chunks(size)), whole, "in chunks of {size}");
    }
}
