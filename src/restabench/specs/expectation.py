"""One entry of a spec's `expect:` list."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from restabench.specs.fields import ContextField, Name
from restabench.specs.yaml_loader import StrictModel, build_field_error

_ASSERTION_KEYS = {"peak", "at", "between", "above", "below"}
_GATE_KEYS = {"significantly_above", "not_below", "tolerance"}


class Expectation(StrictModel):
    """Selects rows by their columns, averages over runs and then subjects, and asserts."""

    metric: Name
    """The metric to test."""
    layer: Name | None = None
    """A layer's name, or `best` for the one with the highest score among the selected rows."""
    context: ContextField | None = None
    variant: Name | None = None
    subject: Name | None = None
    run: Name | None = None
    region: Name | None = None
    """By default, it is `all` where the result has that region."""
    delay_s: float | None = None
    segment: Name | None = None
    """By default, it is `all` where the result has that segment."""
    other_model: Name | None = None
    other_layer: Name | None = None
    other_context: ContextField | None = None
    other_variant: Name | None = None
    other_subject: Name | None = None
    other_region: Name | None = None

    peak: Literal["delay_s", "context", "layer", "region", "segment", "variant"] | None = None
    """Test where along this column the score is highest, not the score itself."""
    at: float | str | None = None
    """With `peak`: the value at which the peak must lie."""
    between: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    """The lowest and highest value allowed, both included."""
    above: float | Name | None = None
    """A number, or a control or model whose score (at its best layer) must be exceeded."""
    below: float | Name | None = None
    """A number, or a control or model whose score must not be reached."""
    significantly_above: float | Name | None = None
    """A number, a model, or a directory of results. The paired difference must be above 0."""
    not_below: float | Name | None = None
    """The same choices. It fails if the score is significantly lower, by more than `tolerance`."""
    tolerance: Annotated[float, Field(ge=0)] = 0.0
    """With `not_below`: the largest drop that passes even if it is significant."""

    @model_validator(mode="after")
    def _check_assertions(self) -> Self:
        if self.tolerance and self.not_below is None:
            raise build_field_error(("tolerance",), "'tolerance' applies to 'not_below'. Add that.")
        if not self.gates and not self.has_bounds:
            raise ValueError(
                "this entry asserts nothing. Add above, below, between, at, significantly_above "
                "or not_below."
            )
        if self.peak and self.gates:
            raise build_field_error(
                ("peak",), "a peak's position has no interval. Test it with 'at' or 'between'."
            )
        if self.between and self.between[0] > self.between[1]:
            raise build_field_error(("between",), "'between' takes the lower bound first.")
        if self.peak is None and self.at is not None:
            raise build_field_error(("at",), "'at' says where a peak lies. Add 'peak'.")
        if self.peak and self.peak in self.selection:
            raise build_field_error(
                ("peak",), f"{self.peak!r} is fixed, so it has no peak. Remove it."
            )
        if self.peak and self.reference_models:
            raise build_field_error(
                ("peak",), "a peak's position can be compared with numbers only."
            )
        has_range = any(bound is not None for bound in (self.between, self.above, self.below))
        if has_range and self.peak not in (None, "delay_s", "context"):
            raise build_field_error(
                ("peak",), f"{self.peak!r} is not numeric. Test its peak with 'at'."
            )
        return self

    @property
    def selection(self) -> dict[str, Any]:
        """The label that this entry fixes for each column, `metric` included."""
        return self.model_dump(exclude_none=True, exclude=_ASSERTION_KEYS | _GATE_KEYS)

    @property
    def has_bounds(self) -> bool:
        """Whether this entry makes an assertion that uses no interval."""
        return any(bound is not None for bound in (self.at, self.between, self.above, self.below))

    @property
    def gates(self) -> dict[str, float | str]:
        """The reference of each assertion that uses an interval, by its key."""
        return self.model_dump(exclude_none=True, include=_GATE_KEYS - {"tolerance"})

    @property
    def reference_models(self) -> list[str]:
        """The models whose scores are bounds."""
        return [bound for bound in (self.above, self.below) if isinstance(bound, str)]
