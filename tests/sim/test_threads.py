"""Divergence, calls, collectives, barriers, atomics and clusters, in kernels that are right."""

import ctypes
import os
import tempfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sim.ptx_runner import run

pytestmark = pytest.mark.usefixtures("machine")

LANE = np.arange(32)
STORE_RESULT = """
    mov.u32 %r100, %ntid.x; mad.lo.u32 %r100, %block, %r100, %thread;
    mad.wide.u32 %d30, %r100, 4, %a0; st.global.u32 [%d30], %r0;"""


def results(body, *arguments, threads=32, grid=1, **options):
    """What each thread leaves in %r0."""
    out = np.zeros(threads * grid, np.int32)
    run(body + STORE_RESULT, out, *arguments, threads=threads, grid=grid, **options)
    return out


def test_lanes_leave_a_loop_at_different_times_and_meet_again():
    body = """
        mov.u32 %r1, 0; mov.u32 %r2, 0; mul.lo.u32 %r4, %thread, 1000;
        LOOP: setp.ge.u32 %p1, %r2, %thread; @%p1 bra DONE;
        mul.lo.u32 %r3, %r2, %r2; add.u32 %r1, %r1, %r3; add.u32 %r2, %r2, 1; bra LOOP;
        DONE: add.u32 %r5, %r1, %r4; shfl.sync.bfly.b32 %r0, %r5, 1, 31, -1;"""
    sums = np.cumsum(LANE**2) - LANE**2 + 1000 * LANE
    assert_array_equal(results(body), sums[LANE ^ 1])


def test_a_collective_waits_for_lanes_that_lie_later_in_the_text():
    body = """
        mov.u32 %r1, %thread; setp.lt.u32 %p1, %thread, 5; @%p1 bra RARE;
        JOIN: redux.sync.add.u32 %r0, %r1, -1; bra DONE;
        RARE: mov.u32 %r1, 100; bra JOIN;
        DONE:"""
    assert_array_equal(results(body), 500 + LANE[5:].sum())


def test_calls_jump_tables_and_variables():
    functions = """
        .const .align 4 .u32 table[3] = {10, 20, 30};
        .func (.param .b32 result) look_up(.param .b32 index) {
            .local .align 4 .b8 frame[8]; .reg .b32 %r<3>; .reg .b64 %d<3>;
            ld.param.b32 %r0, [index]; mov.u64 %d0, table; mad.wide.u32 %d0, %r0, 4, %d0;
            ld.const.u32 %r1, [%d0]; st.local.u32 [frame+4], %r1;
            mov.u64 %d1, frame; cvta.local.u64 %d1, %d1; ld.u32 %r2, [%d1+4];
            st.param.b32 [result], %r2; ret;
        }"""
    look_up = """{ .param .b32 given; .param .b32 taken; st.param.b32 [given], %r1;
        call (taken), look_up, (given); ld.param.b32 %r0, [taken]; }"""
    body = f"""
        rem.u32 %r1, %thread, 3;
        TARGETS: .branchtargets ZERO, ONE, TWO;
        brx.idx %r1, TARGETS;
        ZERO: {look_up} bra DONE;
        ONE: mov.u32 %r0, -1; bra DONE;
        TWO: {look_up} add.u32 %r0, %r0, %thread;
        DONE:"""
    expected = np.choose(LANE % 3, [10, -1, 30 + LANE])
    assert_array_equal(results(body, functions=functions), expected)


WARP_CASES = {
    "shfl.sync.up.b32 %r0, %thread, 3, 0, -1": np.where(LANE < 3, LANE, LANE - 3),
    "shfl.sync.down.b32 %r0, %thread, 2, 0x181f, -1": np.where(LANE % 8 < 6, LANE + 2, LANE),
    "shfl.sync.idx.b32 %r0, %thread, 5, 0x101f, -1": LANE // 16 * 16 + 5,
    "shfl.sync.up.b32 %r1|%p1, %thread, 3, 0, -1; selp.u32 %r0, 1, 0, %p1": LANE >= 3,
    "vote.sync.ballot.b32 %r0, !%first, -1": -2,
    "vote.sync.any.pred %p1, %first, -1; selp.u32 %r0, 1, 0, %p1": 1,
    "vote.sync.all.pred %p1, %first, -1; selp.u32 %r0, 1, 0, %p1": 0,
    "sub.s32 %r1, %thread, 9; redux.sync.min.s32 %r0, %r1, -1": -9,
    "shr.u32 %r1, %thread, 2; match.any.sync.b32 %r0, %r1, -1": (15 << LANE // 4 * 4).astype("i4"),
    "elect.sync _|%p1, -1; vote.sync.ballot.b32 %r1, %p1, -1; popc.b32 %r0, %r1": 1,
    "mov.u32 %r1, %lanemask_lt; popc.b32 %r0, %r1": LANE,
}


@pytest.mark.parametrize("text", WARP_CASES)
def test_warp_collectives(text):
    assert_array_equal(results(text + ";"), WARP_CASES[text])


def test_a_barrier_reduces_over_a_block_with_a_partial_warp():
    body = "setp.lt.u32 %p1, %thread, 37; bar.red.popc.u32 %r0, 0, !%p1;"
    assert_array_equal(results(body, threads=80), 43)


def test_threads_that_have_exited_hold_no_barrier():
    body = "setp.ge.u32 %p1, %thread, 40; @%p1 ret; bar.sync 0; mov.u32 %r0, 1;"
    assert_array_equal(results(body, threads=128), np.arange(128) < 40)


def test_half_warps_synchronise_by_themselves():
    body = """
        mad.lo.u32 %r1, %thread, 4, %smem; st.shared.u32 [%r1], %thread;
        setp.lt.u32 %p1, %thread, 16; selp.b32 %r2, 0xffff, 0xffff0000, %p1; bar.warp.sync %r2;
        xor.b32 %r1, %r1, 60; ld.shared.u32 %r0, [%r1];"""
    assert_array_equal(results(body), LANE ^ 15)


def test_a_warp_meets_at_different_barrier_instructions():
    body = """
        @%first bra WRITE;
        bar.warp.sync -1; bra READ;
        WRITE: st.shared.u32 [smem], 7; bar.warp.sync -1;
        READ: ld.shared.u32 %r0, [smem];"""
    assert_array_equal(results(body), 7)


@pytest.mark.parametrize("mode", ["late", "early"])
def test_blocks_take_turns_by_a_ticket(mode):
    body = """
        @!%first bra WAIT;
        atom.global.add.u32 %r1, [%a1], 1;
        SPIN: ld.acquire.gpu.global.u32 %r2, [%a1+4]; setp.ne.u32 %p1, %r2, %r1; @%p1 bra SPIN;
        WAIT: bar.sync 0;
        mad.wide.u32 %d1, %thread, 4, %a2; ld.global.u32 %r0, [%d1];
        add.u32 %r3, %r0, 1; st.global.u32 [%d1], %r3;
        bar.sync 0; @%first red.release.gpu.global.add.u32 [%a1+4], 1;"""
    counts = np.zeros(64, np.uint32)
    seen = results(body, np.zeros(2, np.uint32), counts, threads=64, grid=20, mode=mode)
    assert_array_equal(counts, 20)
    assert_array_equal(np.sort(seen), np.arange(20).repeat(64))


def test_a_flag_orders_two_warps():
    body = """
        setp.ne.u32 %p1, %thread, 32; @%p1 bra SPIN;
        st.shared.u32 [smem], 7; st.release.cta.global.u32 [%a1], 1;
        SPIN: ld.acquire.cta.global.u32 %r1, [%a1]; setp.eq.u32 %p1, %r1, 0; @%p1 bra SPIN;
        ld.shared.u32 %r0, [smem];"""
    assert_array_equal(results(body, np.zeros(1, np.uint32), threads=64), 7)


ATOMICS = {
    "red.global.max.s32 [%a0], %thread": (np.int32([-5]), [31]),
    "red.global.min.u32 [%a0], %thread": (np.uint32([2**32 - 5]), [0]),
    "red.global.inc.u32 [%a0], 9": (np.uint32([0]), [2]),
    "red.global.xor.b64 [%a0], 3; @%first red.global.or.b64 [%a0+8], 6": (
        np.uint64([8, 3]),
        [8, 7],
    ),
    "atom.global.cas.b32 %r1, [%a0], %thread, 77": (np.int32([9]), [77]),
    "atom.global.add.f64 %d1, [%a0], 0d3FE0000000000000": (np.float64([1]), [17]),
    "red.global.add.f32 [%a0], 0f00000001": (np.float32([0]), [0]),
    "mov.b32 %r1, 0x40003c00; red.global.add.noftz.f16x2 [%a0], %r1": (
        np.float16([1, 1]),
        [33, 65],
    ),
    "mov.f32 %r1, 1.0; mov.f32 %r2, 2.0; red.global.add.v2.f32 [%a0], {%r1, %r2}": (
        np.float32([0, 1]),
        [32, 65],
    ),
}


@pytest.mark.parametrize("text", ATOMICS)
def test_atomics(text):
    start, expected = ATOMICS[text]
    memory = start.copy()
    run(text + ";", memory)
    assert_array_equal(memory, expected)


@pytest.mark.parametrize("mode", ["late", "early"])
def test_blocks_of_a_cluster_exchange_values(mode):
    body = """
        mov.u32 %r1, %cluster_ctarank; xor.b32 %r1, %r1, 1;
        mapa.shared::cluster.u32 %r2, %smem, %r1;
        @%first mbarrier.init.shared.b64 [smem], 1; @%first st.shared.u32 [smem+8], %block;
        barrier.cluster.arrive; barrier.cluster.wait;
        ld.shared::cluster.u32 %r3, [%r2+8];
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [smem], 128;
        mad.lo.u32 %r4, %thread, 4, %r2; mad.lo.u32 %r5, %r3, 100, %thread;
        st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r4+128], %r5, [%r2];
        WAIT: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p1, [smem], 0; @!%p1 bra WAIT;
        mad.lo.u32 %r4, %thread, -4, %smem; ld.shared.u32 %r0, [%r4+252];
        barrier.cluster.arrive; barrier.cluster.wait;"""
    out = results(body, grid=8, directives=".reqnctapercluster 2, 1, 1", mode=mode)
    assert_array_equal(out.reshape(8, 32), 100 * np.arange(8)[:, None] + 31 - LANE)


@pytest.mark.parametrize("mode", ["late", "early"])
@pytest.mark.parametrize(
    "steps", ["drain sync", "arrive wait", "arrive drain wait", "drain arrive wait"]
)
def test_copies_fill_what_they_do_not_read(mode, steps):
    texts = {
        "drain": "cp.async.commit_group; cp.async.wait_group 0;",
        "sync": "bar.sync 0;",
        "arrive": "cp.async.mbarrier.arrive.noinc.shared.b64 [smem+1024];",
        "wait": "WAIT: mbarrier.test_wait.parity.shared.b64 %p1, [smem+1024], 0; @!%p1 bra WAIT;",
    }
    wait = "".join(texts[step] for step in steps.split())
    body = f"""
        @%first mbarrier.init.shared.b64 [smem+1024], 64; bar.sync 0;
        mad.wide.u32 %d1, %thread, 4, %a1; mad.lo.u32 %r1, %thread, 4, %smem;
        rem.u32 %r2, %thread, 5; cp.async.ca.shared.global [%r1], [%d1], 4, %r2; {wait}
        xor.b32 %r1, %r1, 128; ld.shared.u32 %r0, [%r1];"""
    out = results(body, np.full(64, 0x11111111, np.int32), threads=64, mode=mode)
    assert_array_equal(out, 0x11111111 % 256 ** ((np.arange(64) ^ 32) % 5))


def test_printing():
    text = ", ".join(map(str, b"%d: %5.2f %llx 100%%\n\0"))
    functions = f""".global .b8 text[] = {{{text}}};
        .extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);"""
    body = """{ .local .align 8 .b8 packed[24];
        .param .b64 format; .param .b64 values; .param .b32 count;
        st.local.u32 [packed], -3; st.local.f64 [packed+8], 1.5;
        st.local.u64 [packed+16], 0x10000000000;
        cvta.global.u64 %d1, text; cvta.local.u64 %d2, packed;
        st.param.b64 [format], %d1; st.param.b64 [values], %d2;
        call (count), vprintf, (format, values); }"""
    with tempfile.TemporaryFile() as output:
        usual = os.dup(1)
        os.dup2(output.fileno(), 1)
        try:
            results(body, functions=functions, threads=2)
            ctypes.CDLL(None).fflush(None)
        finally:
            os.dup2(usual, 1)
            os.close(usual)
        output.seek(0)
        assert output.read() == b"-3:  1.50 10000000000 100%\n" * 2
