"""The way in to `authorship`, the tool for real documents. No other module of `pan24` imports that."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from authorship.compose.documents import SENTENCE_ENCODER, compose
from authorship.compose.joins import KINDS
from authorship.detecting import Finder, detect_in_files, prose_of
from authorship.detection.calibration import Calibration, CalibrationStage
from authorship.detection.methods import Judge, Method, Neighbours
from authorship.model import DetectorModel
from authorship.passages.recipe import DetectorRecipe
from authorship.report.terminal import terminal_lines
from authorship.task import DetectorTask
from pan24.recipe import SHIPPED, Recipe
from spanscore.errors import SpanscoreError, UsageError
from spanscore.io.files import StrPath, read_json
from spanscore.store.catalogue import names, shipped_twin
from spanscore.store.manifest import MANIFEST
from spanscore.store.recipe_files import recipe_files
from spanscore.systems.naming import folder_of
from spanscore.systems.opened import OpenModel

__all__ = [
    "KINDS",
    "SENTENCE_ENCODER",
    "Calibration",
    "CalibrationStage",
    "DetectorModel",
    "DetectorTask",
    "Finder",
    "Judge",
    "Method",
    "compose",
    "detect_in_files",
    "is_detector",
    "method_of",
    "prose_of",
    "terminal_lines",
    "trains_a_detector",
]

log = logging.getLogger(__name__)

# The rate of false alarms that all shipped models keep to by default, and the language that they know.
_FALSE_ALARMS = 0.05
_LANGUAGES = ["en"]


def is_detector(model: StrPath) -> bool:
    """Whether `model`, as `-m` takes it, is a detector or a folder of seeds of one."""
    if model in names(DetectorModel.shipped) and not Path(model, MANIFEST).exists():
        return True
    # Any fault in the name or the folder is reported when the model is opened.
    with suppress(SpanscoreError, AttributeError):
        folder = folder_of(model, SHIPPED)
        return bool(read_json(next(folder.glob(f"seed-*/{MANIFEST}"), folder / MANIFEST)).get("detector"))
    return False


def trains_a_detector(recipe: StrPath | None, overrides: Mapping[str, Any] | None) -> bool:
    """Whether the key `method` of a recipe asks for one."""
    tables: list[Mapping[str, Any]] = [overrides or {}]
    with suppress(SpanscoreError):
        if recipe is not None:
            tables += [keys for _, keys in recipe_files(recipe, [Recipe.built_in, DetectorRecipe.built_in])]
    return bool(next((keys["method"] for keys in tables if "method" in keys), "encoders") != "encoders")


def method_of(model: OpenModel[Recipe], unit: str, false_alarms: float | None, judges: Sequence[Judge]) -> Method:
    """How `detect` uses a `model` that scores neighbours, whose parts are the `judges`."""
    shipped = shipped_twin(model.manifest, model.shipped)
    # The shipped encoders know how PAN built its documents, and find few changes in any others.
    if shipped and unit == model.recipe.unit == "paragraph":
        return DetectorModel.default(model.runtime).method(unit, false_alarms)
    model.load()
    name = shipped or str(model.folder)
    languages = _LANGUAGES if shipped else None
    if not (calibrations := [judge.calibration for judge in judges if judge.calibration]):
        if false_alarms:
            raise UsageError(f"{model.folder} was trained without `calibrate`, so it cannot keep to --false-alarms.")
        log.warning("%s was trained without `calibrate`, so it will seldom find just one author.", model.folder)
        return Neighbours(name, languages, None, judges)
    if all(calibration.languages for calibration in calibrations):
        languages = [language for calibration in calibrations for language in calibration.languages or ()]
    usual = _FALSE_ALARMS if shipped else min(calibration.false_alarms for calibration in calibrations)
    return Neighbours(name, languages, false_alarms or usual, [judge for judge in judges if judge.calibration])
