"""Format 2, upgraded on reading. No other module knows how it differs from today's.

- The style change task had one recipe for encoders and for the passage detector, so each stored the other's keys.
- A stacker's key left out the settings of its mixing.
- The child of a refitted model started from its folds.
- Some built-in recipes had other keys.
"""

from collections.abc import Collection, Mapping
from typing import Any

from spanscore.io.files import content_hash
from spanscore.store.manifest import mixing_settings

Values = dict[str, Any]

_SHARED_KEYS = "seed credits unit documents held_out held_out_share held_out_seed false_alarms"
_DETECTOR_KEYS = """method detector_width detector_epochs detector_weight_decay detector_habit_decay detector_shift
detector_known_cases"""
_ENCODER_KEYS = """encoder encoder_revision max_length encoder_layers pooling head_init head_dropout encoder_dropout
lora_rank lora_alpha lora_layers adapter_precision epochs extra_epochs keep score_epochs batch_size batch_unit
group_by_length micro_batch_tokens gradient_checkpointing precision int8_training learning_rate head_rate_factor
schedule warmup weight_decay adam_beta1 adam_beta2 adam_epsilon max_grad_norm rdrop_alpha awp_rate awp_epsilon
awp_from_epoch correlation_weight average_share teacher_weight teacher_copies members per_level layout
window_overlap cut_share span
truncation easy_share medium_share hard_share rotate_shares unique_pairs max_repeats swap_share near_pairs specialists
calibrate topic_encoder topic_encoder_revision topic_length stacker_networks stacker_width stacker_dropout
stacker_epochs stacker_batch stacker_rate stacker_weight_decay stacker_kinds stacker_clip stacker_level_loss
stacker_folds stacker_prior stacker_counts stacker_inputs stacker_cascade easy_cascade medium_cascade hard_cascade
stacker_style_gain stacker_similarity_gain stacker_topic_gain stacker_shared_topic_gain stacker_table_gain"""


def foreign_keys(task: str, keys: Collection[str]) -> set[str]:
    """The keys that format 2 allowed, to no effect, in a recipe of `task` that now has only `keys`."""
    return set(f"{_SHARED_KEYS} {_DETECTOR_KEYS} {_ENCODER_KEYS}".split()) - set(keys) if task == "pan24" else set()


def _upgrade_recipe(recipe: Mapping[str, Any]) -> Values:
    foreign = (_ENCODER_KEYS if recipe.get("method") == "passages" else _DETECTOR_KEYS).split()
    return {key: value for key, value in recipe.items() if key not in foreign}


def upgrade_manifest(old: Values) -> Values:
    """The values of a manifest, in today's format."""
    blend = [_upgrade_model(model) for model in old.get("blend", [])]
    return _upgrade_model(old) | {"blend": blend, "starts_from_folds": "parent" in old["data"]}


def _upgrade_model(old: Values) -> Values:
    model = old | {"recipe": old["recipe"] and _upgrade_recipe(old["recipe"])}
    model["members"] = [member | {"recipe": _upgrade_recipe(member["recipe"])} for member in old.get("members", [])]
    if (stacker := old.get("stacker")) and stacker["key"]:
        model["stacker"] = stacker | {"key": content_hash([stacker["key"], mixing_settings(model["recipe"])])}
    return model
