"""OpenAI, and servers compatible with it."""
