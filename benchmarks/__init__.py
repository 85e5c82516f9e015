"""Benchmarks: `python -m benchmarks --help`. Every result is checked before it is timed."""
