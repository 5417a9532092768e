"""Rows for another project's kernels, unchanged, on tilec and on the compiler that they are for.

Each call in `checkouts.py` runs once. The first launch of each kernel is saved, with its tensors
and every configuration that the project would try, and becomes a row.
"""

import contextlib
import fnmatch
import importlib
import signal
import sys
from functools import partial

import torch

from .checkouts import PROJECTS
from .contest import Contest, Mean, Row, as_tuple
from .launches import LANGUAGES, spread
from .processes import FORK

MEANS = [
    Mean("outside-cutile/*", {"cuTile": 1.15}),
    Mean("outside-triton/*", {"Triton": 1.10}),
]
CONFIGURATIONS_FOR_A_COMPILER = 2


def calls_in(checkout):
    """Gives (language, name, "module:function", arguments), and makes the modules importable."""
    for mark, project in PROJECTS.items():
        if (checkout / mark).is_dir():
            sys.path.append(str((checkout / project.folder).resolve()))
            package = mark.removeprefix(project.folder).strip("/").replace("/", ".")
            for name, (target, arguments) in project.calls.items():
                yield project.language, name, f"{package}.{target}".lstrip("."), arguments
            return
    sys.exit(f"bench: {checkout} is no checkout that it knows: it has none of {list(PROJECTS)}")


def call(target, arguments):
    module, _, name = target.partition(":")
    function = getattr(importlib.import_module(module), name)
    torch.manual_seed(0)
    results = as_tuple(getattr(function, "apply", function)(*arguments()))
    results = [each for each in results if getattr(each, "requires_grad", False)]
    if results:
        torch.autograd.backward(results, [torch.randn_like(each) for each in results])


def record(language, calls, folder, options):
    """Runs in a process of its own, for it changes PyTorch and the language."""

    def keep(function, variants, run):
        if function not in seen:
            seen.add(function)
            variants = spread(variants, options.configurations)
            place = function.__module__, function.__name__
            path = folder / f"{language} {name} {len(seen):03} {len(variants)} {' '.join(place)}"
            torch.save(variants, path)
        with contextlib.suppress(Exception):  # its row will say why
            run()

    # What a kernel leaves unwritten must compare equal.
    torch.empty, torch.empty_like = torch.zeros, torch.zeros_like
    torch.Tensor.new_empty = torch.Tensor.new_zeros
    LANGUAGES[language].intercept(keep)
    for name, target, arguments in calls:
        seen = set()
        signal.alarm(2 * options.timeout)
        try:
            call(target, arguments)
        except Exception as error:
            print(f"bench: recording {name} stopped at {error!r:.400}", flush=True)


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in tensors_in(part)]
    return [value.detach()] if isinstance(value, torch.Tensor) else []


def replay(language, module, name, path):
    """The reference is what the other compiler's first configuration that runs writes."""
    variants = torch.load(path, weights_only=False)
    ours, peers = language.contenders(module, name, variants)
    tensors = [each for each in tensors_in(variants[0].args) if all(each.stride())]
    restored, written = [(each, each.clone()) for each in tensors], []

    def giving_results(run):
        run()
        return written

    def expected():
        failure = None
        for _, run in peers[language.peer]:
            try:
                run()
            except Exception as error:
                failure = error
                continue
            written[:] = [now for now, before in restored if not torch.equal(now, before)]
            assert written, "the kernel changes nothing, so nothing would be checked"
            return [each.clone() for each in written]
        raise failure

    is_untuned = "shipped" in peers
    return Contest(
        lambda of="shipped": giving_results(ours[of]),
        {
            peer: [(label, partial(giving_results, run)) for label, run in runs]
            for peer, runs in peers.items()
        },
        expected,
        [],
        [{} if label == "shipped" else {"of": label} for label in ours],
        tolerance=1e-2,
        restored=restored,
        untuned=is_untuned,
    )


def rows(options, folder):
    """Records the calls whose names match, in parallel. A kernel gets one row."""
    calls = {language: [] for language in LANGUAGES}
    for language, name, *rest in (each for path in options.checkout for each in calls_in(path)):
        if any(fnmatch.fnmatch(name, pattern) for pattern in options.rows or ["*"]):
            calls[language].append((name, *rest))
    jobs = max(options.jobs // max(sum(map(bool, calls.values())), 1), 1)
    children = [
        FORK.Process(target=record, args=(language, own[at::jobs], folder, options))
        for language, own in calls.items()
        for at in range(min(jobs, len(own)))
    ]
    for child in children:
        child.start()
    for child in children:
        child.join()
        if child.exitcode:
            print(f"bench: a process that was recording died ({child.exitcode})", flush=True)

    found = {}
    for path in sorted(folder.iterdir()):
        language, name, _, count, module, kernel = path.name.split()
        row = Row(
            f"outside-{language}/{name}:{kernel.strip('_')}",
            partial(replay, LANGUAGES[language], module, kernel, path),
            LANGUAGES[language].targets,
            compilers=-(-int(count) // CONFIGURATIONS_FOR_A_COMPILER),
        )
        found.setdefault((module, kernel), row)
    return list(found.values())
