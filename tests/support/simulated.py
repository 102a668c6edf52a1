"""Simulated datasets in user-provided files, and a plain pandas reference for averaging scores."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

import restabench
from restabench.datasets.loading import load_dataset
from restabench.evaluate.evaluator import Evaluator
from restabench.evaluate.plan import Planner
from restabench.paths import get_bundled_directory
from restabench.specs.catalog import find_dataset
from restabench.specs.model_choice import resolve_model

PLANTED_DELAY_S = 4
TR_S = 2
WORDS_PER_SCAN = 4


def sample_words(word_count, seed=0):
    """Return `word_count` consecutive words of the demo's text, from an offset set by `seed`."""
    text = (get_bundled_directory("brain") / "demo" / "part-1.txt").read_text("utf-8")
    words = text.replace('"', "").split()
    return np.resize(np.roll(words, -37 * seed), word_count).tolist()


def write_card(directory, **card):
    """Write the keys `card` as a dataset card in `directory`, and return the file."""
    card_path = Path(directory) / "card.yaml"
    card_path.write_text(yaml.safe_dump({"name": "simulated", "simulated": True, **card}))
    return card_path


def load_card(card):
    """Load the dataset that `card` names."""
    return load_dataset(find_dataset(str(card)))


def write_timecourse(
    directory,
    subject_count=3,
    run_count=1,
    scan_count=150,
    voxel_count=12,
    strength=1.0,
    source_count=64,
    **card,
):
    """Write a time course to `directory`, and return its card, which has the extra keys `card`.

    `PLANTED_DELAY_S` after each unit, the voxels mix the first `source_count` features of the
    white-noise control, with the SD `strength`. The noise has SD 1.
    """
    directory, run_entries = Path(directory), []
    directory.mkdir(parents=True, exist_ok=True)
    text_scan_count = scan_count - 5
    for i in range(run_count):
        words = sample_words(WORDS_PER_SCAN * text_scan_count, i)
        # Random onsets vary the word rate, so that the nuisance regressors are not constant.
        onsets_s = np.sort(np.random.default_rng(i).uniform(0, TR_S * text_scan_count, len(words)))
        lines = [f"{word}\t{onset_s:.3f}" for word, onset_s in zip(words, onsets_s, strict=True)]
        (directory / f"run{i}.tsv").write_text("\n".join(["word\tonset_s", *lines]), "utf-8")
        run_entries.append({"name": f"run{i}", "words": f"run{i}.tsv"})
    card = {"kind": "timecourse", "tr_s": TR_S, **card}
    text_card = write_card(directory, runs=run_entries, **card)
    vectors, runs = restabench.represent("white-noise", text_card), load_card(text_card).runs
    for subject in range(subject_count):
        rng = np.random.default_rng([subject, 1])
        tuning = rng.standard_normal((source_count, voxel_count), np.float32) / source_count**0.5
        for run in runs:
            responses = rng.standard_normal((scan_count, voxel_count), np.float32)
            rows = [unit.row + PLANTED_DELAY_S // TR_S for unit in run.units]
            responses[rows] += strength * vectors[run.name]["L0"][:, :source_count] @ tuning
            np.save(directory / f"s{subject}-{run.name}.npy", responses)
    for entry in run_entries:
        entry["responses"] = f"{{subject}}-{entry['name']}.npy"
    return write_card(directory, runs=run_entries, **card)


def replace_responses(card, signals):
    """Overwrite the responses of `card`, from `write_timecourse`, with noise plus `signals`.

    `signals` maps each run's name to (unit_count, voxel_count), which is delayed as planted.
    """
    rng = np.random.default_rng(0)
    for run in load_card(card).runs:
        rows = [unit.row + PLANTED_DELAY_S // TR_S for unit in run.units]
        for file in sorted(card.parent.glob(f"*-{run.name}.npy")):
            responses = rng.normal(size=np.load(file).shape)
            responses[rows] += signals[run.name]
            np.save(file, responses)


def write_trials(
    directory, passage_lengths, subject_count=3, voxel_count=12, make_signal=None, **card
):
    """Write sentences in passages of `passage_lengths` to `directory`, and return their card.

    `make_signal` maps the card of the text to (row_count, source_count), which the voxels mix.
    """
    directory, row_count = Path(directory), sum(passage_lengths)
    directory.mkdir(parents=True, exist_ok=True)
    word_counts = np.random.default_rng(0).integers(3, 9, row_count)
    words = [word.strip(".?!,") for word in sample_words(word_counts.sum())]
    sentences = np.split(words, word_counts.cumsum()[:-1])
    passages = np.repeat(range(len(passage_lengths)), passage_lengths)
    lines = [
        f"{' '.join(sentence).capitalize()}.\tp{passage}"
        for sentence, passage in zip(sentences, passages, strict=True)
    ]
    (directory / "rows.tsv").write_text("\n".join(["text\tpassage", *lines]), "utf-8")
    run_entry = {"name": "rows", "words": "rows.tsv"}
    text_card = write_card(directory, kind="trials", runs=[run_entry], **card)
    sources = make_signal(text_card) if make_signal else np.zeros((row_count, 1))
    source_count = sources.shape[1]
    for subject in range(subject_count):
        rng = np.random.default_rng([subject, 2])
        tuning = rng.standard_normal((source_count, voxel_count)) / source_count**0.5
        np.save(directory / f"s{subject}.npy", rng.normal(sources @ tuning))
    run_entry["responses"] = "{subject}.npy"
    return write_card(directory, kind="trials", runs=[run_entry], **card)


@dataclass
class Scorer:
    """Scores a model with a spec that is given as keywords, and written to `directory`."""

    directory: Path

    def write_spec(self, kind, **settings):
        """Write a spec of `kind` with `settings`, and return the file."""
        spec_path = self.directory / f"{kind}.resta.yaml"
        spec_path.write_text(yaml.safe_dump({"kind": kind, **settings}))
        return spec_path

    def __call__(self, model, dataset, kind, **settings):
        """Return the long table."""
        return restabench.score(model, dataset, self.write_spec(kind, **settings))

    def compute_result(self, model, dataset, kind, output_directory=None, **settings):
        """Return the `Result`, which also has the details and the provenance."""
        planner = Planner([resolve_model(model)], [find_dataset(str(dataset))], controls=False)
        (job,) = planner.plan(self.write_spec(kind, **settings))
        with closing(Evaluator([job], output_directory)) as evaluator:
            return evaluator.get_result(job)


def select_rows(table, **labels):
    """Return the rows of the long `table` that have the given label in each column."""
    for column, label in labels.items():
        table = table[table[column].isna() if label is None else table[column] == label]
    return table


def get_score(table, **labels):
    """Return the value of the only row of the long `table` that has `labels`."""
    return select_rows(table, **labels)["value"].item()


def compute_mean(table, metric, by=None, **labels):
    """Average `metric` in the rows of `table` with `labels`: over runs first, then over subjects.

    Returns a number, or a Series that is indexed by the column or columns `by`.
    """
    by = [by] if isinstance(by, str) else by or []
    rows = select_rows(table, metric=metric, **labels)
    for columns in (dict.fromkeys(["metric", *by, "subject"]), ["metric", *by]):
        groups = rows.groupby(list(columns), sort=False, dropna=False, as_index=False)
        rows = groups["value"].mean()
    return rows.set_index(by)["value"] if by else rows["value"].item()
