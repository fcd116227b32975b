"""A small, frozen language model, which says how well it predicts each token of a text."""

import io
import shutil
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tokenizers
import torch
from transformers import AttentionInterface, AutoModelForCausalLM, GenerationConfig

from authorship.passages.readings import COMMON_TOKENS, Array, Request
from spanscore.hardware import onednn
from spanscore.hardware.cores import within_quota
from spanscore.hardware.devices import DTYPES, choose_precision
from spanscore.inference.runtime import Runtime
from spanscore.io.files import content_hash
from spanscore.io.progress import overall_progress
from spanscore.model import encoders
from spanscore.model.attention import dot_attention
from spanscore.store.manifest import TOKENIZER

# Lengths are padded to multiples of this. oneDNN keeps a bf16 kernel for each shape, so shapes must recur.
_STEP = 64
_BATCH_TOKENS, _QUERIES_AT_ONCE = 1024, 256


class Reading(NamedTuple):
    """What the model makes of one sequence.

    Attributes:
        log_p: Each token's log probability, given those before it.
        entropy: For each token, that of the distribution that it was drawn from.
        surplus: [stretches, COMMON_TOKENS]: how much more often each common token stands there than was predicted.
        expected: The same shape: how often it was predicted.
        states: [stretches, width]: the sum of the tokens' unit vectors in the middle layer.
    """

    log_p: Array
    entropy: Array
    surplus: Array
    expected: Array
    states: Array


def _causal_attention(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *_: Any, scaling: float, **__: Any
) -> tuple[torch.Tensor, None]:
    """In blocks of queries, each of which reads only the keys up to its own end. Padding is last and needs no mask."""
    groups = query.shape[1] // key.shape[1]
    length = query.shape[2]
    future = torch.full((length, length), -torch.inf, dtype=query.dtype, device=query.device).triu_(1)
    contexts = []
    for start in range(0, length, _QUERIES_AT_ONCE):
        end = min(start + _QUERIES_AT_ONCE, length)
        # The heads that share a key are read as further queries of one head.
        queries = query[:, :, start:end].unflatten(1, (-1, groups)).flatten(2, 3)
        bias = future[start:end, :end].repeat(groups, 1)
        mixed = dot_attention(queries, key[:, :, :end], value[:, :, :end], bias, 0.0, scaling)
        contexts.append(mixed.unflatten(2, (groups, -1)).flatten(1, 2))
    return torch.cat(contexts, 2).transpose(1, 2), None


AttentionInterface.register("spanscore_causal", _causal_attention)


class LanguageModel:
    """A decoder with its tokenizer.

    Args:
        weights: The folder of its weights.
        runtime: Where it runs, and in which precision.
        stored: Its config and its tokenizer as a model folder has them. By default, those beside the weights.
    """

    def __init__(self, weights: Path, runtime: Runtime, stored: tuple[Path, Path] | None = None) -> None:
        self._config_file, self._tokenizer_file = stored or (weights / "config.json", weights / TOKENIZER)
        self.tokenizer = tokenizers.Tokenizer.from_file(str(self._tokenizer_file))
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.tokenizer.encode_special_tokens = True
        config = encoders.read_config(self._config_file)
        self.dtype = DTYPES[choose_precision(runtime.precision, runtime.device, config.hidden_size, training=False)]
        self.start = int(config.bos_token_id or 0)
        with runtime.loading():
            # It never generates, and so needs no file of settings for that.
            self.model = encoders.from_pretrained(
                AutoModelForCausalLM, weights, config, generation_config=GenerationConfig()
            )[0].eval()
        self.model.set_attn_implementation("spanscore_causal")
        onednn.attach(self.model)
        # The parameters alone, since the rotary frequencies need all their digits.
        for parameter in self.model.parameters():
            parameter.data = parameter.data.to(self.dtype)
        runtime.load(self.model.to)
        self._kept: sqlite3.Connection | None = None

    def save_settings(self, folder: Path) -> None:
        shutil.copyfile(self._config_file, folder / "config.json")
        shutil.copyfile(self._tokenizer_file, folder / TOKENIZER)

    def keep_readings_in(self, path: Path) -> None:
        """For training, which reads for most of an hour: what has been read once is not read again."""
        path.parent.mkdir(parents=True, exist_ok=True)
        self._kept = sqlite3.connect(path, timeout=60, check_same_thread=False)
        self._kept.execute("CREATE TABLE IF NOT EXISTS readings (request TEXT PRIMARY KEY, arrays BLOB)")

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self.tokenizer.encode_batch(list(texts), add_special_tokens=False)]

    def read(self, requests: Sequence[Request]) -> list[Reading]:
        names = [content_hash([[list(r.ids), r.first, list(r.ends)]]) for r in requests] if self._kept else []
        found = {place: reading for place, name in enumerate(names) if (reading := self._recalled(name))}
        by_length: dict[int, list[int]] = {}
        for place, request in enumerate(requests):
            if place not in found:
                by_length.setdefault(-(-len(request.ids) // _STEP) * _STEP, []).append(place)
        new: dict[int, Reading] = {}
        sizes = [len(request.ids) for request in requests]
        with torch.inference_mode(), within_quota(), overall_progress("Reading", sum(sizes)) as progress:
            progress.advance(sum(sizes[place] for place in found))
            for length, places in by_length.items():
                size = max(_BATCH_TOKENS // length, 1)
                for batch in (places[start : start + size] for start in range(0, len(places), size)):
                    new |= zip(batch, self._read([requests[place] for place in batch], length), strict=True)
                    progress.advance(sum(sizes[place] for place in batch))
        if self._kept:
            with self._kept:
                rows = [(names[place], _as_bytes(reading)) for place, reading in new.items()]
                self._kept.executemany("INSERT OR REPLACE INTO readings VALUES (?, ?)", rows)
        return [found.get(place) or new[place] for place in range(len(requests))]

    def _recalled(self, name: str) -> Reading | None:
        assert self._kept
        row = self._kept.execute("SELECT arrays FROM readings WHERE request = ?", (name,)).fetchone()
        if row is None:
            return None
        file = io.BytesIO(row[0])
        return Reading(*(np.load(file) for _ in Reading._fields))

    def _read(self, requests: Sequence[Request], length: int) -> list[Reading]:
        rows = [[self.start, *ids[:-1], *[self.start] * (length - len(ids))] for ids, _, _ in requests]
        ids = torch.tensor(rows, device=self.model.device)
        outputs = self.model.base_model(ids, use_cache=False, output_hidden_states=any(r.ends for r in requests))
        middle = outputs.hidden_states[len(outputs.hidden_states) // 2] if outputs.hidden_states else None
        return [
            self._described(request, outputs.last_hidden_state[row], None if middle is None else middle[row])
            for row, request in enumerate(requests)
        ]

    def _described(self, request: Request, last: torch.Tensor, middle: torch.Tensor | None) -> Reading:
        ids, first, ends = request
        targets = torch.tensor([*ids, *[0] * (len(last) - len(ids))], device=last.device)
        columns = []
        # A few tokens at a time, since each has a probability for the whole vocabulary.
        for start in range(first - first % _STEP, len(ids), _STEP):
            some = slice(start, start + _STEP)
            log_p = self.model.get_output_embeddings()(last[some]).log_softmax(-1, dtype=torch.float32)
            columns.append([log_p.gather(1, targets[some, None])])
            if ends:
                p = log_p.exp()
                columns[-1] += [-torch.linalg.vecdot(p, log_p)[:, None], p[:, :COMMON_TOKENS]]
        table = torch.cat([torch.cat(parts, 1) for parts in columns])[first % _STEP :][: len(ids) - first].cpu().numpy()
        if not ends or middle is None:
            return Reading(table[:, 0].copy(), *(np.zeros(0, dtype=np.float32) for _ in range(4)))
        starts = np.array([first, *ends[:-1]]) - first
        predicted = table[:, 2:]
        used = np.array(ids[first:])[:, None] == np.arange(predicted.shape[1])
        vectors = torch.nn.functional.normalize(middle[first : len(ids)].float()).cpu().numpy()
        sums = (np.add.reduceat(values, starts) for values in (used - predicted, predicted, vectors))
        return Reading(table[:, 0].copy(), table[:, 1].copy(), *sums)


def _as_bytes(reading: Reading) -> bytes:
    file = io.BytesIO()
    for array in reading:
        np.save(file, array)
    return file.getvalue()
