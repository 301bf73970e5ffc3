"""Makes .venv with the pinned versions, once, for the other scripts."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PINS = ROOT / "scripts" / "pins.txt"


def prepare() -> None:
    """Makes .venv, or installs into it again if pyproject.toml or the pins have changed."""
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + PINS.read_bytes() + bytes(ROOT)).hexdigest()
    stamp = VENV / "installed.txt"
    if stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
        return
    if not BIN.exists():
        if not (3, 11) <= sys.version_info[:2] <= (3, 13):
            sys.exit(f"illposed needs Python 3.11 to 3.13, and this is {sys.version.split()[0]}.")
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    print("Installing into .venv. With PyTorch this takes a few minutes and several GB.", file=sys.stderr)
    if run("python", "-m", "pip", "install", "--quiet", "--constraint", str(PINS), "--editable", ".[dev]"):
        sys.exit("The installation failed. pip's message is above.")
    stamp.write_text(wanted, encoding="utf-8")


def run(program: str, *arguments: str) -> int:
    """Runs one of .venv's programs in the repository's root, and returns its exit code."""
    return subprocess.run([BIN / program, *arguments], cwd=ROOT, check=False).returncode
