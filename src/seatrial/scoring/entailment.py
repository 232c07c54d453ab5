"""Run a small entailment model, which tells whether one English sentence contradicts another.

It is DeBERTa-v3, computed with numpy so that it needs no extra and serves every embedding provider.
"""

import hashlib
import math
import os
import shutil
import tempfile
import unicodedata
from functools import cache, lru_cache
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import msgspec
import numpy as np
from scipy.special import erf, softmax

from seatrial.core.errors import PlatformError
from seatrial.scoring.embedding import Vector, models_folder

_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
_REVISION = "a150876415327c80daeff35ca6f68f5ed8cf5c24"
_SHA256 = {
    "model.safetensors": "4e4fc4977f8d29d2a164255c8f69b9d6c158deeb309bb5e70445b94666ccd9e9",
    "tokenizer.json": "5124ef2ead1a10a717703bc436de7f353da76d6340e4587719b42b1693707964",
}
_FOLDER_VARIABLE = "SEATRIAL_ENTAILMENT_MODEL"
_START, _SEPARATOR, _UNKNOWN = 1, 2, 3
_UNKNOWN_SCORE = -35.0
_LONGEST_TOKEN = 32
_MOST_TOKENS = 250
"""For each of the two texts."""
_HEAD_SIZE = 64
_BUCKETS, _POSITIONS = 256, 512


class Entailment:
    def __init__(self, folder: Path) -> None:
        vocabulary = msgspec.json.decode((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
        self._tokens = {text: (at, score) for at, (text, score) in enumerate(vocabulary) if at > _UNKNOWN}
        self._weights = _read_weights(folder / "model.safetensors")
        distances = self._normalised("encoder.LayerNorm", self._weights["encoder.rel_embeddings.weight"])
        count = sum(name.endswith("query_proj.weight") for name in self._weights)
        self._layers = {
            name: [self._heads(name, kind, distances) for kind in ("query", "key")]
            for name in (f"encoder.layer.{at}" for at in range(count))
        }
        self.contradicts = lru_cache(4096)(self._contradicts)  # Repeats of a case often give one answer.

    def _contradicts(self, premise: str, claim: str) -> float:
        """Return the probability that `premise` contradicts `claim`."""
        tokens = [_START, *self._tokenise(premise), _SEPARATOR, *self._tokenise(claim), _SEPARATOR]
        state = self._weights["embeddings.word_embeddings.weight"][tokens]
        state = self._normalised("embeddings.LayerNorm", state)
        buckets = _distance_buckets(len(tokens))
        for layer in self._layers:
            state = self._added(f"{layer}.attention.output", self._attention(layer, state, buckets), state)
            inner = _gelu(self._linear(f"{layer}.intermediate.dense", state))
            state = self._added(f"{layer}.output", inner, state)
        return float(softmax(self._linear("classifier", _gelu(self._linear("pooler.dense", state[0]))))[0])

    def _tokenise(self, text: str) -> list[int]:
        """Split each word into its likeliest tokens, as SentencePiece's unigram model does."""
        tokens = []
        for word in unicodedata.normalize("NFKC", text).split():
            word = f"▁{word[:_MOST_TOKENS]}"
            best: list[tuple[float, list[int]]] = [(0, [])]
            for end in range(1, len(word) + 1):
                score, path = best[-1]
                ways = [(score + _UNKNOWN_SCORE, path if path[-1:] == [_UNKNOWN] else [*path, _UNKNOWN])]
                for start in range(max(end - _LONGEST_TOKEN, 0), end):
                    if known := self._tokens.get(word[start:end]):
                        ways.append((best[start][0] + known[1], [*best[start][1], known[0]]))
                best.append(max(ways))
            tokens += best[-1][1]
        return tokens[:_MOST_TOKENS]

    def _attention(self, layer: str, state: Vector, buckets: np.ndarray) -> Vector:
        """Each token attends to another's content and to their distance."""
        query, key, value = (self._heads(layer, kind, state) for kind in ("query", "key", "value"))
        first = buckets.min()
        far_query, far_key = (each[:, first : buckets.max() + 1] for each in self._layers[layer])
        rows = np.arange(len(state))
        scores = query @ key.mT
        scores += (query @ far_key.mT)[:, rows[:, None], buckets - first]
        scores += (key @ far_query.mT)[:, rows, buckets - first]
        mixed: Vector = softmax(scores / math.sqrt(3 * _HEAD_SIZE), axis=-1) @ value
        return mixed.swapaxes(0, 1).reshape(state.shape)

    def _heads(self, layer: str, kind: str, state: Vector) -> Vector:
        projected = self._linear(f"{layer}.attention.self.{kind}_proj", state)
        return projected.reshape(len(state), -1, _HEAD_SIZE).swapaxes(0, 1)

    def _added(self, name: str, change: Vector, state: Vector) -> Vector:
        return self._normalised(f"{name}.LayerNorm", self._linear(f"{name}.dense", change) + state)

    def _linear(self, name: str, state: Vector) -> Vector:
        return np.asarray(state @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"])

    def _normalised(self, name: str, state: Vector) -> Vector:
        scaled: Vector = (state - state.mean(-1, keepdims=True)) / np.sqrt(
            state.var(-1, keepdims=True) + 1e-7
        )
        return scaled * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]


def _gelu(state: Vector) -> Vector:
    return np.asarray(state * (1 + erf(state / math.sqrt(2))) / 2, np.float32)


def _distance_buckets(length: int) -> np.ndarray:
    """Near distances each have a bucket, and far ones share them on a logarithmic scale."""
    distance, near = np.subtract.outer(np.arange(length), np.arange(length)), _BUCKETS // 2
    far = np.log(np.maximum(abs(distance), near) / near) / math.log((_POSITIONS - 1) / near)
    buckets = np.where(
        abs(distance) <= near, distance, np.sign(distance) * (np.ceil(far * (near - 1)) + near)
    )
    return np.asarray(buckets + _BUCKETS, int)


def _read_weights(path: Path) -> dict[str, Vector]:
    """Map a safetensors file into memory, so that only the rows in use are read."""
    content = np.asarray(np.memmap(path, np.uint8, "r"))
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    return {
        name.removeprefix("deberta."): content[start:][slice(*each["data_offsets"])]
        .view("<f4")
        .reshape(each["shape"])
        for name, each in msgspec.json.decode(content[8:start].tobytes()).items()
        if each.get("dtype") == "F32"
    }


def load_entailment() -> Entailment:
    """Load the model, downloading it the first time. Raises `PlatformError`."""
    given = os.environ.get(_FOLDER_VARIABLE)
    folder = Path(given) if given else models_folder() / _MODEL.replace("/", "--") / _REVISION
    try:
        for name in _SHA256:
            if not (given or (folder / name).exists()):
                _download(folder / name)
        return _loaded(folder)
    except (OSError, HTTPException, ValueError, KeyError) as error:
        raise PlatformError(
            f"`similar_to` needs the entailment model {_MODEL}, which could not be loaded: {error}\n"
            f"It is downloaded once from huggingface.co. Or set {_FOLDER_VARIABLE} to a folder that holds its "
            f"{' and '.join(_SHA256)}."
        ) from error


_loaded = cache(Entailment)


def _download(path: Path) -> None:
    hub = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        part = Path(scratch, path.name)
        with (
            urlopen(f"{hub}/{_MODEL}/resolve/{_REVISION}/{path.name}", timeout=300) as reply,
            part.open("w+b") as file,
        ):
            shutil.copyfileobj(reply, file)
            file.seek(0)
            if hashlib.file_digest(file, "sha256").hexdigest() != _SHA256[path.name]:
                raise ValueError(f"the download of {path.name} is damaged")
        part.replace(path)
