import re
import subprocess
import sys

import numpy as np
import pytest
from gallery.programs import Kernels

from harness import (
    BUILD,
    EXAMPLES,
    assert_close,
    assert_equal,
    environment,
    integers,
    random,
    run_tilec,
    wide,
)

# The host programs take a GPU if they find one.
MACHINES = [
    pytest.param({"CUDA_VISIBLE_DEVICES": ""}, id="interp"),
    pytest.param({"simulate": "sm_90"}, id="sim"),
    pytest.param({}, id="gpu", marks=pytest.mark.gpu),
]


def output_of(command, machine):
    env = environment(python=command[0] == sys.executable, **machine)
    child = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert (child.returncode, child.stderr) == (0, "")
    return child.stdout


def test_mri(device):
    phi, d, k, x = random((2, 21)), random((2, 21)), random((3, 21)), random((3, 300))
    image = Kernels(device, "applications/mri.tile").fhd(phi, d, k, x)
    mu = np.conj([1, 1j] @ wide(phi)) * ([1, 1j] @ wide(d))
    expected = mu @ np.exp(2j * np.pi * wide(k).T @ wide(x))
    # Each angle, of up to 10 turns, is rounded to f32.
    assert_close(image, [expected.real, expected.imag], atol=2 * np.pi * 2**-21 * abs(mu).sum())


def test_naive_bayes(device):
    kernels = Kernels(device, "applications/naive_bayes.tile")
    x, labels = integers((70, 131), "f32", 0, 4), integers(70, "i32", 0, 3)
    words, documents = kernels.count(x, labels, C=3, SPLITS=2)
    assert_equal(words, [x[labels == c].sum(0) for c in range(3)])
    assert_equal(documents, np.bincount(labels))

    log_word, log_prior = kernels.normalize(words, documents)
    assert_close(log_word, np.log((wide(words) + 1) / (wide(words) + 1).sum(1, keepdims=True)))
    assert_close(log_prior, np.log(wide(documents) / 70))
    scores = wide(x) @ wide(log_word).T + wide(log_prior)
    assert_equal(kernels.predict(x, log_word, log_prior), scores.argmax(1))


def test_one_step_of_the_network(device):
    kernels = Kernels(device, "applications/mlp.tile")
    x, w, b = random((37, 35)), random((35, 3)), random(3)
    labels = integers(37, "i32", 0, 3)
    z = kernels.forward(x, w, b, False)
    assert_close(z, wide(x) @ wide(w) + wide(b))
    assert_equal(kernels.forward(x, w, b, True), np.maximum(z, 0))

    dz, loss = kernels.loss(z, labels)
    p = np.exp(wide(z)) / np.exp(wide(z)).sum(1, keepdims=True)
    assert_close(loss, -np.log(p[np.arange(37), labels]).mean())
    assert_close(dz, (p - np.eye(3)[labels]) / 37)
    assert_close(kernels.backward(dz, w, x), (x > 0) * (wide(dz) @ wide(w).T))

    new_w, new_b = wide(w) - wide(x).T @ wide(dz) / 2, wide(b) - wide(dz).sum(0) / 2
    kernels.update(x, dz, 0.5, w, b)
    assert_close(w, new_w)
    assert_close(b, new_b)


@pytest.mark.parametrize("machine", MACHINES)
def test_the_network_learns(machine):
    command = [BUILD / "examples/mlp", EXAMPLES / "applications/mlp.tile", "41"]
    losses = [float(line.split()[-1]) for line in output_of(command, machine).splitlines()]
    assert len(losses) == 3
    assert losses[-1] < min(losses[0], np.log(2)) / 2


@pytest.mark.parametrize("machine", MACHINES)
def test_host_programs(machine):
    def run(path):
        return output_of([sys.executable, EXAMPLES / path], machine)

    assert run("algorithms/merge_sort.py").endswith("equal to NumPy's sort: True\n")
    assert run("algorithms/spmv.py").endswith("close to the dense product: True\n")
    counts = [int(word) for word in run("algorithms/bfs.py").split() if word.isdigit()]
    assert counts[0] == 1 and len(counts) > 5 and sum(counts) == 1000
    assert int(run("applications/naive_bayes.py").split()[-1].rstrip("%")) >= 90


def test_the_readme_lists_every_file_with_a_command_that_runs():
    readme = (EXAMPLES / "README.md").read_text()
    folders = ["", "basics/", "algorithms/", "neural/", "applications/"]
    files = [path for folder in folders for path in EXAMPLES.glob(f"{folder}*.tile")]
    with_kernels = [path for path in files if "\nkernel " in path.read_text()]
    assert [p for p in with_kernels if f"]({p.relative_to(EXAMPLES)})" not in readme] == []
    for command in re.findall(r"`tilec (run .*)`", readme):
        child = run_tilec(*command.split(), "--device", "cpu", cwd=EXAMPLES)
        assert (child.returncode, child.stderr) == (0, ""), command
