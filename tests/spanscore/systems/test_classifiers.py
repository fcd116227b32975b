"""Classifiers that other libraries saved give those libraries' own scores."""

import shutil

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from sentence_transformers import CrossEncoder

import pan24
import uspppm
from spanscore import SpanscoreError

import tiny
from helpers import write_tree

PAIRS = [
    ("Hinged Lid", "a COVER that swings"),
    ("pump", "impeller"),
    ("water pump " * 90, "valve " * 30),
    ("It's [SEP] typed", "na\u00efve"),
]


def logits_of(folder, pairs=PAIRS, model=None):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = model or transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    with torch.no_grad():
        each = [model.eval()(**tokenizer([a], [b], truncation=True, return_tensors="pt")).logits for a, b in pairs]
    return torch.cat(each)


def near(expected):
    assert expected.std() > 1e-3
    return pytest.approx(expected.tolist(), abs=1e-5)


@pytest.fixture(scope="module")
def bert(encoders, tmp_path_factory):
    return tiny.classifier(encoders["bert"], tmp_path_factory.mktemp("classifier"))


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("labels", [1, 2])
def test_a_classifier_of_each_family_scores_as_in_transformers(encoders, tmp_path, caplog, family, labels):
    folder = tiny.classifier(encoders[family], tmp_path, num_labels=labels)
    expected = logits_of(folder).softmax(1)[:, 1] if labels == 2 else logits_of(folder)[:, 0].sigmoid()
    assert uspppm.score(PAIRS, folder) == near(expected)
    assert [found for (found,) in pan24.score(["\n".join(pair) for pair in PAIRS], folder)] == near(expected)
    assert "one by one" not in caplog.text


@pytest.mark.parametrize(
    "config",
    [
        transformers.DistilBertConfig(dim=16, hidden_dim=32, n_layers=1, n_heads=2, initializer_range=0.2),
        transformers.GPT2Config(n_embd=16, n_layer=1, n_head=2, pad_token_id=0, initializer_range=0.2),
        transformers.GPT2Config(n_embd=16, n_layer=1, n_head=2, initializer_range=0.2),
    ],
    ids=["distilbert", "a decoder", "a decoder that cannot pad"],
)
def test_a_family_without_our_shortcuts_scores_as_in_transformers(bert, tmp_path, config):
    torch.manual_seed(0)
    folder = shutil.copytree(bert, tmp_path / "other")
    config.vocab_size = 1000
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(bert, model_input_names=["input_ids", "attention_mask"]).save_pretrained(
        folder
    )
    assert uspppm.score(PAIRS, folder) == near(logits_of(folder).softmax(1)[:, 1])


def test_a_cross_encoder_scores_as_in_sentence_transformers_with_its_own_length(encoders, tmp_path):
    encoder = CrossEncoder(str(tiny.classifier(encoders["bert"], tmp_path / "plain", num_labels=1)), max_length=24)
    encoder.save_pretrained(str(tmp_path / "cross"))
    expected = near(torch.tensor(encoder.predict(PAIRS)))
    assert uspppm.score(PAIRS, tmp_path / "cross") == expected
    assert uspppm.score(PAIRS, uspppm.bundle(tmp_path / "cross", tmp_path / "bundle")) == expected


@pytest.mark.parametrize("labels", [1, 2])
def test_an_adapter_scores_as_in_peft_and_its_bundle_needs_no_base(bert, tmp_path, labels):
    base = shutil.copytree(bert, tmp_path / "base")
    plain = transformers.AutoModelForSequenceClassification.from_pretrained(
        base, num_labels=labels, ignore_mismatched_sizes=True
    )
    model = get_peft_model(plain, LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False))
    model.save_pretrained(tmp_path / "adapter")
    logits = logits_of(base, model=model)
    expected = near(logits.softmax(1)[:, 1] if labels == 2 else logits[:, 0].sigmoid())
    assert uspppm.score(PAIRS, tmp_path / "adapter") == expected
    bundle = uspppm.bundle(tmp_path / "adapter", tmp_path / "bundle")
    shutil.rmtree(base)
    assert uspppm.score(PAIRS, bundle) == expected


def test_a_regression_head_is_scaled_from_its_range(encoders, tmp_path):
    folder = tiny.classifier(encoders["bert"], tmp_path / "head", num_labels=1, problem_type="regression")
    write_tree(tmp_path, {"mine.toml": 'classifier = "head"\nrange = [-5, 5]'})
    assert uspppm.score(PAIRS, tmp_path / "mine.toml") == near((logits_of(folder)[:, 0] + 5) / 10)
    assert uspppm.score(PAIRS, folder) == pytest.approx(logits_of(folder)[:, 0].clamp(0, 1).tolist(), abs=1e-5)


def test_other_labels_need_their_scores_and_a_template_adds_the_context(encoders, tmp_path):
    folder = tiny.classifier(encoders["bert"], tmp_path / "nli", id2label=dict(enumerate(["yes", "maybe", "no"])))
    with pytest.raises(SpanscoreError, match="has the labels yes, maybe, no"):
        uspppm.score(PAIRS, folder)
    keys = 'classifier = "nli"\nlabel_scores = { yes = 1, maybe = 0.5 }\nsecond = "{target} in {context}"'
    model = write_tree(tmp_path, {"mine.toml": keys}) / "mine.toml"
    expected = logits_of(folder, [(a, f"{b} in A47") for a, b in PAIRS]).softmax(1) @ torch.tensor([1, 0.5, 0])
    for name in (model, uspppm.bundle(model, tmp_path / "bundle")):
        assert uspppm.score([(*pair, "A47") for pair in PAIRS], name) == near(expected)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("label_scores = { LABEL_3 = 1 }", "has no label 'LABEL_3'"),
        ('first = "{title}"', "may name only {anchor}, {target}, {context}"),
        ('output = "regression"', "has 2 outputs"),
        ("treshold = 0.3", "Did you mean 'threshold'"),
    ],
)
def test_a_wrong_option_is_named(bert, tmp_path, keys, message):
    with pytest.raises(SpanscoreError, match=message):
        uspppm.score(PAIRS, write_tree(tmp_path, {"mine.toml": f'classifier = "{bert}"\n{keys}'}) / "mine.toml")


def test_an_encoder_with_no_head_is_refused(encoders):
    with pytest.raises(SpanscoreError, match="is not a trained sequence classifier"):
        uspppm.score(PAIRS, encoders["bert"])


def test_it_runs_in_half_precision(encoders, tmp_path):
    folder = tiny.classifier(encoders["bert"], tmp_path)
    exact, rounded = (uspppm.score(PAIRS, folder, precision=precision) for precision in ("fp32", "bf16"))
    assert rounded != exact
    assert rounded == pytest.approx(exact, abs=0.02)


def test_it_teaches_and_the_students_score_says_that_it_is_unchecked(bert, encoders, tmp_path):
    keys = tiny.settings(encoders["bert"], folds=2)
    scores = uspppm.train("quick", tiny.EXAMPLES / "uspppm", tmp_path, overrides=keys, teacher=bert, folds=[0])
    assert "could not be checked for leaks" in scores["notes"]["fold-0"]


def test_as_an_encoder_it_is_told_that_its_head_is_not_used(bert, tmp_path, caplog):
    uspppm.train("quick", tiny.EXAMPLES / "uspppm", tmp_path, overrides=tiny.settings(bert, folds=2), folds=[0])
    assert "whose head is not used" in caplog.text


def test_it_cannot_be_fine_tuned(bert, tmp_path):
    with pytest.raises(SpanscoreError, match="--set encoder="):
        uspppm.train(None, tiny.EXAMPLES / "uspppm", tmp_path, init=bert)
