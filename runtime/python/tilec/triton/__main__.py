"""Runs a program that imports `triton`, with tilec in its place everywhere but in PyTorch."""

from tilec._frontend import runner
from tilec.triton import _set_up

parser = runner.parser("python -m tilec.triton", __doc__)
parser.add_argument(
    "--only", action="append", metavar="PACKAGE", help="only in these, and in the program itself"
)
parser.add_argument(
    "--unchecked-pointers", action="store_true", help="allow pointers that are loaded from memory"
)
options = parser.parse_args()
# A worker of `multiprocessing` has another name for the program.
packages = options.only and [*options.only, "__main__", "__mp_main__"]
runner.set_up(_set_up, packages, options.unchecked_pointers)
runner.run_program(parser, options)
