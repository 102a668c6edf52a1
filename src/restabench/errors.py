"""Errors for users. A message names the file, the cause and the fix."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

MAX_LISTED_CHOICES = 25


class RestabenchError(Exception):
    """Invalid input or an unusable environment. It is shown without a traceback."""


class DatasetUnavailableError(RestabenchError):
    """A dataset is not on this machine and could not be downloaded."""


class NotApplicableError(RestabenchError):
    """A spec requires something that this dataset or model does not have."""


class UndefinedScoreWarning(UserWarning):
    """A score is NaN. The message gives the reason."""


def format_cause(error: BaseException) -> str:
    """Format the type and message of `error` on one line, for an error that wraps it."""
    message = " ".join(str(error).split()).rstrip(".")
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def format_suggestion(name: object, choices: Iterable[str]) -> str:
    """Suggest the item of `choices` that is closest to `name`, or list them if none is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if matches := get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[matches[0]]!r}?"
    names = list(by_lower_case.values())
    ellipsis = ", ..." if len(names) > MAX_LISTED_CHOICES else ""
    return f"Choose from: {', '.join(names[:MAX_LISTED_CHOICES]) or 'none'}{ellipsis}."


def format_names(names: Sequence[str], max_count: int = 8) -> str:
    """List the first `max_count` of `names`, and count the remainder."""
    remainder = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + remainder
