// The members of a plan that its text has, one to a row.
#include "compiler/gpu/text/fields.h"

// Each row describes a member of the struct that RECORD names.
// clang-format off
#define MEMBER(name) (((RECORD *)0)->name)
#define KIND_OF(item) _Generic((item), \
    bool: FIELD_FLAG, int: FIELD_NUMBER, unsigned: FIELD_NUMBER, int64_t: FIELD_NUMBER, \
    const char *: FIELD_STRING, value_range: FIELD_RANGE, const layout *: FIELD_LAYOUT, \
    const gpu_target *: FIELD_TARGET, ir_inst *: FIELD_INST)
#define ROW(name, item, ...) {#name, offsetof(RECORD, name), sizeof(__typeof__(item)), __VA_ARGS__}

#define FIELD(name) ROW(name, MEMBER(name), .kind = KIND_OF(MEMBER(name)))
#define ENUM(name, words) ROW(name, MEMBER(name), .kind = FIELD_NUMBER, .names = (words))
#define PART(name, type) ROW(name, MEMBER(name), .kind = FIELD_RECORD, .record = &(type))
#define LINK(name, type) ROW(name, MEMBER(name), .kind = FIELD_LINK, .record = &(type))
#define ARRAY(name) ROW(name, MEMBER(name)[0], .kind = KIND_OF(MEMBER(name)[0]), \
    .form = FIELD_ARRAY, .count = sizeof MEMBER(name) / sizeof(__typeof__(MEMBER(name)[0])))
#define LIST(name, length, item_kind, type) ROW(name, MEMBER(name)[0], .kind = (item_kind), \
    .form = FIELD_LIST, .count = offsetof(RECORD, length), .record = &(type))

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define FIELDS(...) .fields = (const field[]){__VA_ARGS__ {0}}, .size = sizeof(RECORD)

static const record_type ring_record;

#define RECORD gpu_buffer
static const record_type buffer_record = {.name = "buffer", FIELDS(
    FIELD(bytes),
    FIELD(alignment),
    FIELD(offset),
    LINK(ring, ring_record),
    FIELD(read_by_wgmma),
    FIELD(skewed),
    FIELD(rounds),
)};
#undef RECORD

#define RECORD gpu_ring
static const record_type ring_record = {.name = "ring", FIELDS(
    FIELD(number),
    FIELD(stages),
    FIELD(fewest_stages),
    FIELD(most_stages),
    PART(storage, buffer_record),
    FIELD(slot_bytes),
    FIELD(in_loop),
    FIELD(tma_bytes),
    FIELD(has_tma),
    FIELD(has_async_copies),
    FIELD(has_plain_copies),
    FIELD(read_by_wgmma),
    FIELD(read_by_threads),
    FIELD(is_multicast),
    FIELD(barriers),
    FIELD(lookahead),
)};
#undef RECORD

#define RECORD shared_format
static const record_type format_record = {.name = "format", .is_constant = true, FIELDS(
    FIELD(rank),
    ARRAY(shape),
    ARRAY(filled),
    FIELD(element_bytes),
    FIELD(start),
    ARRAY(stride),
    FIELD(swizzle),
    FIELD(inner),
    FIELD(outer),
    FIELD(skew_bytes),
    FIELD(panel_bytes),
    FIELD(bytes),
)};
#undef RECORD

#define RECORD gpu_place
const record_type place_record = {FIELDS(
    FIELD(layout),
    LINK(buffer, buffer_record),
    LINK(format, format_record),
)};
#undef RECORD

#define RECORD gpu_access
static const record_type access_record = {.name = "access", FIELDS(
    ENUM(transport, WORDS("threads", "async", "tma", "tma_or_async")),
    FIELD(map),
    FIELD(fastest_axis),
    FIELD(vector),
    FIELD(sure_vector),
    FIELD(sure_start),
    FIELD(ragged_alignment),
    FIELD(read_only),
    FIELD(result_used),
    FIELD(is_lookup),
    FIELD(is_ahead),
    FIELD(stays),
    FIELD(rounds),
    FIELD(fetches_lines),
    FIELD(follows_itself),
    FIELD(is_multicast),
    FIELD(layout),
    FIELD(why),
    ARRAY(position),
    ARRAY(lower),
    ARRAY(upper),
)};
#undef RECORD

#define RECORD mma_shape
static const record_type shape_record = {FIELDS(
    ROW(operand, MEMBER(operand), .kind = FIELD_ELEMENT),
    FIELD(m),
    FIELD(k),
)};
#undef RECORD

#define RECORD gpu_dot
static const record_type dot_record = {.name = "dot", .is_constant = true, FIELDS(
    ENUM(kind, WORDS("fma", "mma.sync", "wgmma")),
    LINK(shape, shape_record),
    FIELD(promotes),
    FIELD(followers),
    FIELD(result),
    ARRAY(operands),
)};
#undef RECORD

#define RECORD gpu_note
const record_type note_record = {FIELDS(
    LINK(access, access_record),
    LINK(dot, dot_record),
    LINK(ring, ring_record),
    LINK(scratch, buffer_record),
    FIELD(awaited_bytes),
    FIELD(turn_bytes),
)};
#undef RECORD

#define RECORD array_facts
static const record_type array_record = {FIELDS(
    FIELD(has_unit_axis),
    FIELD(unit_axis),
    FIELD(aligned),
    FIELD(round_rows),
    FIELD(mappable),
)};
#undef RECORD

#define RECORD launch_facts
static const record_type facts_record = {FIELDS(
    ROW(arrays, array_facts, .kind = FIELD_RECORD, .form = FIELD_EACH_PARAM, .record = &array_record),
    FIELD(disjoint),
)};
#undef RECORD

#define RECORD tensor_map_recipe
static const record_type map_record = {FIELDS(
    FIELD(param),
    FIELD(rank),
    ARRAY(axes),
    ARRAY(box),
    FIELD(swizzle_bytes),
    FIELD(rounds),
)};
#undef RECORD

#define RECORD kernel_entry
static const record_type entry_record = {FIELDS(
    FIELD(symbol),
    FIELD(threads),
    FIELD(shared_bytes),
    FIELD(cluster),
    FIELD(packed),
    FIELD(persistent_blocks),
    FIELD(waits),
    PART(facts, facts_record),
    LIST(maps, map_count, FIELD_RECORD, map_record),
)};
#undef RECORD

#define RECORD backend_options
static const record_type options_record = {FIELDS(
    FIELD(target),
    PART(facts, facts_record),
    FIELD(for_size),
)};
#undef RECORD

#define RECORD thread_space
static const record_type space_record = {FIELDS(
    FIELD(count),
    FIELD(bits),
)};
#undef RECORD

#define RECORD gpu_choices
static const record_type choices_record = {FIELDS(
    FIELD(warps),
    FIELD(stages),
    FIELD(staging),
    FIELD(rings),
    FIELD(roles),
    FIELD(padding),
    FIELD(avoids_wgmma),
)};
#undef RECORD

#define RECORD gpu_plan
const record_type plan_record = {FIELDS(
    LINK(options, options_record),
    PART(entry, entry_record),
    PART(choices, choices_record),
    FIELD(warps),
    PART(space, space_record),
    FIELD(peak_words),
    FIELD(held_words),
    FIELD(loaded_words),
    FIELD(dot_words),
    LIST(rings, ring_count, FIELD_LINK, ring_record),
    LINK(staging, buffer_record),
    FIELD(waits_at_once),
    ENUM(order, WORDS("plain", "bands", "pairs")),
    ARRAY(grid_axes),
    FIELD(band_aspect),
    FIELD(has_twins),
    FIELD(members),
    FIELD(is_sparse),
    FIELD(waves),
    FIELD(entry_registers),
    FIELD(spends_registers),
    FIELD(producer_registers),
    FIELD(consumer_registers),
)};
#undef RECORD
// clang-format on
