"""Input that once could have given a wrong answer, lost a file or reached the terminal raw."""

import gzip
import logging
import pickle
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score
from torch.utils._python_dispatch import TorchDispatchMode

import pan24
import uspppm
from evaluator import evaluate
from spanscore import SpanscoreError
from spanscore.hardware.devices import load_on
from spanscore.io import progress
from spanscore.io.text import decode
from spanscore.model.encoders import load_tokenizer
from spanscore.model.examples import Example, Span

import tiny
from helpers import changes, make_model, read_rows, write_tree, write_zip

PATENTS, STACKED = tiny.EXAMPLES / "uspppm", tiny.ROOT / "tests/stored/format-1/pan24-stacked"
TRUTH = PATENTS / "test-truth.csv"


@pytest.fixture
def frame():
    table = pd.read_csv(TRUTH, dtype={"id": str})
    return table.assign(pred=(table["score"] + np.random.default_rng(0).normal(0, 0.2, len(table))).clip(0, 1))


def test_a_table_of_probabilities_carries_its_threshold(tmp_path):
    given = {"source": tiny.PAN, "model": STACKED, "split": "train"}
    pan24.predict(output=tmp_path / "half", threshold=0.5, **given)
    for name in ("p.csv", "p.parquet"):
        pan24.predict(output=tmp_path / "own", probabilities=tmp_path / name, threshold=0.1, **given)
        pan24.blend([tmp_path / name] * 2, tmp_path / "back")
        assert changes(tmp_path / "back") == changes(tmp_path / "own") != changes(tmp_path / "half")
        for folder, threshold in (("own", None), ("half", 0.5)):
            found = evaluate(tmp_path / name, tiny.PAN, split="train", threshold=threshold)
            assert found["scores"] == evaluate(tmp_path / folder, tiny.PAN, split="train")["scores"]


def test_the_page_draws_f1_by_threshold(tmp_path):
    truth, values = [0, 1, 1, 0, 1], [0.15, 0.35, 0.85, 0.55, 0.45]
    write_tree(tmp_path, {"t/truth-problem-1.json": {"changes": truth}})
    table = pd.DataFrame({"problem": "1", "boundary": range(5), "probability": values})
    evaluate(table, tmp_path / "t", html=tmp_path / "page.html")
    points = re.search(r'<polyline points="([^"]*)"', (tmp_path / "page.html").read_text())[1].split()
    drawn = [(190 - float(point.split(",")[1])) / 180 for point in points]
    expected = [f1_score(truth, np.array(values) > step / 50, average="macro") for step in range(51)]
    assert drawn == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("recode", [lambda s: 4 * s, lambda s: 1 - s, lambda s: s**2, lambda s: (s >= 0.5) * 1])
def test_the_label_in_another_form_is_no_prediction(frame, recode):
    carried = frame.assign(recoded=recode(frame["score"]), fold=0, text="a / b")
    assert evaluate(carried, TRUTH)["column"] == "pred"
    for table in (carried.drop(columns="pred"), carried[["id", "recoded"]].rename(columns={"recoded": "score"})):
        with pytest.raises(SpanscoreError, match="holds no predictions"):
            evaluate(table, TRUTH)


def test_gzip_and_parquet_give_the_same_score(frame, patent_model, tmp_path):
    frame.to_csv(tmp_path / "a.csv.gz", index=False)
    frame.set_index("id").to_parquet(tmp_path / "a.parquet")
    for name in ("a.csv.gz", "a.parquet"):
        assert evaluate(tmp_path / name, TRUTH)["scores"]["pearson"] == pytest.approx(
            frame["score"].corr(frame["pred"])
        )
    for name, read in (("out.parquet", pd.read_parquet), ("out.csv.gz", pd.read_csv)):
        written = read(uspppm.predict(tmp_path / "a.parquet", tmp_path / name, patent_model))
        assert written["score"].tolist() == pytest.approx(uspppm.score(frame, patent_model).tolist(), abs=1e-6)


def test_other_formats_are_named(frame, tmp_path):
    np.save(tmp_path / "a.npy", frame["pred"])
    write_zip(tmp_path / "a.docx", {"word/document.xml": ""})
    write_tree(tmp_path, {"a.pkl": pickle.dumps(frame), "cut.csv.gz": gzip.compress(b"id,score\n" * 99)[:-9]})
    for name, kind in (("a.npy", "NumPy"), ("a.docx", "Word"), ("a.pkl", "pickle"), ("cut.csv.gz", "gzip")):
        for call in (
            lambda p: evaluate(p, TRUTH),
            lambda p: uspppm.blend([p, p], tmp_path / "b.csv"),
            lambda p: pan24.blend([p], tmp_path / "b"),
        ):
            with pytest.raises(SpanscoreError, match=f"{name}.*{kind}"):
                call(tmp_path / name)


def test_no_input_is_replaced_even_with_force(frame, patent_model, tmp_path):
    labels = shutil.copy(TRUTH, tmp_path / "labels.csv")
    files = [uspppm.predict(PATENTS, tmp_path / name, patent_model) for name in ("a.csv", "b.csv")]
    shutil.copytree(PATENTS, tmp_path / "data")
    (tmp_path / "link.csv").symlink_to(labels)
    for output, given in (
        (labels, {"truth": labels}),
        (tmp_path / "link.csv", {"truth": labels}),
        (files[0], {}),
        (tmp_path / "data/train.csv", {"truth": tmp_path / "data"}),
    ):
        before = output.read_bytes()
        with pytest.raises(SpanscoreError, match="is also an input"):
            uspppm.blend(files, output, force=True, **given)
        assert output.read_bytes() == before


def test_a_file_that_only_looks_like_ours_is_kept(patent_model, tmp_path):
    ours = uspppm.predict(PATENTS, tmp_path / "ours.csv", patent_model)
    theirs = shutil.copy(ours, tmp_path / "theirs.csv")
    assert uspppm.predict(PATENTS, ours, patent_model) == ours
    ours.write_text(ours.read_text().replace(",0.", ",0.0", 1))
    for path in (ours, theirs):
        with pytest.raises(SpanscoreError, match="--force"):
            uspppm.predict(PATENTS, path, patent_model)


def test_a_blend_of_files_needs_one_scale_and_takes_any_size_of_weights(frame, tmp_path, caplog):
    files = [tmp_path / name for name in ("a.csv", "b.csv", "logits.csv")]
    for path, scores in zip(files, (frame["pred"], 1 - frame["pred"], 4 * frame["pred"] - 2), strict=True):
        frame[["id"]].assign(score=scores).to_csv(path, index=False)
    uspppm.blend(files[:2], tmp_path / "out.csv", weights=[1e308, 1e308])
    assert {row["score"] for row in read_rows(tmp_path / "out.csv")} == {"0.500000"}
    assert not caplog.text
    with pytest.raises(SpanscoreError, match=r"logits\.csv: has scores outside 0 to 1"):
        uspppm.blend(files[1:], tmp_path / "out.csv")
    for weights in ({1: 3, 2: 1}, {1, 2}):
        with pytest.raises(SpanscoreError, match="must be a list"):
            uspppm.blend(files[:2], tmp_path / "out.csv", weights=weights)


@pytest.mark.parametrize("cell", [b"lid", ["lid"], {"a": 1}, np.array([1, 2]), "lid\udc80"], ids=repr)
def test_a_cell_that_is_not_text_is_refused_by_its_row(patent_model, pan_model, cell):
    table = pd.DataFrame({"anchor": "a", "target": pd.Series(["b", cell], dtype=object), "vector": [[1], [2]]})
    model = uspppm.load(patent_model)
    assert len(model.score(table[:1])) == 1
    for call in (
        lambda: model.score(table),
        lambda: model.rank("a", table),
        lambda: pan24.score(table.rename(columns={"target": "text"}), pan_model, level="hard"),
    ):
        with pytest.raises(SpanscoreError, match=r"(?i)(row|document) 1"):
            call()


def test_no_escape_sequence_reaches_the_terminal(run, patent_model, tmp_path):
    evil = "\x1b]0;title\x07\x9b2J"
    write_tree(
        tmp_path, {f"{evil}.txt": f"lid{evil}", "a.csv": f"id,anchor,target,context\n{evil},a,b,{evil}\n{evil},a,c,x\n"}
    )
    write_tree(tmp_path, {"b.csv": f"anchor,target,context\na,b,{evil}\n"})
    results = [
        run("uspppm", "rank", "lid", "--targets", tmp_path / f"{evil}.txt", "-m", patent_model),
        run("uspppm", "predict", "-i", tmp_path / "a.csv", "-o", tmp_path / "out", "-m", patent_model, code=1),
        run("uspppm", "predict", "-i", tmp_path / "b.csv", "-o", tmp_path / evil, "-m", patent_model),
        run("uspppm", "verify", "-i", "a", "-o", "b", evil, code=2),
        run("evaluate", "-p", TRUTH, "-t", TRUTH, "--name", evil),
    ]
    for result in results:
        assert r"\x1b]0;" in result.output
        assert not set(result.output) & set("\x1b\x07\x9b")


def test_windows_1252_that_holds_valid_utf_8_pairs_is_read():
    assert decode("“CAFÉ” it said".encode("cp1252"), "a.txt") == "“CAFÉ” it said"


def test_a_vocabulary_that_does_not_say_its_case_is_refused(encoders, tmp_path):
    folder = shutil.copytree(encoders["bert"], tmp_path / "encoder", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(SpanscoreError, match=r"no tokenizer_config\.json"):
        load_tokenizer(write_tree(folder, {"vocab.txt": "[PAD]\n[CLS]\n[SEP]\n[UNK]\nLid\n"}))


@pytest.mark.parametrize("pooling", ["mean", "tokens", "ordered"])
def test_no_step_with_one_span_a_sequence_has_an_outer_product(encoders, pooling):
    inner = []

    class Products(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function is torch.ops.aten.bmm.default:
                inner.append(args[0].shape[-1])
            return function(*args, **(kwargs or {}))

    model = make_model(encoders["bert"], pooling=pooling)
    batch = model.collate([Example([1, 10, 11, 12, 2], 3, (Span(0, 3, 0, 1, (3, 5)),))] * 2)
    with Products():
        model.span_scores(batch, model(batch)).sum().backward()
    assert 1 not in inner


def test_a_full_gpu_sends_auto_to_the_cpu_and_is_an_error_otherwise(caplog):
    def load(device):
        if device.type == "cuda":
            raise torch.OutOfMemoryError
        return "loaded"

    assert load_on(torch.device("cuda"), "auto", load) == ("loaded", torch.device("cpu"))
    assert "so it runs on the CPU" in caplog.text
    with pytest.raises(SpanscoreError, match="Use --device cpu"):
        load_on(torch.device("cuda"), "cuda", load)


def test_an_old_torchao_gets_its_fix(encoders, monkeypatch):
    def refuse(*arguments):
        raise ImportError("Found an incompatible version of torchao.")

    monkeypatch.setattr("peft.inject_adapter_in_model", refuse)
    with pytest.raises(SpanscoreError, match="pip uninstall -y torchao"):
        make_model(encoders["bert"], lora_rank=2)


@pytest.mark.parametrize(
    "call",
    [
        lambda out: pan24.predict(
            tiny.PAN, out, STACKED.with_name("pan24-specialists-blend"), split="train", batch_tokens=128
        ),
        lambda out: uspppm.predict(PATENTS / "train.csv", out, STACKED.with_name("uspppm-blend"), batch_tokens=128),
    ],
    ids=["pan24", "uspppm"],
)
def test_progress_runs_once_from_nothing_to_all_over_every_member(call, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.setattr(progress, "_LINE_SECONDS", 0)
    caplog.set_level(logging.INFO, "spanscore")
    call(tmp_path / "out")
    shares = [int(share) for share in re.findall(r"Scoring: (\d+)%", capsys.readouterr().err)]
    assert shares == sorted(shares)
    assert (shares[0] < 10, shares[-1], shares[-3] < 100) == (True, 100, True)


def test_a_warning_is_shown_once_and_names_no_member(run, tmp_path):
    write_tree(tmp_path, {"in/hard/problem-1.txt": "A long one. Very long. " * 50 + "\nShort. Yes."})
    warnings = run(
        "pan24", "-i", tmp_path / "in", "-o", tmp_path / "out", "-m", STACKED.with_name("pan24-calibrated")
    ).stderr
    assert re.findall(r"Warning: (.*) pass the model", warnings) == ["1 of the paragraphs", "1 of the pairs"]
