from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.services import redis_server, redis_url, s3_server, s3_url  # noqa: F401
