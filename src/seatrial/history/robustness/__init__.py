"""Measure how much of an agent's success survives injected tool faults."""
