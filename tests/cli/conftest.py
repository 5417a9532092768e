import shutil

import pytest

from harness import EXAMPLES, environment, run_tilec


class Command:
    """Runs tilec in a folder of its own, where there is no GPU unless `on` names one."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0, on="none", variables=None, **options):
        devices = {"TILE_SIM_DEVICES": 0} if on == "none" else {}
        simulate = {"none": "sm_90", "gpu": None}.get(on, on)
        env = environment(simulate, **devices | (variables or {}))
        child = run_tilec(*arguments, env=env, cwd=self.folder, **options)
        assert child.returncode == status, child.stderr
        return child

    def refusal(self, *arguments, status=1, **options):
        """The message. Nothing else may come of the command."""
        before = self.contents()
        child = self(*arguments, status=status, **options)
        assert child.stdout == ""
        assert self.contents() == before
        return child.stderr

    def contents(self):
        return {path: path.read_bytes() for path in self.folder.iterdir() if path.is_file()}


@pytest.fixture
def tilec(tmp_path, monkeypatch):
    for name in ("add", "matmul", "softmax", "relu_square", "layernorm"):
        shutil.copy(EXAMPLES / f"{name}.tile", tmp_path)
    monkeypatch.chdir(tmp_path)
    return Command(tmp_path)


@pytest.fixture(params=["sm_90", pytest.param("gpu", marks=pytest.mark.gpu)])
def gpu(request):
    return request.param
