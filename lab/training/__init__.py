"""Trains the shared network."""
