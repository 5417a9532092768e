"""Launches that start before the kernel ahead of them has ended still follow the stream's order."""

import pytest
from python.support import example, kernel, needs_torch, python, setting

# Each block reads what the blocks at the far end wrote, and with a delay those write late.
FLIP = """
kernel flip(x: f32[N], delay: int) -> (y: f32[N]) grid(cdiv(N, 256)) {
    let mut t = load(x, [num_blocks(0) - 1 - bid(0)], [256]);
    for i in range(where(bid(0) == 0, delay, 0)) {
        t = sqrt(t * t);
    }
    store(y, [bid(0)], t + 1);
}"""
# It leaves old values of `x` in the caches of the multiprocessors, as the next kernel starts.
RENEW = """
kernel renew(x: mut f32[N]) grid(cdiv(N, 256)) {
    store(x, [bid(0)], load(x, [bid(0)], [256]) + 1);
}"""
IDLE = "kernel idle(x: mut f32[N], n: int) grid(1) { if n > 0 { x[0] = 0; } }"
TOTAL = """
kernel total(x: f32[N]) -> (y: f32[256] = 0) grid(cdiv(N, 256)) {
    store_add(y, [0], load(x, [bid(0)], [256]));
}"""
GATHER = """
kernel gather(parts: [f32[256]]) -> (y: f32[len(parts), 256]) grid(len(parts)) {
    store(y[bid(0)], [0], load(parts[bid(0)], [0], [256]));
}"""
COUNTED = f"""
import ctypes, sys, numpy, tilec
x = tilec.to_device(numpy.ones(512, numpy.float32))
y = tilec.compile({FLIP!r}, arch=sys.argv[1]).flip(x, 0)
assert (numpy.asarray(y) == 2).all()
print(ctypes.CDLL("libcuda.so.1").tile_sim_early_launch_count())
"""


@pytest.mark.parametrize(
    ("arch", "driver", "early"), [("sm_90a", 12030, 1), ("sm_90a", 12020, 0), ("sm_80", 13000, 0)]
)
def test_only_code_that_waits_starts_early_and_only_where_graphs_allow(arch, driver, early):
    assert int(python("-c", COUNTED, arch, simulate="sm_90", TILE_SIM_DRIVER=str(driver))) == early


def mixed_chain(torch, blocks, device):
    """Gives the input, and a function of whole numbers that takes our kernels or PyTorch's."""
    flip, renew, idle, total, gather = map(kernel, [FLIP, RENEW, IDLE, TOTAL, GATHER])
    matmul = example("matmul.tile").matmul
    x = torch.zeros(blocks * 256, device=device)
    order = torch.randperm(256, device=device)
    shuffle = torch.eye(256, device=device)[:, order].half().contiguous()
    delay = 0 if device == "cpu" else 300
    ours = {
        "flip": lambda a, b: flip(a, delay, b),
        "renew": renew,
        "idle": lambda a: idle(a, 0),
        "total": total,
        "shuffle": lambda a: matmul(a, shuffle),
        "gather": lambda a: gather(list(a[:200])),
    }
    theirs = {
        "flip": lambda a, b: b.copy_(a.view(-1, 256).flip(0).view(-1) + 1),
        "renew": lambda a: a.add_(1),
        "idle": lambda a: None,
        "total": lambda a: a.view(-1, 256).sum(0),
        "shuffle": lambda a: a[:, order],
        "gather": lambda a: a[:200].clone(),
    }

    def chain(is_ours):
        do = ours if is_ours else theirs
        a, b, results = x.clone(), torch.empty_like(x), []
        for _ in range(3):
            for _ in range(4):
                do["flip"](a, b)
                do["idle"](a)  # which touches nothing, and must still pass the order on
                do["flip"](b, a)
                do["renew"](a)
            results.append(do["total"](a))  # after a memset
            b.copy_(a)
            do["flip"](b, a)
            b.zero_()  # while it may still be read
            a -= 10
            rows = do["shuffle"](do["shuffle"](a.view(-1, 256).half()))
            a = (rows @ shuffle).float().view(-1)
            do["flip"](a, b)
            results.append(do["gather"](b.view(-1, 256)))
        return [*results, a, b]

    return x, chain


@needs_torch
@pytest.mark.gpu
@pytest.mark.devices("gpu")
@pytest.mark.parametrize("in_graph", [False, True])
@pytest.mark.parametrize("blocks", [1, 7, 300, 20_000])
def test_a_chain_among_other_kernels_memsets_and_copies(target, blocks, in_graph):
    torch, device = setting(target)
    x, chain = mixed_chain(torch, blocks, device)
    chain(True)
    if in_graph:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            results = chain(True)
    for _ in range(20):
        x.copy_(torch.randint(50, x.shape))
        torch.cuda._sleep(20_000_000)  # so that the launches queue up, and can overlap
        if in_graph:
            graph.replay()
        else:
            results = chain(True)
        assert all(map(torch.equal, results, chain(False)))


@needs_torch
@pytest.mark.devices("interp")
def test_that_chain_is_right_one_kernel_at_a_time(target):
    torch, device = setting(target)
    x, chain = mixed_chain(torch, 2, device)
    x.copy_(torch.randint(50, x.shape))
    assert all(map(torch.equal, chain(True), chain(False)))
