"""Find the user's AWS region and credentials, and sign requests with them."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

from seatrial.core.errors import PlatformError, install_hint
from seatrial.providers.base import HttpRequest

KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
REGION_VARIABLES = ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_REGION_NAME")
PROFILE_VARIABLES = ("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
_FILES = {
    "config_file": ("AWS_CONFIG_FILE", "config"),
    "credentials_file": ("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
}
_FIX = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK."


def first(variables: Mapping[str, str], names: tuple[str, ...]) -> str:
    return next(filter(None, (variables.get(name, "").strip() for name in names)), "")


def settings_files(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the paths of the user's AWS files that exist, by botocore's names for them."""
    home = environ.get("HOME")
    paths = {
        setting: os.path.expanduser(environ.get(variable) or (f"{home}/.aws/{name}" if home else ""))
        for setting, (variable, name) in _FILES.items()
    }
    return {setting: path for setting, path in paths.items() if os.path.isfile(path)}


def configured_region(environ: Mapping[str, str]) -> str:
    """Every run asks, so this reads the profile without botocore, which is slow to import."""
    if (region := first(environ, REGION_VARIABLES)) or not (
        file := settings_files(environ).get("config_file")
    ):
        return region
    import configparser

    profile, parser = first(environ, PROFILE_VARIABLES) or "default", configparser.RawConfigParser()
    with suppress(configparser.Error, UnicodeError):
        parser.read(file)
    sections = (f"profile {profile}", profile)
    return next(filter(None, (parser.get(each, "region", fallback="") for each in sections)), "")


class Signer:
    def __init__(self, environ: Mapping[str, str], *, optional: bool) -> None:
        self._environ = environ
        self._optional = optional
        """A server of the user's own may need no signature."""
        self._source: Any = None
        self._credentials: Any = None
        self._has_looked = False
        self._renewing = asyncio.Lock()

    async def sign(self, request: HttpRequest, region: str) -> None:
        if self._is_stale():
            with request.held():
                async with self._renewing:
                    if self._is_stale():
                        await asyncio.to_thread(self._renew)
        if credentials := self._credentials:
            from botocore.auth import SigV4Auth
            from botocore.awsrequest import AWSRequest

            signed = AWSRequest(request.method, request.url, request.headers, request.body)
            SigV4Auth(credentials, "bedrock", region).add_auth(signed)
            request.headers = dict(signed.headers.items())
            request.secrets = [each for each in credentials[:3] if each]

    def _is_stale(self) -> bool:
        needs_refresh = getattr(self._source, "refresh_needed", None)
        return not self._has_looked or bool(needs_refresh and needs_refresh())

    def _renew(self) -> None:
        try:
            import_module("botocore.auth")  # Slow, so it is done here, off the event loop.
            import botocore.exceptions as errors
        except ImportError:
            if not self._optional or first(self._environ, KEY_VARIABLES + PROFILE_VARIABLES):
                raise PlatformError(
                    f"Signing for Bedrock needs botocore. {install_hint('bedrock')}"
                ) from None
            self._has_looked = True
            return
        try:
            self._source = self._source or self._find()
            self._credentials = self._source and self._source.get_frozen_credentials()
        except (errors.ConnectionError, errors.HTTPClientError) as error:
            raise ConnectionError(f"AWS gave no credentials: {error}") from None
        except (errors.BotoCoreError, errors.ClientError, RuntimeError) as error:
            raise PlatformError(f"AWS gave no credentials for Bedrock. {_FIX}\n{error}") from None
        if not (self._credentials or self._optional):
            raise PlatformError(f"There are no AWS credentials for Bedrock. {_FIX}")
        self._has_looked = True

    def _find(self) -> Any:
        """The library reads only the process's variables, which lack those of `env_file`."""
        from botocore.credentials import Credentials
        from botocore.session import Session

        key, secret, token = (self._environ.get(name, "").strip() for name in KEY_VARIABLES)
        if key and secret:
            return Credentials(key, secret, token or None)
        session = Session(profile=first(self._environ, PROFILE_VARIABLES) or None)
        for setting, path in settings_files(self._environ).items():
            session.set_config_variable(setting, path)
        return session.get_credentials()
