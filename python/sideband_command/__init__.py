"""Starts the `sideband` program. It stands outside the package so that the command does not wait for NumPy."""

import os
import signal
import sys


def main() -> None:
    """Replaces this process with the program."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, which the program would inherit
        signal.signal(number, signal.SIG_DFL)
    folder = os.path.join(os.path.dirname(os.path.dirname(__file__)), "sideband")
    program = os.path.join(folder, "sideband")
    os.environ["LD_ORIGIN_PATH"] = folder  # how glibc finds the libraries beside a program where there is no /proc
    os.execv(program, [program, *sys.argv[1:]])
