"""Identifying and loading the family `python`: an object in memory, or a class named in a card."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from restabench.errors import RestabenchError, format_cause, format_suggestion
from restabench.io.files import compute_digest
from restabench.models.protocol import ModelIdentity, TextModel
from restabench.models.weight_files import hash_files, list_files
from restabench.specs.model_card import ModelCard
from restabench.specs.model_choice import ModelChoice

_FINGERPRINTED_KEYS = {"options", "pooling", "max_tokens"}


def identify(model: ModelChoice) -> ModelIdentity:
    """Fingerprint `model` by its source file, the files in `depends_on`, and its settings."""
    card = model.card
    if model.loaded:
        return ModelIdentity.create_ephemeral()
    module_name, _, class_name = card.source.rpartition(":")
    source_path = _find_source_file(module_name, card.name)
    if card.depends_on is None:  # the code may read any file, and that file may change
        return ModelIdentity.create_ephemeral()
    dependencies = [file for path in card.depends_on for file in list_files(Path(path))]
    content_hash = hash_files([source_path, *dependencies])
    settings = card.model_dump(include=_FINGERPRINTED_KEYS)
    fingerprint = compute_digest(content_hash, class_name, settings)
    return ModelIdentity(fingerprint, f"sha256:{content_hash}")


def load(model: ModelChoice, identity: ModelIdentity, device: str) -> TextModel:
    """Instantiate `model` on `device`. An object that is already in memory stays on its device."""
    import torch

    from restabench.models.custom.wrappers import CustomEncoder, CustomNetwork, wrap_user_errors

    card = model.card
    if model.loaded:
        instance, tokenizer = model.loaded
    else:
        with wrap_user_errors(card.name):
            instance, tokenizer = _instantiate_class(card), None
            if isinstance(instance, torch.nn.Module):
                instance.to(device)
    if hasattr(instance, "represent"):
        return CustomEncoder(card, instance)
    if tokenizer is None:
        tokenizer = getattr(instance, "tokenizer", None)
    if tokenizer is None or not isinstance(instance, torch.nn.Module):
        raise RestabenchError(
            f"{card.name}: {type(instance).__name__} needs a method `represent(texts, "
            "unit_starts)`, or must be a torch module with a `tokenizer`."
        )
    return CustomNetwork(card, instance, tokenizer)


def _find_source_file(module_name: str, model_name: str) -> Path:
    if module_name.endswith(".py"):
        return list_files(Path(module_name))[0]
    try:
        spec = find_spec(module_name)  # imports the parent packages
    except (ImportError, ValueError) as error:
        raise RestabenchError(
            f"{model_name}: cannot import {module_name!r} ({format_cause(error)})."
        ) from error
    if not (spec and spec.origin):
        raise RestabenchError(
            f"{model_name}: no module named {module_name!r}. Install it, or give `source` as a "
            "path relative to the card: my_model.py:MyModel."
        )
    return Path(spec.origin)


def _instantiate_class(card: ModelCard) -> Any:
    module_name, _, class_name = card.source.rpartition(":")
    is_file = module_name.endswith(".py")
    module = _execute_file(Path(module_name)) if is_file else import_module(module_name)
    if not hasattr(module, class_name):
        names = [name for name, value in vars(module).items() if callable(value)]
        hint = format_suggestion(class_name, names)
        raise RestabenchError(f"{card.name}: {module_name} has no {class_name!r}. {hint}")
    return getattr(module, class_name)(**card.options)


def _execute_file(path: Path) -> ModuleType:
    """Run `path` as a module that can import the files next to it.

    It is compiled from source, since cached bytecode can miss an edit within the same second.
    """
    module = ModuleType(f"restabench_custom_{compute_digest(str(path))[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
