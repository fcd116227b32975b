"""Topic vectors for training, kept on disk as they come, so that a stopped run resumes."""

import time
from collections.abc import Sequence
from pathlib import Path

import torch

from spanscore.inference.embedding import Embedder
from spanscore.io.files import content_hash
from spanscore.store.tensors import read_tensors, write_tensors

_TEXTS_PER_FILE = 4096


def saved_topics(embedder: Embedder, paragraphs: Sequence[str], work: Path, key: str) -> tuple[torch.Tensor, float]:
    """The vectors, and the seconds that they took in this run or an earlier one. `key` names the embedder."""
    texts = sorted(set(paragraphs))
    vectors = dict[str, torch.Tensor]()
    total = 0.0
    for start in range(0, len(texts), _TEXTS_PER_FILE):
        part = texts[start : start + _TEXTS_PER_FILE]
        path = work / f"topics-{content_hash([key, *part])[:16]}.safetensors"
        if not path.exists():
            started = time.monotonic()
            write_tensors(path, {"vectors": embedder.of(part)}, str(time.monotonic() - started))
        tensors, seconds = read_tensors(path)
        vectors.update(zip(part, tensors["vectors"], strict=True))
        total += float(seconds)
    return torch.stack([vectors[text] for text in paragraphs]), total
