"""From real files to authors."""

import json
import textwrap

import docx
import numpy as np
import pytest
from click.testing import CliRunner

import pan24
import pan24.cli
from pan24.detection.authors import find_authors, for_terminal, page
from pan24.detection.calibration import Calibration
from pan24.detection.reading import of_markdown, of_plain_text, read_text, sentences
from spanscore.io.sources import held

import tiny
from helpers import write_tree

PARAGRAPHS = [
    "Apples keep through the winter if the cellar is dry and cold. We wrap each one in paper, and we look them over "
    "every second week, since a single bad one spoils the rest of the shelf.",
    "Boats should come out of the water before the first frost arrives. Dr. Hull disagrees, but he has never had to "
    "chip a rudder free in January with nothing better than a garden spade.",
    "Apples that have gone soft still make a decent sauce, so very little is ever thrown away in our house. The "
    "peel goes to the hens, who have no opinion about it.",
]


def pdf(lines):
    shown = " ".join(f"({line}) Tj T*" for line in lines)
    stream = f"BT /F1 10 Tf 12 TL 50 750 Td {shown} ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>",
        f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body, places = "%PDF-1.4\n", []
    for number, content in enumerate(objects, 1):
        places.append(len(body))
        body += f"{number} 0 obj\n{content}\nendobj\n"
    table = "".join(f"{place:010} 00000 n \n" for place in places)
    trailer = f"trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF"
    return f"{body}xref\n0 6\n0000000000 65535 f \n{table}{trailer}".encode()


def word_file(folder):
    document = docx.Document()
    document.add_heading("Notes on the winter, and on what it does to us.")
    for paragraph in PARAGRAPHS:
        document.add_paragraph(paragraph)
        document.add_paragraph("Somebody else once said all of this far better.", style="Quote")
    document.save(folder / "a.docx")
    return (folder / "a.docx").read_bytes()


WRAPPED = [textwrap.fill(paragraph, 70) for paragraph in PARAGRAPHS]
FORMS = {
    "lines.txt": lambda _: "\n".join(PARAGRAPHS).encode(),
    "wrapped.txt": lambda _: (
        "\n\n".join(["Winter Notes", *WRAPPED, "> Quoted words\n> of another."]).replace("\n", "\r\n").encode("utf-16")
    ),
    "indented.txt": lambda _: "\n".join(textwrap.fill(p, 60, initial_indent="    ") for p in PARAGRAPHS).encode(),
    "notes.md": lambda _: "\n\n".join(
        [
            "---\ntitle: Notes.\n---",
            "# A heading.",
            WRAPPED[0].replace("cellar", "**cellar**"),
            "```\nprint it.\n```",
            WRAPPED[1],
            "> A quote.",
            WRAPPED[2],
        ]
    ).encode(),
    "essay.docx": word_file,
    "essay.pdf": lambda _: pdf(["Winter Notes", "", *"\n\n".join(WRAPPED).split("\n"), "", "1"]),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same_prose_and_its_place(tmp_path, name):
    text = read_text(held((name,), FORMS[name](tmp_path)))
    assert [block.prose for block in text.paragraphs] == PARAGRAPHS
    for blocks, count in ((text.paragraphs, 3), (list(sentences(text)), 6)):
        cut = [" ".join(text.content[block.start : block.end].replace("*", "").split()) for block in blocks]
        assert (len(blocks), cut) == (count, [block.prose for block in blocks])


def by_first_letter(documents):
    return np.array([0.95 if a[0] != b[0] else 0.05 for d in documents for a, b in zip(d, d[1:], strict=False)])  # noqa: RUF007


CALIBRATED = Calibration(np.linspace(0, 0.6, 200).tolist(), 0.1, 0.5)


def test_an_author_returns_and_one_author_is_one():
    texts = ["\n".join(PARAGRAPHS), "\n".join(PARAGRAPHS[::2]), "Too short.\nBy far.", PARAGRAPHS[0], ""]
    found = find_authors([of_plain_text(text) for text in texts], "paragraph", by_first_letter, CALIBRATED)
    assert [result["authors"] for result in found] == [2, 1, None, None, None]
    assert [(texts[0][s["start"] : s["end"]], s["author"]) for s in found[0]["segments"]] == list(
        zip(PARAGRAPHS, [1, 2, 1], strict=True)
    )
    assert (found[2]["verdict"], found[2]["segments"]) == ("too little text", [])


@pytest.mark.parametrize("length", [3, 40])
def test_false_alarms_keep_to_their_rate_at_any_length(length):
    generator = np.random.default_rng(0)
    calibration = Calibration(np.sort(generator.random(1000)).tolist(), 0.1, 0.5)
    assert 0.05 < np.mean([any(calibration.changes(generator.random(length))) for _ in range(2000)]) < 0.14


def test_nothing_in_a_document_becomes_markup():
    text = "\n".join(PARAGRAPHS).replace("hens", "<script>\x1b[2J hens")
    found = find_authors([of_plain_text(text)._replace(file="<b>")], "paragraph", by_first_letter, CALIBRATED)
    assert "&lt;script&gt;" in page(found)
    assert "<b>" not in page(found)
    assert "\x1b[2J" not in "".join(for_terminal(found))
    assert of_markdown("Some `code` and [a link](http://x) here.").paragraphs[0].prose == "Some  and a link here."


@pytest.fixture(scope="module")
def model(encoders, tmp_path_factory):
    keys = tiny.settings(encoders["bert"], per_level=False, calibrate=True, held_out_share=0.5, keep="last")
    texts = {f"problem-{n}.txt": "\n".join(f"{p} {n}" for p in PARAGRAPHS) for n in range(6)}
    truths = {f"truth-problem-{n}.json": {"authors": 2, "changes": [0, 1]} for n in range(6)}
    folder = tmp_path_factory.mktemp("detect")
    pan24.train("quick", write_tree(folder / "data", texts | truths), folder / "model", overrides=keys)
    return folder / "model"


def test_a_folder_is_read_past_a_bad_file(run, model, tmp_path):
    write_tree(tmp_path / "in", {name: make(tmp_path) for name, make in FORMS.items()} | {"bad.pdf": "no", "x.png": ""})
    result = run("pan24", "detect", tmp_path / "in", "-m", model, "--json", "--html", tmp_path / "page.html", code=1)
    *read, bad = json.loads(result.stdout)
    assert len(read) == len(FORMS)
    assert {found["authors"] for found in read} == {pan24.load(model).detect("\n".join(PARAGRAPHS))["authors"]}
    assert "bad.pdf" in bad["error"]
    assert (tmp_path / "page.html").read_text().count("Reddit") == 1
    assert pan24.audit(model)["passed"]


def test_stdin_is_read_and_the_limits_are_said_once(model):
    result = CliRunner().invoke(pan24.cli.main, ["detect", "-", "-m", str(model)], input="\n".join(PARAGRAPHS))
    assert (result.exit_code, result.stdout.count("no proof against a person")) == (0, 1)


def test_another_unit_than_the_models_gets_a_warning(model, caplog):
    assert pan24.load(model).detect("\n".join(PARAGRAPHS), unit="sentence")["unit"] == "sentence"
    assert "trained on paragraphs" in caplog.text
