"""Entities, columns, the schedule, events, random streams, snapshots and mod loading.

Import from the modules themselves: `state`, `history`, `errors`, `files` and `text` load without
Numba, which keeps reading a replay and printing help quick.
"""
