from tests.runner.conftest import suite

__all__ = ["suite"]
