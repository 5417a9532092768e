"""Runs the tilec command that came with the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def command() -> Path:
    package = Path(__file__).parent
    in_wheel = package / "bin" / "tilec"
    return in_wheel if in_wheel.exists() else package.parent.parent / "bin" / "tilec"


def main() -> NoReturn:
    # Python ignores these, and the command would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(command(), ["tilec", *sys.argv[1:]])


if __name__ == "__main__":
    main()
