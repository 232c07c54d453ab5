"""Have an image's clients look names up at the gateway, and trust the run's certificate authority."""

import os
from collections.abc import Sequence
from pathlib import Path

from seatrial.sandbox import network
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.guest.network import NAME_SERVER, PACKAGE_BUNDLES, SYSTEM_BUNDLES, write_bundle

_FOUND = "bundle="


def search_script(config: SandboxConfig) -> str:
    """Return shell code that prints the image's bundles, and their content if real servers need it."""
    if not config.network:
        return ""
    names = " ".join(f'"$bin"/../lib/python*/*-packages/{each}' for each in PACKAGE_BUNDLES)
    content = 'while read -r line; do echo "$line"; done < "$1";' if config.network.reaches_servers else ""
    return (
        f'show() {{ if [ -f "$1" ]; then (cd -P "${{1%/*}}" && echo "{_FOUND}$PWD/${{1##*/}}"); {content} fi; }}; '
        f'for file in {" ".join(SYSTEM_BUNDLES)}; do show "$file"; done; IFS=:; '
        f'for bin in $PATH "${{0%/*}}" ./.venv/bin; do for file in {names}; do show "$file"; done; done; '
    )


def arguments(config: SandboxConfig, folder: str, found: str, image_env: Sequence[str]) -> list[str]:
    """Write the files to `folder`, and return the engine's arguments. `found` is what the script printed."""
    if not (served := config.network):
        return []
    bundle, resolver = Path(folder, f"{os.urandom(4).hex()}.crt"), Path(folder, "resolv.conf")
    write_bundle(str(bundle), network.certificates(served, served.reaches_servers) + found, ())
    resolver.write_text(f"nameserver {NAME_SERVER[0]}\n")
    for file in (bundle, resolver):
        file.chmod(0o644)  # The image's user may be any.
    covered = {line.removeprefix(_FOUND) for line in found.splitlines() if line.startswith(f"{_FOUND}/")}
    given = dict(each.partition("=")[::2] for each in image_env) | config.env
    variables = network.trust_variables(network.BUNDLE, given, served.reaches_servers)
    return [
        f"--volume={resolver}:/etc/resolv.conf:ro,z",
        *(f"--volume={bundle}:{path}:ro,z" for path in sorted({network.BUNDLE, *covered}) if ":" not in path),
        *(f"--env={name}={value}" for name, value in variables.items()),
    ]
