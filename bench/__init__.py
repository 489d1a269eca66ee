"""Doorbuster's benchmarks. Run them with scripts/bench; docs/design/performance.md has the method."""
