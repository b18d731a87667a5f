"""Counterparts that come from the system's packages."""

import os
import shutil
import subprocess


def program(name: str) -> str:
    """Installs the package of that name, unless the program is there."""
    if not shutil.which(name):
        apt = ["apt-get", "-qq"] if os.geteuid() == 0 else ["sudo", "-n", "apt-get", "-qq"]
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "-y", "--no-install-recommends", name], check=True, env=env)
    return name
