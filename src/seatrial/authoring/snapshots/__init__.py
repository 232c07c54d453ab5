"""Capture, verify and compare snapshots."""
