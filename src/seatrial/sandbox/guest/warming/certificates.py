"""Each new HTTP client reads every root certificate, which takes longer than most trials.

The gateway speaks plain HTTP, so the bundle is read only when a connection is really secured.
"""

import functools
import os
import ssl
from typing import Any

_BUNDLES = ("cacert.pem", "cert.pem", "ca-certificates.crt", "ca-bundle.crt")
_NEED_CERTIFICATES = ("wrap_socket", "wrap_bio", "cert_store_stats", "get_ca_certs")


def read_on_first_use() -> None:
    load = ssl.SSLContext.load_verify_locations

    def load_later(
        context: ssl.SSLContext, cafile: Any = None, capath: Any = None, cadata: Any = None
    ) -> None:
        if isinstance(cafile, str) and os.path.basename(cafile) in _BUNDLES and os.path.isfile(cafile):
            vars(context).setdefault("_unread_bundles", []).append((cafile, capath, cadata))
        else:
            load(context, cafile, capath, cadata)

    def loading_first(method: Any) -> Any:
        @functools.wraps(method)
        def wrapper(context: ssl.SSLContext, *args: Any, **options: Any) -> Any:
            for bundle in vars(context).get("_unread_bundles", ()):
                load(context, *bundle)
            vars(context).pop("_unread_bundles", None)  # Only now, as another thread may be connecting too.
            return method(context, *args, **options)

        return wrapper

    methods = {name: loading_first(getattr(ssl.SSLContext, name)) for name in _NEED_CERTIFICATES}
    for name, method in (methods | {"load_verify_locations": load_later}).items():
        setattr(ssl.SSLContext, name, method)
