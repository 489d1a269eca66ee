"""Doorbuster's benchmarks. Run them with scripts/bench; bench/README.md has the method."""
