"""Loading Hugging Face encoders and their tokenizers as data, in float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import torch
import transformers
from tokenizers.processors import BertProcessing
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedConfig, PreTrainedModel

from spanscore.errors import SpanscoreError, first_line
from spanscore.io.files import read_json
from spanscore.model.tokenizer import Tokenizer
from spanscore.recipe import Recipe

# Keys through which a config could name code, a kernel or another file to load.
_UNSAFE_KEYS = {
    "auto_map",
    "attn_implementation",
    "experts_implementation",
    "custom_pipelines",
    "quantization_config",
    "transformers_weights",
}


@contextmanager
def quiet() -> Iterator[None]:
    """transformers reports every unused pre-training head; we check the loaded keys ourselves."""
    logs = transformers.utils.logging
    verbosity = logs.get_verbosity()
    bars = logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield
    finally:
        logs.set_verbosity(verbosity)
        if bars:
            logs.enable_progress_bar()


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _plain(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if not key.startswith("_") and key not in _UNSAFE_KEYS
    }


def read_config(path: Path, recipe: Recipe | None = None, *, any_architecture: bool = False) -> PreTrainedConfig:
    """Read a `config.json`, and give it the recipe's dropout and depth. It must be an encoder's, unless told."""
    settings = read_json(path)
    if not isinstance(settings, dict) or not isinstance(settings.get("model_type"), str):
        raise SpanscoreError(f'{path}: has no "model_type". Add the encoder\'s family, such as "bert".')
    try:
        config = AutoConfig.for_model(**_plain(settings))
    except Exception as error:  # validation errors have no common base across versions
        raise SpanscoreError(
            f"{path}: not a config that transformers {transformers.__version__} can build without outside code: "
            f"{first_line(error)[:160]}"
        ) from error
    if config.is_encoder_decoder and not any_architecture:
        raise SpanscoreError(f"{path}: an encoder-decoder model. Choose a BERT-like encoder.")
    if recipe is None:
        return config
    for key, value in config.to_dict().items():
        if "dropout" in key and type(value) in (int, float):
            setattr(config, key, recipe.encoder_dropout)
    if depth := recipe.encoder_layers:
        if depth > config.num_hidden_layers:
            raise SpanscoreError(f"encoder_layers is {depth}, but the encoder has {config.num_hidden_layers} layers.")
        config.num_hidden_layers = depth
        if kinds := getattr(config, "layer_types", None):
            config.layer_types = kinds[:depth]
    return config


def from_pretrained(kind: Any, folder: Path, config: PreTrainedConfig, **settings: Any) -> tuple[Any, dict[str, Any]]:
    """A model of one of transformers' `Auto` classes, in float32 and with no outside code, and its loading report."""
    try:
        with quiet():
            model, report = kind.from_pretrained(
                folder,
                config=config,
                dtype=torch.float32,
                output_loading_info=True,
                trust_remote_code=False,
                use_kernels=False,  # on a GPU, they are code that transformers fetches from the hub
                **settings,
            )
    except Exception as error:  # safetensors, torch and transformers each raise their own
        raise SpanscoreError(f"{folder}: the encoder's weights do not load: {first_line(error)}") from error
    return model, report


def load_encoder(folder: Path, config: PreTrainedConfig) -> PreTrainedModel:
    """Load the weights in `folder`. A tensor that is absent is an error, never a random one."""
    encoder, report = from_pretrained(AutoModel, folder, config)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise SpanscoreError(f"{folder}: the weights lack {len(missing)} of the config's tensors, as {missing[0]}.")
    if getattr(encoder, "pooler", None) is not None:
        encoder.pooler = None
    return cast(PreTrainedModel, encoder)


def load_tokenizer(folder: Path) -> Tokenizer:
    if (folder / "tokenizer.json").is_file():
        return Tokenizer.from_file(folder / "tokenizer.json")
    if (folder / "vocab.txt").is_file() and not (folder / "tokenizer_config.json").is_file():
        raise SpanscoreError(
            f"{folder}: has a vocab.txt but no tokenizer_config.json, so nothing says whether the encoder is cased. "
            'Add that file, with {"do_lower_case": false} for a cased encoder, or true for an uncased one.'
        )
    try:
        with quiet():
            converted = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        backend = converted.backend_tokenizer
        if not any(backend.encode("a").special_tokens_mask) and converted.cls_token and converted.sep_token:
            # transformers 5.0 to 5.3 convert DeBERTa's `spm.model` without its template.
            ends = (converted.sep_token, converted.sep_token_id), (converted.cls_token, converted.cls_token_id)
            backend.post_processor = BertProcessing(*ends)
    except Exception as error:  # depends on the vocabulary's format
        raise SpanscoreError(f"{folder}: the tokenizer cannot be converted: {first_line(error)}") from error
    return Tokenizer(backend, str(folder))


def window(encoder: PreTrainedModel) -> int | None:
    """The longest sequence that the encoder's position table holds, if it has one."""
    embeddings = getattr(encoder, "embeddings", None)
    table = getattr(embeddings, "position_embeddings", None)
    if not isinstance(table, torch.nn.Embedding):
        return None
    # RoBERTa counts positions from just past its padding id.
    return table.num_embeddings - (0 if table.padding_idx is None else table.padding_idx + 1)


def require_embeddings(encoder: PreTrainedModel, tokenizer: Tokenizer, where: str) -> None:
    """Refuse a tokenizer with tokens that the encoder has no vector for, where training cannot learn any."""
    if (rows := encoder.get_input_embeddings().get_parameter("weight").shape[0]) < tokenizer.marker_id:
        raise SpanscoreError(
            f"{where}: its tokenizer has {tokenizer.marker_id:,} tokens, but its embedding table only {rows:,}. "
            "Call `resize_token_embeddings` on the model after adding tokens, and save it again."
        )


def add_marker(encoder: PreTrainedModel, tokenizer: Tokenizer) -> None:
    """Give `[TAR]` the separator's embedding: meaningful at once, and the same on every load."""
    if encoder.get_input_embeddings().get_parameter("weight").shape[0] <= tokenizer.marker_id:
        with quiet():
            encoder.resize_token_embeddings(tokenizer.marker_id + 1, mean_resizing=False)
    table = encoder.get_input_embeddings().get_parameter("weight")
    with torch.no_grad():
        table[tokenizer.marker_id] = table[tokenizer.separator[-1]]


def alias_marker(encoder: PreTrainedModel, tokenizer: Tokenizer) -> None:
    """`add_marker` for a table that never trains: it is not copied, so only the rows in use leave the disk."""
    marker = tokenizer.marker_id
    separator = tokenizer.separator[-1]
    encoder.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: inputs[0].masked_fill(inputs[0] == marker, separator)
    )
