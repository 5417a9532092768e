"""Runs a program that imports `cuda.tile`, with tilec in its place."""

from tilec._frontend import runner
from tilec.cutile._redirect import install

parser = runner.parser("python -m tilec.cutile", __doc__)
options = parser.parse_args()
runner.set_up(install)
runner.run_program(parser, options)
