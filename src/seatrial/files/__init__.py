"""The one reading path for users' files."""
