//! The ZIP container, with ZIP64 and without encryption.

use std::io::{self, Read, Write};
use std::time::SystemTime;

use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use memchr::memmem;
use strands_shell_kit::vfs::Metadata;
use strands_shell_kit::{Budget, Bytes, Error, Result, Writer, fail};

use crate::system::date::moment;

const LOCAL: &[u8] = b"PK\x03\x04";
const CENTRAL: &[u8] = b"PK\x01\x02";
const END: &[u8] = b"PK\x05\x06";
const END_64: &[u8] = b"PK\x06\x06";
const LOCATOR_64: &[u8] = b"PK\x06\x07";
/// Stands for a number that is in the extra field with this tag.
const WIDE: usize = u32::MAX as usize;
const WIDE_FIELD: [u8; 2] = [1, 0];
const STORED: u16 = 0;
const DEFLATED: u16 = 8;
const ENCRYPTED: u16 = 1;
const UTF_8: u16 = 1 << 11;
const UNIX: u16 = 3;

pub(super) struct Member {
    pub(super) name: Vec<u8>,
    pub(super) size: usize,
    /// With the bits for the type, or 0 if the archive was not made on Unix.
    pub(super) mode: u32,
    pub(super) packed: Bytes,
    encrypted: bool,
    method: u16,
    /// In MS-DOS form: local, to two seconds.
    time: u32,
    checksum: u32,
}

/// A member's content, which fails at its end unless it is what the directory promised.
struct Checked<'a> {
    input: Box<dyn Read + 'a>,
    member: &'a Member,
    checksum: Crc,
    length: usize,
}

pub(super) fn parse(archive: &Bytes) -> Result<Vec<Member>> {
    let field = |at: usize, length: usize| {
        archive.get(at..at + length).ok_or_else(|| Error::new("the archive is cut short"))
    };
    let number = |at, length| field(at, length).map(little_endian);
    let Some(end) = memmem::rfind(&archive[..archive.len().saturating_sub(18)], END) else {
        fail!("End-of-central-directory signature not found; this is not a zip file");
    };
    let has_locator = end.checked_sub(20).is_some_and(|at| archive[at..].starts_with(LOCATOR_64));
    let (end, count, length, offset) =
        match has_locator.then(|| memmem::rfind(&archive[..end], END_64)).flatten() {
            Some(end) => (end, number(end + 32, 8)?, number(end + 40, 8)?, number(end + 48, 8)?),
            None => (end, number(end + 10, 2)?, number(end + 12, 4)?, number(end + 16, 4)?),
        };
    // A program may come before the archive.
    let Some(shift) = end.checked_sub(length + offset) else { fail!("the archive is damaged") };
    let (mut at, mut members) = (shift + offset, Vec::new());
    for _ in 0..count {
        let name = field(at + 46, number(at + 28, 2)?)?;
        let extra = field(at + 46 + name.len(), number(at + 30, 2)?)?;
        let mut wide = wide_field(extra).chunks_exact(8).map(little_endian);
        let mut widened = |at| {
            number(at, 4).map(|narrow| if narrow == WIDE { wide.next().unwrap_or(narrow) } else { narrow })
        };
        let (size, packed, local) = (widened(at + 24)?, widened(at + 20)?, shift + widened(at + 42)?);
        if field(at, 4)? != CENTRAL || field(local, 4)? != LOCAL {
            fail!("the archive is damaged");
        }
        let content = local + 30 + number(local + 26, 2)? + number(local + 28, 2)?;
        members.push(Member {
            name: name.to_vec(),
            size,
            mode: if number(at + 5, 1)? == usize::from(UNIX) { number(at + 40, 2)? as u32 } else { 0 },
            packed: archive.slice_ref(field(content, packed)?),
            encrypted: number(at + 8, 2)? as u16 & ENCRYPTED != 0,
            method: number(at + 10, 2)? as u16,
            time: number(at + 12, 4)? as u32,
            checksum: number(at + 16, 4)? as u32,
        });
        at += 46 + name.len() + extra.len() + number(at + 32, 2)?;
    }
    Ok(members)
}

/// It is capped far above any real size, so that a few can be added.
fn little_endian(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte)).min(usize::MAX as u64 >> 3) as usize
}

/// The content of the ZIP64 field, among a member's extra fields.
fn wide_field(mut extra: &[u8]) -> &[u8] {
    while let Some(header) = extra.split_off(..4)
        && let Some(content) = extra.split_off(..little_endian(&header[2..]))
    {
        if header[..2] == WIDE_FIELD {
            return content;
        }
    }
    &[]
}

/// ZIP64 is used only where a number needs it.
pub(super) fn write(members: &[Member], out: &mut Writer) -> Result<()> {
    if members.iter().any(|member| member.encrypted) {
        fail!("an encrypted archive cannot be changed");
    }
    let narrow = |number: usize| (number.min(WIDE) as u32).to_le_bytes();
    let wide =
        |numbers: &[usize]| numbers.iter().flat_map(|&it| (it as u64).to_le_bytes()).collect::<Vec<_>>();
    let (mut directory, mut offset) = (Vec::new(), 0);
    for member in members {
        let flags = if str::from_utf8(&member.name).is_ok_and(|it| !it.is_ascii()) { UTF_8 } else { 0 };
        let numbers = [member.size, member.packed.len(), offset];
        let is_wide = numbers.iter().any(|&number| number >= WIDE);
        let [size, packed, place] = numbers.map(|number| narrow(if is_wide { WIDE } else { number }));
        let [local_extra, central_extra] = [2, 3].map(|count| match is_wide {
            true => [&WIDE_FIELD[..], &[8 * count as u8, 0], &wide(&numbers[..count])].concat(),
            false => Vec::new(),
        });
        let shared = |extra: &[u8]| {
            [
                [if is_wide { 45 } else { 20 }, flags, member.method].map(u16::to_le_bytes).as_flattened(),
                [member.time.to_le_bytes(), member.checksum.to_le_bytes(), packed, size].as_flattened(),
                [member.name.len() as u16, extra.len() as u16].map(u16::to_le_bytes).as_flattened(),
            ]
            .concat()
        };
        let (system, mode) =
            (if member.mode == 0 { 0 } else { UNIX as u8 }, (member.mode << 16).to_le_bytes());
        directory.extend(
            [
                CENTRAL,
                &[30, system],
                &shared(&central_extra),
                &[0; 6],
                &mode,
                &place,
                &member.name,
                &central_extra,
            ]
            .concat(),
        );
        let header = [LOCAL, &shared(&local_extra), &member.name, &local_extra].concat();
        out.write(&header)?;
        out.write(&member.packed)?;
        offset += header.len() + member.packed.len();
    }
    out.write(&directory)?;
    let (count, length) = (members.len(), directory.len());
    if count >= usize::from(u16::MAX) || offset + length >= WIDE {
        let versions = [30, UNIX as u8, 45, 0];
        out.write(&[END_64, &wide(&[44]), &versions, &wide(&[0, count, count, length, offset])].concat())?;
        out.write(&[LOCATOR_64, &narrow(0), &wide(&[offset + length]), &narrow(1)].concat())?;
    }
    let count = u16::try_from(count).unwrap_or(u16::MAX).to_le_bytes();
    out.write(&[END, &[0; 4], &count, &count, &narrow(length), &narrow(offset), &[0; 2]].concat())?;
    out.flush()
}

impl Member {
    pub(super) fn pack(
        name: Vec<u8>,
        file: &Metadata,
        content: Bytes,
        level: Compression,
        zone: &TimeZone,
        budget: &Budget,
    ) -> Result<Self> {
        let size = content.len();
        let (mut checksum, mut packed, mut method) = (Crc::new(), content.clone(), STORED);
        checksum.update(&content);
        if level.level() > 0 && size > 0 {
            budget.fits(content.len())?;
            let mut encoder = DeflateEncoder::new(Vec::new(), level);
            for block in content.chunks(128 << 10) {
                budget.check()?;
                encoder.write_all(block)?;
            }
            if let Some(smaller) = Some(encoder.finish()?).filter(|it| it.len() < content.len()) {
                (packed, method) = (smaller.into(), DEFLATED);
            }
        }
        let at = moment(file.modified, zone);
        let fields =
            [at.month(), at.day(), at.hour(), at.minute(), at.second() / 2].into_iter().zip([4, 5, 5, 6, 5]);
        let time = fields.fold(at.year().clamp(1980, 2107) as u32 - 1980, |time, (value, bits)| {
            time << bits | value as u32
        });
        let kind = if file.is_dir() {
            0o040_000
        } else if file.is_symlink() {
            0o120_000
        } else {
            0o100_000
        };
        Ok(Self {
            name,
            size,
            mode: kind | file.mode,
            packed,
            encrypted: false,
            method,
            time,
            checksum: checksum.sum(),
        })
    }

    pub(super) fn open(&self) -> Result<impl Read> {
        let input: Box<dyn Read> = match self.method {
            _ if self.encrypted => fail!("encrypted members are not supported"),
            STORED => Box::new(&self.packed[..]),
            DEFLATED => Box::new(DeflateDecoder::new(&self.packed[..])),
            other => fail!("unsupported compression method {other}"),
        };
        Ok(Checked { input, member: self, checksum: Crc::new(), length: 0 })
    }

    pub(super) fn is_stored(&self) -> bool {
        self.method == STORED
    }

    pub(super) fn is_symlink(&self) -> bool {
        self.mode & 0o170_000 == 0o120_000
    }

    pub(super) fn local_time(&self) -> DateTime {
        let bits = |shift: u32, count: u32| (self.time >> shift & ((1 << count) - 1)) as i8;
        DateTime::new(
            1980 + i16::from(bits(25, 7)),
            bits(21, 4),
            bits(16, 5),
            bits(11, 5),
            bits(5, 6),
            bits(0, 5) * 2,
            0,
        )
        .unwrap_or(DateTime::constant(1980, 1, 1, 0, 0, 0, 0))
    }

    pub(super) fn modified(&self, zone: &TimeZone) -> Option<SystemTime> {
        zone.to_timestamp(self.local_time()).ok()?.try_into().ok()
    }
}

impl Read for Checked<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(into)?;
        self.checksum.update(&into[..count]);
        self.length += count;
        if self.length > self.member.size || count == 0 && self.checksum.sum() != self.member.checksum {
            return Err(io::Error::other("bad CRC: the archive is damaged"));
        }
        Ok(count)
    }
}
