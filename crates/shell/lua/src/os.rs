//! What the `os` library is made of.

use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{self, Open};
use strands_shell_kit::{About, Error, Spawn, Task};

use crate::call::{Call, Native, Outcome, Raise, Value};
use crate::io::or_failure;

pub(crate) const NATIVES: &[Native] = &[
    (c"check", |_| Ok(0)),
    (c"clock", |call| call.give([Value::Float(call.host.started.elapsed().as_secs_f64())])),
    (c"date", date),
    (c"execute", execute),
    (c"exit", exit),
    (c"getenv", getenv),
    (c"remove", remove),
    (c"rename", rename),
    (c"time", time),
    (c"tmpname", tmpname),
];

/// Starts a command, which finds the standard streams where the program left them.
pub(crate) fn spawn(call: &Call, command: Spawn) -> Outcome<Task> {
    call.host.files.flush_output()?;
    call.host.files.standard[0].file()?.stop_reading();
    Ok(call.host.cx.process.spawn(command)?)
}

pub(crate) fn give_status(call: &mut Call, status: i32) -> Outcome {
    let succeeded = if status == 0 { Value::Boolean(true) } else { Value::Nil };
    call.give([succeeded, "exit".into(), Value::Integer(status.into())])
}

fn execute(call: &mut Call) -> Outcome {
    let Some(script) = call.optional_bytes(1)? else { return call.give([Value::Boolean(true)]) };
    let status = spawn(call, Spawn::shell(script))?.wait()?;
    give_status(call, status)
}

fn exit(call: &mut Call) -> Outcome {
    let status = match call.argument(1) {
        Value::Boolean(succeeded) => i32::from(!succeeded),
        _ => call.optional_integer(1)?.unwrap_or(0) as i32 & 0xff,
    };
    call.host.halted.get_or_init(|| Ok(status));
    Err(Raise::Pending)
}

fn getenv(call: &mut Call) -> Outcome {
    let value = call.host.cx.process.env(call.bytes(1)?);
    call.give([value.as_deref().map_or(Value::Nil, Value::from)])
}

fn remove(call: &mut Call) -> Outcome {
    let (fs, path) = (call.host.cx.fs, call.bytes(1)?);
    let removed = match fs.remove_file(path) {
        Err(vfs::Error::IsADirectory) => fs.remove_dir(path),
        removed => removed,
    };
    give_done(call, path, removed)
}

fn rename(call: &mut Call) -> Outcome {
    let from = call.bytes(1)?;
    give_done(call, from, call.host.cx.fs.rename(from, call.bytes(2)?))
}

fn give_done(call: &mut Call, path: &[u8], done: vfs::Result<()>) -> Outcome {
    match done {
        Ok(()) => call.give([Value::Boolean(true)]),
        Err(error) => or_failure(call, Some(path), Err(Error::from(error).into())),
    }
}

fn tmpname(call: &mut Call) -> Outcome {
    let path = format!("/tmp/lua_{:016x}", getrandom::u64().map_err(Error::new)?);
    call.host.cx.fs.open(path.as_bytes(), Open::CreateNew).cannot("create", path.as_bytes())?;
    call.give([path.as_str()])
}

fn date(call: &mut Call) -> Outcome {
    let format = call.bytes(1)?;
    let (format, zone) =
        format.strip_prefix(b"!").map_or_else(|| (format, zone(call)), |it| (it, TimeZone::UTC));
    let time = call.optional_integer(2)?.map_or_else(|| Ok(Timestamp::now()), Timestamp::from_second);
    let time = time.map_err(|error| call.bad_argument(2, error))?.to_zoned_datetime(zone.clone());
    if format.starts_with(b"*t") {
        let is_dst = zone.to_offset_info(time.timestamp()).dst().is_dst();
        return call.give([Value::Boolean(is_dst)]);
    }
    // A conversion can be padded to 255 bytes.
    call.make_room(format.len().saturating_mul(64))?;
    let text =
        BrokenDownTime::from(&time).to_string_with_config(&Config::new().custom(PosixCustom::new()), format);
    call.give([text.map_err(|error| call.bad_argument(1, error))?.as_str()])
}

/// Now, or the time for a year, month, day, hour, minute and second, which may be out of their ranges.
fn time(call: &mut Call) -> Outcome {
    if call.count == 0 {
        return call.give([Value::Integer(Timestamp::now().as_second())]);
    }
    let mut fields = [0; 6];
    for (field, at) in fields.iter_mut().zip(1..) {
        *field = call.optional_integer(at)?.unwrap_or(0).clamp(i32::MIN.into(), i32::MAX.into());
    }
    let [year, month, day, hour, minute, second] = fields;
    let convert = || {
        let months = Span::new().try_months(year * 12 + month - 1)?;
        let seconds = Span::new().try_seconds((((day - 1) * 24 + hour) * 60 + minute) * 60 + second)?;
        zone(call).to_timestamp(civil::DateTime::default().checked_add(months)?.checked_add(seconds)?)
    };
    let time = convert().map_err(|_| Error::new("time result cannot be represented in this installation"))?;
    call.give([Value::Integer(time.as_second())])
}

fn zone(call: &Call) -> TimeZone {
    match show(&call.host.cx.env("TZ").unwrap_or_default()).trim_start_matches(':') {
        "" | "UTC" | "localtime" => TimeZone::UTC,
        name => TimeZone::get(name).or_else(|_| TimeZone::posix(name)).unwrap_or(TimeZone::UTC),
    }
}
