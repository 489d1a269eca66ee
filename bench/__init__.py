"""Doorbuster's benchmarks. Run them with scripts/bench; docs/performance.md has the method."""
