"""Tile kernels beside their peers on a GPU. `python -m bench --help` says how to run it."""
