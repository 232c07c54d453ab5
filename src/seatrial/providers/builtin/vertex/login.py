"""Get access tokens for the user's Google Cloud credentials."""

import asyncio
import os
import warnings
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from seatrial.core.errors import PlatformError, install_hint
from seatrial.providers.base import HttpRequest

FILE_VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_FIX = f"Run `gcloud auth application-default login`, or set {FILE_VARIABLE}."


def has_gcloud_login(environ: Mapping[str, str]) -> bool:
    folder = environ.get("CLOUDSDK_CONFIG") or (environ.get("HOME") and f"{environ['HOME']}/.config/gcloud")
    return bool(folder) and os.path.isfile(f"{folder}/application_default_credentials.json")


class Login:
    def __init__(self, environ: Mapping[str, str], *, optional: bool) -> None:
        self.project: str | None = None
        """The one that the credentials belong to, once a request is signed."""
        self._environ = environ
        self._optional = optional
        """A server of the user's own may need no credentials."""
        self._credentials: Any = None
        self._has_none = False
        self._renewing = asyncio.Lock()

    async def sign(self, request: HttpRequest) -> None:
        if self._is_stale():
            with request.held():
                async with self._renewing:
                    if self._is_stale():
                        await asyncio.to_thread(self._renew)
        if credentials := self._credentials:
            credentials.apply(request.headers)
            request.secrets = (credentials.token,)

    def _is_stale(self) -> bool:
        return not (self._has_none or (self._credentials and self._credentials.valid))

    def _renew(self) -> None:
        file = self._environ.get(FILE_VARIABLE)
        try:
            from google.auth import exceptions
            from google.auth.transport.requests import Request
        except ImportError:
            self._has_none = self._optional and not file
            if self._has_none:
                return
            raise PlatformError(f"Calling Vertex needs google-auth. {install_hint('vertex')}") from None
        try:
            self._credentials = self._credentials or self._load(file)
            self._credentials.refresh(Request())
        except exceptions.GoogleAuthError as error:
            if isinstance(error, exceptions.TransportError) or error.retryable:
                raise ConnectionError(f"Google gave no token: {error}") from None
            self._has_none = self._optional and not (file or self._credentials)
            if not self._has_none:
                raise PlatformError(f"Google gave no token for Vertex. {_FIX}\n{error}") from None

    def _load(self, file: str | None) -> Any:
        auth: Any = import_module("google.auth")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about files from strangers, and about quota projects.
            # The library reads only the process's variables, which lack those of `env_file`.
            credentials, self.project = (
                auth.load_credentials_from_file(file, scopes=_SCOPES)
                if file
                else auth.default(scopes=_SCOPES)
            )
        self.project = self.project or credentials.quota_project_id
        return credentials
