"""Converts between JSON and Python's values without changing a number's digits."""

import json
import math
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from json.encoder import encode_basestring
from typing import Any
from uuid import UUID

import settings


class WrittenFloat(float):
    """Calculates as a float, and prints as it was written."""

    text: str

    def __repr__(self) -> str:
        return self.text


def parse_float(text: str) -> float:
    number = float(text)
    if repr(number) == text:
        return number
    written = WrittenFloat(number)
    written.text = text
    return written


def decode(text: bytes) -> Any:
    return json.loads(text, parse_float=parse_float)


def encode(value: object, depth: int = 0) -> str:
    if isinstance(value, str):
        return encode_basestring(value)
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, WrittenFloat):
        return value.text
    if isinstance(value, (float, Decimal)):
        if not (value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)):
            raise ValueError(f"the result holds {value}, which JSON cannot hold")
        return str(value)
    if depth > settings.MAX_DEPTH:
        raise ValueError("the result is nested too deeply, or contains itself")
    if isinstance(value, Mapping):
        return "{" + ",".join([f"{encode_key(k)}:{encode(v, depth + 1)}" for k, v in value.items()]) + "}"
    if isinstance(value, (set, frozenset)):
        value = in_order(value)
    if isinstance(value, Iterable) and not isinstance(value, (bytes, bytearray)):
        return "[" + ",".join([encode(item, depth + 1) for item in value]) + "]"
    return encode(simplify(value), depth + 1)


def encode_key(key: object) -> str:
    text = encode(key)
    return text if text.startswith('"') else encode_basestring(text)


def in_order(items: Iterable[Any]) -> list[object]:
    """A set's own order differs from one worker to the next."""
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=repr)


def simplify(value: object) -> object:
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Enum):
        return value.value
    if hasattr(type(value), "__dataclass_fields__"):
        return vars(value)
    raise TypeError(f"the result holds a value of type {type(value).__name__}, which JSON cannot hold")
