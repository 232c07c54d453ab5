"""Rank the runs of one suite, with ties where the evidence does not order them."""
