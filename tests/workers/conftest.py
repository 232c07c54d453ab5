from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.runner.conftest import suite  # noqa: F401
from tests.runner.test_budget import paying, provider  # noqa: F401
from tests.server.serving import serve  # noqa: F401
from tests.services import redis_server, redis_url, s3_server, s3_url  # noqa: F401
from tests.workers.fleet import fleet  # noqa: F401
