"""The speed benchmark's own arithmetic. Nothing here is timed."""

import sys

import pytest
import torch
import transformers

from benchmarks.speed import ours
from benchmarks.speed.__main__ import rows_of
from benchmarks.speed.suite import Benchmark, System
from benchmarks.speed.twins import flops_a_token, twin
from spanscore import SpanscoreError

# Logs its name, and reports the next of its times.
SCRIPT = """
import json, pathlib, sys
log, name, result, *times = sys.argv[1:]
with open(log, "a") as file:
    file.write(name)
turn = pathlib.Path(log).read_text().count(name) - 1
pathlib.Path(result).write_text(json.dumps({"seconds": float(times[turn])}))
"""


def test_runners_take_turns_and_the_table_has_medians(tmp_path):
    def system(name, *times):
        command = [sys.executable, "-c", SCRIPT, str(tmp_path / "log"), name, str(tmp_path / name), *map(str, times)]
        return System(name, command, tmp_path / name, tokens=10)

    benchmark = Benchmark("Work", 100, [system("a", 4, 90, 5), system("b", 2, 1, 3)], flops_a_token=8)
    first, second = rows_of(benchmark, 3, peak=80)
    assert (tmp_path / "log").read_text() == "ababab"
    assert (first[3:7], second[3:7]) == (["5.0", "20.0", "1.00", "20%"], ["2.0", "50.0", "2.50", "50%"])
    with pytest.raises(SpanscoreError, match="failed"):
        list(rows_of(Benchmark("Work", 1, [system("c")]), 1, peak=80))


@pytest.mark.parametrize("family", ["roberta", "bert"])
def test_the_peers_model_and_ours_give_the_same_scores(encoders, family, tmp_path):
    folder = twin(str(encoders[family]), tmp_path)
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    model = ours._load({"encoder": str(folder), "device": "cpu"}, ours.PanRecipe(encoder=str(folder), max_length=64))
    layout = ours.PairLayout(model.tokenizer, model.recipe)
    (example,) = layout.examples([("a hinged lid", "the cover")])
    types = (torch.arange(len(example.ids)) >= example.second_segment) * model.tokenizer.second_type
    expected = theirs(torch.tensor([example.ids]), token_type_ids=types[None]).logits.sigmoid().item()
    assert layout.score(model, [("a hinged lid", "the cover")]) == pytest.approx([expected], abs=1e-4)
    maps = [module for module in model.encoder.encoder.modules() if isinstance(module, torch.nn.Linear)]
    assert flops_a_token(folder) == 2 * sum(module.weight.numel() for module in maps)
