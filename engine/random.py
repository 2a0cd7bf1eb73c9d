"""Counter-based random numbers: each is a pure function of (seed, tick, entity, purpose).

No draw depends on which others were made, so mods, viewers and batching disturb nothing.
"""

import hashlib
from functools import cache

import numpy as np

from .arrays import Array
from .jit import lean_kernel

MAX_SEED = 2**63 - 1


@cache
def purpose(name: str) -> int:
    """The key of the stream called `name`. Add 1, 2, … to it for further draws."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:7], "little")


@lean_kernel
def _absorb(state: np.uint64, value: int) -> np.uint64:
    """One round of SplitMix64 over the state and a new value."""
    mixed = (state ^ np.uint64(value)) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


@lean_kernel
def uniform(seed: int, tick: int, entity: int, key: int) -> float:
    """A number in [0, 1). `key` comes from `purpose`."""
    bits = _absorb(_absorb(_absorb(_absorb(np.uint64(0), seed), key), tick), entity)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@lean_kernel
def below(limit: int, seed: int, tick: int, entity: int, key: int) -> int:
    """A whole number in [0, limit)."""
    return int(uniform(seed, tick, entity, key) * limit)


@lean_kernel
def fill_uniform(out: Array, clock: Array, worlds: Array, entities: Array, key: int) -> None:
    """Fill out[row, draw] for the entity `entities[row]` of the world `worlds[row]`."""
    for row in range(len(out)):
        now = clock[worlds[row]]
        for draw in range(out.shape[1]):
            out[row, draw] = uniform(now.seed, now.tick, entities[row], key + draw)
