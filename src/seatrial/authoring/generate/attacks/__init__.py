"""Write prompt-injection cases from the cases that a suite already has."""
