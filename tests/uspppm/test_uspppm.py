import random
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr

import uspppm
from evaluator import evaluate
from evaluator.patents.phrases import Key, read_phrases
from spanscore.errors import SpanscoreError
from spanscore.io import limits
from spanscore.io.files import sha256
from spanscore.model.batching import collate
from spanscore.model.encoders import load_tokenizer
from spanscore.store.blends import cross_fitted_weights, fit_weights
from uspppm.blending import PAPER_WEIGHTS
from uspppm.cpc import clean_title, read_titles
from uspppm.jobs import Dataset, plan_jobs
from uspppm.layouts import Items, Label, Layout
from uspppm.recipe import Recipe

import tiny
from helpers import edit_manifest, manifest, read_rows, tree, write_tree, write_zip

PATENTS = tiny.EXAMPLES / "uspppm"
TITLES = {"B": "roof", "B65": "container", "B65D": "closure", "B65G": "pad " * 200, "B66": "hub"}
KEYS = [Key("hinged lid", "pivoting cover", "B65"), Key("hinged lid", "eyelid", "B65")]
ROWS = [(row["anchor"], row["target"], row["context"]) for row in read_rows(PATENTS / "train.csv")]


@pytest.fixture(scope="module")
def tokenizer(encoders):
    return load_tokenizer(encoders["bert"])


def layout_of(tokenizer, keys, titles=TITLES, **settings):
    recipe = Recipe(**{"encoder": "x", "max_length": 64, **settings})
    return Layout(Items(keys, recipe), tokenizer, recipe, titles)


def spelled(tokenizer, example):
    return " ".join("[TAR]" if i == tokenizer.marker_id else tokenizer._backend.id_to_token(i) for i in example.ids)


@pytest.mark.parametrize(
    ("layout", "titles", "expected"),
    [
        ("v1", TITLES, "[CLS] hinged lid [SEP] eyelid [SEP] container [SEP]"),
        ("v1", {}, "[CLS] hinged lid [SEP] eyelid [SEP] b ##6 ##5 [SEP]"),
        ("v2", TITLES, "[CLS] hinged lid [SEP] eyelid [SEP] roof [SEP] container [SEP] closure [SEP]"),
    ],
)
def test_the_pair_inputs(tokenizer, layout, titles, expected):
    examples = list(layout_of(tokenizer, KEYS, titles, layout=layout).for_prediction(4))
    assert len(examples) == 2
    assert spelled(tokenizer, examples[0]) == expected


def test_v3_labels_target_tokens_and_masks_the_rest(tokenizer):
    layout, found = layout_of(tokenizer, KEYS), {}
    for seed in range(8):
        (example,) = layout.for_training([Label(0.0), Label(0.75)], seed)
        found[spelled(tokenizer, example)] = collate([example], 0, torch.device("cpu"), 512).token_labels()[0].tolist()
    assert found == {
        "[CLS] hinged lid [SEP] eyelid [TAR] pivoting cover [TAR] container [SEP]": [-1] * 4
        + [0, -1, 0.75, 0.75]
        + [-1] * 3,
        "[CLS] hinged lid [SEP] pivoting cover [TAR] eyelid [TAR] container [SEP]": [-1] * 4
        + [0.75, 0.75, -1, 0]
        + [-1] * 3,
    }


phrases = st.lists(st.sampled_from(tiny.WORDS[:5]), min_size=1, max_size=40).map(" ".join)


@given(
    st.lists(
        st.builds(Key, st.sampled_from(["lid", "lid " * 30]), phrases, st.sampled_from(["B65", "A01"])),
        min_size=1,
        max_size=25,
    ),
    st.sampled_from([{}, {"max_targets": 3}, {"cut_share": 0.5, "lone_share": 0.3}, {"group_by": "anchor"}]),
    st.integers(16, 64),
)
def test_every_token_of_every_target_is_read_once_in_every_epoch(tokenizer, keys, settings, length):
    layout = layout_of(tokenizer, keys, max_length=length, **settings)
    for examples in (list(layout.for_prediction(1)), layout.for_training([Label(0.5)] * len(keys), 0)):
        assert max(len(example.ids) for example in examples) <= length
        for key, item in zip(keys, layout.items.of_row, strict=True):
            read = [i for e in examples for span in e.spans if span.item == item for i in e.ids[span.start : span.end]]
            assert read == tokenizer.encode(key.target)


def test_an_overflowing_group_is_split_evenly_and_a_huge_one_refused(tokenizer, monkeypatch):
    keys = [Key("lid", word, "B65") for word in tiny.WORDS[:30]]
    assert [len(example.spans) for example in layout_of(tokenizer, keys).for_prediction(1)] == [15, 15]
    monkeypatch.setattr(limits, "GROUP_TARGETS", 29)
    with pytest.raises(SpanscoreError, match="'lid' has 30 targets"):
        layout_of(tokenizer, keys)


def test_scores_depend_on_neither_row_order_nor_spelling(patent_model):
    expected = dict(zip(ROWS, uspppm.score(ROWS, patent_model), strict=True))
    rows = random.Random(0).sample(ROWS * 2, len(ROWS) * 2)
    typed = [(anchor.upper(), target.replace(" ", "  "), f"{context.lower()}b ") for anchor, target, context in rows]
    assert uspppm.score(typed, patent_model) == [expected[row] for row in rows]
    assert uspppm.score(ROWS[:8], patent_model) == pytest.approx([expected[row] for row in ROWS[:8]], abs=1e-6)
    assert uspppm.score(ROWS, patent_model, orders=1) != pytest.approx(list(expected.values()), abs=1e-3)


def test_a_row_scored_alone_ignores_its_group(patent_model):
    alone = uspppm.score(ROWS[:3], patent_model, alone=True)
    assert alone == pytest.approx([uspppm.score([row], patent_model)[0] for row in ROWS[:3]], abs=1e-6)
    assert alone != pytest.approx(uspppm.score(ROWS[:3], patent_model), abs=1e-4)


def test_predict_keeps_ids_and_order_and_warns_of_an_unknown_class(run, patent_model, tmp_path):
    ids = ["142436708875e523", "0012", "1957604978889672"]
    text = "".join(
        f"{id_},lid,{target},{code}\n"
        for id_, target, code in zip(ids, ["z", "null", "a"], ["B65", "Z99", "B65"], strict=True)
    )
    write_tree(tmp_path, {"test.csv": "id,anchor,target,context\n" + text})
    result = run("uspppm", "predict", "-i", tmp_path, "-o", tmp_path, "-m", patent_model)
    assert result.stderr.count("does not know the CPC class Z99") == 1
    assert [row["id"] for row in read_rows(tmp_path / "submission.csv")] == ids
    run("uspppm", "verify", "-i", tmp_path, "-o", tmp_path / "submission.csv")


def test_predict_never_writes_over_its_input(run, patent_model, tmp_path):
    write_tree(tmp_path, {"test.csv": "id,anchor,target,context\n1,lid,cover,B65\n"})
    for source in (tmp_path, tmp_path / "test.csv"):
        assert (
            "also an input"
            in run("uspppm", "predict", "-i", source, "-o", tmp_path / "test.csv", "-m", patent_model, code=1).stderr
        )


def test_input_without_ids_gets_its_phrases_back(patent_model, tmp_path):
    truth = (
        write_tree(tmp_path, {"g.csv": "anchor,target,rating,score,context\nLid,cover,3,1,b65\nLid,eye,0,0,b65"})
        / "g.csv"
    )
    rows = read_rows(uspppm.predict(truth, tmp_path / "out.csv", patent_model))
    assert list(rows[0].items())[:3] == [("anchor", "Lid"), ("target", "cover"), ("context", "b65")]
    assert abs(evaluate(tmp_path / "out.csv", truth)["scores"]["pearson"]) == pytest.approx(1)


def test_the_cv_score_is_that_of_the_out_of_fold_predictions(patent_model):
    truth = {row["id"]: row for row in read_rows(PATENTS / "train.csv")}
    rows = read_rows(patent_model / "oof.csv")
    expected = pearsonr([float(truth[row["id"]]["score"]) for row in rows], [float(row["score"]) for row in rows])[0]
    assert manifest(patent_model)["scores"]["cv"] == pytest.approx(expected)
    assert evaluate(patent_model / "oof.csv", PATENTS)["scores"]["pearson"] == pytest.approx(expected)
    assert list(Counter((truth[row["id"]]["anchor"], row["fold"]) for row in rows).values()) == [8] * 8


def test_a_part_of_the_anchors_trains_and_all_held_out_ones_are_scored():
    rows = read_phrases(PATENTS, labelled=True).rows
    fold_of = {anchor: number % 2 for number, anchor in enumerate(sorted({row.key.anchor for row in rows}))}
    (job,) = plan_jobs(Dataset(rows, fold_of, {}), Recipe(encoder="x", anchors=2), [0])
    trained, scored = ({row.key.anchor for row in own} for own in (job.training_rows, job.scored_rows().values()))
    assert [fold_of[anchor] for anchor in trained] == [1, 1]
    assert scored == {anchor for anchor, number in fold_of.items() if number == 0}


def test_titles_from_lists_an_archive_or_a_table(tmp_path):
    lists = {
        "cpc/cpc-section-C_1.txt": "C\t\tCHEMISTRY\r\nC01\t\tCARBON (soot (fine) C09); {SALTS}\r\nC01B1/00\t0\tDeep\r\n"
    }
    write_tree(tmp_path, {"t.csv": 'Title;Code\nChemistry;C\n"carbon; salts";c01\nDeep;C01B1/00'})
    for source in (write_tree(tmp_path / "a", lists), write_zip(tmp_path / "a.zip", lists), tmp_path / "t.csv"):
        assert read_titles(source) == {"C": "chemistry", "C01": "carbon; salts"}
    assert clean_title("CLOCKS {(see G04)}") == "clocks"


@pytest.mark.parametrize("layout", ["v1", "v2", "v3"])
def test_the_papers_recipes_need_titles_and_store_them(run, encoders, tmp_path, layout):
    titles = shutil.copy(PATENTS / "titles.csv", tmp_path)
    flags = ["--recipe", f"paper-{layout}", "--data", PATENTS, "-o", tmp_path / "model", "--fold", 0]
    flags += tiny.flags(tiny.settings(encoders["deberta"], awp_from_epoch=1))
    assert "needs CPC titles" in run("uspppm", "train", *flags, code=2).stderr
    run("uspppm", "train", *flags, "--cpc", titles)
    (tmp_path / "titles.csv").unlink()
    predicted = uspppm.predict(PATENTS / "train.csv", tmp_path / "out", tmp_path / "model")
    scores = {row["id"]: float(row["score"]) for row in read_rows(predicted)}
    assert all(abs(scores[row["id"]] - float(row["score"])) < 1e-5 for row in read_rows(tmp_path / "model/oof.csv"))


def test_titles_are_accepted_only_if_some_member_reads_the_context(encoders, tmp_path):
    def train(name, **keys):
        overrides = tiny.settings(encoders["bert"], folds=2, group_by="anchor", **keys)
        uspppm.train("quick", PATENTS, tmp_path / name, cpc=PATENTS / "titles.csv", folds=[0], overrides=overrides)
        return uspppm.load(tmp_path / name)

    with pytest.raises(SpanscoreError, match="--cpc would do nothing"):
        train("alone")
    rows = [("hinged lid", "cover", "B65")], [("hinged lid", "cover", "A47")]
    both = train("both", members={"titled": {"group_by": "context"}})
    assert both.score(rows[0]) != both.score(rows[1])
    with pytest.raises(SpanscoreError, match="Give a context"):
        both.score([("hinged lid", "cover")])


def test_a_model_that_trained_on_ranking_pairs_scores_and_learns_without_contexts(encoders, tmp_path):
    overrides = tiny.settings(encoders["bert"], folds=2, ranking_share=0.5, titles="required")
    uspppm.train("quick", PATENTS, tmp_path / "parent", cpc=PATENTS / "titles.csv", folds=[0], overrides=overrides)
    lines = [f"new {row['anchor']},{row['target']},{row['score']}\n" for row in read_rows(PATENTS / "train.csv")]
    write_tree(tmp_path, {"mine.csv": "anchor,target,score\n" + "".join(lines)})
    for recipe, keys in ((None, {}), ("quick", tiny.settings(encoders["bert"], folds=2))):
        child = tmp_path / f"child-{recipe}"
        scores = uspppm.train(recipe, tmp_path / "mine.csv", child, init=tmp_path / "parent", overrides=keys)
        assert scores["folds"]["fold-0"] != scores["before"]["fold-0"]
        assert 0 < uspppm.score([("hinged lid", "cover")], child)[0] < 1


def test_choosing_an_epoch_on_the_reported_fold_is_refused(tmp_path):
    with pytest.raises(SpanscoreError, match="would choose on the fold"):
        uspppm.train("quick", PATENTS, tmp_path, overrides={"keep": "best"})


def test_fitted_weights_recover_a_mixture_and_are_never_negative():
    predictions = np.random.default_rng(0).random((200, 3))
    assert fit_weights(predictions, 5 + predictions @ [1.5, 0.5, 0]) == pytest.approx([0.75, 0.25, 0], abs=1e-9)
    assert fit_weights(predictions, predictions @ [1, -1, 0])[1] == 0


def test_a_fitted_blend_is_not_scored_on_what_it_was_fitted_on():
    generator = np.random.default_rng(0)
    noise, truth = generator.random((100, 60)), generator.random(100)
    assert pearsonr(noise @ fit_weights(noise, truth), truth)[0] > 0.4
    assert pearsonr((noise * cross_fitted_weights(noise, truth, np.arange(100) // 2)).sum(1), truth)[0] < 0.2


def trained(folder, encoder, only=None, **keys):
    overrides = tiny.settings(encoder, **{"folds": 2, **keys})
    uspppm.train("quick", PATENTS, folder, folds=only, overrides=overrides)
    return folder


def test_a_blend_is_the_weighted_mean_and_stands_alone(run, patent_model, encoders, tmp_path):
    other = trained(tmp_path / "other", encoders["roberta"], layout="v1", lora_rank=2)
    expected = 0.75 * np.array(uspppm.score(ROWS, patent_model)) + 0.25 * np.array(uspppm.score(ROWS, other))
    run("uspppm", "blend", patent_model, other, "-o", tmp_path / "blend", "--weights", "3,1")
    shutil.rmtree(other)
    assert uspppm.score(ROWS, tmp_path / "blend") == pytest.approx(expected)
    assert set(tree(tmp_path / "blend")) == {"manifest.json", *manifest(tmp_path / "blend")["files"]}
    assert uspppm.audit(tmp_path / "blend", PATENTS)["passed"]
    assert (
        "lies inside the model"
        in run(
            "uspppm", "blend", patent_model, patent_model, "-o", tmp_path / "blend", "--weights", "1,1", code=1
        ).stderr
    )


def test_fitted_weights_favour_the_better_model(run, patent_model, tmp_path):
    good = shutil.copytree(patent_model, tmp_path / "good")
    rows = [row | {"score": row["truth"]} for row in read_rows(good / "oof.csv")]
    write_tree(good, {"oof.csv": "\n".join(",".join(row) for row in [rows[0], *(row.values() for row in rows)])})
    edit_manifest(good, lambda v: v["files"].update({"oof.csv": sha256(good / "oof.csv")}))
    result = run("uspppm", "blend", patent_model, good, "-o", tmp_path / "blend")
    assert "good: weight 1.000" in result.stdout
    assert "r 1.0000 on 64 rows, each scored with weights fitted on other anchors" in result.stdout


def test_the_papers_weights_follow_the_encoders(patent_model, tmp_path):
    models = [shutil.copytree(patent_model, tmp_path / str(n)) for n in range(4)]
    for model, encoder in zip(models, reversed(PAPER_WEIGHTS), strict=True):
        edit_manifest(model, lambda values, encoder=encoder: values["recipe"].update(encoder=encoder))
    assert list(uspppm.blend(models, tmp_path / "a", weights="paper")["weights"].values()) == pytest.approx(
        [0.2, 0.25, 0.2, 0.35]
    )
    with pytest.raises(SpanscoreError, match="one model of each"):
        uspppm.blend(models[:2], tmp_path / "b", weights="paper")


@pytest.mark.parametrize(
    ("folds", "keys", "cause"), [(None, {"fold_seed": 1}, "split the anchors differently"), ([1], {}, "the other")]
)
def test_a_blend_of_other_folds_has_equal_weights_and_no_score(
    patent_model, encoders, tmp_path, caplog, folds, keys, cause
):
    other = trained(tmp_path / "other", encoders["bert"], folds, **keys)
    scores = uspppm.blend([patent_model, other], tmp_path / "blend")
    assert (scores["weights"], scores["fitted"], "cv" in scores) == ({"model1": 0.5, "model2": 0.5}, False, False)
    assert cause in caplog.text
