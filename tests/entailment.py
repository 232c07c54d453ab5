"""A scripted entailment model, with no layers, that gives the same verdict on every pair of texts."""

import json
import math
import struct


def write_scripted_model(folder, *, contradicts):
    shapes = {"embeddings.word_embeddings.weight": [4, 1], "encoder.rel_embeddings.weight": [1, 1]}
    for name in ("embeddings.LayerNorm", "encoder.LayerNorm"):
        shapes |= {f"{name}.weight": [1], f"{name}.bias": [1]}
    shapes |= {"pooler.dense.weight": [1, 1], "pooler.dense.bias": [1]}
    shapes |= {"classifier.weight": [3, 1], "classifier.bias": [3]}
    header, size = {}, 0
    for name, shape in shapes.items():
        header[name] = {
            "dtype": "F32",
            "shape": shape,
            "data_offsets": [size, size := size + 4 * math.prod(shape)],
        }
    written = json.dumps(header).encode()
    weights = bytes(size - 12) + struct.pack("<3f", 9 if contradicts else -9, 0, 0)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(written)) + written + weights)
    (folder / "tokenizer.json").write_text('{"model": {"vocab": []}}')
    return str(folder)
