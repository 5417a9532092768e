"""Python imports this as it starts, in the processes that a program under `runner.py` starts."""

import contextlib
import importlib
import json
import os
import sys

prefix, module, function, arguments = json.loads(os.environ.get("TILE_RUNNER", '["", "", "", []]'))
if prefix == sys.prefix:  # another Python may not have the package
    getattr(importlib.import_module(module), function)(*arguments)

# The installation may have a module of this name too.
sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
this = sys.modules.pop(__name__)
with contextlib.suppress(ModuleNotFoundError):
    importlib.import_module(__name__)
sys.modules.setdefault(__name__, this)
