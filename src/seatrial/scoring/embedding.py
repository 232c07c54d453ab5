"""Embed texts as unit vectors, with a local ONNX model or an embeddings endpoint."""

import asyncio
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seatrial.core.base import batched, digest
from seatrial.core.errors import InputError, PlatformError, did_you_mean, install_hint
from seatrial.core.ports import ReplyCache
from seatrial.core.suite import LOCAL, Embeddings
from seatrial.providers.client import Client

Vector = NDArray[np.float32]

_DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_PIECES_A_CALL = 64
# Models ignore or refuse what lies past their limit, so a text is embedded in pieces of about this many bytes.
_LOCAL_PIECE, _HOSTED_PIECE = 500, 4000


class Embedder:
    def __init__(self, embeddings: Embeddings, client: Client, cache: ReplyCache | None) -> None:
        provider, _, name = embeddings.model.partition(":")
        self._model, self._client, self._cache = embeddings.model, client, cache
        self._local = _load(name or _DEFAULT_MODEL) if provider == LOCAL else None
        if not self._local:
            client.embedding_request(
                self._model, []
            )  # Refuses a provider without embeddings before any trial.
        self._address = None if self._local else client.address(self._model)
        self._busy = asyncio.Lock()

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        """Embed each text, none of which may be blank. Raises `PlatformError`."""
        cut = [_pieces(text, _LOCAL_PIECE if self._local else _HOSTED_PIECE) for text in texts]
        vectors = []
        for batch in batched((piece for pieces in cut for piece in pieces), _PIECES_A_CALL):
            vectors += list(await self._vectors(batch))
        remaining = iter(vectors)
        return [self._unit(sum(len(piece) * next(remaining) for piece in pieces)) for pieces in cut]

    async def embed_once(self, texts: Sequence[str]) -> list[Vector]:
        """Like `embed`, but cache the vectors in the store."""
        if (cache := self._cache) is None:
            return await self.embed(texts)
        keys = {text: digest(["embedding", self._model, self._address, text]) for text in texts}
        stored = await asyncio.gather(*map(cache.get, keys.values()))
        found = {
            text: np.frombuffer(each, np.float32) for text, each in zip(keys, stored, strict=True) if each
        }
        new = [text for text in keys if text not in found]
        for text, vector in zip(new, await self.embed(new), strict=True):
            found[text] = vector
            await cache.put(keys[text], vector.tobytes())
        return [found[text] for text in texts]

    async def _vectors(self, pieces: list[str]) -> Vector:
        if self._local:
            async with self._busy:  # One call already uses every core.
                return np.array(await asyncio.to_thread(list, self._local.embed(pieces)))
        reply = await self._client.embed(self._model, pieces)
        try:
            return np.array(reply.vectors, np.float32)
        except (TypeError, ValueError) as error:
            raise PlatformError(f"{self._model} gave embeddings that are not numbers: {error}") from None

    def _unit(self, vector: Any) -> Vector:
        length = float(np.linalg.norm(vector))
        if not 0 < length < np.inf:
            raise PlatformError(f"{self._model} gave an empty embedding.")
        return np.asarray(vector / length, np.float32)


def _pieces(text: str, size: int) -> list[str]:
    """Split text into pieces of about equal length, between words where possible."""
    content = " ".join(text.split())
    most = size * len(content) // len(content.encode(errors="replace"))
    pieces, start = [], 0
    while (left := len(content) - start) > most:
        end = start + left // math.ceil(left / most)
        end = max(content.rfind(" ", (start + end) // 2, end), 0) or end
        pieces.append(content[start:end])
        start = end
    return [*pieces, content[start:]]


def models_folder() -> Path:
    # fastembed's own default is the temporary folder, which others can write to.
    return Path(os.environ.get("FASTEMBED_CACHE_PATH") or Path.home() / ".cache" / "seatrial" / "models")


def _load(name: str) -> Any:
    # Both report their use to their makers unless told not to.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
    except ImportError:
        raise InputError(
            f"A local embedding model needs an extra. {install_hint('embeddings')}. "
            "Or use an endpoint, with `embeddings: openai:MODEL` in the suite."
        ) from None
    known = [each["model"] for each in TextEmbedding.list_supported_models()]
    if _DEFAULT_MODEL not in known:
        TextEmbedding.add_custom_model(
            _DEFAULT_MODEL, PoolingType.MEAN, True, ModelSource(_DEFAULT_MODEL), 384
        )
    if name not in (*known, _DEFAULT_MODEL):
        raise InputError(
            f"`embeddings` names {name!r}, which fastembed does not know.{did_you_mean(name, known)}"
        )
    try:
        return TextEmbedding(name, cache_dir=str(models_folder()))
    except Exception as error:
        raise PlatformError(
            f"The embedding model {name} could not be loaded: {error}\n"
            "It is downloaded once from huggingface.co; FASTEMBED_CACHE_PATH names a folder that holds it."
        ) from error
