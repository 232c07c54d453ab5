"""Configure the installed PostgreSQL, Redis and MinIO, each with a password and a loopback port."""

import os
import pwd
import secrets
import shutil
import signal
from pathlib import Path

import psycopg
import redis

from seatrial.core.errors import InputError
from seatrial.server.stack.programs import Process, Program, answers, free_ports, write_private

_INSTALL = "micromamba create -n seatrial -c conda-forge postgresql pgvector redis-server minio-server"
_NAME = "seatrial"


class Services:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._found = _installed()
        if not (file := folder / "password").exists():
            write_private(file, secrets.token_hex(24))
        self._password = file.read_text()
        self._ports = dict(zip(("postgres", "redis", "minio"), free_ports(3), strict=True))
        self.variables = {
            "SEATRIAL_STORE": f"postgresql://{_NAME}:{self._password}@127.0.0.1:{self._ports['postgres']}/postgres",
            "SEATRIAL_REDIS": f"redis://:{self._password}@127.0.0.1:{self._ports['redis']}",
            "SEATRIAL_ARTIFACTS": f"s3://{_NAME}",
            "AWS_ENDPOINT": f"http://127.0.0.1:{self._ports['minio']}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": _NAME,
            "AWS_SECRET_ACCESS_KEY": self._password,
        }

    def programs(self) -> list[Program]:
        return [self._postgres(), self._redis(), self._minio()]

    def _home(self, name: str) -> Path:
        (home := self._folder / name).mkdir(0o700, exist_ok=True)
        return home

    def _postgres(self) -> Program:
        home, postgres = self._home("postgres"), self._found["postgres"]
        settings = [
            f"port={self._ports['postgres']}",
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
        ]
        command = [postgres, "-D", "data", *(f"-c{each}" for each in (*settings, "max_connections=500"))]
        program = Program("postgres", command, self._postgres_answers, folder=home, stop_signal=signal.SIGINT)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            program = program._replace(user=nobody.pw_uid, group=nobody.pw_gid)
        if not (home / "data" / "PG_VERSION").exists():
            self._create_database(program, home)
        return program

    def _create_database(self, program: Program, home: Path) -> None:
        write_private(password := home / "first-password", self._password)
        os.chown(password, home.stat().st_uid, home.stat().st_gid)
        initdb = str(Path(program.command[0]).resolve().with_name("initdb"))
        options = ["-U", _NAME, "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", f"--pwfile={password}"]
        creating = Process(program._replace(command=[initdb, "-D", "data", *options]), self._folder / "logs")
        failed = creating.wait()
        password.unlink()
        if failed:
            hint = " As root it runs as `nobody`, who must be able to reach --folder." if program.user else ""
            raise InputError(
                f"PostgreSQL could not create its data. See {self._folder}/logs/postgres.log.{hint}"
            )

    def _postgres_answers(self) -> bool:
        try:
            psycopg.connect(self.variables["SEATRIAL_STORE"], connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True

    def _redis(self) -> Program:
        home = self._home("redis")
        settings = [
            "bind 127.0.0.1",
            f"port {self._ports['redis']}",
            'save ""',
            f"requirepass {self._password}",
        ]
        write_private(home / "redis.conf", "\n".join(settings))
        return Program("redis", [self._found["redis-server"], "redis.conf"], self._redis_answers, folder=home)

    def _redis_answers(self) -> bool:
        try:
            with redis.Redis.from_url(self.variables["SEATRIAL_REDIS"], socket_timeout=5) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False

    def _minio(self) -> Program:
        home, port = self._home("minio"), self._ports["minio"]
        (home / "data" / _NAME).mkdir(parents=True, exist_ok=True)
        variables = {"HOME": str(home), "MINIO_ROOT_USER": _NAME, "MINIO_ROOT_PASSWORD": self._password}
        variables |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
        command = [self._found["minio"], "server", "data", "--address", f"127.0.0.1:{port}"]
        return Program("minio", command, lambda: answers(port, "/minio/health/cluster"), variables, home)


def _installed() -> dict[str, str]:
    """Find the services' programs. Debian keeps PostgreSQL's server off the PATH."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    path = os.pathsep.join([os.environ.get("PATH", ""), *debian])
    found = {name: shutil.which(name, path=path) for name in ("postgres", "redis-server", "minio")}
    if missing := [name for name, place in found.items() if place is None]:
        raise InputError(f"The stack needs {', '.join(missing)} on PATH. One way to get them: {_INSTALL}")
    return {name: os.path.abspath(place) for name, place in found.items() if place}
