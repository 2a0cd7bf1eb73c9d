"""The kernel that finds what a tick changed, and keeps only what could not be predicted.

It reaches a state's arrays by address, so that one call serves every column, whatever its type.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..engine.arrays import Array
from ..engine.jit import lean_kernel
from ..engine.simd import move_bytes
from .track import ABSOLUTE, CUED, FAMILY, REMEMBERS

LOOKUP_BITS = 12
_BLOCK = 128  # bytes compared at once in a column that seldom changes
_FAMILY_BITS = FAMILY.bit_length() - 1
_MIX = 0x2545F4914F6CDD1D

# One array of the state. The capitalised comments say what lies at an address.
TRACK = np.dtype([(name, np.int64) for name in (
    "mode",
    "width",  # of a record, in bytes
    "still",  # nonzero if only a mod or a command can change it
    "source",  # The live records, by row.
    "shadow",  # The records as of the last frame, by slot; eight spare bytes follow.
    "runs",  # int64 [run_count, 3]: the first row, first slot and length of unbroken stretches.
    "run_count",
    "slots",  # how many there is room for
    "palette",  # int64 [entries, words]: the distinct changes. Entry 0 is "none".
    "entries",
    "lookup",  # int32 [2 ** LOOKUP_BITS]: the latest palette entry with each hash.
    "usual",  # int32 [CUES]: the first change that came with each cue or family, or -1.
    "habits",  # int32 [families, slots]: each entity's latest change with each family of cues.
    "surprises",  # int32 [count, 3]: the frame, slot and palette entry of each wrong prediction.
    "count",
    "limit",  # with more surprises than this, the next frame's might not fit
)])  # fmt: skip

FULL, ODD_STEP, REGROUPED = 1, 2, 4  # what `add_frame` has to report


@intrinsic  # type: ignore[untyped-decorator]
def _at(_: Any, address: Any, number: Any) -> Any:
    """A pointer to aligned numbers of a type."""
    pointer = types.CPointer(number.instance_type)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(types.int64, number), emit


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


@intrinsic  # type: ignore[untyped-decorator]
def _eight_bytes(_: Any, address: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, addresses: Any) -> Any:
        return _load(builder, addresses[0], ir.IntType(64))

    return types.int64(types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def _blocks_differ(_: Any, one: Any, other: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, addresses: Any) -> Any:
        vector, bits = ir.VectorType(ir.IntType(64), _BLOCK // 8), ir.IntType(_BLOCK // 8)
        lanes = builder.icmp_signed("!=", *(_load(builder, at, vector) for at in addresses))
        return builder.icmp_signed("!=", builder.bitcast(lanes, bits), bits(0))

    return types.boolean(types.int64, types.int64), emit


@lean_kernel
def _change(new: int, old: int, width: int, word: int, absolute: bool) -> int:
    """A word of the difference between two records. It reads up to seven bytes past their ends."""
    difference: int = _eight_bytes(new + 8 * word)
    if not absolute:
        difference -= _eight_bytes(old + 8 * word)
    left = width - 8 * word
    return difference if left >= 8 else difference & ((1 << (8 * left)) - 1)


@lean_kernel
def _is_entry(palette: Any, entry: int, new: int, old: int, width: int, absolute: bool) -> bool:
    words, different = (width + 7) >> 3, 0
    for word in range(words):
        different |= _change(new, old, width, word, absolute) ^ palette[entry * words + word]
    return different == 0


@lean_kernel
def _surprise(track: Any, frame: int, slot: int, new: int, old: int, width: int) -> int:
    """Note a record's change, and return its palette entry."""
    palette, lookup = _at(track.palette, np.int64), _at(track.lookup, np.int32)
    words, absolute, mixed = (width + 7) >> 3, track.mode & ABSOLUTE != 0, 0
    for word in range(words):
        mixed = (mixed ^ (mixed >> 29) ^ _change(new, old, width, word, absolute)) * _MIX
    place = (mixed >> (64 - LOOKUP_BITS)) & ((1 << LOOKUP_BITS) - 1)
    entry: int = lookup[place]
    if not _is_entry(palette, entry, new, old, width, absolute):
        entry = lookup[place] = track.entries
        track.entries += 1
        for word in range(words):
            palette[entry * words + word] = _change(new, old, width, word, absolute)
    surprises, at = _at(track.surprises, np.int32), 3 * track.count
    surprises[at], surprises[at + 1], surprises[at + 2] = frame, slot, entry
    track.count += 1
    return entry


@lean_kernel
def _predict(
    track: Any, frame: int, cues: Array, new: int, first: int, rows: int, width: int
) -> None:
    """For records that change on most ticks, in much the same way after the same action."""
    palette, usual = _at(track.palette, np.int64), _at(track.usual, np.int32)
    habits, slots = _at(track.habits, np.int32), track.slots
    absolute, remembers = track.mode & ABSOLUTE != 0, track.mode & REMEMBERS != 0
    old, shift = track.shadow + first * width, _FAMILY_BITS * remembers
    for slot in range(first, first + rows):
        cue = np.int64(cues[np.uint64(slot)]) >> shift
        entry = usual[cue]
        if entry < 0:
            entry = usual[cue] = _surprise(track, frame, slot, new, old, width)
            for each in range(slots * remembers):
                habits[cue * slots + each] = entry
        else:
            if remembers:
                entry = habits[cue * slots + slot]
            if not _is_entry(palette, entry, new, old, width, absolute):
                entry = _surprise(track, frame, slot, new, old, width)
                if remembers:
                    habits[cue * slots + slot] = entry
        new, old = new + width, old + width


@lean_kernel
def _compare_cued(track: Any, frame: int, cues: Array, new: int, first: int, rows: int) -> None:
    # With a constant width the loops over words unroll. These are the core's busy components.
    if track.width == 8:
        _predict(track, frame, cues, new, first, rows, 8)
    elif track.width == 32:
        _predict(track, frame, cues, new, first, rows, 32)
    elif track.width == 20:
        _predict(track, frame, cues, new, first, rows, 20)
    elif track.width == 3:
        _predict(track, frame, cues, new, first, rows, 3)
    else:
        _predict(track, frame, cues, new, first, rows, track.width)


@lean_kernel
def _compare_quiet(track: Any, frame: int, new: int, first: int, rows: int) -> None:
    """For records that mostly stay as they are."""
    width, palette = track.width, _at(track.palette, np.int64)
    old, size, at = track.shadow + first * width, rows * width, 0
    while at < size:
        while at + _BLOCK <= size and not _blocks_differ(new + at, old + at):
            at += _BLOCK
        start, stop = at // width, (min(at + _BLOCK, size) + width - 1) // width
        for row in range(start, stop):
            at = row * width
            if not _is_entry(palette, 0, new + at, old + at, width, False):
                _surprise(track, frame, first + row, new + at, old + at, width)
                move_bytes(old + at, new + at, width)
        at = stop * width


@lean_kernel
def _compare(track: Any, frame: int, cues: Array, new: int, first: int, rows: int) -> None:
    if track.mode & CUED:
        _compare_cued(track, frame, cues, new, first, rows)
        if not track.mode & ABSOLUTE:
            move_bytes(track.shadow + first * track.width, new, rows * track.width)
    else:
        _compare_quiet(track, frame, new, first, rows)


@lean_kernel
def _follow(track: Any, frame: int, cues: Array, spare: Array) -> None:
    runs, width = _at(track.runs, np.int64), track.width
    # Words are read whole, which could overrun the live array, so a run's last rows are copied.
    edge = 0 if width % 8 == 0 else (width + 6) // width
    for part in range(2 * track.run_count):
        run = 3 * (part >> 1)
        row, first, rows = runs[run], runs[run + 1], runs[run + 2]
        new, inner = track.source + row * width, max(rows - edge, 0)
        if part & 1:
            copy = np.int64(spare.ctypes.data)
            move_bytes(copy, new + inner * width, (rows - inner) * width)
            new, first, inner = copy, first + inner, rows - inner
        if inner:
            _compare(track, frame, cues, new, first, inner)


@lean_kernel
def add_frame(
    tracks: Array,
    frame: int,
    skip_still: bool,
    cue_of: Array,
    all_cues: Array,
    spare: Array,
    ids: Array,
    deciders: Array,
    choices: Array,
    action_track: int,
    team_track: int,
) -> int:
    """Log the frame's surprises. ODD_STEP means that the state does not show who chose what."""
    report = 0 if len(ids) == len(deciders) == len(choices) else ODD_STEP
    action, cues = tracks[action_track], all_cues[frame]
    runs, fields = _at(action.runs, np.int64), _at(action.source, np.uint8)
    for run in range(0, 3 * action.run_count, 3):
        for index in range(runs[run + 2]):
            at = 3 * (runs[run] + index)
            cues[np.uint64(runs[run + 1] + index)] = cue_of[fields[at], fields[at + 2] & 1]
    if not report:
        different = 0
        for row in range(len(ids)):
            code = fields[3 * row] | fields[3 * row + 1] << 8
            different |= (np.int64(code) ^ choices[row]) | (ids[row] ^ deciders[row])
        report |= ODD_STEP * (different != 0)
    regroupings = tracks[team_track].count
    for index in range(len(tracks)):
        track = tracks[index]
        if track.width and not (skip_still and track.still):
            _follow(track, frame, cues, spare)
            report |= FULL * (track.count > track.limit)
    return report | (REGROUPED if tracks[team_track].count != regroupings else 0)
