//! Files in UTF-16, as Windows tools save them. They are changed as UTF-8 and saved as they were.

/// The byte order of a file.
#[derive(Clone, Copy)]
pub(crate) enum Utf16 {
    Little,
    Big,
}

impl Utf16 {
    /// The text of a file that is valid UTF-16 with a byte order mark. The mark stays in the text.
    pub(crate) fn decode(bytes: &[u8]) -> Option<(String, Self)> {
        let (order, unit): (_, fn([u8; 2]) -> u16) = match bytes {
            [0xff, 0xfe, ..] => (Self::Little, u16::from_le_bytes),
            [0xfe, 0xff, ..] => (Self::Big, u16::from_be_bytes),
            _ => return None,
        };
        let (pairs, []) = bytes.as_chunks() else { return None };
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>().ok()?;
        (!text.contains('\0')).then_some((text, order))
    }

    pub(crate) fn encode(self, text: &str) -> Vec<u8> {
        let bytes = match self {
            Self::Little => u16::to_le_bytes,
            Self::Big => u16::to_be_bytes,
        };
        text.encode_utf16().flat_map(bytes).collect()
    }
}
