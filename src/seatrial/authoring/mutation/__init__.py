"""Plant faults in an agent, one at a time, and find those that its suite misses."""
