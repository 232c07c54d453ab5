"""Benchmarks. This file stops an installed package with the same name from shadowing them."""
