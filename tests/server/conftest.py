from tests.server.serving import serve  # noqa: F401
