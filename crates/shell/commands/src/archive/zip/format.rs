//! The ZIP container, without encryption or the 64-bit extension.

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
const STORED: u16 = 0;
const DEFLATED: u16 = 8;
const ENCRYPTED: u16 = 1;
const UTF_8: u16 = 1 << 11;
const UNIX: u16 = 3;

pub(super) struct Member {
    pub(super) name: Vec<u8>,
    pub(super) size: u32,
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
}

pub(super) fn parse(archive: &Bytes) -> Result<Vec<Member>> {
    let field = |at: usize, length: usize| {
        archive.get(at..at + length).ok_or_else(|| Error::new("the archive is cut short"))
    };
    let number = |at, length| {
        field(at, length).map(|it| it.iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    };
    let Some(end) = memmem::rfind(&archive[..archive.len().saturating_sub(18)], END) else {
        fail!("End-of-central-directory signature not found; this is not a zip file");
    };
    let (count, length, offset) = (number(end + 10, 2)?, number(end + 12, 4)?, number(end + 16, 4)?);
    // A program may come before the archive.
    let Some(shift) = end.checked_sub(length + offset) else {
        fail!("the archive is damaged or in ZIP64 format")
    };
    let (mut at, mut members) = (shift + offset, Vec::new());
    for _ in 0..count {
        let local = shift + number(at + 42, 4)?;
        if field(at, 4)? != CENTRAL || field(local, 4)? != LOCAL {
            fail!("the archive is damaged or in ZIP64 format");
        }
        let content = local + 30 + number(local + 26, 2)? + number(local + 28, 2)?;
        members.push(Member {
            name: field(at + 46, number(at + 28, 2)?)?.to_vec(),
            size: number(at + 24, 4)? as u32,
            mode: if number(at + 5, 1)? == usize::from(UNIX) { number(at + 40, 2)? as u32 } else { 0 },
            packed: archive.slice_ref(field(content, number(at + 20, 4)?)?),
            encrypted: number(at + 8, 2)? as u16 & ENCRYPTED != 0,
            method: number(at + 10, 2)? as u16,
            time: number(at + 12, 4)? as u32,
            checksum: number(at + 16, 4)? as u32,
        });
        at += 46 + number(at + 28, 2)? + number(at + 30, 2)? + number(at + 32, 2)?;
    }
    Ok(members)
}

pub(super) fn write(members: &[Member], out: &mut Writer) -> Result<()> {
    let size: usize = members.iter().map(|it| 76 + 2 * it.name.len() + it.packed.len()).sum();
    let (Ok(count @ ..=65_534), Ok(_)) = (u16::try_from(members.len()), u32::try_from(size)) else {
        fail!("an archive holds at most 65,534 files and 4 GiB; use tar");
    };
    if members.iter().any(|member| member.encrypted) {
        fail!("an encrypted archive cannot be changed");
    }
    let (mut directory, mut offset) = (Vec::new(), 0);
    for member in members {
        let flags = if str::from_utf8(&member.name).is_ok_and(|it| !it.is_ascii()) { UTF_8 } else { 0 };
        let shared = [
            [20, flags, member.method].map(u16::to_le_bytes).as_flattened(),
            [member.time, member.checksum, member.packed.len() as u32, member.size]
                .map(u32::to_le_bytes)
                .as_flattened(),
            [member.name.len() as u16, 0].map(u16::to_le_bytes).as_flattened(),
        ]
        .concat();
        let system = if member.mode == 0 { 0 } else { UNIX as u8 };
        let place = [member.mode << 16, offset].map(u32::to_le_bytes);
        directory
            .extend([CENTRAL, &[30, system], &shared, &[0; 6], place.as_flattened(), &member.name].concat());
        out.write(&[LOCAL, &shared, &member.name].concat())?;
        out.write(&member.packed)?;
        offset += (30 + member.name.len() + member.packed.len()) as u32;
    }
    let (counts, place) =
        ([0, 0, count, count].map(u16::to_le_bytes), [directory.len() as u32, offset].map(u32::to_le_bytes));
    out.write(&[&directory, END, counts.as_flattened(), place.as_flattened(), &[0; 2]].concat())?;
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
        let Ok(size) = u32::try_from(content.len()) else { fail!("a member holds at most 4 GiB; use tar") };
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
        Ok(Checked { input, member: self, checksum: Crc::new() })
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
        if self.checksum.amount() > self.member.size
            || count == 0 && self.checksum.sum() != self.member.checksum
        {
            return Err(io::Error::other("bad CRC: the archive is damaged"));
        }
        Ok(count)
    }
}
