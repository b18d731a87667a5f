"""Installs the committed HEAD by every route, and uses each as someone who is not root and has an empty home.

Steps that compile, into one target directory and with an empty Cargo home:
  cargo     `cargo install --locked --git`, then the jobs
  readme    the README's two commands, in a fresh clone. The first downloads a model, unless HF_HUB_CACHE has it
  pack      `release/pack`, from the README's release build (or from --from, compiling nothing)
  bindings  `bindings/pack`: the shell's wheel and npm tarball

Steps that install what those packed, and run the jobs:
  archive, uv, npm
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from conftest import ROOT
from stranger import Stranger, agent_job, shell_job

REGISTRY_TABLE = re.compile(r"\[(source|registries|registry|http|net)[.\]]")


class Check:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.built: Path | None = args.built and args.built.resolve()
        self.profile: str = args.profile
        self.work, self.clone, self.dist = work, work / "strands-rs", (args.dist or work / "dist").resolve()
        # Cloned before any build, so that cargo never takes its files for newer than their artifacts.
        if not self.clone.exists():
            subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), self.clone], check=True)
        self.build_env = fresh_cargo(work) | {"CARGO_TARGET_DIR": str(self.clone / "target")}

    def cargo(self) -> None:
        prefix = self.work / "cargo-install"
        install = ["cargo", "install", "--locked", "--git", self.clone.as_uri(), "strands-cli", "strands-shell"]
        self.build(*install, "--root", prefix, "--profile", self.profile, "--force")
        stranger = Stranger(self.work)
        agent_job(stranger, [prefix / "bin/strands"])
        shell_job(stranger, [prefix / "bin/strands-shell"])

    def readme(self) -> None:
        for command in re.findall(r"```sh\n(.*?)```", (self.clone / "README.md").read_text(), re.DOTALL)[:2]:
            print("$", command, flush=True)
            self.build("sh", "-c", command)

    def pack(self) -> None:
        self.build(sys.executable, "release/pack", self.dist, *([f"--from={self.built}"] if self.built else []))

    def bindings(self) -> None:
        self.build("bindings/pack", self.dist, "--release")

    def archive(self) -> None:
        stranger = Stranger(self.work)
        archive = stranger.download(self.packed("strands-rs-*.tar.gz"))
        checksum = stranger.download(self.packed("strands-rs-*.tar.gz.sha256"))
        stranger.run("shasum", "-c", checksum, cwd=checksum.parent)
        prefix = stranger.home / ".local"
        stranger.run("mkdir", "-p", prefix)
        stranger.run("tar", "-xzf", archive, "--strip-components=1", "-C", prefix)
        assert "\n.TH " in (prefix / "share/man/man1/strands.1").read_text()
        completions = prefix / "share/bash-completion/completions/strands"
        stranger.run("bash", "-c", '. "$0"; complete -p strands', completions)
        agent_job(stranger, [prefix / "bin/strands"])
        shell_job(stranger, [prefix / "bin/strands-shell"])

    def uv(self) -> None:
        stranger = Stranger(self.work)
        uv = stranger.download(Path(sys.executable).with_name("uv"))
        uvx = stranger.download(Path(sys.executable).with_name("uvx"))
        agent = stranger.download(self.packed("strands_rs-*.whl"))
        agent_job(stranger, [uvx, "--no-index", "--find-links", agent.parent, "strands-rs"])
        stranger.run(uv, "tool", "install", agent)
        agent_job(stranger, [stranger.home / ".local/bin/strands"])
        shell = stranger.download(self.packed("strands_shell_rs-*.whl"))
        shell_job(stranger, [uvx, "--no-index", "--find-links", shell.parent, "strands-shell-rs"])
        stranger.run(uv, "tool", "install", shell)
        shell_job(stranger, [stranger.home / ".local/bin/strands-shell"])

    def npm(self) -> None:
        stranger = Stranger(self.work)
        # npx starts a command through a shell. Debian's `sh` stays in between and passes on no signal; bash does not.
        npx = ["npx", "--yes", "--script-shell=bash", "--package"]
        agent = stranger.download(self.packed("strands-rs-*.tgz"))
        agent_job(stranger, [*npx, agent, "strands"])
        shell = stranger.download(self.packed("strands-shell-rs-*.tgz"))
        shell_job(stranger, [*npx, shell, "strands-shell"])
        prefix = stranger.home / ".local"
        stranger.run("npm", "install", "--global", "--prefix", prefix, agent, shell)
        agent_job(stranger, [prefix / "bin/strands"])
        shell_job(stranger, [prefix / "bin/strands-shell"])

    def build(self, *command: str | Path) -> None:
        subprocess.run(command, cwd=self.clone, env=self.build_env, stdin=subprocess.DEVNULL, check=True)

    def packed(self, pattern: str) -> Path:
        found = list(self.dist.glob(pattern))
        assert len(found) == 1, f"{self.dist} must hold one {pattern}: run the steps pack and bindings first"
        return found[0]


STEPS: dict[str, Callable[[Check], None]] = {
    step.__name__: step
    for step in (Check.cargo, Check.readme, Check.pack, Check.bindings, Check.archive, Check.uv, Check.npm)
}


def fresh_cargo(work: Path) -> dict[str, str]:
    """The variables of a machine that has only a toolchain, and this one's way to the registry and the model hub."""
    home, cargo_home = work / "home", work / "cargo-home"
    home.mkdir(exist_ok=True)
    cargo_home.mkdir(exist_ok=True)
    config = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"), "config.toml")
    tables = re.split(r"(?m)^(?=\[)", config.read_text()) if config.exists() else []
    (cargo_home / "config.toml").write_text("".join(filter(REGISTRY_TABLE.match, tables)))
    kept = re.compile(r"(?i)PATH|RUSTUP_\w+|SSL_CERT_\w+|\w+_PROXY|HF_HUB_\w+|CARGO_(HTTP|NET|REGISTRIES)_\w+")
    return {
        "HOME": str(home),
        "CARGO_HOME": str(cargo_home),
        "RUSTUP_HOME": str(Path.home() / ".rustup"),
        "CARGO_INCREMENTAL": "0",
        "AWS_EC2_METADATA_DISABLED": "true",
        "npm_config_update_notifier": "false",
    } | {name: value for name, value in os.environ.items() if kept.fullmatch(name)}


def main() -> int:
    parser = argparse.ArgumentParser(
        ".ci/install-check", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("steps", nargs="*", metavar="STEP", help="by default, all of them")
    parser.add_argument("--work", type=Path, help="keep the clone and the builds here, where every user can read")
    parser.add_argument("--from", dest="built", type=Path, help="the programs for `pack`")
    parser.add_argument("--dist", type=Path, help="where the packed files are; by default, WORK/dist")
    parser.add_argument(
        "--profile",
        default="dev",
        help="the profile for `cargo`. It picks other features than the workspace, so `release` is a second long build",
    )
    args = parser.parse_args()
    if unknown := set(args.steps) - set(STEPS):
        parser.error(f"no such step: {', '.join(unknown)}")

    os.umask(0o022)
    work = (args.work or Path(tempfile.mkdtemp(prefix="install-check-", dir="/tmp"))).resolve()
    work.mkdir(parents=True, exist_ok=True)
    work.chmod(0o755)
    check, failed = Check(args, work), []
    for name in [name for name in STEPS if name in (args.steps or STEPS)]:
        print(f"\n== {name}", flush=True)
        started = time.monotonic()
        try:
            STEPS[name](check)
        except (AssertionError, OSError, subprocess.SubprocessError):
            traceback.print_exc()
            failed.append(name)
        print(f"{name}: {'FAILED' if name in failed else 'ok'} in {time.monotonic() - started:.0f} s", flush=True)
    if failed:
        print(f"\nTo try again: .ci/install-check --work {work} {' '.join(failed)}")
    elif not args.work:
        shutil.rmtree(work)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
