//! Makes a case of a saved session.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use strands_core::{Role, Sandbox};
use strands_harness::Setup;
use strands_harness::checkpoints::Timeline;
use strands_harness::secrets::Secrets;
use strands_sandbox::{HostSandbox, Mode, Policy};
use strands_storage::checkpoint::Version;

use crate::evaluators::{Check, Judge};
use crate::{AnyEvaluator, Case, Error, Result};

const MAX_FILE_BYTES: u64 = 1 << 20;
const RUBRIC: &str = "The output does and says what the expected output does, in whatever words.";

/// The case that asks what the session that `setup` names was asked, and expects what it did. Without a name, it is
/// the latest session. Also gives the files that the case should have and does not.
///
/// The case has the text files that the session changed as they were before it, and those that it only read as
/// they are now. Secrets are masked.
pub async fn session_case(setup: &Setup) -> Result<(Case, Vec<PathBuf>)> {
    let timeline = Timeline::open(setup)?;
    let (id, messages) = (timeline.session_id(), timeline.transcript()?);
    let secrets = Secrets::new(setup);
    let texts = |role| {
        let texts = messages.iter().filter(move |message| message.role == role).map(|message| message.text());
        texts.filter(|text| !text.trim().is_empty()).map(|text| secrets.mask(&text).into_owned())
    };
    let mut prompts = texts(Role::User);
    let input = prompts.next().ok_or_else(|| Error::new(format!("session `{id}` has no prompt")))?;
    let calls: Vec<_> = messages.iter().flat_map(|message| message.tool_uses()).collect();
    let mut case = Case { follow_ups: prompts.collect(), ..Case::new(id, input) };
    case.expected_trajectory =
        (!calls.is_empty()).then(|| calls.iter().map(|call| call.name.as_str().into()).collect());
    if let Some(answer) = texts(Role::Assistant).next_back() {
        case.expected_output = answer.into();
        case.evaluators.push(Judge::rubric(RUBRIC).into());
    }
    for call in &calls {
        let check = AnyEvaluator::from(Check::tool_called(&call.name)).named(format!("calls {}", call.name));
        if case.evaluators.iter().all(|other| other.name() != check.name()) {
            case.evaluators.push(check);
        }
    }

    let mut files: BTreeMap<_, _> =
        timeline.compare(None)?.into_iter().map(|file| (file.path, file.before)).collect();
    // Through a sandbox, so that a file which the agent was refused stays out of the case.
    let sandbox =
        HostSandbox::new(Policy { mode: Mode::ReadOnly, ..setup.sandbox_policy() }).map_err(Error::new)?;
    for path in calls.iter().filter(|call| call.name == "read").filter_map(|call| call.input["path"].as_str())
    {
        let real = sandbox.resolve(Path::new(path)).unwrap_or_default();
        if let Ok(inside) = real.strip_prefix(sandbox.workspace())
            && !files.contains_key(inside)
        {
            files.insert(inside.to_owned(), content(&sandbox, inside).await);
        }
    }
    let mut left_out = Vec::new();
    for (path, version) in files {
        match (path.to_str(), &version) {
            (_, Version::Absent) => {}
            (Some(name), Version::Bytes(bytes)) if let Ok(text) = str::from_utf8(bytes) => {
                case.files.insert(name.into(), secrets.mask(text).into_owned());
            }
            _ => left_out.push(path),
        }
    }
    Ok((case, left_out))
}

async fn content(sandbox: &HostSandbox, path: &Path) -> Version {
    let mut bytes = Vec::new();
    match sandbox.open(path).await {
        Ok(mut file) if file.size <= MAX_FILE_BYTES => {
            file.reader.read_to_end(&mut bytes).map_or(Version::Unknown, |_| Version::Bytes(bytes))
        }
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Version::Absent,
        _ => Version::Unknown,
    }
}
