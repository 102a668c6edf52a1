"""Reporting the errors of Transformers' loaders."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from safetensors import SafetensorError
from transformers.utils import logging

from restabench.errors import RestabenchError, format_cause
from restabench.models.huggingface.hub import configure_client
from restabench.models.memory import MEMORY_HINT, is_out_of_memory

_MAX_CAUSE_LENGTH = 600  # some messages list every known architecture


@contextmanager
def wrap_load_errors(model_name: str, default_hint: str = "") -> Iterator[None]:
    """Run Transformers' loaders quietly, and convert their errors to a RestabenchError.

    The message has `model_name`, the cause, and advice for that cause or else `default_hint`.
    """
    try:
        # The loaders call the hub themselves, such as for remote code in another repository.
        with _silence_transformers(), configure_client():
            yield
    except RestabenchError:
        raise
    except Exception as error:  # tokenizers raises bare exceptions
        cause = textwrap.shorten(format_cause(error), _MAX_CAUSE_LENGTH, placeholder=" ...")
        hint = _select_hint(error) or default_hint
        raise RestabenchError(f"{model_name} did not load: {cause}. {hint}".rstrip()) from error


def _select_hint(error: Exception) -> str | None:
    if "trust_remote_code" in str(error):
        return "If you trust its code, write a card with `trust_remote_code: true`."
    if is_out_of_memory(error):
        return MEMORY_HINT
    if "ignore_mismatched_sizes" in str(error):
        return "The shapes of its weights do not match its config.json. Save the model again."
    if isinstance(error, SafetensorError):
        return "A weights file is damaged. Save or download the model again."
    return None


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Hide its progress bars, and its reports on the unused weights of heads."""
    verbosity, had_progress_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    with warnings.catch_warnings(action="ignore"):  # it warns if the environment sets the bars
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
