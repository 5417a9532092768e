"""Each file under errors/ and programs/ holds its own expectations: see expectations.py."""

from pathlib import Path

import pytest
from language.expectations import expected_messages, expected_output, reported_messages

from harness import run_tilec


def files_in(folder):
    paths = sorted((Path(__file__).parent / folder).glob("*.tile"))
    return pytest.mark.parametrize("path", paths, ids=[path.stem for path in paths])


@files_in("errors")
def test_messages(path):
    expected = expected_messages(path.read_text("utf-8"))
    result = run_tilec("check", path)
    assert expected
    assert reported_messages(result.stderr) == expected
    assert result.returncode == any(message[1].startswith("error") for message in expected)


@files_in("programs")
def test_program(path):
    result = run_tilec("run", path, "--device", "cpu")
    assert (result.returncode, result.stderr) == (0, "")
    expected = expected_output(path.read_text("utf-8"))
    assert result.stdout.splitlines()[: len(expected)] == expected
