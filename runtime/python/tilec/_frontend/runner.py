"""The command line of `python -m tilec.cutile` and its like, which run a program."""

import argparse
import json
import os
import runpy
import sys
from collections.abc import Callable
from typing import Any

from tilec._frontend.launcher import Launcher


def parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(command, description=description, allow_abbrev=False)
    shown = {"tile": "the Tile source that it became", "stats": "the compiler's choices"}
    for stage, what in shown.items():
        text = f"when a kernel is first launched, print {what}"
        parser.add_argument(
            f"--{stage}", action="append_const", const=stage, dest="stages", help=text
        )
    parser.add_argument("-m", action="store_true", dest="is_module", help="PROGRAM is a module")
    parser.add_argument("program", metavar="PROGRAM", help="a script")
    parser.add_argument("arguments", metavar="...", nargs=argparse.REMAINDER, help="its arguments")
    return parser


def set_up(function: Callable[..., None], *arguments: Any) -> None:
    """Calls it now, and in each process of this Python that the program starts."""
    function(*arguments)
    call = [sys.prefix, function.__module__, function.__name__, arguments]
    paths = [os.path.join(os.path.dirname(__file__), "children"), os.environ.get("PYTHONPATH")]
    os.environ.update(TILE_RUNNER=json.dumps(call), PYTHONPATH=os.pathsep.join(filter(None, paths)))


def run_program(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    Launcher._shown = options.stages or ()
    sys.argv = [options.program, *options.arguments]
    if options.is_module:
        runpy.run_module(options.program, run_name="__main__", alter_sys=True)
        return
    if not os.path.exists(options.program):
        parser.error(f"there is no file {options.program}")
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(options.program))
    runpy.run_path(options.program, run_name="__main__")
