"""One timed run of a peer. It may have an environment of its own, so it imports nothing of ours."""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers

Job = dict[str, Any]


def _exported(job: Job) -> tuple[str, dict[str, str]]:
    """The model for a faster back end, converted as the peer's manual says and kept for later runs."""
    from sentence_transformers import CrossEncoder, export_dynamic_quantized_onnx_model

    folder = Path(f"{job['encoder']}-{job['backend']}")
    if not folder.exists():
        model = CrossEncoder(job["encoder"], backend=job["backend"], device="cpu")
        model.save_pretrained(str(folder))
        if job["backend"] == "onnx":
            kernels = "avx512_vnni" if torch.cpu._is_vnni_supported() else "avx2"
            export_dynamic_quantized_onnx_model(model, kernels, str(folder), file_suffix="int8")
    return str(folder), {"file_name": "onnx/model_int8.onnx"} if job["backend"] == "onnx" else {}


def predict(job: Job) -> Job:
    from sentence_transformers import CrossEncoder

    folder, options = (job["encoder"], {}) if job["backend"] == "torch" else _exported(job)
    more = {
        "dtype": {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}[job.get("precision", "fp32")]
    }
    model = CrossEncoder(
        folder,
        backend=job["backend"],
        device=job["device"],
        max_length=512,
        model_kwargs=options | (more if job["backend"] == "torch" else {}),
    )
    timings = []
    for batch in job.get("batches", [job["batch"]]):
        model.predict(job["pairs"][: job.get("warm", 1)], batch_size=batch, show_progress_bar=False)
        started = time.perf_counter()
        scores = model.predict(job["pairs"], batch_size=batch, show_progress_bar=False)
        timings.append((time.perf_counter() - started, batch))
    return {"seconds": min(timings)[0], "batch": min(timings)[1], "scores": scores.tolist()}


def train(job: Job) -> Job:
    library: Any = transformers
    tokenizer = library.AutoTokenizer.from_pretrained(job["encoder"])
    # No dropout on either side: it is slow on a CPU, and a setting rather than a property of the tool.
    model = library.AutoModelForSequenceClassification.from_pretrained(
        job["encoder"], num_labels=1, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0
    )
    started = time.perf_counter()
    rows = [
        {**tokenizer(*pair, truncation=True, max_length=512), "label": float(label)}
        for pair, label in zip(job["pairs"], job["labels"], strict=True)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        arguments = library.TrainingArguments(
            scratch,
            per_device_train_batch_size=job["batch"],
            num_train_epochs=1,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
            use_cpu=job["device"] == "cpu",
            bf16=job["device"] != "cpu" and torch.cuda.is_bf16_supported(including_emulation=False),
        )
        collator = library.DataCollatorWithPadding(tokenizer)
        library.Trainer(model, arguments, data_collator=collator, train_dataset=rows).train()
    return {"seconds": time.perf_counter() - started}


if __name__ == "__main__":
    given = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    Path(sys.argv[2]).write_text(json.dumps((train if "labels" in given else predict)(given)))
