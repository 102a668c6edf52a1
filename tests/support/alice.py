"""Alice with the word list from which the independent reference values were computed.

That list has a row for each clitic, and the reference put a space before it ("did n't"). The
`files` reader would join those rows as they are printed, so this reader takes them as they are.
"""

import csv
from dataclasses import replace
from itertools import pairwise, starmap

import pandas as pd
from support.simulated import write_card

from restabench.datasets.readers import files
from restabench.datasets.words import build_run
from restabench.stimuli.sentences import find_ends_by_punctuation
from restabench.stimuli.spacing import mark_space

NAME = "alice-reference"


def write_alice_card(directory, real_data):
    """Write the card, which needs `read_files` in place of the `files` reader."""
    run_entry = {
        "name": "story",
        "words": str(real_data("../reference/alice-words.tsv")),
        "first_scan_s": 20,
        "responses": f"{real_data('alice2016/alice_data_shared/6mm')}/{{subject}}-timecourses.txt",
    }
    card = {"name": NAME, "kind": "timecourse", "tr_s": 2, "simulated": False}
    return write_card(directory, runs=[run_entry], **card)


def read_files(file):
    """Read the card `file` as the `files` reader does, but keep the rows of the reference list."""
    source = files.read(file)
    if file.card.name != NAME:
        return source
    (entry,) = file.card.runs
    rows = pd.read_csv(entry.words, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False)
    words = rows["word"].tolist()
    spaced_words = [words[0], *starmap(mark_space, pairwise(words))]
    onsets_s, sentence_ends = rows["onset_s"].tolist(), find_ends_by_punctuation(words)
    run = build_run(
        file.card, entry.name, spaced_words, onsets_s, entry.first_scan_s, sentence_ends
    )
    return replace(source, runs=[run])
