"""Planted faults. In each kernel, <right|wrong> marks the one difference between a version that
must run and one that must fail, with this cause, at its last line or one marked `// here`.
"""

import re

import numpy as np
import pytest
from sim.ptx_runner import DriverError, Tensor, failure_of, launch_early, run

# %a0 is 1 KiB of global memory and %a1 a map of another, with a box of 256 bytes. %own is the
# thread's word of shared memory, %other that of a thread in the other of two warps, and so are
# %own_global and %other_global in %a0.
SETUP = """
    .reg .b32 %own, %other; .reg .b64 %own_global, %other_global; .reg .pred %low;
    mad.lo.u32 %own, %thread, 4, %smem; xor.b32 %other, %own, 128;
    mad.wide.u32 %own_global, %thread, 4, %a0; xor.b64 %other_global, %own_global, 128;
    setp.lt.u32 %low, %thread, 32;
"""
INIT = "@%first mbarrier.init.shared.b64 [smem+4088], 1; bar.sync 0;"
EXPECT = "@%first mbarrier.arrive.expect_tx.shared.b64 _, [smem+4088], 256;"
TMA = "@%first cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes"
TMA_LOAD = f"{TMA} [smem], [%a1, {{0}}], [smem+4088];"
TMA_STORE = "@%first cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%a1, {0}], [smem];"
WAIT = "{ W: mbarrier.try_wait.parity.shared.b64 %p1, [smem+4088], 0; @!%p1 bra W; }"
WRITE = "st.shared.u32 [%own], %thread;"
PUBLISH = f"{WRITE} fence.proxy.async; bar.sync 0;"
COMMIT = "cp.async.bulk.commit_group;"
DRAIN = f"{COMMIT} cp.async.bulk.wait_group 0;"
COPY = "cp.async.ca.shared.global [%own], [%own_global], 4; cp.async.commit_group;"
CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
PEER = "xor.b32 %r9, %block, 1; mapa.shared::cluster.u32 %r9, %own, %r9;"
SEND = f"""{INIT} {CLUSTER_SYNC} {EXPECT} {PEER} sub.u32 %r8, %r9, %own; add.u32 %r8, %r8, %smem;
    st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r9], %thread, [%r8+4088];"""

# One warpgroup multiplies four registers by the first 256 bytes of shared memory.
OPERANDS = """shr.u32 %r9, %smem, 4; cvt.u64.u32 %d1, %r9; or.b64 %d1, %d1, 0x80000;
    mov.b32 %r0, 0; mov.b32 %r1, 0; mov.b32 %r2, 0; mov.b32 %r3, 0; mov.b32 %r4, 0;"""
FENCE = "wgmma.fence.sync.aligned;"
WGMMA = (
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, "
    "{%r4, %r4, %r4, %r4}, %d1, 1, 1, 1, 0; wgmma.commit_group.sync.aligned;"
)
RETIRE = "wgmma.wait_group.sync.aligned 0;"
IN_FLIGHT = f"{OPERANDS} {PUBLISH} {FENCE} {WGMMA}"

WARPGROUP = {"threads": 128}
CLUSTER = {"grid": 2, "directives": ".reqnctapercluster 2, 1, 1"}
# An early copy has landed by the time that its block exits.
LATE_ONLY = {"mode": "late"}

FAULTS = {
    "relaxed stores of two blocks": (
        "race",
        "add.u32 %r1, %block, 1; st.relaxed.<cluster|cta>.global.u32 [%own_global], %r1;",
        CLUSTER,
    ),
    "a narrow wait for another block": (
        "a wait of .cta scope",
        f"""{SEND}
        W: mbarrier.try_wait.parity.acquire.<cluster|cta>.shared.b64 %p1, [smem+4088], 0; // here
        @!%p1 bra W; {CLUSTER_SYNC}""",
        CLUSTER,
    ),
    "global read past the end": ("outside an allocation", "ld.global.u8 %h1, [%a0+<1023|1024>];"),
    "global write before the start": ("outside an allocation", "st.global.u8 [%a0+<0|-1>], 1;"),
    "null pointer": ("outside every allocation", "mov.u64 %d1, <%a0|0>; ld.u32 %r1, [%d1];"),
    "shared write past the end": ("outside shared memory", "st.shared.u32 [smem+<4092|4096>], 1;"),
    "local write past the end": (
        "outside local memory",
        ".local .u32 frame[2]; st.local.u32 [frame+<4|8>], 1;",
    ),
    "misaligned vector": ("misaligned", "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%a0+<16|8>];"),
    "unwritten shared memory": (
        "nothing wrote",
        f"{WRITE} bar.sync 0; ld.shared.u32 %r1, [smem+<252|256>];",
    ),
    "half-written word": (
        "nothing wrote",
        "st.shared.<u32|u16> [%own], 1; ld.shared.u32 %r1, [%own];",
    ),
    "shared read after write": (
        "race|nothing wrote",
        f"{WRITE} <bar.sync 0;|> ld.shared.u32 %r1, [%other];",
    ),
    "shared write after read": (
        "race",
        f"{PUBLISH} ld.shared.u32 %r1, [%other]; <bar.sync 0;|> st.shared.u32 [%own], 99;",
    ),
    "shared writes of different values": ("race", "st.shared.u32 [smem], <5|%thread>;"),
    "one byte for two threads": (
        "race",
        "shr.u32 %r1, %thread, <0|1>; add.u32 %r1, %r1, %smem; st.shared.u8 [%r1], %thread;",
    ),
    "lanes of one warp": (
        "race",
        f"{WRITE} <bar.warp.sync -1;|> xor.b32 %r1, %own, 4; ld.shared.u32 %r1, [%r1];",
    ),
    "lanes of different half warps": (
        "race",
        f"""{WRITE} and.b32 %r1, %thread, 16; shl.b32 %r1, 0xffff, %r1; bar.warp.sync %r1;
        xor.b32 %r1, %own, <4|64>; ld.shared.u32 %r1, [%r1];""",
    ),
    "one lane reads what stmatrix wrote": (
        "race",
        """mad.lo.u32 %r1, %thread, 16, %smem;
        stmatrix.sync.aligned.m8n8.x4.shared.b16 [%r1], {%thread, %thread, %thread, %thread};
        <bar.warp.sync -1;|> ld.shared.u32 %r2, [%r1+4];""",
    ),
    "arriving is not waiting": (
        "race|nothing wrote",
        f"""{WRITE} @%low bar.arrive 1, 64; @!%low bar.sync 1, 64;
        @<!|>%low ld.shared.u32 %r1, [%other];""",
    ),
    "global read after write": (
        "race",
        "st.global.u32 [%own_global], 1; <bar.sync 0;|> ld.global.u32 %r1, [%other_global];",
    ),
    "global writes by two instructions": (
        "race",
        "st.global.u32 [%own_global], 1; <bar.sync 0;|> // here\nst.global.u32 [%other_global], 2;",
    ),
    "a scatter may repeat an index": ("race", "st.<global.u32 [%a0]|shared.u32 [smem]>, %thread;"),
    "atomic after a store": (
        "race",
        "st.global.u32 [%own_global], 1; <bar.sync 0;|> // here\n"
        "red.global.add.u32 [%other_global], 2;",
    ),
    "stale read-only cache": (
        "ld.global.nc",
        "st.global.u32 [%own_global], 1; ld.global<|.nc>.u32 %r1, [%own_global];",
    ),
    "cp.async read before its wait": (
        "asynchronous operation",
        f"{COPY} cp.async.wait_group <0|1>; ld.shared.u32 %r1, [%own];",
    ),
    "cp.async read by another thread": (
        "race|nothing wrote",
        f"{COPY} cp.async.wait_group 0; <bar.sync 0;|> ld.shared.u32 %r1, [%other];",
    ),
    "TMA buffer read before its wait": (
        "asynchronous operation",
        f"{INIT} {EXPECT} {TMA_LOAD} <{WAIT}|bar.sync 0;> ld.shared.u32 %r1, [%own]; {WAIT}",
    ),
    "TMA overwrites an unfenced read": (
        "missing proxy fence",
        f"""{INIT} {PUBLISH} ld.shared.u32 %r1, [%own]; <fence.proxy.async;|> bar.sync 0;
        {EXPECT} {TMA_LOAD} {WAIT}""",
    ),
    "TMA stores an unfenced write": (
        "missing proxy fence",
        f"{WRITE} <fence.proxy.async.shared::cta;|> bar.sync 0; {TMA_STORE} {DRAIN}",
    ),
    "the fence comes before the write": (
        "missing proxy fence",
        f"fence.proxy.async; {WRITE} bar.sync 0; <fence.proxy.async;|> {TMA_STORE} {DRAIN}",
    ),
    "the fence is for the other space": (
        "missing proxy fence",
        f"""{INIT} st.global.u32 [%own_global], 1; fence.proxy.async.<global|shared::cta>;
        bar.sync 0; {EXPECT} @%first cp.async.bulk.shared::cluster.global.\
mbarrier::complete_tx::bytes [smem], [%a0], 256, [smem+4088]; {WAIT}""",
    ),
    "a TMA store's source is overwritten": (
        "asynchronous operation",
        f"""{PUBLISH} {TMA_STORE} {COMMIT} cp.async.bulk.wait_group.read <0|1>; bar.sync 0;
        st.shared.u32 [%own], 99; {DRAIN}""",
    ),
    "a bulk store's result is read too soon": (
        "asynchronous operation",
        f"""{PUBLISH} @%first cp.async.bulk.global.shared::cta.bulk_group [%a0], [smem], 256;
        {COMMIT} cp.async.bulk.wait_group<|.read> 0; bar.sync 0; ld.global.u32 %r1, [%a0];""",
    ),
    "exit during a TMA store": ("exits while", f"{PUBLISH} {TMA_STORE} <{DRAIN}|> ret;"),
    "exit during a TMA load": (
        "exits while",
        f"{INIT} {EXPECT} {TMA_LOAD} <{WAIT}|> ret;",
        LATE_ONLY,
    ),
    "misaligned TMA coordinate": (
        "not 16-byte aligned",
        f"{INIT} {EXPECT} {TMA} [smem], [%a1, {{<4|2>}}], [smem+4088]; {WAIT}",
    ),
    "misaligned TMA buffer": (
        "misaligned",
        f"{INIT} {EXPECT} {TMA} [smem+<128|64>], [%a1, {{0}}], [smem+4088]; {WAIT}",
    ),
    "negative TMA store coordinate": (
        "negative coordinate",
        f"{PUBLISH} {TMA_STORE.replace('{0}', '{<4|-4>}')} {DRAIN}",
    ),
    "wrong byte count": (
        "deadlock",
        f"{INIT} {EXPECT.replace('256', '<256|512>')} {TMA_LOAD} {WAIT}",
    ),
    "mbarrier used before its barrier": (
        "race|not initialised",
        f"@%first mbarrier.init.shared.b64 [smem+4088], 64; <bar.sync 0;|> "
        f"mbarrier.arrive.shared.b64 _, [smem+4088]; {WAIT}",
    ),
    "mbarrier reused without inval": (
        "not invalidated",
        f"{INIT} <@%first mbarrier.inval.shared.b64 [smem+4088];|> "
        "@%first st.shared.u32 [smem+4088], 1;",
    ),
    "too many arrivals": (
        "pending arrivals",
        f"{INIT} @%first mbarrier.arrive.shared.b64 _, [smem+4088], <1|2>;",
    ),
    "barrier count too high": ("deadlock", "bar.sync 1, <64|96>;"),
    "warps at different barriers": ("deadlock", "selp.u32 %r1, <1|2>, 1, %low; bar.sync %r1;"),
    "barrier in divergent code": (
        "deadlock",
        "@<%low|%first> bra SKIP; bar.sync 0; bra END; SKIP: bar.sync 0; END:",
    ),
    "spin on a flag that nobody sets": (
        "deadlock",
        """<red.global.or.b32 [%a0], 1;|> \
        SPIN: ld.relaxed.gpu.global.u32 %r1, [%a0]; setp.eq.u32 %p1, %r1, 0; @%p1 bra SPIN;""",
    ),
    "shuffle by part of its mask": (
        "skip a collective",
        "@<%low|%first> shfl.sync.idx.b32 %r1, %thread, 0, 31, -1;",
    ),
    "trap": ("traps", "<|trap;>"),
    "accumulator read in flight": (
        "accumulator is read",
        f"{IN_FLIGHT} <{RETIRE}|> add.f32 %r8, %r0, %r1;",
        WARPGROUP,
    ),
    "copy of an accumulator read in flight": (
        "accumulator is read",
        f"{IN_FLIGHT} mov.b32 %r7, %r0; <{RETIRE}|> add.f32 %r8, %r7, %r7;",
        WARPGROUP,
    ),
    "accumulator written in flight": (
        "accumulator is written",
        f"{IN_FLIGHT} wgmma.wait_group.sync.aligned <0|1>; mov.b32 %r0, 0;",
        WARPGROUP,
    ),
    "register of A written in flight": (
        "register of A is written",
        f"{IN_FLIGHT} <{RETIRE}|> add.u32 %r4, %r4, 1;",
        WARPGROUP,
    ),
    "wgmma's buffer written in flight": (
        "asynchronous operation",
        f"{IN_FLIGHT} <{RETIRE}|> bar.sync 0; st.shared.u32 [%own], 99;",
        WARPGROUP,
    ),
    "wgmma reads an unfenced write": (
        "missing proxy fence",
        f"{OPERANDS} {WRITE} <fence.proxy.async;|> bar.sync 0; {FENCE} {WGMMA} {RETIRE}",
        WARPGROUP,
    ),
    "no wgmma.fence after scaling": (
        "no wgmma.fence",
        f"{IN_FLIGHT} {RETIRE} add.f32 %r0, %r0, %r0; <{FENCE}|> {WGMMA} {RETIRE}",
        WARPGROUP,
    ),
    "more registers than the pool has": (
        "deadlock",
        """setp.lt.u32 %p1, %thread, 128; @%p1 setmaxnreg.dec.sync.aligned.u32 40; \
        @!%p1 setmaxnreg.inc.sync.aligned.u32 <232|240>;""",
        {"threads": 384, "directives": ".reqntid 384"},
    ),
    "race between blocks of a cluster": (
        "race|nothing wrote",
        f"{PEER} {WRITE} <{CLUSTER_SYNC}|> ld.shared::cluster.u32 %r1, [%r9]; {CLUSTER_SYNC}",
        CLUSTER,
    ),
    "a peer has exited": (
        "has exited",
        f"{PEER} {WRITE} {CLUSTER_SYNC} ld.shared::cluster.u32 %r1, [%r9]; <{CLUSTER_SYNC}|>",
        CLUSTER,
    ),
    "a load by threads that have not waited for the last kernel": (
        "before griddepcontrol.wait",
        "<|@%first> griddepcontrol.wait; ld.global.u32 %r1, [%own_global];",
        {"by": launch_early},
    ),
    "TMA before waiting for the last kernel": (
        "before griddepcontrol.wait",
        f"{INIT} {EXPECT} <griddepcontrol.wait;|> {TMA_LOAD} griddepcontrol.wait; {WAIT}",
        {"by": launch_early},
    ),
    "an exit without waiting for the last kernel": (
        "ends without griddepcontrol.wait",
        "<griddepcontrol.wait;|> ret;",
        {"by": launch_early},
    ),
}


def version(body, choice):
    return SETUP + re.sub(r"<([^<>|]*)\|([^<>|]*)>", rf"\{choice}", body) + " // here"


def arguments():
    return np.zeros(256, np.uint32), Tensor(np.ones(256, np.uint32), (64,))


@pytest.mark.parametrize("mode", ["late", "early"])
@pytest.mark.parametrize("name", FAULTS)
def test_planted_fault(name, mode):
    cause, body, *options = FAULTS[name]
    options = {"threads": 64, "mode": mode} | dict(*options)
    run(version(body, 1), *arguments(), **options)
    message = failure_of(version(body, 2), *arguments(), **options)
    assert re.search(cause, message), message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("frobnicate.u32 %r1, %r2;", "unknown instruction"),
        ("add.sideways.u32 %r1, %r2, %r3;", "unknown instruction"),
        ("add.u8 %h1, %h2, %h3;", "unknown instruction"),
        ("add.u32 %r1, %r2;", "too few operands"),
        ("add.u32 %r1, %r2, %r999;", "not declared"),
        ("add.u32 5, %r2, %r3;", "not a register"),
        ("ld.global.u32 %r1, %d1;", "wrong kind"),
        ("bra NOWHERE;", "no label"),
    ],
)
def test_what_is_not_understood_is_refused_even_if_it_never_runs(text, cause):
    with pytest.raises(DriverError, match=rf"PTX line \d+: .*{cause}"):
        run(f"ret; {text}")
