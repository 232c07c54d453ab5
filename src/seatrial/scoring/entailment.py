"""Run a small entailment model, which tells whether one English sentence contradicts another.

It is DeBERTa-v3. Its layers are computed with numpy, as PyTorch is large and ONNX Runtime lacks the newest Python.
"""

import math
import os
import unicodedata
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors import safe_open
from scipy.special import erf, softmax

from seatrial.core.errors import PlatformError
from seatrial.scoring.embedding import Vector, models_folder

_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
_REVISION = "a150876415327c80daeff35ca6f68f5ed8cf5c24"
_WEIGHTS, _TOKENIZER = "model.safetensors", "tokenizer.json"
_FOLDER_VARIABLE = "SEATRIAL_ENTAILMENT_MODEL"
_WORDS = "deberta.embeddings.word_embeddings.weight"
_START, _SEPARATOR, _UNKNOWN = 1, 2, 3
_UNKNOWN_SCORE = -35.0
_LONGEST_TOKEN = 32
_MOST_TOKENS = 250
"""For each of the two texts."""
_HEAD_SIZE = 64
_BUCKETS, _POSITIONS = 256, 512


class Entailment:
    def __init__(self, folder: Path) -> None:
        vocabulary = msgspec.json.decode((folder / _TOKENIZER).read_bytes())["model"]["vocab"]
        self._tokens = {text: (at, score) for at, (text, score) in enumerate(vocabulary) if at > _UNKNOWN}
        file: Any = safe_open(folder / _WEIGHTS, "numpy")
        self._words = file.get_slice(_WORDS)  # Two thirds of the file, so only the rows in use are read.
        names = {*file.keys()} - {_WORDS}
        self._weights: dict[str, Vector] = {
            name.removeprefix("deberta."): file.get_tensor(name) for name in names
        }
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
        state = np.concatenate([self._words[each : each + 1] for each in tokens])
        state = self._normalised("embeddings.LayerNorm", state)
        buckets = _distance_buckets(len(tokens))
        for layer in self._layers:
            state = self._added(f"{layer}.attention.output", self._attention(layer, state, buckets), state)
            inner = _gelu(self._linear(f"{layer}.intermediate.dense", state))
            state = self._added(f"{layer}.output", inner, state)
        return float(softmax(self._linear("classifier", _gelu(self._linear("pooler.dense", state[0]))))[0])

    def _tokenise(self, text: str) -> list[int]:
        """Split each word into its likeliest tokens, as SentencePiece's unigram model does.

        The `tokenizers` library is not used: its versions 0 and 1 differ, and an agent may need either.
        """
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


def load_entailment() -> Entailment:
    """Load the model, downloading it the first time. Raises `PlatformError`."""
    try:
        return _loaded(Path(os.environ.get(_FOLDER_VARIABLE) or _downloaded()))
    except Exception as error:  # The hub's client and the file's reader share no narrower type.
        raise PlatformError(
            f"`similar_to` needs the entailment model {_MODEL}, which could not be loaded: {error}\n"
            f"It is downloaded once from huggingface.co. Or set {_FOLDER_VARIABLE} to a folder that holds its "
            f"{_WEIGHTS} and {_TOKENIZER}."
        ) from error


_loaded = cache(Entailment)


def _downloaded() -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download  # It reads its variables on import.

    for name in (_WEIGHTS, _TOKENIZER):
        path = hf_hub_download(_MODEL, name, revision=_REVISION, cache_dir=models_folder())
    return Path(path).parent
