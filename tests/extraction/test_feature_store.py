"""What the feature store caches, and what it must extract again."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.torch import load_file, save_file
from support.features import extract_features
from support.reports import write_yaml
from support.stories import build_story
from support.tiny import save_tiny_gpt2
from transformers import AutoModel, AutoTokenizer

import restabench
from restabench.errors import NotApplicableError, RestabenchError
from restabench.extraction.feature_store import Extraction, FeatureStore
from restabench.specs.model_choice import ModelChoice, find_model, resolve_model
from restabench.stimuli.run import build_trial_run

pytestmark = pytest.mark.usefixtures("empty_cache")

IDENTIFY_MODELS_SCRIPT = """
import sys
from restabench.extraction.feature_store import FeatureStore
from restabench.registries.families import FAMILIES
from restabench.registries.lazy import import_object
from restabench.specs.model_choice import find_model

for name in sys.argv[1:]:
    FeatureStore().identify_model(find_model(name))
for family in FAMILIES.values():
    import_object(family.identify)
print(*sys.modules)
"""


@pytest.fixture
def in_memory_model(tiny_model):
    return AutoModel.from_pretrained(tiny_model), AutoTokenizer.from_pretrained(tiny_model)


def extract_last_layer(model, run, context=2, **options):
    """Extract L1 with a new store, which shares only the disk cache with earlier ones."""
    return extract_features(resolve_model(model), run, context, **options).arrays["L1"]


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:-100])


def corrupt_middle_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content)


def test_prefetched_features_match_separate_extraction(tiny_model, loaded_models, empty_cache):
    model, run = find_model(tiny_model), build_story(40)
    required, *prefetched = extractions = [
        Extraction(model, run, 2),
        Extraction(model, run, 0),
        Extraction(model, run, "all"),
        Extraction(model, run, 2, perturbation="shuffle-context"),
    ]
    FeatureStore("cpu").extract([required], prefetched)
    cached = [FeatureStore("cpu").load_entry(extraction) for extraction in extractions]
    assert len(loaded_models) == 1
    shutil.rmtree(empty_cache)
    for extraction, entry in zip(extractions, cached, strict=True):
        expected = FeatureStore("cpu").load_entry(extraction)
        assert_allclose(entry.arrays["L1"], expected.arrays["L1"], atol=1e-5)
    assert len(loaded_models) == 1 + len(extractions)


def test_second_run_loads_no_model(tiny_model, loaded_models):
    table = restabench.score(tiny_model, "demo", "delay")
    assert table.equals(restabench.score(tiny_model, "demo", "delay"))
    restabench.score(tiny_model, "demo", "regions")  # a new result from the same features
    assert len(loaded_models) == 1


@pytest.mark.parametrize("damage_file", [Path.unlink, truncate_file, corrupt_middle_byte])
def test_evicted_or_damaged_entry_is_extracted_again(
    tiny_model, loaded_models, empty_cache, damage_file
):
    store, extraction = FeatureStore("cpu"), Extraction(find_model(tiny_model), build_story(40), 2)
    expected = store.load_entry(extraction).arrays["L1"]
    store.close()
    (entry_path,) = empty_cache.rglob("*.npz")
    damage_file(entry_path)
    assert_array_equal(store.load_entry(extraction).arrays["L1"], expected)
    assert len(loaded_models) == 2
    # The entry has been repaired.
    assert_array_equal(extract_last_layer(tiny_model, build_story(40)), expected)
    assert len(loaded_models) == 2


def test_cache_key_covers_text_pooling_and_card(tiny_model, loaded_models, tmp_path):
    for run in (build_story(12), build_story(11, ["other"])):
        extract_last_layer(tiny_model, run)
    for passages in ([1, 1], [1, 2]):
        extract_last_layer(tiny_model, build_trial_run("story", ["One two.", "Three."], passages))
    extract_last_layer(tiny_model, build_story(12), pooling="last")
    for settings in ({"precision": "bfloat16"}, {"max_tokens": 16}, {"random_seed": 1}):
        card = write_yaml(tmp_path / "card.yaml", name="tiny", source=str(tiny_model), **settings)
        extract_last_layer(card, build_story(12))
    assert len(loaded_models) == 8


def test_cache_key_covers_weights_but_not_directory(
    tiny_model, loaded_models, tmp_path, monkeypatch
):
    monkeypatch.setattr("restabench.io.cache._MIN_CACHED_HASH_BYTES", 0)
    original = extract_last_layer(tiny_model, build_story(12))
    directory = shutil.copytree(tiny_model, tmp_path / "moved")
    assert_array_equal(extract_last_layer(directory, build_story(12)), original)
    assert len(loaded_models) == 1
    # Change the weights, but neither the size nor the modification time of their file.
    path = directory / "model.safetensors"
    stat, weights = path.stat(), load_file(path)
    weights["transformer.ln_f.weight"] = 2 * weights["transformer.ln_f.weight"]
    save_file(weights, path, {"format": "pt"})
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert path.stat().st_size == stat.st_size
    assert_allclose(extract_last_layer(directory, build_story(12)), 2 * original, atol=1e-5)


def test_weights_changed_after_fingerprinting_are_rejected(tiny_model, tmp_path):
    directory = shutil.copytree(tiny_model, tmp_path / "training")
    store, model = FeatureStore("cpu"), find_model(directory)
    assert store.identify_model(model).is_cacheable
    save_tiny_gpt2(directory, seed=1)
    with pytest.raises(RestabenchError, match="changed while it was being scored"):
        store.load_model(model)


def test_in_memory_model_is_not_cached(in_memory_model, empty_cache):
    network, _ = in_memory_model
    original = extract_last_layer(in_memory_model, build_story(12))
    network.ln_f.register_forward_hook(lambda module, arguments, output: 2 * output)
    assert_allclose(extract_last_layer(in_memory_model, build_story(12)), 2 * original, atol=1e-6)
    assert not list(empty_cache.rglob("*.npz"))


def test_nan_features_are_rejected(in_memory_model):
    network, _ = in_memory_model
    network.ln_f.bias.data[0] = torch.nan
    with pytest.raises(RestabenchError, match="NaN or infinite values at layer L1"):
        extract_last_layer(in_memory_model, build_story(12))


def test_variant_with_unused_key_is_not_applicable():
    card = find_model("glove").card.model_copy(update={"precision": "bfloat16"})
    with pytest.raises(NotApplicableError, match="'static' has no 'precision'"):
        FeatureStore("cpu").load_model(ModelChoice(card, "glove"))


def test_identifying_models_imports_no_torch(tiny_model):
    models = [tiny_model, "use-lite", "glove-6b-50d-40k", "word-rate"]
    command = [sys.executable, "-c", IDENTIFY_MODELS_SCRIPT, *models]
    modules = subprocess.check_output(command, text=True).split()
    assert "restabench.extraction.feature_store" in modules
    assert {"torch", "transformers"}.isdisjoint(modules)
