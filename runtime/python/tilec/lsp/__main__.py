"""tilec-lsp, the language server for Tile. An editor talks to it on its standard streams."""

import argparse
import importlib.util
import sys

import tilec


def main() -> None:
    parser = argparse.ArgumentParser("tilec-lsp", description=__doc__)
    parser.add_argument("--version", action="version", version=f"%(prog)s {tilec.__version__}")
    parser.add_argument("--stdio", action="store_true", help="the default; some editors pass it")
    parser.parse_args()
    if not importlib.util.find_spec("pygls"):
        sys.exit(
            "tilec-lsp needs pygls: install tilec with its extra, [lsp], or `pip install pygls`"
        )
    from tilec.lsp._server import serve

    serve()


if __name__ == "__main__":
    main()
