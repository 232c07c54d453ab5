"""A scripted entailment model, with no layers, that gives the same verdict on every pair of texts."""

import numpy as np
from safetensors.numpy import save_file


def write_scripted_model(folder, *, contradicts):
    shapes = {"deberta.embeddings.word_embeddings.weight": [4, 1], "encoder.rel_embeddings.weight": [1, 1]}
    for name in ("embeddings.LayerNorm", "encoder.LayerNorm"):
        shapes |= {f"{name}.weight": [1], f"{name}.bias": [1]}
    shapes |= {"pooler.dense.weight": [1, 1], "pooler.dense.bias": [1], "classifier.weight": [3, 1]}
    weights = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    weights["classifier.bias"] = np.array([9 if contradicts else -9, 0, 0], np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    (folder / "tokenizer.json").write_text('{"model": {"vocab": []}}')
    return str(folder)
