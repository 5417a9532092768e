"""The kernels that every introduction to Triton has, written as those write them."""

import tilec.triton as triton
import tilec.triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(axis=0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    tl.store(
        out + offsets, tl.load(x + offsets, mask=mask) + tl.load(y + offsets, mask=mask), mask=mask
    )


@triton.jit
def softmax(
    out, x, out_stride, x_stride, rows, columns, BLOCK: tl.constexpr, num_stages: tl.constexpr
):
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=num_stages):
        offsets = tl.arange(0, BLOCK)
        values = tl.load(x + row * x_stride + offsets, mask=offsets < columns, other=-float("inf"))
        weights = tl.exp(values - tl.max(values, axis=0))
        tl.store(
            out + row * out_stride + offsets,
            weights / tl.sum(weights, axis=0),
            mask=offsets < columns,
        )


@triton.jit
def layer_norm(X, Y, W, Rstd, stride, N, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    X += row * stride
    Y += row * stride
    sums = tl.zeros([BLOCK], dtype=tl.float32)
    squares = tl.zeros([BLOCK], dtype=tl.float32)
    for start in range(0, N, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(X + columns, mask=columns < N, other=0.0).to(tl.float32)
        sums += x
        squares += x * x
    mean = tl.sum(sums, axis=0) / N
    rstd = 1 / tl.sqrt(tl.sum(squares, axis=0) / N - mean * mean + eps)
    tl.store(Rstd + row, rstd)
    for start in range(0, N, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(X + columns, mask=columns < N, other=0.0).to(tl.float32)
        tl.store(
            Y + columns,
            (x - mean) * rstd * tl.load(W + columns, mask=columns < N),
            mask=columns < N,
        )


@triton.jit
def sum_under_locks(X, Partial, Locks, N, GROUPS: tl.constexpr, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    lock = Locks + row % GROUPS
    goal = Partial + row % GROUPS * N + columns
    total = tl.load(X + row * N + columns, mask=columns < N)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    if tl.load(lock + GROUPS) == 0:
        tl.atomic_xchg(lock + GROUPS, 1)
    else:
        total += tl.load(goal, mask=columns < N)
    tl.store(goal, total, mask=columns < N)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def place_of(M, N, BM: tl.constexpr, BN: tl.constexpr, GROUP: tl.constexpr = 8):
    pid, in_group = tl.program_id(0), GROUP * tl.cdiv(N, BN)
    first = pid // in_group * GROUP
    size = min(tl.cdiv(M, BM) - first, GROUP)
    return first + pid % in_group % size, pid % in_group // size


@triton.jit
def matmul(
    A, B, C, M, N, K, am, ak, bk, bn, cm, cn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    i, j = place_of(M, N, BM, BN)
    rows, columns, inner = i * BM + tl.arange(0, BM), j * BN + tl.arange(0, BN), tl.arange(0, BK)
    left = A + ((rows % M)[:, None] * am + inner[None, :] * ak)
    right = B + (inner[:, None] * bk + (columns % N)[None, :] * bn)
    total = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(tl.cdiv(K, BK)):
        a = tl.load(left, mask=inner[None, :] < K - k * BK, other=0.0)
        b = tl.load(right, mask=inner[:, None] < K - k * BK, other=0.0)
        total = tl.dot(a, b, total)
        left += BK * ak
        right += BK * bk
    mask = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(
        C + cm * rows[:, None] + cn * columns[None, :], total.to(C.dtype.element_ty), mask=mask
    )


@triton.jit
def matmul_counting_down(
    A, B, C, M, N, K, am, ak, bk, bn, cm, cn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    i, j = place_of(M, N, BM, BN)
    rows, columns, inner = i * BM + tl.arange(0, BM), j * BN + tl.arange(0, BN), tl.arange(0, BK)
    left = A + ((rows % M)[:, None] * am + inner[None, :] * ak)
    right = B + (inner[:, None] * bk + (columns % N)[None, :] * bn)
    total = tl.zeros((BM, BN), dtype=tl.float32)
    for rest in range(K, 0, -BK):
        a = tl.load(left, mask=inner[None, :] < rest, other=0.0)
        b = tl.load(right, mask=inner[:, None] < rest, other=0.0)
        total = tl.dot(a, b, total)
        left += BK * ak
        right += BK * bk
    mask = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(
        C + cm * rows[:, None] + cn * columns[None, :], total.to(C.dtype.element_ty), mask=mask
    )


@triton.jit
def matmul_of_blocks(
    A, B, C, M, N, K, am, ak, bk, bn, cm, cn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    i, j = place_of(M, N, BM, BN)
    left = tl.make_block_ptr(A, (M, K), (am, ak), (i * BM, 0), (BM, BK), order=(1, 0))
    right = tl.make_block_ptr(B, (K, N), (bk, bn), (0, j * BN), (BK, BN), order=(1, 0))
    total = tl.zeros((BM, BN), dtype=tl.float32)
    for _ in range(0, K, BK):
        total += tl.dot(tl.load(left, boundary_check=(0, 1)), tl.load(right, boundary_check=(0, 1)))
        left, right = tl.advance(left, (0, BK)), tl.advance(right, (BK, 0))
    goal = tl.make_block_ptr(C, (M, N), (cm, cn), (i * BM, j * BN), (BM, BN), order=(1, 0))
    tl.store(goal, total.to(tl.float16), boundary_check=(0, 1))


@triton.jit
def matmul_of_descriptors(
    A, B, C, M, N, K, am, ak, bk, bn, cm, cn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    i, j = place_of(M, N, BM, BN)
    left = tl.make_tensor_descriptor(A, [M, K], [am, ak], [BM, BK])
    right = tl.make_tensor_descriptor(B, [K, N], [bk, bn], [BK, BN])
    total = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(tl.cdiv(K, BK)):
        total = tl.dot(left.load([i * BM, k * BK]), right.load([k * BK, j * BN]), total)
    tl.make_tensor_descriptor(C, [M, N], [cm, cn], [BM, BN]).store(
        [i * BM, j * BN], total.to(tl.float16)
    )


@triton.jit
def attend(
    total,
    weight,
    top,
    q,
    keys,
    values,
    first,
    last,
    rows,
    scale,
    BN: tl.constexpr,
    MASKED: tl.constexpr,
):
    keys, values = tl.advance(keys, (0, first)), tl.advance(values, (first, 0))
    for start in range(first, last, BN):
        start = tl.multiple_of(start, BN)
        scores = tl.dot(q, tl.load(keys)) * scale
        if MASKED:
            scores += tl.where(rows[:, None] >= start + tl.arange(0, BN)[None, :], 0, -1.0e6)
        new_top = tl.maximum(top, tl.max(scores, 1))
        p, fade = tl.math.exp2(scores - new_top[:, None]), tl.math.exp2(top - new_top)
        weight, top = weight * fade + tl.sum(p, 1), new_top
        total = tl.dot(p.to(tl.float16), tl.load(values), total * fade[:, None])
        keys, values = tl.advance(keys, (0, BN)), tl.advance(values, (BN, 0))
    return total, weight, top


@triton.jit
def attention(
    Q, K, V, Out, scale, head_stride, L, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    first, base = tl.program_id(0) * BM, tl.program_id(1).to(tl.int64) * head_stride
    q = tl.load(tl.make_block_ptr(Q + base, (L, D), (D, 1), (first, 0), (BM, D), (1, 0)))
    keys = tl.make_block_ptr(K + base, (D, L), (1, D), (0, 0), (D, BN), (0, 1))
    values = tl.make_block_ptr(V + base, (L, D), (D, 1), (0, 0), (BN, D), (1, 0))
    top = tl.zeros([BM], dtype=tl.float32) - float("inf")
    state = tl.zeros([BM, D], dtype=tl.float32), tl.zeros([BM], dtype=tl.float32) + 1.0, top
    rows, scale = first + tl.arange(0, BM), scale * 1.44269504
    state = attend(*state, q, keys, values, 0, first, rows, scale, BN, False)
    total, weight, _ = attend(*state, q, keys, values, first, first + BM, rows, scale, BN, True)
    goal = tl.make_block_ptr(Out + base, (L, D), (D, 1), (first, 0), (BM, D), (1, 0))
    tl.store(goal, (total / weight[:, None]).to(Out.type.element_ty))
