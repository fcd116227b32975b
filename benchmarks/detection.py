"""Studies of `detect` on documents that are composed from the prose corpus and from PAN 2024."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score

import pan24
from authorship.compose.corpus import Source, read_sources
from authorship.detection.methods import Passages
from authorship.model import DetectorModel
from authorship.passages.detector import KNOWN, Detector
from authorship.passages.rates import EXACT, FEWEST_WORDS, rates_by_genre
from authorship.passages.segmenting import Findings
from evaluator.pan import corpus
from evaluator.pan.corpus import Document, read_corpus
from evaluator.pan.layout import LEVELS
from evaluator.pan.repeats import BOILERPLATE_DOCUMENTS
from evaluator.report.summary import Grid
from spanscore.io.sources import open_source

_RATE = 0.05
_REDDIT_DOCUMENTS = 300
# The baseline leaves at least this share of the words on either side.
_SHORTEST_SIDE = 0.2
# The training documents of each genre.
_DOCUMENTS = 4000
_PROSE_KINDS = ["one=0.4", "join=0.35", "insert=0.15", "return=0.1"]
_KNOWN_WORDS = (500, 2000)
_QUESTIONED_WORDS = 500
_KNOWN_CASES = 150


def _composed(data: Path, folder: Path, split: str, **options: Any) -> list[Document]:
    if not folder.exists():
        options.setdefault("kinds", _PROSE_KINDS)
        pan24.compose([data / "prose", data / "pan24"], folder, difficulty="hard", **options)
    with open_source(folder) as entries:
        return read_corpus(entries, folder, split=split, level=None)


def _shipped() -> Detector:
    return DetectorModel("prose").detector


def _rates(detector: Detector, documents: Sequence[Document], rate: float = _RATE) -> dict[str, dict[str, float]]:
    return rates_by_genre(documents, Passages("", None, rate, detector).find([d.paragraphs for d in documents]))


def _genre(document: Document) -> str:
    return document.origin["genre"] if document.origin else ""


def _cosine_baseline(training: Sequence[Document], documents: Sequence[Document]) -> dict[str, dict[str, float]]:
    """A change where the two sides are least similar, if 95% of the genre's one-author texts have none so low."""
    alone = [d for d in training if not any(d.changes)]
    alone = [d for d in alone if len(" ".join(d.paragraphs).split()) >= FEWEST_WORDS]
    vectoriser = TfidfVectorizer(sublinear_tf=True, analyzer="char", ngram_range=(4, 4), lowercase=False)
    vectoriser.fit(line for document in alone[::10] for line in document.paragraphs)

    def cosines(document: Document) -> Any:
        words = np.array([len(line.split()) for line in document.paragraphs])
        vectors = vectoriser.transform(document.paragraphs)
        products = (vectors @ vectors.T).toarray() * np.outer(words, words)
        before = np.tri(len(words) - 1, len(words))
        share = words.cumsum()[:-1] / words.sum()
        across, first, second = (
            ((a @ products) * b).sum(1) for a, b in ((before, 1 - before), (before, before), (1 - before, 1 - before))
        )
        # A few words are unlike any text, so a short side would always win.
        return np.where(np.minimum(share, 1 - share) < _SHORTEST_SIDE, 1, across / np.sqrt(first * second + 1e-9))

    least = defaultdict(list)
    for document in alone[::3]:
        least[_genre(document)].append(cosines(document).min())
    found = []
    for document in documents:
        similarities = cosines(document)
        changes = (
            [int(similarities.argmin())] if similarities.min() < np.quantile(least[_genre(document)], _RATE) else []
        )
        found.append(Findings(None, 1 - similarities, None, changes, []))
    return rates_by_genre(documents, found)


def _share(rates: Mapping[str, float], name: str) -> str:
    return f"{rates[name]:.1%}" if name in rates else ""


def detection(data: Path, runs: Path) -> Grid:
    """`prose` on composed validation documents, whose second author is the nearest in subject."""
    documents = _composed(data, runs / "composed", "validation", documents=_DOCUMENTS)
    detector = _shipped()
    documents = [document for document in documents if _genre(document) != "pan"]
    rates = _rates(detector, documents)
    of_works = _rates(detector, _composed(data, runs / "works", "validation", documents=400, kinds=["works"]))
    baseline = _cosine_baseline(_composed(data, runs / "composed", "train"), documents)
    header = ["False alarms", "Joins found", "Exact place", "Inserts found", "Returns found", "Two works of one author"]
    grid = [["Genre", *header, "Cosine baseline: joins found"]]
    for genre, of_genre in rates.items():
        shares = [_share(of_genre, "false alarms"), _share(of_genre, "joins found")]
        shares += [_share(of_genre, name) for name in (EXACT, "inserts found", "returns found")]
        shares += [_share(of_works.get(genre, {}), "two works taken for two authors")]
        grid.append([genre, *shares, _share(baseline[genre], "joins found")])
    return grid


def reddit(data: Path, runs: Path) -> Grid:
    """`prose` on PAN 2024's validation split: whole documents, and runs of three paragraphs or more by one author."""
    with open_source(data / "pan24") as entries:
        documents = read_corpus(entries, data / "pan24", split="validation", level=None)
        detector = _shipped()
    uses = Counter(line for document in documents for line in document.paragraphs)
    method = Passages("", None, _RATE, detector)
    grid = [["Reddit", "One author: texts", "False alarms", "Found"]]
    for level in LEVELS:
        of_level = [document for document in documents if document.level == level]
        alone = [run for d in of_level for run in corpus.runs(d.paragraphs, d.changes) if len(run) >= 3]
        alone = [run for run in alone if max(uses[line] for line in run) < BOILERPLATE_DOCUMENTS]
        several = [document.paragraphs for document in of_level[:_REDDIT_DOCUMENTS]]
        shares = (np.mean([bool(found.changes) for found in method.find(texts)]) for texts in (alone, several))
        grid.append([level, str(len(alone)), *(f"{share:.1%}" for share in shares)])
    return grid


def validation_texts(data: Path) -> list[Source]:
    with open_source(data / "prose") as entries:
        return [source for source in read_sources(entries, data / "prose") if source.split == "validation"]


def first_words(sources: Sequence[Source], words: int) -> list[str]:
    """Whole paragraphs of `sources`, until they have so many `words`."""
    lines = [line for source in sources for line in source.paragraphs]
    return lines[: int(np.searchsorted(np.cumsum([len(line.split()) for line in lines]), words)) + 1]


def known(data: Path, runs: Path) -> Grid:
    """The AUC of `--known` for 500 words by the known author, from another work, against 500 by another author."""
    detector = _shipped()
    generator = np.random.default_rng(0)
    texts: dict[str, dict[str, list[Source]]] = defaultdict(lambda: defaultdict(list))
    for source in validation_texts(data):
        texts[source.genre][source.author].append(source)
    grid = [["Genre", "Authors", *(f"{words:,} known words{s}" for words in _KNOWN_WORDS for s in ("", ": cosine"))]]
    for genre, authors in sorted(texts.items()):
        cases = []
        for author, works in authors.items():
            for questioned in works:
                others = [source for source in works if source.work != questioned.work]
                if sum(len(line.split()) for source in others for line in source.paragraphs) >= max(_KNOWN_WORDS):
                    cases.append((author, questioned, others))
        if not cases:
            continue
        lines = (line for works in authors.values() for source in works for line in source.paragraphs[:5])
        vectoriser = TfidfVectorizer(sublinear_tf=True, analyzer="char", ngram_range=(4, 4), lowercase=False).fit(lines)
        scores = defaultdict(list)
        for author, questioned, others in (cases[n] for n in generator.integers(len(cases), size=_KNOWN_CASES)):
            stranger = authors[str(generator.choice([other for other in authors if other != author]))]
            others = [others[n] for n in generator.permutation(len(others))]
            for source in (questioned, stranger[generator.integers(len(stranger))]):
                for words in _KNOWN_WORDS:
                    first, second = first_words(others, words), first_words([source], _QUESTIONED_WORDS)
                    counts = detector.vocabulary.count(first + second)
                    rows = range(len(first) + len(second))
                    scores[words, "ours"].append(
                        detector.log_odds(KNOWN, counts, rows[: len(first)], rows[len(first) :])
                    )
                    vectors = vectoriser.transform([" ".join(first), " ".join(second)])
                    scores[words, "cosine"].append(-vectors[0].multiply(vectors[1]).sum())
        areas = (f"{roc_auc_score([0, 1] * _KNOWN_CASES, values):.3f}" for values in scores.values())
        grid.append([genre, str(len({case[0] for case in cases})), *areas])
    return grid
