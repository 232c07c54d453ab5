from tests.tools.conftest import model, run

__all__ = ["model", "run"]
