"""Runs the tilec command that came with the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    package = Path(__file__).parent
    command = package / "bin" / "tilec"
    if not command.exists():  # in a build folder
        command = package.parent.parent / "bin" / "tilec"
    # Python ignores these, and the command would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(command, ["tilec", *sys.argv[1:]])


if __name__ == "__main__":
    main()
