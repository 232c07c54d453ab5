"""A team's whole stack on one machine."""
