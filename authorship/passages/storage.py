"""A detector's files, and the probe that catches a library that hashes or counts differently."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors.numpy import load_file, save

from authorship.passages.detector import Detector
from authorship.passages.readings import read_lines
from authorship.passages.terms import Vocabulary
from spanscore.errors import SpanscoreError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import read_json, write_json
from spanscore.store import hub
from spanscore.store.manifest import DetectorRecord, Manifest

if TYPE_CHECKING:
    from authorship.passages.language_model import LanguageModel

_WEIGHTS, _SETTINGS = "detector.safetensors", "detector.json"
PROBE_TOLERANCE = 0.01
# In nats a token. Half precision moves the mean by some hundredths.
_LOG_P_TOLERANCE = 0.1
_PROBE = [
    "The ferry doesn't run in winter, so we drive round the lake. It takes an hour.",
    "It isn\u2019t far, if the road has been cleared\u2026 and by March it usually has.",
    "lol the ferry is SO slow anyway  \U0001f642",
    "A na\u00efve question (sorry!), but why does nobody build a bridge?",
]


def _probe(detector: Detector, paragraphs: list[str]) -> list[float]:
    return list(detector.evidence(detector.vocabulary.count(paragraphs)).log_odds.round(4).tolist())


def _language_probe(model: "LanguageModel", paragraphs: list[str]) -> float:
    return round(float(read_lines(paragraphs, model).log_p.mean()), 4)


def save_detector(detector: Detector, folder: Path) -> None:
    vocabulary = detector.vocabulary
    floats = {**detector.weights, "idf": vocabulary.idf}
    arrays: dict[str, Any] = {name: array.astype(np.float16) for name, array in floats.items()}
    arrays |= {"function_words": vocabulary.function_words, "habits": vocabulary.habits}
    (folder / _WEIGHTS).write_bytes(save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))
    settings = {key: getattr(detector, key) for key in ("languages", "one_author", "two_authors", "unlike_known")}
    probe: dict[str, Any] = {"paragraphs": _PROBE, "log_odds": _probe(detector, _PROBE)}
    if model := detector.language_model:
        model.save_settings(folder)
        probe["log_p"] = _language_probe(model, _PROBE)
    write_json(folder / _SETTINGS, settings | {"probe": probe})


def load_detector(folder: Path, manifest: Manifest, record: DetectorRecord, runtime: Runtime) -> Detector:
    """The detector of the model `folder`, checked by hash and by probe."""
    subfolder = folder / record.name
    manifest.require_intact(folder, [f"{record.name}/{name}" for name in (_WEIGHTS, _SETTINGS)])
    arrays = load_file(subfolder / _WEIGHTS)
    settings = read_json(subfolder / _SETTINGS)
    vocabulary = Vocabulary(arrays.pop("function_words"), arrays.pop("idf").astype(np.float32), arrays.pop("habits"))
    probe = settings.pop("probe")
    detector = Detector(vocabulary, {name: array.astype(np.float32) for name, array in arrays.items()}, **settings)
    holds = np.allclose(_probe(detector, probe["paragraphs"]), probe["log_odds"], rtol=0, atol=PROBE_TOLERANCE)
    if record.base:
        from authorship.passages.language_model import LanguageModel

        manifest.require_intact(folder, [f"{record.name}/config.json"])
        stored = subfolder / "config.json", hub.locate_tokenizer(folder, manifest, record)
        detector.language_model = model = LanguageModel(hub.locate_base(folder, record.base), runtime, stored)
        holds &= abs(_language_probe(model, probe["paragraphs"]) - probe["log_p"]) <= _LOG_P_TOLERANCE
    if not holds:
        raise SpanscoreError(
            f"{subfolder}: its probe scores otherwise here. Install the library versions that its manifest lists."
        )
    return detector
