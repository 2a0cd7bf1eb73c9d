"""Scenario files, the worlds built from them, and the ways to step those worlds."""
