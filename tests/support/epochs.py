"""A simulated EEG study, written with MNE as arrays, as epochs and as continuous recordings."""

from pathlib import Path

import mne
import numpy as np
import pandas as pd
import yaml
from support.published import get_demo_words

from restabench.datasets.loading import load_dataset
from restabench.specs.catalog import find_dataset

CHANNELS = ["Fz", "Cz", "Pz", "Oz"]
RATE_HZ = 100.0
START_S, STOP_S = -0.1, 0.39
WORD_COUNT = 40


def build_word_table():
    """One story, with a word every 0.6 s."""
    onsets_s = np.round(1 + 0.6 * np.arange(WORD_COUNT), 2)
    return pd.DataFrame({"word": get_demo_words(WORD_COUNT), "onset": onsets_s})


def simulate_raw(seed, rejected=(), first_samp=0):
    """Noise in volts, with an EOG channel, and the words at the indices `rejected` marked bad."""
    info = mne.create_info([*CHANNELS, "EOG"], RATE_HZ, ["eeg"] * len(CHANNELS) + ["eog"])
    values = 1e-5 * np.random.default_rng(seed).normal(size=(len(CHANNELS) + 1, 2600))
    raw = mne.io.RawArray(values, info, first_samp, verbose="error")
    onsets_s = build_word_table()["onset"].to_numpy()[list(rejected)]
    return raw.set_annotations(mne.Annotations(onsets_s, 0.1, "BAD_blink"), verbose="error")


def cut_epochs(raw, table=None, **options):
    """Cut `raw` at the onsets of `table`, which becomes the metadata, and drop bad epochs."""
    table = build_word_table() if table is None else table
    samples = np.round(table["onset"].to_numpy() * raw.info["sfreq"]).astype(int) + raw.first_samp
    events = np.column_stack([samples, np.zeros_like(samples), np.ones_like(samples)])
    options = {"tmin": START_S, "tmax": STOP_S, "baseline": None, "metadata": table, **options}
    return mne.Epochs(raw, events, preload=True, verbose="error", **options)


def convert_to_array(epochs, word_count=WORD_COUNT):
    """Return the data channels of `epochs`, with NaN for each dropped epoch."""
    data = epochs.get_data("data", verbose="error")
    values = np.full((word_count, *data.shape[1:]), np.nan)
    values[epochs.selection] = data
    return values


def load_epochs_card(responses, run=None, **card_keys):
    """Write a card of one run in the working directory, and load its responses."""
    run = {"name": "run", "words": "words.tsv", "responses": responses, **(run or {})}
    run = {key: value for key, value in run.items() if value is not None}
    card = {"name": "eeg", "kind": "epochs", "runs": [run], **card_keys}
    Path("card.yaml").write_text(yaml.safe_dump(card))
    dataset = load_dataset(find_dataset("card.yaml"))
    assert dataset.content_hash  # reads the responses
    return dataset
