"""What an agent's tools see and change during a trial."""
