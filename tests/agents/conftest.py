from tests.bundles.conftest import cache, git, store, worker
from tests.tools.conftest import model, run

__all__ = ["cache", "git", "model", "run", "store", "worker"]
