"""Random responses in the layouts of the published datasets, with the demo's words.

Each `write_*` function takes the directory for RESTABENCH_DATA, and returns the data it wrote.
"""

import json
from itertools import cycle, islice
from pathlib import Path

import h5py
import numpy as np
from support.lab import write_gentle, write_gifti, write_textgrid

from restabench.datasets.loading import load_dataset
from restabench.datasets.readers.brainscore import PEREIRA_SUM
from restabench.paths import get_bundled_directory
from restabench.specs.catalog import find_dataset

BLANK_STORIES = [
    "Aqua", "Boar", "Elvis", "HighSchool", "KingOfBirds", "MatchstickSeller", "MrSticky", "Tulips",
]  # fmt: skip

_PUNCTUATION = '.,?!"'


def load_validated_dataset(reference):
    """Load the dataset with the name or card path `reference`, and read all of its responses."""
    dataset = load_dataset(find_dataset(reference))
    assert dataset.content_hash
    return dataset


def get_demo_words(count, start=0):
    """Return `count` words of the demo's story from index `start`, repeating it if necessary."""
    words = (get_bundled_directory("brain") / "demo/part-1.txt").read_text("utf-8").split()
    return list(islice(cycle(words), start, start + count))


def _generate_sentences(count):
    rng = np.random.default_rng(0)
    vocabulary = [word.strip(_PUNCTUATION).lower() for word in get_demo_words(600)]
    sentences = (rng.choice(vocabulary, rng.integers(5, 9)) for _ in range(count))
    return [" ".join(words).capitalize() + "." for words in sentences]


def _write_assembly(path, values, row_coordinates, column_coordinates, shuffle=True):
    """Write a Brain-Score assembly. Rows are shuffled, since their order is not specified."""
    path.parent.mkdir(parents=True, exist_ok=True)
    row_count, column_count = values.shape
    order = np.random.default_rng(0).permutation(row_count) if shuffle else np.arange(row_count)
    rows = {"stimulus_id": range(row_count), **row_coordinates}
    columns = {"neuroid_id": range(column_count), **column_coordinates}
    coordinates = {name: np.asarray(labels) for name, labels in (rows | columns).items()}
    with h5py.File(path, "w") as file:
        file["data"] = values[order]
        file["presentation"] = np.zeros(row_count, np.float32)
        file["neuroid"] = np.zeros(column_count, np.float32)
        for name, labels in coordinates.items():
            stored = labels[order] if name in rows else labels
            file[name] = stored.astype(h5py.string_dtype()) if stored.dtype.kind == "U" else stored
    return {"path": path, "values": values, **coordinates}


def write_tuckute(directory, sentences=None, values=None):
    if values is None:
        sentences = _generate_sentences(1000)
        values = np.random.default_rng(0).normal(size=(1000, 1))
        values *= 1.285 / values.max()
    path = Path(directory, "tuckute2024/assy_Tuckute2024_language.nc")
    rows, columns = {"stimulus": sentences}, {"roi": ["lang_LH_netw"]}
    return _write_assembly(path, values, rows, columns, shuffle=False)


def write_pereira(directory):
    """Subjects 0 to 4 did both experiments, 5 only the first, and 6 to 9 only the second."""
    passage_lengths = [[4] * 27 + [3] * 45, [4] * 96]
    passages = np.concatenate(
        [np.repeat(np.arange(len(lengths)) + 1, lengths) for lengths in passage_lengths]
    )
    experiments = np.repeat(["243sentences", "384sentences"], [243, 384])
    subjects = np.concatenate([np.arange(6633) % 5, np.full(1398, 5), 6 + np.arange(5522) % 4])
    values = np.random.default_rng(0).standard_normal((627, 13553), np.float32)
    values[243:, subjects == 5] = np.nan
    values[:243, subjects > 5] = np.nan
    values += (PEREIRA_SUM - np.nansum(values, dtype=float)) / np.isfinite(values).sum()
    rows = {
        "stimulus": _generate_sentences(627),
        "experiment": experiments,
        "stimulus_num": np.concatenate([np.arange(243), np.arange(384)]),
        "passage_index": passages,
        "story": [
            f"{experiment}.topic{passage // 4}"
            for experiment, passage in zip(experiments, passages, strict=True)
        ],
    }
    columns = {
        "subject": [f"{18 + subject:03}" for subject in subjects],
        "roi": np.resize(["LH_AntTemp", "LH_IFG", "RH_IFG"], 13553),
    }
    path = Path(directory, "pereira2018/assy_Pereira2018_language.nc")
    return _write_assembly(path, values, rows, columns)


def write_blank(directory):
    """Column 5, of the first subject, is NaN in the first story."""
    scan_counts = [165] * 7 + [162]
    scans = np.concatenate([np.arange(count) for count in scan_counts])
    rng = np.random.default_rng(0)
    fragments = [get_demo_words(rng.integers(2, 7), 4 * row) for row in range(1317)]
    rows = {
        "stimulus": [" ".join(words) + " " for words in fragments],
        "story": np.repeat(BLANK_STORIES, scan_counts),
        "sentence_number_in_story": scans // 4,
        "part_number_in_sentence": scans % 4,
    }
    areas = [f"{number:02}_{'LH' if number <= 6 else 'RH'}_Area" for number in range(1, 13)]
    columns = {
        "subject_id": np.repeat(["061", "085", "088", "090", "098"], 12),
        "fROI_area": np.tile(areas, 5),
    }
    values = rng.normal(size=(1317, 60))
    values[:165, 5] = np.nan
    path = Path(directory, "blank2014/assy_Blank2014_fROI.nc")
    return _write_assembly(path, values, rows, columns)


def write_fedorenko(directory):
    rows = {
        "stimulus": [word.strip(_PUNCTUATION).upper() for word in get_demo_words(416)],
        "sentence_id": np.arange(416) // 8,
        "word_num": np.arange(416) % 8,
    }
    columns = {"subject_UID": np.repeat([1, 2, 3, 4, 5], [47, 8, 9, 15, 18])}
    values = np.random.default_rng(0).normal(size=(416, 97))
    path = Path(directory, "fedorenko2016/assy_Fedorenko2016_language.nc")
    return _write_assembly(path, values, rows, columns)


def write_lebel(directory, voxel_count=30):
    """UTS04 heard both stories, and UTS05 one. Word i lasts from i/2 s to i/2 + 0.4 s."""
    root, scan_counts = Path(directory, "lebel2023"), {"souls": 70, "avatar": 60}
    (root / "TextGrids").mkdir(parents=True)
    (root / "respdict.json").write_text(json.dumps(scan_counts))
    for story, textgrid_format in [("souls", "long"), ("avatar", "chronological")]:
        word_count = 4 * (scan_counts[story] - 12)
        words = [word.strip(_PUNCTUATION).upper() for word in get_demo_words(word_count)]
        words[20:23] = "sp", "{BR}", "sentence_end"
        intervals = [(index / 2, index / 2 + 0.4, word) for index, word in enumerate(words)]
        tiers = {"phone": [(0, 0.1, "AH0")], "word": intervals}
        write_textgrid(root / f"TextGrids/{story}.TextGrid", tiers, textgrid_format)
    responses = {}
    recordings = [("UTS04", "souls"), ("UTS04", "avatar"), ("UTS05", "souls")]
    for seed, (subject, story) in enumerate(recordings):
        path = root / f"preprocessed_data/{subject}/{story}.hf5"
        path.parent.mkdir(parents=True, exist_ok=True)
        values = np.random.default_rng(seed).normal(size=(scan_counts[story] - 20, voxel_count))
        with h5py.File(path, "w") as file:
            file["data"] = values
            file["individual_repeats"] = np.stack([values, values])
        responses[subject, story] = values
    return responses


def write_narratives(directory, vertex_count=20):
    """Each audio file starts with music 4.5 s into the run. Its story is from 30 s to 105 s."""
    root, responses, tasks = Path(directory, "narratives"), {}, {}
    stories_by_prefix = {
        "sub-001_task-pieman_run-1": "pieman",
        "sub-001_task-pieman_run-2": "pieman",
        "sub-002_task-pieman": "pieman",
        "sub-003_task-pieman": "pieman",
        "sub-002_task-piemanpni": "piemanpni",
        "sub-002_task-milkyway": "milkywayvodka",
        "sub-004_task-milkyway": "milkywayoriginal",
    }
    for seed, (prefix, story) in enumerate(stories_by_prefix.items()):
        subject, task_entity, *_ = prefix.split("_")
        task = task_entity.removeprefix("task-")
        metadata = tasks.setdefault(task, {}).setdefault(
            subject, {"condition": story.removeprefix(task) or "n/a", "confounds": []}
        )
        confounds_path = f"/study/{subject}/func/{prefix}_desc-confounds_regressors.tsv"
        metadata["confounds"].append(confounds_path)
        responses[prefix] = np.random.default_rng(seed).standard_normal(
            (80, 2 * vertex_count), np.float32
        )
        _write_acquisition(root, subject, prefix, story, responses[prefix])
    exclusions = {
        "pieman": {"sub-001": ["sub-001_task-pieman_run-1"], "sub-003": ["sub-003_task-pieman"]}
    }
    (root / "code").mkdir()
    (root / "code/task_meta.json").write_text(json.dumps(tasks))
    (root / "code/scan_exclude.json").write_text(json.dumps(exclusions))
    return responses


def _write_acquisition(root, subject, prefix, story, values):
    responses_directory = root / "derivatives/afni-smooth" / subject / "func"
    events_directory = root / subject / "func"
    words_directory = root / "stimuli/gentle" / story
    for directory in (responses_directory, events_directory, words_directory):
        directory.mkdir(parents=True, exist_ok=True)
    (events_directory / f"{prefix}_events.tsv").write_text(
        "onset\tduration\ttrial_type\tstim_file\n"
        f"4.5\t22.0\tmusic\t{story}_audio.wav\n30.0\t75.0\tstory\t{story}_audio.wav\n"
    )
    onsets_s = 25.5 + np.arange(180) * 0.4
    write_gentle(words_directory / "align.json", get_demo_words(180, len(story)), onsets_s)
    for hemisphere, columns in zip("LR", np.hsplit(values, 2), strict=True):
        name = f"{prefix}_space-fsaverage6_hemi-{hemisphere}_desc-clean.func.gii"
        write_gifti(responses_directory / name, columns)
