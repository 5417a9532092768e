// Asynchronous copies that signal an mbarrier. In the early mode they land when they are issued.
// In the late mode they land one at a time, when no warp can go on without one.
#include <stdlib.h>

#include "tests/sim/machine.h"

static void round_to_tf32(uint8_t *bytes, uint32_t size)
{
    for (uint32_t offset = 0; offset < size; offset += 4) {
        uint64_t bits = 0;
        memcpy(&bits, bytes + offset, 4);
        bits = float_bits(TF32, float_value(F32, bits), ROUND_NEAREST, false);
        memcpy(bytes + offset, &bits, 4);
    }
}

void piece_deliver(const copy_piece *piece)
{
    const uint8_t *from = piece->from ? piece->from : (const uint8_t *)&piece->immediate;
    if (piece->reduces == TYPE_NONE) {
        memmove(piece->to.bytes, from, piece->valid);
        memset(piece->to.bytes + piece->valid, 0, piece->size - piece->valid);
        round_to_tf32(piece->to.bytes, piece->rounds ? piece->valid : 0);
        return;
    }
    uint32_t width = type_bytes(piece->reduces);
    for (uint32_t offset = 0; offset < piece->size; offset += width) {
        uint64_t old = 0;
        uint64_t value = 0;
        memcpy(&old, piece->to.bytes + offset, width);
        memcpy(&value, from + offset, width);
        value = atomic_combine(piece->issued_by->form, piece->reduces, old, value, true);
        memcpy(piece->to.bytes + offset, &value, width);
    }
}

static void finish(cluster *c, int index)
{
    transfer done = c->transfers.at[index];
    memmove(&c->transfers.at[index], &c->transfers.at[index + 1],
            (size_t)(--c->transfers.count - index) * sizeof done);
    mbarrier *barrier = done.barrier;
    touch landed = {++barrier->time, 1U << done.lane, done.issued_by->line,
                    (uint16_t)barrier->agent, done.flags};
    int bytes = 0;
    for (const copy_piece *piece = done.pieces.at; piece < done.pieces.at + done.pieces.count;
         piece++) {
        piece_deliver(piece);
        race_stamp(c, &piece->to, piece->size, &landed);
        bytes += (int)piece->size;
    }
    free(done.pieces.at);
    if (done.arrives) {
        copies_land(&done, &landed);
    }
    clock_advance(&barrier->arrived, barrier->agent, barrier->time);
    // Any fault from here on is the issuing instruction's.
    warp *w = done.issuer;
    const instruction *running = w->instruction;
    w->instruction = done.issued_by;
    if (!barrier->is_valid) {
        fault(w, done.lane, CUDA_ERROR_LAUNCH_FAILED, "the copy's mbarrier has been invalidated");
    }
    mbarrier_update(w, barrier, done.arrives, -bytes);
    w->instruction = running;
}

// Takes the launch's pieces as one transfer, and claims their destination.
void transfer_start(warp *w, transfer started)
{
    piece_list *pieces = &w->launch->pieces;
    touch claim = touch_by(w, started.lane, started.flags | TOUCH_IN_FLIGHT);
    claim.time = UINT32_MAX;
    for (int i = 0; i < pieces->count; i++) {
        race_write(w, &pieces->at[i].to, pieces->at[i].size, &claim, NULL);
    }
    started.issuer = w;
    started.issued_by = w->instruction;
    started.pieces = *pieces;
    *pieces = (piece_list){0};
    *LIST_ADD(w->cluster->transfers) = started;
    if (w->launch->options.early) {
        finish(w->cluster, w->cluster->transfers.count - 1);
    }
}

bool transfer_finish_one(cluster *c)
{
    int index = 0;
    while (index < c->transfers.count && !c->transfers.at[index].barrier->is_awaited) {
        index++;
    }
    if (c->transfers.count == 0) {
        return false;
    }
    finish(c, index < c->transfers.count ? index : 0);
    return true;
}

void transfers_finish_arrivals(warp *w)
{
    cluster *c = w->cluster;
    for (int i = 0; i < c->transfers.count; i++) {
        const transfer *pending = &c->transfers.at[i];
        if (pending->arrives && pending->issuer == w && has_lane(w->active, pending->lane)) {
            finish(c, i--);
        }
    }
}

// The shared memory of a block that has exited may already be another's.
void transfers_note_exit(warp *w)
{
    cluster *c = w->cluster;
    for (int i = 0; !w->block->living_warps && i < c->transfers.count; i++) {
        const transfer *pending = &c->transfers.at[i];
        if (pending->barrier->owner != w->block) {
            continue;
        }
        if (!pending->arrives) {
            fault(w, first_lane(w->active), CUDA_ERROR_LAUNCH_FAILED,
                  "the block exits while the asynchronous copy at line %d may still write to it",
                  pending->issued_by->line);
        }
        finish(c, i--);
    }
}
