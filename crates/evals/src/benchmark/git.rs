//! Gives the agent a repository with no later history, and takes its work as a patch.

use std::path::Path;

use strands_core::text::single_quoted;

use super::script::finish;
use super::stage::{MAX_OUTPUT_BYTES, Stage};
use crate::{Error, Result};

/// The user's settings could change a patch's form, or leave files out of it.
const PLAIN_GIT: &str = "\
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 XDG_CONFIG_HOME=/nonexistent
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.directory GIT_CONFIG_VALUE_0='*'";

/// A new repository is given only what `$commit` reaches, so no object, ref or reflog of a later one is left to
/// find. Tags come along only if they lead into that history.
const FETCH: &str = r#"
git init -q --template=
git symbolic-ref HEAD refs/heads/main
git -c protocol.version=2 -c gc.auto=0 fetch -q --update-head-ok --update-shallow "$source" "$commit:refs/heads/main"
rm -f .git/FETCH_HEAD
rm -rf .git/logs"#;

/// The official images end in one commit of their own on top of the base, with what they changed to install it.
const SET_ASIDE: &str = r#"
[ "$(git rev-parse HEAD)" = "$(git rev-parse "$commit^{commit}")" ] ||
    [ "$(git log -1 --format=%s)" = SWE-bench ] || git reset -q --hard "$commit"
commit=$(git rev-parse HEAD) source=$(mktemp -d)/old
mv .git "$source""#;

/// An index of its own makes the result the same whatever the agent staged or committed.
const STAGE_ALL: &str = r#"
scratch=$(mktemp -d)
export GIT_INDEX_FILE=$scratch/index
git read-tree "$tree"
warnings=$(git add -A 2>&1) || { echo "$warnings"; exit 1; }"#;

/// Checks `commit` out of `repository` into an empty `directory`. Nothing of the task's runs.
pub(super) async fn check_out(
    repository: &Path,
    commit: &str,
    directory: &Path,
    path: Option<&str>,
) -> Result<()> {
    // The sandbox lets no command write a repository's configuration.
    let mut command = tokio::process::Command::new("/bin/sh");
    command.arg("-ec").arg(format!("{PLAIN_GIT}{FETCH}\ngit reset -q --hard")).current_dir(directory);
    command.env_clear().envs(path.map(|path| ("PATH", path))).env("source", repository).env("commit", commit);
    finish(&mut command, &format!("check out {commit} from `{}`", repository.display())).await.map(drop)
}

/// Takes the repository of a container back to `commit`. Files that git does not track stay.
pub(super) async fn forget_later_history(stage: &Stage, commit: &str) -> Result<()> {
    let finish = r#"git reset -q; [ ! -d "$source/modules" ] || mv "$source/modules" .git; rm -rf "$source""#;
    let script = format!("{PLAIN_GIT}\ncommit={}{SET_ASIDE}{FETCH}\n{finish}", single_quoted(commit));
    stage.chore(&script, "hide the repository's later history").await.map(drop)
}

/// The files as they are now, for [`changes_since`].
pub(super) async fn snapshot(stage: &Stage) -> Result<String> {
    let script = format!("{PLAIN_GIT}\ntree=HEAD{STAGE_ALL}\ngit write-tree");
    let output = stage.chore(&script, "read the repository").await?;
    Ok(String::from_utf8_lossy(&output).lines().last().unwrap_or_default().to_owned())
}

/// Every file that is new, changed or gone and that the repository does not ignore, as a patch.
pub(super) async fn changes_since(stage: &Stage, snapshot: &str) -> Result<String> {
    // A prediction is JSON, which holds only Unicode. Text in another encoding goes as binary.
    for attributes in ["", "* -diff"] {
        let script = format!(
            "{PLAIN_GIT}\ntree={}{STAGE_ALL}\necho '{attributes}' > \"$scratch/attributes\"
            git -c core.attributesFile=\"$scratch/attributes\" diff-index --cached --patch --binary \"$tree\"",
            single_quoted(snapshot),
        );
        let patch = stage.chore(&script, "take the agent's changes as a patch").await?;
        if patch.len() >= MAX_OUTPUT_BYTES {
            return Err(Error::new(format!("the agent's patch is over {} MiB", MAX_OUTPUT_BYTES >> 20)));
        }
        if let Ok(patch) = String::from_utf8(patch) {
            return Ok(patch);
        }
    }
    Err(Error::new("the agent's patch is not UTF-8"))
}
