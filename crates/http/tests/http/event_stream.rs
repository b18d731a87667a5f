use proptest::prelude::*;
use strands_http::event_stream::{Damaged, Framer, Kind};

fn checked(bytes: &[u8]) -> Vec<u8> {
    [bytes, &crc32fast::hash(bytes).to_be_bytes()].concat()
}

fn prelude(length: usize, headers_length: usize) -> Vec<u8> {
    checked(&[length, headers_length].map(|length| (length as u32).to_be_bytes()).concat())
}

fn frame(headers: &[u8], payload: &[u8]) -> Vec<u8> {
    checked(&[&prelude(headers.len() + payload.len() + 16, headers.len()), headers, payload].concat())
}

fn header(name: &str, value: &str) -> Vec<u8> {
    [&[name.len() as u8], name.as_bytes(), &[7, 0, value.len() as u8], value.as_bytes()].concat()
}

fn frames(body: &[u8], chunk_size: usize) -> Result<Vec<(Kind, String, Vec<u8>)>, Damaged> {
    let (mut framer, mut frames) = (Framer::default(), Vec::new());
    for chunk in body.chunks(chunk_size) {
        framer.push(chunk);
        while let Some(frame) = framer.next_frame()? {
            frames.push((frame.kind, frame.name.to_owned(), frame.payload.to_vec()));
        }
    }
    Ok(frames)
}

#[test]
fn headers_of_every_type_are_read_wherever_chunks_end() {
    let sizes = [(0, 0), (1, 0), (2, 1), (3, 2), (4, 4), (5, 8), (6, 2), (8, 8), (9, 16)];
    let others = sizes.map(|(kind, size)| [vec![1, b'x', kind], vec![0; size]].concat()).concat();
    let error =
        [header(":message-type", "error"), header(":error-code", "Oops"), header(":error-message", "No.")];
    let body =
        [frame(&[others, header(":event-type", "hello")].concat(), b"{}"), frame(&error.concat(), b"")]
            .concat();
    let expected =
        vec![(Kind::Event, "hello".into(), b"{}".into()), (Kind::Error, "Oops".into(), b"No.".into())];
    for size in 1..=body.len() {
        assert_eq!(frames(&body, size).as_ref(), Ok(&expected));
    }
}

#[test]
fn damage_anywhere_is_noticed() {
    let whole = frame(&header(":event-type", "hello"), b"{}");
    for index in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[index] ^= 1;
        assert_eq!(frames(&damaged, 5), Err(Damaged));
    }
    for impossible in [prelude(15, 0), prelude(1 << 30, 0), checked(&prelude(16, 1))] {
        assert_eq!(frames(&impossible, 5), Err(Damaged));
    }
}

proptest! {
    #[test]
    fn any_headers_give_one_frame_or_an_error(headers in prop::collection::vec(0_u8..12, 0..40)) {
        let read = frames(&frame(&headers, b"{}"), 7);
        prop_assert!(read.map_or(true, |frames| frames.len() == 1));
    }
}
