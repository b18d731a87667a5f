//! A stage on the host: directories that stand for `/app` and the like, and the sandboxes around them.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use strands_core::Sandbox;
use strands_harness::{SandboxMode, Setup};
use strands_sandbox::{HostSandbox, Policy};

use super::stage::Needs;
use crate::{Error, Result};

/// Working directories that may stand in for the host's own.
const CUSTOMARY: [&str; 3] = ["/app", "/testbed", "/workspace"];

/// A sandbox, and what it is given.
pub(super) struct View {
    pub(super) sandbox: Arc<dyn Sandbox>,
    /// Holds what it reads as `/tests` and `/solution`, from the moment that they are provided.
    pub(super) given: PathBuf,
}

/// Gives the view of the agent, which `setup` then leads to, and that of the verifier if `needs` has one.
pub(super) fn confine(setup: &mut Setup, scratch: &Path, needs: &Needs) -> Result<(View, Option<View>)> {
    let inside = working_directory(needs)?;
    let [own, given, sealed, temp] = ["own", "given", "sealed", "tmp"].map(|name| scratch.join(name));
    let rewards = own.join("logs/verifier");
    for directory in [&own.join(inside), &rewards, &given, &sealed, &temp] {
        fs::create_dir_all(directory).map_err(|error| Error::file("create", directory, error))?;
    }
    let writable = inside.iter().take(1).chain(["logs".as_ref()]).map(|name| own.join(name));
    let targets = [given.join("tests"), given.join("solution")].into_iter().chain(writable);
    setup.options.root_links =
        targets.filter_map(|path| Some((Path::new("/").join(path.file_name()?), path))).collect();
    setup.host.workspace = own.join(inside);
    setup.options.allow_write.push(own);
    setup.options.sandbox = SandboxMode::Workspace;

    // Everything in `scratch` is hidden unless it is named here, so `$TMPDIR` is out of other attempts' sight too.
    let mut policy = Policy { temp_dir: temp.clone(), ..setup.sandbox_policy() };
    policy.readable.push(given.clone());
    policy.env.retain(|(name, _)| !name.to_str().is_some_and(|name| needs.env.contains_key(name)));
    policy.env.extend(needs.env.iter().map(|(name, value)| (name.into(), value.into())));
    let started = if needs.verifier {
        let mut outer = Policy { temp_dir: scratch.to_owned(), ..policy.clone() };
        outer.root_links.insert("/tests".into(), sealed.join("tests"));
        outer.readable.extend([sealed.clone(), temp]);
        // This keeps the directory itself in place: one that the tests made anew would not be hidden.
        outer.protected.push(rewards.join(".keep"));
        policy.hidden.push(rewards);
        HostSandbox::nested(outer, policy).map(|[outer, inner]| (inner, Some(outer)))
    } else {
        HostSandbox::new(policy).map(|sandbox| (sandbox, None))
    };
    let (agent, verifier) =
        started.map_err(|error| Error::new(format!("cannot set up the sandbox: {error}")))?;
    let agent = View { sandbox: Arc::new(agent), given };
    let shared = agent.sandbox.clone();
    setup.parts.tool_sandbox = Some(Arc::new(move |_| shared.clone()));
    Ok((agent, verifier.map(|sandbox| View { sandbox: Arc::new(sandbox), given: sealed })))
}

/// Without its leading `/`.
fn working_directory(needs: &Needs) -> Result<&Path> {
    let workdir = Path::new(needs.workdir.as_deref().unwrap_or("/app"));
    let top: PathBuf = workdir.components().take(2).collect();
    let is_plain = workdir.components().skip(1).all(|part| matches!(part, Component::Normal(_)));
    let is_free = CUSTOMARY.iter().any(|name| top == Path::new(name)) || !top.exists();
    workdir.strip_prefix("/").ok().filter(|_| is_plain && is_free).ok_or_else(|| {
        Error::new(format!("the sandbox cannot provide the working directory `{}`", workdir.display()))
            .hint("use --engine docker")
    })
}
