"""Collect human labels, and measure judges against them."""
