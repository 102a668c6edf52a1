"""Field types that specs and cards share."""

import re
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from restabench.errors import format_suggestion
from restabench.stimuli.inputs import Context

MAX_LIST_LENGTH = 1000
NAMED_LAYERS = ("all", "emb", "first", "middle", "last", "surprisal")

_Item = TypeVar("_Item")


def check_context(value: Any) -> Context:
    """Return `value` if it is a sentence count or "all", and raise `ValueError` otherwise."""
    if value == "all" or (type(value) is int and value >= 0):
        return value
    raise ValueError(f"context must be a non-negative integer or 'all', got {value!r}.")


def _check_layer(name: str) -> str:
    if name in NAMED_LAYERS or re.fullmatch(r"L(0|[1-9]\d*)", name):
        return name
    number = re.search(r"[1-9]\d*", name)
    choices = [*NAMED_LAYERS, f"L{number[0]}" if number else "L0"]
    raise ValueError(f"unknown layer {name!r}. {format_suggestion(name, choices)}")


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _check_unique[Value](values: list[Value]) -> list[Value]:
    for index, value in enumerate(values):  # a set would require hashable values
        if value in values[:index]:
            raise ValueError(f"{value!r} is listed twice. Remove one.")
    return values


class _ItemOrListSchema:
    """Makes the JSON Schema of a list also accept a single item."""

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        list_schema = handler(schema)
        return {"anyOf": [list_schema["items"], list_schema]}


# A non-empty list of unique values. A single value is accepted as a list of length 1.
OneOrMore = Annotated[
    list[_Item],
    Field(min_length=1, max_length=MAX_LIST_LENGTH),
    BeforeValidator(_wrap_in_list),
    AfterValidator(_check_unique),
    _ItemOrListSchema(),
]
Name = Annotated[str, Field(min_length=1, max_length=1000)]
ContextField = Annotated[Context, PlainValidator(check_context, json_schema_input_type=Context)]
Layer = Annotated[str, AfterValidator(_check_layer)]
Delay = Annotated[float, Field(ge=-60, le=60)]  # in seconds
Precision = Literal["float32", "bfloat16", "float16"]
Pooling = Literal["mean", "last", "input"]
Cleaning = Literal["cosine", "butterworth", "mean"]
Distance = Literal["cosine", "correlation", "euclidean"]
Comparison = Literal["pearson", "spearman"]
