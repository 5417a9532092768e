"""The Triton peers of other rows, compiled by tilec and by Triton. Both try every configuration."""

import dataclasses
import fnmatch
from functools import partial

import triton

from . import rows_attention, rows_flat, rows_matmul, rows_wild
from .contest import Mean, Row
from .launches import twin_of

REAL_RUN = triton.JITFunction.run


def by_tilec(run, keeps_warps=False):
    """Calls `run` with its launches redirected. `autotune` too tries with and without the warps."""

    def forward(kernel, *args, **options):
        warps = options.get("num_warps", 4) if keeps_warps else None
        return twin_of(kernel.fn).run(*args, warps_=warps, **options)

    triton.JITFunction.run = forward
    try:
        return run()
    finally:
        triton.JITFunction.run = REAL_RUN


def same_source(prepare, leaves_out="nothing"):
    contest = prepare()
    runs = {label: run for label, run in contest.peers["Triton"] if leaves_out not in label}
    return dataclasses.replace(
        contest,
        ours=lambda of, keeps_warps: by_tilec(runs[of], keeps_warps),
        candidates=[{"of": label, "keeps_warps": each} for label in runs for each in (False, True)],
        peers=contest.peers | {"Triton": list(runs.items())},
        untuned=False,
    )


def rows_like(module, pattern, targets):
    return [
        Row(
            f"triton/{row.name.replace('/', '-')}",
            partial(same_source, row.prepare),
            targets,
            {},
            4,
        )
        for row in module.ROWS
        if fnmatch.fnmatch(row.name, pattern)
    ]


ROWS = [
    Row(
        "triton/matmul-by-pointers",
        partial(same_source, partial(rows_matmul.plain, *[4096] * 3, with_triton=True), "TMA"),
        {"cuBLAS": 0.95},
    ),
    *rows_like(rows_attention, "attention/*-4k*", {"Triton": 1.15}),
    *rows_like(rows_attention, "attention-other/*", {"Triton": 0.9}),
    *rows_like(rows_flat, "flat/[sb]*", {"Triton": 0.9}),
    *rows_like(rows_wild, "*", {"Triton": 0.9}),
]
MEANS = [Mean("triton/wild-*", {"Triton": 1.10})]
