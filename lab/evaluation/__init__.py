"""Measures of what agents do, and reports on them."""
