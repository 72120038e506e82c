"""Tests and timings on a real card. Run `python -m benchmarks.gpu --help`."""
