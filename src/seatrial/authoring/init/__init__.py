"""Write a suite for an agent that exists."""
