"""Starts the package's programs. It stands outside the package so as not to import NumPy."""

import os
import signal
import sys


def _run(name: str) -> None:
    program = os.path.join(os.path.dirname(__file__), "voxhash", "bin", name)
    if not os.path.exists(program):
        sys.exit(
            f"{name} was left out of this build, for want of libraries that the README lists; "
            "install them, and then voxhash again with pip's --force-reinstall --no-cache-dir"
        )
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, and the program would inherit it
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(program, [name, *sys.argv[1:]])


def fuse() -> None:
    _run("voxhash-fuse")


def info() -> None:
    _run("voxhash-info")
