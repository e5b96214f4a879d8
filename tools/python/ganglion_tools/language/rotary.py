"""Reads a model's rotary positions, which versions of transformers write in different places."""

from ..layers import Keys
from .config import Config, is_positive

TABLES = ("rope_scaling", "rope_parameters")
LLAMA3 = {
    "factor": "factor",
    "low_freq_factor": "low_freq_factor",
    "high_freq_factor": "high_freq_factor",
    "original_max_position_embeddings": "original_positions",
}


def scaling_in(config: Config, key: str) -> Keys | None:
    """The table's `rotary_scaling`, if it has any. Every entry of the table must be understood."""
    table = config.get(key)
    remedy = 'Ganglion has only the rope_type "default", and "llama3" with its four numbers'
    if not isinstance(table, dict):
        raise config.refuse(key, remedy)
    kind = table.get("rope_type", table.get("type", "default"))
    numbers = {*LLAMA3} if kind == "llama3" else set()
    fixed = {"rope_type": kind, "type": kind, "partial_rotary_factor": 1}
    is_understood = all(
        is_positive(value) if name in (*numbers, "rope_theta") else (name, value) in fixed.items()
        for name, value in table.items()
    )
    if kind not in ("default", "llama3") or not is_understood or numbers - table.keys():
        raise config.refuse(key, remedy)
    if not numbers:
        return None
    if table["low_freq_factor"] >= table["high_freq_factor"]:
        raise config.refuse(key, "high_freq_factor must be above low_freq_factor")
    return {ours: table[theirs] for theirs, ours in LLAMA3.items()}


def rotary_keys(config: Config) -> Keys:
    """The keys of attention. transformers takes the first of two tables that is not empty, and its
    base if it has one."""
    config.require(rope_interleaved=False)
    if config.get("partial_rotary_factor") is not None:
        config.require(partial_rotary_factor=1)
    keys = [key for key in TABLES if config.get(key)]
    scalings = [scaling_in(config, key) for key in keys]
    if len(keys) == 2 and scalings[0] != scalings[1]:
        raise config.refuse(keys[1], f"{keys[0]} has another scaling; delete one of the two")
    config.accounted.add("rope_theta")
    base = (keys and config.get(keys[0]).get("rope_theta")) or config.number("rope_theta")
    return {"rotary_base": float(base)} | ({"rotary_scaling": scalings[0]} if any(scalings) else {})
