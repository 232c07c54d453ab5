"""Load a stored run and its baseline, and apply the gate to them."""
