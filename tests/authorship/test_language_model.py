"""A detector with a language model, here a tiny one of random weights."""

import json

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

import pan24
from authorship.passages.gains import PLACE_MEASURES, boundary_measures, gain_measures
from authorship.passages.language_model import LanguageModel
from authorship.passages.readings import LOOK, read_lines
from spanscore.inference.runtime import Runtime

from helpers import write_tree
from voices import WORDS, text_by


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder")
    vocabulary = {word: number for number, word in enumerate(["<s>", "?", ".", *sorted(set(WORDS.split()))])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="<s>").save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_key_value_heads": 1}
    config = LlamaConfig(
        vocab_size=len(vocabulary), num_hidden_layers=2, bos_token_id=0, initializer_range=0.3, **sizes
    )
    LlamaForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def reader(decoder):
    return LanguageModel(decoder, Runtime("cpu", precision="fp32"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, decoder):
    folder = tmp_path_factory.mktemp("gains")
    texts = [
        {"author": author, "work": work, "genre": f"g{author % 4}", "paragraphs": text_by(author, work)}
        for author in range(100)
        for work in range(2)
    ]
    write_tree(folder, {"corpus.jsonl": "\n".join(map(json.dumps, texts))})
    pan24.compose(folder / "corpus.jsonl", folder / "data", documents=40, difficulty="hard")
    overrides = {"language_model": str(decoder), "detector_width": 16, "read_documents": 30, "read_known_cases": 16}
    pan24.train("authors", folder / "data", folder / "model", overrides=overrides)
    return folder


def log_probabilities(decoder, ids):
    with torch.no_grad():
        logits = LlamaForCausalLM.from_pretrained(decoder)(torch.tensor([[0, *ids[:-1]]])).logits[0]
    return logits.log_softmax(-1)[range(len(ids)), ids].numpy()


def test_readings_are_the_librarys_with_the_earlier_text_and_without(decoder, reader):
    readings = read_lines(text_by(0, 0), reader)
    ids, place = readings.ids.tolist(), min(readings.alone)
    assert readings.log_p == pytest.approx(log_probabilities(decoder, ids), abs=1e-4)
    alone = readings.alone[place]
    assert alone == pytest.approx(log_probabilities(decoder, ids[place : place + len(alone)]), abs=1e-4)


def test_the_two_places_that_gain_least_get_a_long_look(reader):
    generator = np.random.default_rng(0)
    readings = read_lines([" ".join(generator.choice(WORDS.split(), 140)) for _ in range(8)], reader)
    by_gain = sorted(readings.alone, key=lambda place: readings.gains(place)[8:LOOK].mean())
    assert [len(readings.alone[place]) > LOOK for place in by_gain] == [True] * 2 + [False] * 5


def test_gains_are_averaged_by_kind_of_token():
    # A common token, a rare one that stood earlier, and a new rare one. Each mean counts eight more tokens of gain 0.
    found = gain_measures(np.array([0.5, 3.0, -2.0]), np.array([5, 2000, 3000]), np.array([2000]))
    assert found == pytest.approx([1.5 / 11, 0.5 / 11, 1 / 11, 0.5 / 9, 0.5 / 9, 3 / 9, -2 / 9])


@pytest.mark.parametrize("sizes", [[3] * 700, [2500, 3, 900], [60, 513, 1, 1, 49], [1, 60, 1]])
def test_every_token_is_read_once_and_every_boundary_is_measured_whatever_the_lines_are(reader, sizes):
    generator = np.random.default_rng(0)
    readings = read_lines([" ".join(generator.choice(WORDS.split(), size)) for size in sizes], reader)
    measures = boundary_measures(readings)
    assert (len(readings.log_p), measures.shape) == (sum(sizes), (len(sizes) - 1, PLACE_MEASURES))
    assert np.isfinite(measures).all()


def test_a_change_is_found_at_its_place(folder):
    model, first, second = pan24.load(folder / "model"), text_by(200, 0), text_by(201, 0)
    found = model.detect("\n".join(first[:4] + second[:4]))
    assert [found["text"][s["start"] : s["end"]] for s in found["segments"]] == [
        "\n".join(first[:4]),
        "\n".join(second[:4]),
    ]
    assert model.detect("\n".join(first))["authors"] == 1


def test_a_text_too_short_to_look_at_gets_probabilities(folder):
    assert 0 < pan24.load(folder / "model").score(["The water.\nThe people."])[0][0] < 1


def test_few_held_out_cases_give_no_rate_of_misses(folder):
    assert pan24.load(folder / "model").detect("\n".join(text_by(200, 0)))["missed"] is None


def test_a_draft_among_the_known_writing_is_left_out(folder):
    model, known, lines = pan24.load(folder / "model"), "\n".join(text_by(200, 1)), text_by(201, 0)
    draft = "\n".join(f"Well, {line.replace('.', '!', 1).replace(' the ', ' a ')}" for line in lines)
    without, beside = (model.detect("\n".join(lines), known=texts)["known"] for texts in ([known], [draft, known]))
    assert without["unlike"]
    assert beside == without | {"words_shared": len(draft.split())}


def test_the_model_passes_its_audit_and_keeps_no_readings(folder):
    assert pan24.audit(folder / "model", folder / "data")["passed"]
    assert not list((folder / "model").rglob("*.sqlite"))
