//! `strands rewind`.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use strands_core::text::clip;
use strands_harness::checkpoints::{Rewound, Target, Timeline, TurnSummary};
use strands_harness::{Result, Setup};

use crate::console;

const PROMPT_CHARS: usize = 60;
/// How many of one turn's files a list names.
const FILES_LISTED: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The first turn to take back, as --list numbers them. By default, the last
    #[arg(value_parser = turn)]
    turn: Option<usize>,
    /// Overwrite later edits, and go on where a checkpoint is missing
    #[arg(long)]
    force: bool,
    /// Take back the latest rewind
    #[arg(long, conflicts_with = "turn")]
    undo: bool,
    /// List the turns and the files that each changed
    #[arg(long, conflicts_with_all = ["turn", "force", "undo"])]
    list: bool,
    /// Show the changes since TURN began, or since the session did
    #[arg(long, conflicts_with_all = ["list", "force", "undo"])]
    diff: bool,
}

pub(super) fn run(args: Args, setup: &Setup) -> Result<()> {
    let timeline = Timeline::open(setup)?;
    if args.list {
        return timeline.turns()?.iter().try_for_each(|turn| console::say(&describe(turn)));
    }
    if args.diff {
        let show = |patch: &str| console::say(patch.strip_suffix('\n').unwrap_or(patch));
        return timeline.diff(args.turn)?.iter().try_for_each(|file| show(&file.readable()));
    }
    let target = if args.undo { Target::Undo } else { args.turn.map_or(Target::LastTurn, Target::Turn) };
    let Rewound { turn, files, left_out } = timeline.rewind(target, args.force)?;
    left_out.iter().for_each(|what| console::warn(&format!("not restored: {what}")));
    let session = timeline.session_id();
    console::say(&match turn {
        Some((number, prompt)) => {
            format!("Rewound session {session} to before turn {number}: {}", title(&prompt))
        }
        None => format!("Undid the rewind of session {session}."),
    })?;
    files.iter().try_for_each(|file| console::say(&format!("  {}", file.display())))
}

fn describe(turn: &TurnSummary) -> String {
    let started = turn.started_at.parse::<Timestamp>().unwrap_or_default();
    let started = started.to_zoned_datetime(TimeZone::system());
    let mut lines =
        vec![format!("{:>3}  {}  {}", turn.number, started.strftime("%F %R"), title(&turn.prompt))];
    match &turn.files {
        Some(files) => {
            lines.extend(files.iter().take(FILES_LISTED).map(|file| file.display().to_string()));
            lines.extend(
                (files.len() > FILES_LISTED).then(|| format!("and {} more", files.len() - FILES_LISTED)),
            );
        }
        None => lines.push("(no checkpoint)".into()),
    }
    lines.join("\n       ")
}

fn title(prompt: &str) -> String {
    match prompt.split_whitespace().collect::<Vec<_>>().join(" ") {
        words if words.is_empty() => "(no request)".into(),
        words => clip(&words, PROMPT_CHARS).into_owned(),
    }
}

fn turn(text: &str) -> Result<usize, &'static str> {
    text.trim().parse().map_err(|_| "expected a turn's number; to name a session, use --session-id")
}
