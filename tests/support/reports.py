"""Headline scores of in-memory features, synthetic results, and a small simulated study."""

from contextlib import contextmanager
from itertools import combinations_with_replacement
from unittest.mock import patch

import numpy as np
import yaml
from support.features import extract_features

from restabench.analyses.headline import gain, rsa
from restabench.analyses.headline.analysis import analyse
from restabench.analyses.headline.specs import Headline
from restabench.extraction.feature_set import FeatureSet
from restabench.io.files import compute_digest
from restabench.results.result import Result
from restabench.results.serialization import get_result_path, write_result
from restabench.runner.batch import Batch
from restabench.specs.model_choice import find_model
from restabench.versions import METHOD_VERSION

# Names that need escaping in HTML, spreadsheets, LaTeX and paths.
HOSTILE_NAMES = ["<script>alert(1)</script>", "=1+1", "a_b&c", "../x"]


def compute_headline_tables(dataset, layers_by_run):
    """Run the headline on `layers_by_run`: `{run name: {layer: (unit_count, feature_count)}}`."""
    spec, word_rate, arrays = Headline(kind="headline"), find_model("word-rate"), {}
    for run in dataset.runs:
        arrays[spec.model_request, run] = {
            layer: vectors.astype(np.float32) for layer, vectors in layers_by_run[run.name].items()
        }
        control = extract_features(word_rate, run, spec.control_request.context)
        arrays[spec.control_request, run] = control.arrays
    return analyse(spec, dataset, FeatureSet("cpu", arrays)).details["tables"]


@contextmanager
def limit_permutations(count=19):
    """Limit the headline to `count` permutations, its main cost. With 0 it has no p-values."""
    with (
        patch.object(rsa, "MAX_PERMUTATIONS", count),
        patch.object(gain, "MAX_PERMUTATIONS", count),
    ):
        yield


def generate_slow_noise(rng, shape, autocorrelation):
    """Draw an AR(1) process of `shape` along its first axis, with unit variance."""
    noise = rng.standard_normal(shape, np.float32)
    for i in range(1, len(noise)):
        noise[i] = autocorrelation * noise[i - 1] + (1 - autocorrelation**2) ** 0.5 * noise[i]
    return noise


def make_stored_table(score, noise=1e-5, seed=0, subject_count=8, block_count=10, p_value=0.005):
    """Make a headline table whose cells have the SD `noise`, and sum to `score`."""
    blocks = list(combinations_with_replacement(range(block_count), 2))
    values = noise * np.random.default_rng(seed).standard_normal((subject_count, len(blocks)))
    values += (score - values.sum()) / values.size
    return {
        "values": values.tolist(),
        "blocks": blocks,
        "weights": [1.0] * len(blocks),
        "layers": ["L1", "L0", "L1", "L1", "L1"],
        "p_value": p_value,
    }


def make_headline_result(
    model,
    table,
    role="model",
    day=1,
    dataset="study",
    *,
    spec="headline",
    metric="rsa_lag",
    layers=("all",),
    hash="a" * 64,
    fingerprint=None,
    simulated=False,
    method_version=METHOD_VERSION,
):
    """Make a result without score blocks, with `table` (or None) as the table of `metric`.

    `day` is the day of its creation, `hash` identifies the dataset, and `fingerprint` the model.
    """
    provenance = {
        "method_version": method_version,
        "spec": {"kind": "headline", "layers": list(layers)},
        "spec_argument": spec,
        "dataset": {
            "argument": dataset,
            "hash": hash,
            "simulated": simulated,
            "description": "",
            "license": "",
            "citation": "",
            "tr_s": 2.0,
            "subjects": ["s1"],
        },
        "models": {
            "model": {
                "name": model,
                "role": role,
                "argument": model,
                "source": model,
                "revision": "1",
                "family": "huggingface",
                "description": "",
                "precision": "float32",
                "fingerprint": fingerprint or model,
            }
        },
        "packages": {"restabench": "0"},
        "device": "cpu",
        "created": f"2020-01-{day:02}T00:00:00+00:00",
    }
    key = compute_digest(method_version, provenance["spec"], hash, fingerprint or model)
    details = {"metric": metric, "region": "all", "tables": {metric: table} if table else {}}
    return Result(spec, dataset, model, None, key, provenance, [], details, [])


def write_results(output_directory, *results):
    """Write `results` to `output_directory`, and return it."""
    for result in results:
        write_result(result, get_result_path(output_directory, *result.scope))
    return output_directory


def write_yaml(path, **content):
    """Write `content` to `path`, and return that as a string."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(content))
    return str(path)


def write_story(directory, run_name, scan_count, rng):
    """Write one to four random words for each scan, in sentences of seven words.

    Returns the entry of the run for a dataset card.
    """
    word_counts = rng.integers(1, 5, scan_count)
    onsets_s = [2 * scan + k / 2 for scan, count in enumerate(word_counts) for k in range(count)]
    lines = ["word\tonset_s"]
    for i, onset_s in enumerate(onsets_s):
        word = "".join(rng.choice(list("aeinrst"), rng.integers(2, 8))).title()
        punctuation = "." if i % 7 == 6 else ""
        lines.append(f"{word}{punctuation}\t{onset_s}")
    (directory / f"{run_name}.tsv").write_text("\n".join(lines))
    return {
        "name": run_name,
        "words": f"{run_name}.tsv",
        "responses": f"{run_name}-{{subject}}.npy",
    }


def write_planted_study(directory, name="planted", regions=("A", "B", "C", "D")):
    """Write five subjects whose responses follow hidden features with a delay of 4 s.

    Returns the card's path, and the hidden features as (scan_count, 6).
    """
    rng, scan_count = np.random.default_rng(0), 150
    directory.mkdir(parents=True, exist_ok=True)
    run = write_story(directory, "story", scan_count, rng)
    hidden = rng.standard_normal((scan_count, 6))
    for subject in range(5):
        signal = np.roll(hidden, 2, 0) @ rng.standard_normal((6, 3 * len(regions)))
        np.save(directory / f"story-s{subject}.npy", signal + 4 * rng.standard_normal(signal.shape))
    card_path = write_yaml(
        directory / "card.yaml",
        name=name,
        kind="timecourse",
        tr_s=2.0,
        runs=[run],
        simulated=True,
        regions=[region for region in regions for _ in range(3)],
        positions_mm={region: [-50 + 33 * i, 20 * i - 40, 10] for i, region in enumerate(regions)},
        license="CC0",
        citation="Made up.",
    )
    return card_path, hidden


def write_vectors_card(path, name, hidden, noise, **card):
    """Write a precomputed model: L0 is noise, and L1 is `hidden` plus noise of the SD `noise`."""
    layers = np.random.default_rng(int(1000 * noise)).standard_normal((2, *hidden.shape))
    source = f"./{path.stem}.npz"
    card_path = write_yaml(path, name=name, family="precomputed", source=source, **card)
    np.savez(path.with_suffix(".npz"), L0=layers[0], L1=hidden + noise * layers[1])
    return card_path


def run_specs(specs, models, dataset, output_directory):
    """Run `specs` for `models` on `dataset`, with no failure, and return `output_directory`."""
    outcomes = Batch(specs, models, [dataset], output_directory).run()
    assert not {name: outcome.message for name, outcome in outcomes if outcome.status == "failed"}
    return output_directory
