"""Correct judge scores with human labels before the gate reads them."""
