"""What is timed: each benchmark's input, and the commands that run in it."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import pan24
from benchmarks.detection import first_words, validation_texts
from benchmarks.speed.twins import flops_a_token, twin
from evaluator.pan.corpus import Document, read_corpus
from evaluator.pan.layout import LEVELS, PROBLEM
from evaluator.patents.phrases import PHRASE_COLUMNS, Row, read_phrases
from evaluator.tables import write_table
from spanscore.hardware.devices import choose_precision
from spanscore.io.files import read_json, write_json, write_text
from spanscore.io.sources import open_source
from spanscore.model.encoders import load_tokenizer
from spanscore.training import int8 as int8_training
from uspppm.cpc import read_titles

BASE, SMALL = "FacebookAI/roberta-base", "sentence-transformers/all-MiniLM-L6-v2"
PEER_BACKENDS = {"torch": "torch", "onnx": "ONNX Runtime int8", "openvino": "OpenVINO"}
# The library's own default, and a smaller batch, which suits long pairs on a CPU better.
_PEER_BATCH, _TUNED_BATCH = 32, 8
_BASE_WIDTH = 768


@dataclass
class System:
    """With a `result` file, a run reports its own time there; without one, the whole process is timed."""

    label: str
    command: list[str]
    result: Path | None = None
    tokens: int = 0
    quality: Callable[[], str] = str


@dataclass
class Benchmark:
    """The first system is the one that the others are compared with."""

    title: str
    items: int
    systems: list[System]
    flops_a_token: int = 0
    warm_ups: list[System] = field(default_factory=list)


def _answers(solver: System) -> list[int]:
    folder = Path(solver.command[solver.command.index("-o") + 1])
    return [change for file in sorted(folder.glob("*/solution-*.json")) for change in read_json(file)["changes"]]


def _same_answers(in_float32: System, other: System) -> str:
    return f"{np.mean(np.equal(_answers(in_float32), _answers(other))):.1%} of float32's answers"


@dataclass
class Suite:
    data: Path
    runs: Path
    device: str
    peer_python: str
    peer_backends: Sequence[str]

    def _documents(self, split: str, level: str | None = None, year: str = "pan24") -> list[Document]:
        with open_source(self.data / year) as entries:
            return read_corpus(entries, self.data / year, split=split, level=level)

    @cached_property
    def _titles(self) -> dict[str, str]:
        return read_titles(self.data / "cpc")

    def _system(self, label: str, name: str, command: list[str], job: dict[str, Any]) -> System:
        given, result = self.runs / f"{name}.json", self.runs / f"{name}-result.json"
        write_json(given, {"device": self.device, "batch": _PEER_BATCH, **job})
        tokenizer = load_tokenizer(Path(job["encoder"]))
        frame = len(tokenizer.prefix + tokenizer.separator + tokenizer.suffix)
        ids = tokenizer.encode_all(text for pair in job.get("pairs", []) for text in pair)
        tokens = sum(min(512, frame + len(ids[a] + ids[b])) for a, b in job.get("pairs", []))
        return System(label, [*command, str(given), str(result)], result, tokens)

    def _peer(self, label: str, name: str, **job: Any) -> System:
        return self._system(label, name, [self.peer_python, "-P", str(Path(__file__).with_name("peers.py"))], job)

    def _ours(self, label: str, name: str, **job: Any) -> System:
        return self._system(label, name, [sys.executable, "-m", "benchmarks.speed.ours"], job)

    def pairs(self) -> Benchmark:
        encoder = twin(BASE, self.runs)
        pairs = [pair for document in self._documents("validation", "hard")[:20] for pair in document.pairs()]
        job = {"encoder": str(encoder), "pairs": pairs}
        peer, tuned = (
            self._peer(f"CrossEncoder, batch {batch}", f"pairs-peer-{batch}", backend="torch", batch=batch, **job)
            for batch in (_PEER_BATCH, _TUNED_BATCH)
        )
        ours = self._ours("Pair model", "pairs-ours", **job)

        def difference() -> str:
            theirs, our_scores = (np.array(read_json(Path(r.command[-1]))["scores"]) for r in (peer, ours))
            return f"within {np.abs(theirs - our_scores).max():.0e} of the peer"

        ours.quality = difference
        return Benchmark(
            "Predict hard pairs with roberta-base", len(pairs), [peer, tuned, ours], flops_a_token(encoder)
        )

    def classifier(self) -> Benchmark:
        """A user's checkpoint, in the precision that is faster on this device."""
        encoder = twin(BASE, self.runs)
        device = torch.device(self.device)
        pairs = [pair for document in self._documents("validation", "hard")[:60] for pair in document.pairs()]
        precision = choose_precision("auto", device, _BASE_WIDTH, training=False)
        job = {"encoder": str(encoder), "pairs": pairs, "precision": precision, "warm": 32}
        batches = [4, 8, 16] if self.device == "cpu" else [64, 128, 256]
        label = f"CrossEncoder in {precision}, best of batch {', '.join(map(str, batches))}"
        peer = self._peer(label, "classifier-peer", backend="torch", batches=batches, **job)
        ours = self._ours(f"The same checkpoint in {precision}", "classifier-ours", classifier=True, **job)
        return Benchmark("Predict hard pairs with roberta-base", len(pairs), [peer, ours])

    def _on_a_gpu(self, documents: int) -> int:
        """A CPU only rehearses the GPU's benchmarks, which would take it hours, on one document."""
        return 1 if self.device == "cpu" else documents

    def gpu_pairs(self) -> Benchmark:
        encoder = twin(BASE, self.runs)
        # Without repeats, which we would score once and the peer every time.
        documents = self._documents("validation")[: self._on_a_gpu(2700)]
        pairs = list(dict.fromkeys(pair for document in documents for pair in document.pairs()))
        job = {"encoder": str(encoder), "pairs": pairs, "precision": "fp16", "warm": 1024}
        label = "CrossEncoder in fp16, best of batch 64, 128, 256 and 512"
        batches = [64, 128, 256, 512]
        peer = self._peer(label, "gpu-pairs-peer", backend="torch", batches=batches, **job)
        systems = [peer, self._ours("Pair model in fp16", "gpu-pairs-ours", **job)]
        return Benchmark("Predict validation pairs with roberta-base", len(pairs), systems)

    def gpu_train(self) -> Benchmark:
        job = self._hard_job(twin(BASE, self.runs), self._on_a_gpu(2100))
        settings = {"group_by_length": True, "micro_batch_tokens": 16384}
        systems = [
            self._peer("Trainer in bf16", "gpu-train-peer", **job),
            self._ours("Pair model in bf16", "gpu-train-ours", **job, settings=settings),
        ]
        return Benchmark("Train roberta-base on hard pairs, batch 32", len(job["labels"]), systems)

    def _problems(self, year: str) -> tuple[list[Document], Path]:
        """The first 100 validation documents of each level, and a folder that holds them."""
        validation = self._documents("validation", year=year)
        problems = self.runs / f"problems-{year}"
        documents = [d for level in LEVELS for d in [d for d in validation if d.level == level][:100]]
        for document in documents:
            write_text(problems / str(document.level) / PROBLEM.name(document.problem), "\n".join(document.paragraphs))
        return documents, problems

    def _solver(self, label: str, problems: Path, model: str, *more: str) -> System:
        output = self.runs / "-".join(["solutions", problems.name, model, *more[1::2]])
        flags = ["-i", str(problems), "-o", str(output), "-m", model, "--device", self.device, *more]
        return System(label, [sys.executable, "-m", "pan24", *flags])

    @property
    def _precisions(self) -> tuple[str, ...]:
        """float32 is timed apart only where `auto` means something else."""
        chosen = choose_precision("auto", torch.device(self.device), _BASE_WIDTH, training=False)
        return ("auto",) if chosen == "fp32" else ("fp32", "auto")

    def _back_ends(self, label: str, model: str) -> Benchmark:
        documents, problems = self._problems("pan24")
        systems = [
            self._solver(f"{label}, {precision}", problems, model, "--precision", precision)
            for precision in self._precisions
        ]
        warm_ups = []
        if self.device == "cpu":
            int8 = (model, "--backend", "int8")
            systems.append(self._solver(f"{label}, int8", problems, *int8))
            # Like the peer's, our conversion is done once and not timed. Each level has members of its own.
            for level, document in {document.level: document for document in documents}.items():
                write_text(self.runs / "few" / str(level) / PROBLEM.name("1"), "\n".join(document.paragraphs))
            warm_ups.append(self._solver("Conversion", self.runs / "few", *int8))
        for system in systems[1:]:
            system.quality = partial(_same_answers, systems[0], system)
        boundaries = sum(len(document.changes) for document in documents)
        return Benchmark(f"Predict {len(documents)} documents, whole process", boundaries, systems, warm_ups=warm_ups)

    def paragraphs(self) -> Benchmark:
        """`shipped` without its peers."""
        return self._back_ends("Shipped PAN model", "default")

    def validation(self) -> Benchmark:
        """The size of a submission."""
        flags = ("--split", "validation", "--precision", "fp32")
        system = self._solver("Shipped PAN model, fp32", self.data / "pan24", "default", *flags)
        documents = self._documents("validation")
        title = f"Predict all {len(documents):,} validation documents, whole process"
        return Benchmark(title, sum(len(document.changes) for document in documents), [system])

    def sentences(self) -> Benchmark:
        documents, problems = self._problems("pan25")
        system = self._solver("Shipped sentence model", problems, "sentences")
        title = f"Predict {len(documents)} documents of sentences, whole process"
        return Benchmark(title, sum(len(document.changes) for document in documents), [system])

    def fiction(self) -> Benchmark:
        """The documents of `sentences`, for want of 2026's."""
        documents, problems = self._problems("pan25")
        system = self._solver("Fiction model", problems, "fiction")
        title = f"Predict {len(documents)} documents of sentences, whole process"
        return Benchmark(title, sum(len(document.changes) for document in documents), [system])

    def _detection(self, label: str, documents: Sequence[Sequence[str]]) -> Benchmark:
        for number, lines in enumerate(documents):
            write_text(self.runs / label / f"{number}.txt", "\n\n".join(lines))
        system = System(label, [sys.executable, "-m", "pan24", "detect", str(self.runs / label), "--json"])
        words = sum(len(line.split()) for lines in documents for line in lines)
        return Benchmark("Detect in words, whole process", words, [system])

    def _essays(self) -> Sequence[Sequence[str]]:
        return [source.paragraphs for source in validation_texts(self.data) if source.genre == "essays"][:100]

    def essays(self) -> Benchmark:
        return self._detection("100 essays", self._essays())

    def book(self) -> Benchmark:
        """Passages of novels strung together, which is slower than one author's book, since each change is searched."""
        novels = [source for source in validation_texts(self.data) if source.genre == "fiction"]
        return self._detection("One book", [first_words(novels, 100_000)])

    def small(self) -> Benchmark:
        """`fast` without its peers."""
        return self._back_ends("Small PAN model", "fast")

    def shipped(self) -> Benchmark:
        return self._with_peers(self.paragraphs())

    def fast(self) -> Benchmark:
        return self._with_peers(self.small())

    def _with_peers(self, benchmark: Benchmark) -> Benchmark:
        documents = self._problems("pan24")[0]
        peers = []
        pairs = [pair for d in documents for pair in d.pairs()]
        encoder = str(twin(BASE, self.runs))
        batch = _TUNED_BATCH if self.device == "cpu" else _PEER_BATCH
        for backend in dict.fromkeys(["torch", *(self.peer_backends if self.device == "cpu" else [])]):
            label = f"CrossEncoder on roberta-base, batch {batch}, {PEER_BACKENDS[backend]}"
            peer = partial(self._peer, label, encoder=encoder, backend=backend, batch=batch)
            peers.append(replace(peer(f"shipped-{backend}", pairs=pairs), result=None))
            # The peer converts its model once, and that is not timed.
            if backend != "torch" and not Path(f"{encoder}-{backend}").exists():
                benchmark.warm_ups.append(peer(f"convert-{backend}", pairs=pairs[:1]))
        return replace(benchmark, systems=[*peers, *benchmark.systems])

    def _patent_jobs(self, rows: Sequence[Row]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The same rows and class titles, as the peer's pairs and as ours."""
        encoder = str(twin(SMALL, self.runs))
        titles = {row.key.context: self._titles[row.key.context] for row in rows}
        pairs = [(row.key.anchor, f"{row.key.target}; {titles[row.key.context]}") for row in rows]
        return {"encoder": encoder, "pairs": pairs}, {
            "encoder": encoder,
            "rows": [r.key for r in rows],
            "titles": titles,
        }

    def patents(self) -> Benchmark:
        rows = read_phrases(self.data / "uspppm/google-validation.csv", labelled=False).rows
        theirs, our_job = self._patent_jobs(rows)
        systems = [
            self._peer("CrossEncoder on pairs", "patents-peer", backend="torch", **theirs),
            self._ours("V3, one order", "patents-ours", **our_job),
        ]
        return Benchmark("Predict patent rows with MiniLM", len(rows), systems, flops_a_token(Path(our_job["encoder"])))

    def train_patents(self) -> Benchmark:
        rows = read_phrases(self.data / "uspppm/train.csv", labelled=True).rows[:1024]
        theirs, our_job = self._patent_jobs(rows)
        more = {"labels": [row.score for row in rows], "batch": 64}
        systems = [
            self._peer("Trainer on pairs", "train-patents-peer", **theirs, **more),
            self._ours("V3", "train-patents-ours", **our_job, **more),
        ]
        return Benchmark("Train MiniLM on patent rows", len(rows), systems, 3 * flops_a_token(Path(our_job["encoder"])))

    def _hard_job(self, encoder: Path, count: int) -> dict[str, Any]:
        documents = self._documents("train", "hard")[:count]
        labels = [change for document in documents for change in document.changes]
        return {"encoder": str(encoder), "pairs": [p for d in documents for p in d.pairs()], "labels": labels}

    def train_pan(self) -> Benchmark:
        encoder = twin(SMALL, self.runs)
        job = self._hard_job(encoder, 40)
        systems = [self._peer("Trainer", "train-pan-peer", **job), self._ours("Pair model", "train-pan-ours", **job)]
        return Benchmark("Train MiniLM on hard pairs", len(job["labels"]), systems, 3 * flops_a_token(encoder))

    def train_lora(self) -> Benchmark:
        encoder = twin(BASE, self.runs)
        job = self._hard_job(encoder, 8)
        systems = [self._ours("Pair model", "train-lora", **job, settings={"lora_rank": 16})]
        if int8_training.is_fast_on(torch.device(self.device)):
            settings = {"lora_rank": 16, "int8_training": True}
            systems.append(self._ours("The same, `int8_training`", "train-int8", **job, settings=settings))
        return Benchmark(
            "Train LoRA on roberta-base, hard pairs", len(job["labels"]), systems, 2 * flops_a_token(encoder)
        )

    def evaluation(self) -> Benchmark:
        data, output = self.data / "pan24", self.runs / "random"
        count = pan24.baseline(data, output, "random", split="validation")
        command = [sys.executable, "-m", "evaluator", "-p", str(output), "-t", str(data), "--split", "validation"]
        return Benchmark("Score PAN's validation documents, whole process", count, [System("evaluate", command)])

    def _predictor(self, label: str, model: str, file: str, count: int) -> Benchmark:
        rows = read_phrases(self.data / file, labelled=False).rows[:count]
        given = self.runs / f"rows-{count}.csv"
        write_table(given, PHRASE_COLUMNS, (row.key for row in rows))
        flags = ["-i", str(given), "-o", str(self.runs / f"scores-{count}.csv"), "-m", model, "--device", self.device]
        system = System(label, [sys.executable, "-m", "uspppm", "predict", *flags])
        return Benchmark("Predict patent rows, whole process", len(rows), [system])

    def patents_shipped(self) -> Benchmark:
        return self._predictor("Shipped patent model", "default", "uspppm/google-validation.csv", 100)

    def patents_file(self) -> Benchmark:
        """Enough rows that scoring outweighs loading."""
        benchmark = self._predictor("Shipped patent model", "default", "uspppm/google-validation.csv", 2000)
        (plain,) = benchmark.systems
        systems = [System(f"{plain.label}, {name}", [*plain.command, "--precision", name]) for name in self._precisions]
        return replace(benchmark, systems=systems)

    def patents_fast(self) -> Benchmark:
        """As many rows as Kaggle's hidden test has."""
        return self._predictor("Small patent model", "fast", "uspppm/train.csv", 12_000)

    def rank(self) -> Benchmark:
        rows = read_phrases(self.data / "uspppm/train.csv", labelled=False).rows
        given = self.runs / "phrases.txt"
        phrases = list(dict.fromkeys(row.key.target for row in rows))[:10_000]
        write_text(given, "\n".join(phrases))
        command = [sys.executable, "-m", "uspppm", "rank", "hinged lid", "--targets", str(given)]
        systems = [System(f"rank -m {m}", [*command, "-m", m, "--device", self.device]) for m in ("default", "fast")]
        return Benchmark("Rank phrases, whole process", len(phrases), systems)


# These need a GPU or much time, so they run only when named.
ON_REQUEST = ("gpu_pairs", "gpu_train", "validation")
NAMES = (
    *("pairs", "classifier", "shipped", "fast", "patents", "train_pan", "train_lora", "train_patents", "evaluation"),
    *("paragraphs", "small", "sentences", "fiction", "essays", "book"),
    *("patents_shipped", "patents_file", "patents_fast", "rank"),
)
