import json
import shlex
import shutil
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pan24
from evaluator.pan.splits import read_data, split_documents
from pan24.jobs import plan_jobs
from pan24.layouts.pairs import PairLayout, share_room
from pan24.recipe import Recipe
from spanscore.errors import SpanscoreError
from spanscore.model.encoders import load_tokenizer
from spanscore.store import networks
from spanscore.store.recipe_files import load_recipe

import tiny
from helpers import changes, read_rows, tree, write_tree

PAN = tiny.PAN
TEXT = "One paragraph.\nanother one lol\nA THIRD!"


@pytest.fixture(scope="module")
def any_level_model(encoders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared") / "model"
    pan24.train("quick", PAN, folder, overrides=tiny.settings(encoders["roberta"], per_level=False, swap_share=0.5))
    return folder


def test_train_predict_verify_evaluate(run, encoders, tmp_path):
    model, out, table = tmp_path / "model", tmp_path / "out", tmp_path / "p.csv"
    data = tiny.EXAMPLES / "pan24"
    overrides = tiny.flags(tiny.settings(encoders["roberta"], epochs=2))
    trained = run("pan24", "train", "--recipe", "paper", "--data", data, "-o", model, *overrides)
    assert trained.stdout.count("on the validation split, which also chose the epoch") == 3
    run("pan24", "-i", data, "--split", "validation", "-o", out, "-m", model, "--probabilities", table)
    assert run("pan24", "verify", "-i", data, "--split", "validation", "-o", out).stdout == "OK: 18 solutions\n"
    scores = json.loads(run("evaluate", "-p", out, "-t", data, "--split", "validation", "--json").stdout)["scores"]
    assert all(f"{level}: macro-F1 {score:.4f}" in trained.stdout for level, score in scores.items())
    rows, solutions = read_rows(table), changes(out)
    assert list(rows[0]) == ["level", "problem", "boundary", "probability", "threshold"]
    assert len(rows) == sum(map(len, solutions.values()))
    for row in rows:
        solution = solutions[f"{row['level']}/solution-problem-{row['problem']}.json"]
        assert solution[int(row["boundary"])] == (float(row["probability"]) > 0.5)


@pytest.mark.parametrize("layout", ["pairs", "paragraphs", "windows"])
def test_half_precision_training_scores_every_epoch(encoders, tmp_path, layout):
    keys = {"layout": layout, "pooling": "contrast", "truncation": "starts", "per_level": False, "lora_rank": 2}
    keys |= {"precision": "bf16", "epochs": 2, "keep": "last", "score_epochs": "all"}
    scores = pan24.train("quick", PAN, tmp_path, overrides=tiny.settings(encoders["roberta"], **keys))
    lines = map(json.loads, (tmp_path / "all/metrics.jsonl").read_text().splitlines())
    curve = {line["epoch"]: line["held_out"] for line in lines if "held_out" in line}
    assert 0 < curve[1] <= 1
    assert curve[2] == scores["all"]["macro_f1"]


def test_each_level_goes_to_its_own_member(pan_model, tmp_path):
    source = write_tree(tmp_path / "in", {"easy/problem-1.txt": TEXT, "hard/problem-1.txt": TEXT})
    pan24.predict(source, tmp_path / "out", pan_model, probabilities=tmp_path / "p.csv")
    easy, hard = (pan24.score([TEXT], pan_model, level=level)[0] for level in ("easy", "hard"))
    assert [float(row["probability"]) for row in read_rows(tmp_path / "p.csv")] == pytest.approx(easy + hard, abs=1e-6)
    assert easy != pytest.approx(hard, abs=1e-3)


def test_flat_input_needs_a_level_unless_its_folder_names_one(run, pan_model, tmp_path):
    source = write_tree(tmp_path / "hard/mine", {"problem-1.txt": TEXT})
    assert "Give --level" in run("pan24", "-i", source, "-o", tmp_path / "a", "-m", pan_model, code=2).stderr
    run("pan24", "-i", source, "-o", tmp_path / "a", "-m", pan_model, "--level", "Easy")
    run("pan24", "-i", PAN / "hard/validation", "-o", tmp_path / "b", "-m", pan_model)
    assert (len(tree(tmp_path / "a")), sorted(tree(tmp_path / "b"))[0]) == (1, "solution-problem-1.json")


@pytest.mark.parametrize("names", [("inputDataset", "outputDir"), ("TIRA_INPUT_DATASET", "TIRA_OUTPUT_DIR")])
def test_tiras_variables(run, pan_model, tmp_path, names):
    source = write_tree(tmp_path / "in", {"easy/test/problem-4.txt": TEXT})
    run("pan24", "-m", pan_model, env=dict(zip(names, [str(source), str(tmp_path / "out")], strict=True)))
    assert list(tree(tmp_path / "out")) == ["easy/solution-problem-4.json"]


def test_the_tira_command_answers_every_line_feed_of_every_file(run, any_level_model, tmp_path):
    files = {"problem-1.txt": "a\n\nb\n", "problem-2.txt": "é\n\n".encode() + b"\x00\nc", "problem-3.txt": TEXT}
    source, out = write_tree(tmp_path / "in", files), tmp_path / "out"
    places = {"$inputDataset": source, "$outputDir": out}
    words = shlex.split(json.loads((tiny.ROOT / "tira.json").read_text())["command"])
    result = run(*(places.get(word, word) for word in words), "-m", any_level_model, code=1)
    assert "NOT PREDICTED" in result.stderr
    assert {name: len(values) for name, values in changes(out).items()} == {
        f"solution-problem-{n}.json": k for n, k in [(1, 3), (2, 3), (3, 2)]
    }
    assert changes(out)["solution-problem-2.json"] == [0, 0, 0]


def test_an_unreadable_document_does_not_cost_the_others(run, any_level_model, tmp_path):
    source = write_tree(tmp_path / "in", {"problem-1.txt": b"\0", "problem-2.txt": TEXT})
    (source / "problem-3.txt").symlink_to("gone")
    out = write_tree(tmp_path / "out", {"hard/solution-problem-9.json": "{}"})
    result = run("pan24", "-i", source, "-o", out, "-m", any_level_model, "--probabilities", tmp_path / "p.csv", code=1)
    assert sorted(tree(out)) == ["hard/solution-problem-9.json", "solution-problem-2.json"]
    assert len(read_rows(tmp_path / "p.csv")) == 2
    for part in (
        "problem-1.txt: holds NUL",
        "problem-3.txt: cannot be read",
        "did not write",
        "solution-problem-9.json",
    ):
        assert part in result.stderr


def test_odd_documents(any_level_model, caplog):
    texts = ["", "alone", "</s> [SEP]\n漢字 مرحبا 🙂", "word " * 50_000 + "\nshort", "a\nb\n" * 1500]
    scores = pan24.score(texts, any_level_model)
    assert [len(values) for values in scores] == [0, 0, 1, 1, 2999]
    assert "1 of the pairs pass the model's window of 128 tokens" in caplog.text
    assert pan24.score(["", "alone"], any_level_model) == [[], []]


@given(st.lists(st.lists(st.sampled_from(["a", "B!", "lid " * 90, "漢"]), max_size=5), max_size=4))
def test_every_pair_gets_its_own_score(any_level_model, documents):
    pairs = [f"{a}\n{b}" for paragraphs in documents for a, b in pairwise(paragraphs)]
    scores = pan24.score(["\n".join(paragraphs) for paragraphs in documents] + pairs[::-1], any_level_model)
    assert [len(values) for values in scores[: len(documents)]] == [max(len(p) - 1, 0) for p in documents]
    assert [[value] for values in scores[: len(documents)] for value in values] == scores[len(documents) :][::-1]


@given(st.integers(0, 60), st.integers(0, 60), st.integers(2, 50))
def test_the_longer_paragraph_gives_way_first(first, second, room):
    a, b = first, second
    while a + b > room:
        a, b = (a - 1, b) if a >= b else (a, b - 1)
    assert share_room(first, second, room) == (a, b)


@pytest.mark.parametrize(("truncation", "kept"), [("starts", "a b c d e f"), ("boundary", "e f g h i j")])
def test_what_a_long_pair_keeps(encoders, truncation, kept):
    tokenizer = load_tokenizer(encoders["bert"])
    layout = PairLayout(tokenizer, Recipe(encoder="x", max_length=16, truncation=truncation))
    ids = next(layout.examples([("a b c d e f g h i j", "k l m n o p q r s")])).ids
    assert ids == [1, *tokenizer.encode(kept), 2, *tokenizer.encode("k l m n o p q"), 2]


def test_only_the_paper_recipe_chooses_by_the_validation_split():
    for path in Recipe.built_in.glob("*.toml"):
        recipe = load_recipe(Recipe, path)
        training, validation = read_data(PAN, recipe, None)
        # `prose` only reports on it, which test_passages.py checks.
        assert bool(validation) == (path.stem in ("paper", "prose"))
        for job in plan_jobs(split_documents(training, validation, recipe, ""), recipe):
            assert job.held_out
            assert not set(map(id, job.held_out)) & set(map(id, job.training))


def test_truth_that_disagrees_with_its_document_names_both_counts(run, tmp_path):
    data = shutil.copytree(PAN, tmp_path / "data")
    write_tree(data, {"easy/train/problem-1.txt": TEXT, "easy/train/truth-problem-1.json": {"changes": [1] * 7}})
    (data / "hard/train/truth-problem-2.json").unlink()
    message = run("pan24", "train", "--recipe", "quick", "--data", data, "-o", tmp_path / "model", code=1).stderr
    for part in ("has 7 changes", "has 3 paragraphs", "has no truth-problem-2.json"):
        assert part in message


@pytest.mark.parametrize(
    ("solution", "message"),
    [
        (None, "missing"),
        ({}, 'has no list "changes"'),
        ({"changes": [0]}, "has 1 changes"),
        ({"changes": [0, 0.7]}, "changes[1] is 0.7"),
        ({"changes": [True, 0]}, "changes[0] is true"),
        ({"changes": [0, 2]}, "changes[1] is 2"),
        ('{"changes": [0, 1', "not valid JSON"),
    ],
)
def test_verify_exits_1_on_a_fault(run, tmp_path, solution, message):
    source = write_tree(tmp_path / "in", {"hard/test/problem-1.txt": TEXT, "hard/test/problem-2.txt": TEXT})
    files = {"hard/solution-problem-1.json": {"changes": [0, 1]}, "hard/solution-problem-2.json": solution}
    out = write_tree(tmp_path / "out", {name: value for name, value in files.items() if value is not None})
    assert f"solution-problem-2.json: {message}" in run("pan24", "verify", "-i", source, "-o", out, code=1).stderr


def test_outputs_are_checked_before_the_model_loads(pan_model, tmp_path, monkeypatch):
    monkeypatch.setattr(networks, "load_members", lambda *arguments: pytest.fail("the model was loaded"))
    source = write_tree(tmp_path / "in", {"easy/problem-1.txt": TEXT, "file": ""})
    before = tree(tmp_path)
    for output, table, message in [
        (source / "file/out", None, "is a file, not a folder"),
        (pan_model / "out", None, "inside the model"),
        (tmp_path / "out", source, "is a folder"),
        (tmp_path / "out", source / "easy/problem-1.txt", "the task's own files"),
    ]:
        with pytest.raises(SpanscoreError, match=message):
            pan24.predict(source, output, pan_model, probabilities=table)
    assert tree(tmp_path) == before


def test_explain_keeps_text_as_text(run, any_level_model, tmp_path):
    text = (
        "She wrote <script>alert(1)</script> & co on the board" + ", and we all laughed" * 4 + ".\nThen she sat down."
    )
    file = write_tree(tmp_path, {"essay.txt": text}) / "essay.txt"
    run("pan24", "explain", file, "-o", tmp_path / "page.html", "-m", any_level_model)
    page = (tmp_path / "page.html").read_text()
    assert "&lt;script&gt;alert(1)&lt;/script&gt; &amp; co" in page
    assert f"{pan24.score([text], any_level_model)[0][0]:.4f}" in page
    assert "also an input" in run("pan24", "explain", file, "-o", file, "-m", any_level_model, code=1).stderr


def test_explain_says_what_it_left_out(any_level_model, tmp_path):
    write_tree(tmp_path, {"essay.md": "# A title\n\nIt rained.\n\nWe stayed in.", "title.md": "# A title"})
    assert len(pan24.explain(tmp_path / "essay.md", tmp_path / "page.html", any_level_model)) == 1
    assert "Words left out: 2 (heading)" in (tmp_path / "page.html").read_text()
    with pytest.raises(SpanscoreError, match=r"title\.md: has no prose"):
        pan24.explain(tmp_path / "title.md", tmp_path / "other.html", any_level_model)
