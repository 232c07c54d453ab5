"""The model APIs as they are spoken on the wire."""
