"""Sweeps, and agent systems run against benchmarks."""
