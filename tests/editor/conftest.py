import importlib

import pytest


@pytest.fixture
def start(tmp_path):
    """Starts an editor with these settings. When the test ends, the server must end cleanly."""
    pytest.importorskip("pygls")
    started = []

    def start(**settings):
        started.append(importlib.import_module("editor.client").Editor(tmp_path, **settings))
        return started[-1]

    yield start
    for editor in started:
        editor.quit()


@pytest.fixture
def editor(start):
    return start(stats=False)
