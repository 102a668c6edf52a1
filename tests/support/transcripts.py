"""Writers of one timed story in every supported format, and a reader of its model inputs."""

import csv
import html
import json
import re
from functools import partial

from support import lab

from restabench.datasets.words import build_run_from_transcript, read_transcript
from restabench.specs.dataset_card import DatasetCard
from restabench.stimuli.inputs import build_text_inputs

CARD = DatasetCard(name="lab", kind="timecourse", tr_s=2.0, runs=[{"name": "a", "words": "a"}])


def time_words(words, step_s=0.5):
    """Return (word, start_s, end_s) for each of `words`, from 1 s on."""
    return [(word, 1 + i * step_s, 1.25 + i * step_s) for i, word in enumerate(words)]


def read_run(path, **options):
    return build_run_from_transcript(CARD, "story", read_transcript(path, **options), 0)[0]


def get_full_text(run):
    return build_text_inputs(run, "all")[-1].text


def write_table(path, entries, encoding="utf-8", delimiter=",", header=("word", "start", "end")):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([header, *entries] if header else entries)


def write_workbook(path, entries):
    lab.write_workbook(path, words=[("word", "start", "end"), *entries])


def write_events(path, entries):
    rows = [(start_s, end_s - start_s, word) for word, start_s, end_s in entries]
    write_table(path, [(0, 1, "n/a"), *rows], delimiter="\t", header=("onset", "duration", "word"))


def write_gentle_csv(path, entries):
    rows = [(word, re.sub(r"\W", "", word.lower()), *times_s) for word, *times_s in entries]
    write_table(path, rows, header=None)


def write_textgrid(path, entries, **options):
    intervals = [(start_s, end_s, word) for word, start_s, end_s in entries]
    lab.write_textgrid(path, {"words": intervals}, **options)


def write_json(path, entries, prefix="", **keys):
    words = [{"word": prefix + word, "start": start, "end": end} for word, start, end in entries]
    path.write_text(json.dumps({**keys, "segments": [{"words": words}]}))


def write_gentle_json(path, entries):
    """Gentle's words have no punctuation, which is only in its transcript."""
    words = [
        {"case": "success", "word": match[0], "start": start_s, "end": end_s}
        for word, start_s, end_s in entries
        if (match := re.search(r"\w(.*\w)?", word))
    ]
    transcript = " ".join(word for word, _, _ in entries)
    path.write_text(json.dumps({"transcript": transcript, "words": words}))


def format_timestamp(time_s, decimal_mark="."):
    return f"00:{time_s // 60:02.0f}:{time_s % 60:06.3f}".replace(".", decimal_mark)


def write_subtitles(path, entries):
    is_vtt = path.suffix == ".vtt"
    cues = ["WEBVTT\n"] if is_vtt else []
    for number, (word, *times_s) in enumerate(entries, 1):
        times = " --> ".join(format_timestamp(time_s, "." if is_vtt else ",") for time_s in times_s)
        cues.append(f"{number}\n{times}\n{html.escape(word) if is_vtt else word}\n")
    path.write_text("\n".join(cues), "utf-8")


# These write any label as it is.
VERBATIM_WRITERS = {
    "words.csv": write_table,
    "words.tsv": partial(write_table, encoding="utf-16", delimiter="\t"),
    "words.xlsx": write_workbook,
    "align.csv": write_gentle_csv,
    "words.TextGrid": write_textgrid,
    "words.json": write_json,
    "words.srt": write_subtitles,
    "words.vtt": write_subtitles,
}
WRITERS = VERBATIM_WRITERS | {
    "events.tsv": write_events,
    "short.TextGrid": partial(write_textgrid, form="short", encoding="utf-16"),
    "chronological.TextGrid": partial(write_textgrid, form="chronological"),
    "whisper.json": partial(write_json, prefix=" "),
    "align.json": write_gentle_json,
}
