//! `gzip`, `gunzip` and `zcat`

use std::io::Write;
use std::time::UNIX_EPOCH;

use flate2::bufread::GzDecoder;
use flate2::{Compression, GzBuilder};
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{Kind, Metadata, path};
use strands_shell_kit::{
    About, Context, Error, Follow, Options, Reader, Result, Step, Stream, Walk, Writer, fail,
};

use super::target::drain;
use crate::files::place::create_with_mode;
use crate::text::records::pour;

const OPTIONS: &str = "1,fast 2 3 4 5 6 7 8 9,best c,stdout,to-stdout d,decompress,uncompress f,force k,keep l,list \
    n,no-name q,quiet r,recursive S,suffix= t,test v,verbose";
pub(super) const MAGIC: &[u8] = b"\x1f\x8b";

struct Job<'a> {
    options: &'a Options<'a>,
    unpacks: bool,
    /// Whether files are only read.
    streams: bool,
    listed: bool,
}

pub(crate) fn gzip(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    if options.value("S").is_some_and(<[u8]>::is_empty) {
        fail!("invalid suffix ''");
    }
    let unpacks = cx.name != "gzip" || options.last_of(&["d", "l", "t"]).is_some();
    let streams = cx.name == "zcat" || options.last_of(&["c", "l", "t"]).is_some();
    let (mut job, mut statuses) = (Job { options: &options, unpacks, streams, listed: false }, Vec::new());
    for &operand in if options.operands.is_empty() { &[b"-" as &[u8]] } else { &options.operands[..] } {
        let mut files = vec![operand.to_vec()];
        if options.has("r") && cx.fs.metadata(operand).is_ok_and(|it| it.is_dir()) {
            let mut walk = Walk::new(cx.fs, cx.budget, operand, Follow::Start);
            files.clear();
            while let Some(step) = walk.step()? {
                match step {
                    Step::Enter(it)
                        if it.kind == Kind::File && job.unpacked_name(it.path).is_some() == unpacks =>
                    {
                        files.push(it.path.to_vec());
                    }
                    Step::Failed { path, error } => {
                        statuses.push(Err(error).about(path).or_else(|it| cx.report(it))?)
                    }
                    _ => {}
                }
            }
        }
        for file in files {
            statuses.push(match job.run(cx, file) {
                Ok(()) => 0,
                Err(Error::Failed { status: Some(status), .. }) if options.has("q") => status,
                Err(error) => cx.report(error)?,
            });
        }
    }
    // An error is 1 and a warning is 2.
    Ok(statuses.into_iter().filter(|&status| status > 0).min().unwrap_or(0))
}

/// The level that `-1` to `-9` ask for.
pub(super) fn level(options: &Options) -> Compression {
    options
        .flags
        .iter()
        .rev()
        .find_map(|flag| flag.name.parse().ok())
        .map_or(Compression::default(), Compression::new)
}

impl Job<'_> {
    fn suffix(&self) -> &[u8] {
        self.options.value("S").unwrap_or(b".gz")
    }

    fn unpacked_name(&self, name: &[u8]) -> Option<Vec<u8>> {
        let plain = [self.suffix(), b".gz", b".z"].into_iter().find_map(|suffix| name.strip_suffix(suffix));
        plain.map(<[u8]>::to_vec).or_else(|| Some([name.strip_suffix(b".tgz")?, b".tar"].concat()))
    }

    fn run(&mut self, cx: &mut Context, mut name: Vec<u8>) -> Result<()> {
        let (options, suffixed) = (self.options, [&name, self.suffix()].concat());
        if self.unpacks && name != b"-" && cx.fs.lookup(&name).is_err() && cx.fs.lookup(&suffixed).is_ok() {
            name.clone_from(&suffixed);
        }
        let warning =
            |status, text: &str| Err(Error::new(format_args!("{}{text}", show(&name))).with_status(status));
        if cx.fs.metadata(&name).is_ok_and(|it| it.is_dir()) {
            return warning(2, " is a directory -- ignored");
        }
        let mut input = cx.open(&name).about(&name)?;
        if options.last_of(&["l", "t"]).is_some() {
            let size =
                self.convert(&mut input, &mut Writer::new(Stream::null(), cx.budget), &name).about(&name)?;
            self.describe(cx, &name, input.metadata(), size)?;
            return check_end(&mut input, &name);
        }
        if self.streams || name == b"-" {
            self.convert(&mut input, &mut cx.out, &name).about(&name)?;
            return check_end(&mut input, &name);
        }
        let Some(file) = input.metadata().filter(|_| options.has("f") || cx.fs.read_link(&name).is_err())
        else {
            return warning(2, " is not a directory or a regular file -- ignored");
        };
        let new = match (self.unpacks, self.unpacked_name(&name)) {
            (true, Some(plain)) => plain,
            (true, None) => return warning(2, ": unknown suffix -- ignored"),
            (false, Some(_)) if !options.has("f") => {
                return warning(0, " already has .gz suffix -- unchanged");
            }
            (false, _) => suffixed,
        };
        if cx.fs.lookup_link(&new).is_ok() && !options.has("f") {
            return Err(
                Error::new(format_args!("{} already exists; not overwritten", show(&new))).with_status(2)
            );
        }
        // Neither file is touched until the whole result exists.
        let temporary = path::join(path::parent(&new), format!(".gzip{:016x}", fastrand::u64(..)).as_bytes());
        let mut out = create_with_mode(cx, &temporary, file.mode).about(&new)?;
        let written = self.convert(&mut input, &mut out, &name).about(&name).and_then(|_| {
            cx.fs.set_times(&temporary, Some(file.accessed), Some(file.modified))?;
            cx.fs.rename(&temporary, &new).about(&new)
        });
        written.inspect_err(|_| _ = cx.fs.remove_file(&temporary))?;
        if !options.has("k") {
            cx.fs.remove_file(&name).about(&name)?;
        }
        if options.has("v") {
            let sizes = [file.size, cx.fs.metadata(&new)?.size];
            let saved = saving(sizes[usize::from(!self.unpacks)], sizes[usize::from(self.unpacks)], &name);
            let verb = if options.has("k") { "created" } else { "replaced with" };
            writeln!(cx.stderr(), "{}:\t{saved:5.1}% -- {verb} {}", show(&name), show(&new))?;
        }
        check_end(&mut input, &name)
    }

    /// Gives the size of what was unpacked.
    fn convert(&self, input: &mut Reader, out: &mut Writer, name: &[u8]) -> Result<u64> {
        if !self.unpacks {
            let mut header = GzBuilder::new().operating_system(3);
            if let Some(file) = input.metadata().filter(|_| name != b"-" && !self.options.has("n")) {
                let seconds = file.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
                header = header.filename(path::base_name(name)).mtime(seconds.try_into().unwrap_or(0));
            }
            let mut encoder = header.write(out, level(self.options));
            while let Some(block) = input.block()? {
                encoder.write_all(&block)?;
            }
            return encoder.finish()?.flush().map(|()| 0);
        }
        match input.peek()?.first().copied() {
            Some(_) if matches!(input.peek()?, [0x1f] | [0x1f, 0x8b, ..]) => {}
            _ if self.options.has("f") && self.streams => return pour(input, out).map(|()| 0),
            Some(_) => fail!("not in gzip format"),
            None => fail!("unexpected end of file"),
        }
        let mut size = 0;
        while matches!(input.peek()?, [0x1f] | [0x1f, 0x8b, ..]) {
            size += drain(&mut GzDecoder::new(&mut *input), out)?;
        }
        Ok(size)
    }

    fn describe(&mut self, cx: &mut Context, name: &[u8], file: Option<Metadata>, size: u64) -> Result<()> {
        if !self.options.has("l") {
            return if self.options.has("v") {
                writeln!(cx.stderr(), "{}:\t OK", show(name))
            } else {
                Ok(())
            };
        }
        if !std::mem::replace(&mut self.listed, true) {
            cx.out.line(b"         compressed        uncompressed  ratio uncompressed_name")?;
        }
        let (packed, plain) =
            (file.map_or(0, |file| file.size), self.unpacked_name(name).unwrap_or(name.to_vec()));
        writeln!(cx.out, "{packed:19} {size:19} {:5.1}% {}", saving(packed, size, &plain), show(&plain))
    }
}

/// Warns of anything but padding after the last member.
fn check_end(input: &mut Reader, name: &[u8]) -> Result<()> {
    if input.peek()?.iter().all(|&byte| byte == 0) {
        return Ok(());
    }
    Err(Error::new("decompression OK, trailing garbage ignored").with_status(2)).about(name)
}

/// In percent, without the header.
fn saving(packed: u64, size: u64, name: &[u8]) -> f64 {
    let payload = packed.saturating_sub(19 + path::base_name(name).len() as u64);
    if size == 0 { 0.0 } else { 100.0 - 100.0 * payload as f64 / size as f64 }
}
