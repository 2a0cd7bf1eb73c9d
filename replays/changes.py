"""The kernel that finds what a tick changed, and keeps only what could not be predicted.

It reaches a state's arrays by address, so that one call serves every column, whatever its type,
and a birth or a death needs no help from Python.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ..engine.arrays import Array, signed, unsigned
from ..engine.jit import kernel, lean_kernel
from ..engine.simd import move_bytes, operation, trailing_zeros
from .track import ABSOLUTE, CUED, FAMILY, REMEMBERS

LOOKUP_BITS = 14
SPARE = 32  # bytes that may be read past the end of a record
_BATCH = 64  # cued records compared at once, a bit for each
_BLOCK = 128  # bytes compared at once in a column that seldom changes
_FAMILY_BITS = FAMILY.bit_length() - 1
_MIX = 0x2545F4914F6CDD1D

# In these records a capitalised comment says what lies at an address.

# One kind of entity, or the cells of the layers, or the one row of the singletons.
GROUP = np.dtype([(name, np.int64) for name in (
    "first_track", "stop_track",
    "span",  # int64 [2]: its first live row, and the one after its last.
    "revision",  # int64: it changes whenever those rows do.
    "ids",  # int32, by live row; 0 for cells and singletons, which have none of the next four.
    "slots",  # int32, by row.
    "slot_ids",  # int32, by slot.
    "arrivals", "departures",  # int32, by slot: its first frame, and the first without it.
    "room",  # for slots
    "used",  # of them
    "seen",  # the revision as of the last frame
    "rows",  # likewise
)])  # fmt: skip

# One array of the state.
TRACK = np.dtype([(name, np.int64) for name in (
    "mode",
    "width",  # of a record, in bytes
    "still",  # nonzero if only a mod or a command can change it
    "source",  # The live records.
    "first",  # Each slot's first record.
    "shadow",  # The records as of the last frame, by row.
    "palette",  # int64 [entries, words]: the distinct changes, 0 being none. A row precedes it.
    "entries",
    "guesses",  # int32, by one of the keys of CHUNK: the entry to expect, or -1 for a new cue.
    "surprises",  # int32 [3, capacity]: the frame, slot and code of each wrong prediction.
    "capacity",
    "count",
    "limit",  # with more surprises than this, the next frame's might not fit
)])  # fmt: skip

# What the tracks of a chunk share.
CHUNK = np.dtype([(name, np.int64) for name in (
    "agents", "action", "team",  # which group and tracks those are
    "cue_of",  # uint8 [256, 2], by the low byte of an action's code and whether it failed.
    "cues",  # uint8 [frames, the agents' room].
    "lookup",  # int32 [2 ** LOOKUP_BITS]: the latest palette entry with each hash.
    "cue_keys",  # int32, by agent row: its cue.
    "habit_keys",  # int32, likewise: its cue's family × the agents' room + its slot.
    "copy",  # Scratch space of `copy_bytes`.
    "frame",
)])  # fmt: skip

# What `add_frame` has to report.
NO_FIT = 1  # there is no room, or an entity has come back or has an id that was skipped
CROWDED = 2  # a track is past its limit
ODD_STEP = 4  # the state does not show who chose what
REGROUPED = 8  # a group of agents may have changed in size


def copy_bytes(widest_cued: int, widest: int) -> int:
    return max(_BATCH * widest_cued, _BLOCK + 2 * widest) + SPARE


@operation
def _at(_: Any, address: Any, number: Any) -> Any:
    """A pointer to aligned numbers of a type."""
    pointer = types.CPointer(number.instance_type)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(types.int64, number), emit


def _load(builder: Any, address: Any, words: int = 0) -> Any:
    kind = ir.VectorType(ir.IntType(64), words) if words else ir.IntType(64)
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _any(builder: Any, vector: Any) -> Any:
    bits = ir.IntType(vector.type.count)
    lanes = builder.icmp_signed("!=", vector, vector.type(None))
    return builder.icmp_signed("!=", builder.bitcast(lanes, bits), bits(0))


@operation
def _word(_: Any, address: Any) -> Any:
    return types.uint64(types.int64), lambda _, builder, __, values: _load(builder, values[0])


@operation
def _blocks_differ(_: Any, one: Any, other: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, addresses: Any) -> Any:
        return _any(builder, builder.xor(*(_load(builder, at, _BLOCK // 8) for at in addresses)))

    return types.boolean(types.int64, types.int64), emit


@operation
def _four_words_miss(_: Any, new: Any, old: Any, change: Any, size: Any) -> Any:
    """Whether `new - old` differs from `change` in its first `size` bytes, or all 32."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        new, old, change = (_load(builder, at, 4) for at in values[:3])
        places = ir.VectorType(ir.IntType(8), 32)
        size = builder.insert_element(places(None), values[3], ir.IntType(32)(0))
        size = builder.shuffle_vector(size, size, ir.VectorType(ir.IntType(32), 32)(None))
        mask = builder.sext(builder.icmp_signed("<", places(list(range(32))), size), places)
        wrong = builder.xor(builder.sub(new, old), change)
        return _any(builder, builder.and_(wrong, builder.bitcast(mask, wrong.type)))

    return types.boolean(types.int64, types.int64, types.int64, types.int8), emit


@lean_kernel
def _low_bits(count: int) -> int:
    """From 1 to 64 of them."""
    return ~unsigned(0) >> unsigned(64 - count)


@lean_kernel
def _misses(new: int, old: int, change: int, width: int) -> bool:
    """Whether the record at `new` is anything but `old` plus `change`."""
    missed = False
    for at in range(0, width, 32):
        missed |= _four_words_miss(new + at, old + at, change + at, min(width - at, 32))
    return missed


@lean_kernel
def _surprise(chunk: Any, track: Any, slot: int, new: int, old: int, width: int) -> int:
    """Note a record's change, and return its palette entry."""
    # Sums that may wrap round are unsigned, since Numba assumes that signed ones do not.
    words, mixed = (width + 7) >> 3, unsigned(width)
    change = _at(track.palette + 8 * words * track.entries, np.uint64)  # kept only if it is new
    for word in range(words):
        difference = _word(new + 8 * word) - _word(old + 8 * word)
        change[word] = difference & _low_bits(8 * min(width - 8 * word, 8))
        mixed = (mixed ^ (mixed >> unsigned(29)) ^ change[word]) * unsigned(_MIX)
    lookup, place = _at(chunk.lookup, np.int32), mixed >> unsigned(64 - LOOKUP_BITS)
    entry: int = lookup[place] if lookup[place] < track.entries else 0  # it may be another track's
    code = entry + 1
    if _misses(new, old, track.palette + 8 * words * entry, width):
        entry, code = track.entries, 0
        lookup[place] = entry
        track.entries += 1
    noted, capacity = _at(track.surprises + 4 * track.count, np.int32), track.capacity
    noted[0], noted[capacity], noted[2 * capacity] = chunk.frame, slot, code
    track.count += 1
    return entry


@lean_kernel
def _readable(chunk: Any, start: int, size: int, end: int) -> int:
    """The address of live records, or of a copy if reading SPARE bytes more could pass `end`."""
    if start + size + SPARE <= end:
        return start
    move_bytes(chunk.copy, start, size)
    return int(chunk.copy)


@lean_kernel
def _correct(chunk: Any, group: Any, track: Any, row: int, new: int, old: int, width: int) -> None:
    """Log a record that was not as predicted, or whose cue is new, and learn from it."""
    guesses, slot = _at(track.guesses, np.int32), _at(group.slots, np.int32)[row]
    remembers = track.mode & REMEMBERS != 0
    key = _at(chunk.habit_keys if remembers else chunk.cue_keys, np.int32)[row]
    entry = _surprise(chunk, track, slot, new, old, width)
    if remembers and guesses[key] < 0:  # the first change with a cue goes for every slot
        for other in range(key - slot, key - slot + group.room):
            guesses[other] = entry
    if remembers or guesses[key] < 0:
        guesses[key] = entry


@lean_kernel
def _predict(chunk: Any, group: Any, track: Any, source: int, rows: int, width: int) -> None:
    """For records that change on most ticks, in much the same way after the same action."""
    palette, stride, guesses = track.palette, (width + 7) & ~7, _at(track.guesses, np.int32)
    keys = _at(chunk.habit_keys if track.mode & REMEMBERS else chunk.cue_keys, np.int32)
    # An absolute change is a difference from palette entry 0.
    shadow, step = (palette, 0) if track.mode & ABSOLUTE else (track.shadow, width)
    for first in range(0, rows, _BATCH):
        count, old = min(_BATCH, rows - first), shadow + first * step
        new = _readable(chunk, source + first * width, count * width, source + rows * width)
        # Misses are too irregular for the processor to foresee, so they are found with no branch.
        missed, unknown = unsigned(0), 0
        for row in range(count):
            entry = guesses[keys[first + row]]
            unknown |= entry
            change = palette + entry * stride
            wrong = _misses(new + row * width, old + row * step, change, width)
            missed |= unsigned(wrong) << unsigned(row)
        missed = _low_bits(count) if unknown < 0 else missed
        while missed:
            row, missed = signed(trailing_zeros(missed)), missed & missed - unsigned(1)
            now, before = new + row * width, old + row * step
            entry = guesses[keys[first + row]]
            if unknown >= 0 or entry < 0 or _misses(now, before, palette + entry * stride, width):
                _correct(chunk, group, track, first + row, now, before, width)
        move_bytes(old, new, count * step)


@lean_kernel
def _compare_cued(chunk: Any, group: Any, track: Any, source: int, rows: int) -> None:
    # With a constant width the loops over words unroll. These are the core's busy components.
    if track.width == 8:
        _predict(chunk, group, track, source, rows, 8)
    elif track.width == 32:
        _predict(chunk, group, track, source, rows, 32)
    elif track.width == 20:
        _predict(chunk, group, track, source, rows, 20)
    elif track.width == 3:
        _predict(chunk, group, track, source, rows, 3)
    else:
        _predict(chunk, group, track, source, rows, track.width)


@lean_kernel
def _compare_quiet(chunk: Any, group: Any, track: Any, source: int, rows: int) -> None:
    """For records that mostly stay as they are."""
    width, shadow, size, at = track.width, track.shadow, rows * track.width, 0
    while at < size:
        while at + _BLOCK <= size and not _blocks_differ(source + at, shadow + at):
            at += _BLOCK
        start, stop = at // width, (min(at + _BLOCK, size) + width - 1) // width
        block = _readable(chunk, source + start * width, (stop - start) * width, source + size)
        for row in range(start, stop):
            new, old = block + (row - start) * width, shadow + row * width
            if _misses(new, old, track.palette, width):
                slot = _at(group.slots, np.int32)[row] if group.ids else row
                _surprise(chunk, track, slot, new, old, width)
                move_bytes(old, new, width)
        at = stop * width


@lean_kernel
def _drop_departed(group: Any, tracks: Array, frame: int, ids: Any, rows: int) -> int:
    """Close the gaps that they leave in the shadows, and return how many rows remain."""
    slots, slot_ids = _at(group.slots, np.int32), _at(group.slot_ids, np.int32)
    kept, row = 0, 0
    while row < group.rows:
        run, most = 0, min(group.rows - row, rows - kept)
        while run < most and ids[kept + run] == slot_ids[slots[row + run]]:
            run += 1
        if run and row > kept:
            move_bytes(group.slots + 4 * kept, group.slots + 4 * row, 4 * run)
            for index in range(group.first_track, group.stop_track):
                shadow, width = tracks[index].shadow, tracks[index].width
                move_bytes(shadow + kept * width, shadow + row * width, run * width)
        kept, row = kept + run, row + run + 1
        if row <= group.rows:
            _at(group.departures, np.int32)[slots[row - 1]] = frame
    return kept


@lean_kernel
def _regroup(group: Any, tracks: Array, frame: int) -> int:
    """Follow the live rows; returns how many were in the last frame too, or -1 for NO_FIT."""
    span, kept, used = _at(group.span, np.int64), group.rows, group.used
    start, rows = span[0], span[1] - span[0]
    if group.ids:
        ids, slot_ids = _at(group.ids + 4 * start, np.int32), _at(group.slot_ids, np.int32)
        kept = _drop_departed(group, tracks, frame, ids, rows)
        if used + rows - kept > group.room or (
            used and rows > kept and ids[kept] <= slot_ids[used - 1]
        ):
            return -1
        for row in range(kept, rows):
            slot = _at(group.slots, np.int32)[row] = used + row - kept
            slot_ids[slot], _at(group.arrivals, np.int32)[slot] = ids[row], frame
    for index in range(group.first_track, group.stop_track):
        track, width = tracks[index], tracks[index].width
        newcomers, size = track.source + (start + kept) * width, (rows - kept) * width
        move_bytes(track.first + used * width, newcomers, size)
        move_bytes(track.shadow + kept * width, newcomers, size)
    group.used, group.rows = used + rows - kept, rows
    return int(kept)


@lean_kernel
def _take_cues(chunk: Any, agents: Any, action: Any, deciders: Array, choices: Array) -> bool:
    """Returns whether the agents' ids and actions are `deciders` and `choices`."""
    start, rows = _at(agents.span, np.int64)[0], agents.rows
    fields, ids = _at(action.source + 3 * start, np.uint8), _at(agents.ids + 4 * start, np.int32)
    slots, cue_of = _at(agents.slots, np.int32), _at(chunk.cue_of, np.uint8)
    cues, room = _at(chunk.cues + chunk.frame * agents.room, np.uint8), agents.room
    cue_keys, habit_keys = _at(chunk.cue_keys, np.int32), _at(chunk.habit_keys, np.int32)
    for row in range(rows):
        slot, cue = slots[row], cue_of[2 * signed(fields[3 * row]) + (fields[3 * row + 2] & 1)]
        cues[slot] = cue_keys[row] = cue
    for row in range(rows):
        habit_keys[row] = (cue_keys[row] >> _FAMILY_BITS) * room + slots[row]
    if not rows == len(deciders) == len(choices):
        return False
    different = 0
    for row in range(rows):
        code = signed(fields[3 * row]) | signed(fields[3 * row + 1]) << 8
        different |= (code ^ choices[unsigned(row)]) | (ids[row] ^ deciders[unsigned(row)])
    return different == 0


@lean_kernel
def add_frame(
    chunks: Array,
    groups: Array,
    tracks: Array,
    frame: int,
    skip_still: bool,
    deciders: Array,
    choices: Array,
) -> int:
    """Log the frame's arrivals, departures, cues and surprises."""
    chunk, report = chunks[0], 0
    chunk.frame, regroupings = frame, tracks[chunk.team].count
    for number in range(len(groups)):
        group = groups[number]
        kept, revision = group.rows, _at(group.revision, np.int64)[0]
        if revision != group.seen:
            kept = _regroup(group, tracks, frame)
            if kept < 0:
                return NO_FIT
            group.seen = revision
            report |= REGROUPED * (number == chunk.agents)
        if number == chunk.agents:
            shown = _take_cues(chunk, group, tracks[chunk.action], deciders, choices)
            report |= 0 if shown else ODD_STEP
        for index in range(group.first_track, group.stop_track):
            track = tracks[index]
            source = track.source + _at(group.span, np.int64)[0] * track.width
            if not track.width or (skip_still and track.still):
                continue
            if track.mode & CUED:
                _compare_cued(chunk, group, track, source, kept)
            else:
                _compare_quiet(chunk, group, track, source, kept)
            report |= CROWDED * (track.count > track.limit)
    return report | (REGROUPED if tracks[chunk.team].count != regroupings else 0)


@kernel
def odd_choices(ids: Array, codes: Array, deciders: Array, choices: Array) -> Array:
    """[id, action + 1] for each choice that a state does not show; 0 for who in it made none."""
    odd = np.empty((len(ids) + len(deciders), 2), np.int64)
    count, row = 0, 0
    for index in range(len(deciders) + 1):
        decider = deciders[index] if index < len(deciders) else 2**31
        while row < len(ids) and ids[row] < decider:
            odd[count, 0], odd[count, 1] = ids[row], 0
            count, row = count + 1, row + 1
        stays = row < len(ids) and ids[row] == decider
        if index < len(deciders) and not (stays and codes[row] == choices[index]):
            odd[count, 0], odd[count, 1] = decider, choices[index] + 1
            count += 1
        row += stays
    return odd[:count].copy()
