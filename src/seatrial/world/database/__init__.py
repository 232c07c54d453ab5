"""Give each trial a private copy of a SQL database, and find what it changed there."""
