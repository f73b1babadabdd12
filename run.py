"""Set up .venv with what a task needs, then run it.

python3 run.py example | test | lint | bench [ARGUMENTS]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TASKS = {
    "example": ("examples", [["examples/quickstart.py"]]),
    "test": ("test", [["-m", "pytest", "-q", "-n", "auto"]]),
    "lint": (
        "test,lint",
        [["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "mypy"]],
    ),
    "bench": ("bench", [["-m", "benchmarks"]]),
}

if __name__ == "__main__":
    if sys.argv[1:2] not in [[name] for name in TASKS]:
        sys.exit(__doc__)
    extras, commands = TASKS[sys.argv[1]]
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    install = [
        "-m",
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        "-e",
        f".[{extras}]",
    ]
    for command in [install, *([*command, *sys.argv[2:]] for command in commands)]:
        if code := subprocess.call([PYTHON, *command], cwd=ROOT):
            sys.exit(code)
