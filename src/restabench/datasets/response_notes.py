"""Remarks on the subjects, columns and rows that a dataset lacks."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from restabench.datasets.subjects import Subject
from restabench.errors import format_names
from restabench.stimuli.run import Run


def describe_subjects(subjects: Sequence[Subject], column_noun: str) -> list[str]:
    """List the `subjects` that are excluded, naming `column_noun`, and the notes of the others."""
    notes = [
        f"Subject {subject.name} is excluded: every {column_noun} is constant."
        for subject in subjects
        if not subject.row_counts
    ]
    kept = [subject for subject in subjects if subject.row_counts]
    return [*notes, *dict.fromkeys(note for subject in kept for note in subject.notes)]


def describe_run(
    run: Run, subjects: Sequence[Subject], present_rows: Mapping[Subject, np.ndarray]
) -> Iterator[str]:
    """Yield what `subjects` lack of `run`. `present_rows` has a mask for each who has the run."""
    is_present = np.array(list(present_rows.values()))
    if absent := [subject.name for subject in subjects if subject not in present_rows]:
        yield f"Run {run.name!r} is missing or constant for {format_names(absent)}."
    if len({subject.row_counts[run.name] for subject in present_rows}) > 1:
        yield f"Run {run.name!r} is cut to its shortest: {is_present.shape[1]} scans."
    if not is_present.all():
        noun = "scans" if run.sampling.has_delays else "trials"
        yield (
            f"Run {run.name!r} has {is_present.sum():,} responses, and {(~is_present).sum():,} "
            f"are missing. {is_present.any(axis=0).sum():,} of its {is_present.shape[1]:,} {noun} "
            "have at least one."
        )
