"""Writers of a lab's files, in each format that a card can name."""

import json
import re
from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import openpyxl
import pandas as pd
import yaml
from scipy.io import savemat

from restabench.datasets.loading import load_dataset
from restabench.specs.catalog import find_dataset

AFFINE = np.array([[3.0, 0, 0, -6], [0, 3, 0, -9], [0, 0, 3, 12], [0, 0, 0, 1]])
FMRIPREP_CONFOUNDS = [
    *("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"),
    *("csf", "white_matter"),
]


def write_card(directory, run=None, **card_keys):
    """Write a card of one run, which by default names words.tsv and {subject}.npy."""
    run = {"name": "story", "words": "words.tsv", "responses": "{subject}.npy", **(run or {})}
    card = {"name": "lab", "kind": "timecourse", "tr_s": 2.0, "runs": [run], **card_keys}
    path = Path(directory, "card.yaml")
    path.write_text(yaml.safe_dump(card))
    return path


def write_and_load_dataset(directory, run=None, **card_keys):
    """Write a card as `write_card` does, and load its dataset, including the responses."""
    dataset = load_dataset(find_dataset(write_card(directory, run, **card_keys)))
    assert dataset.content_hash  # reads the responses
    return dataset


def write_workbook(path, **sheets):
    """Write an .xlsx file. Each of `sheets` is a list of rows."""
    workbook = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)


def write_words(path, words, onsets_s, **columns):
    """Write a table of timed words, as CSV, TSV or a workbook according to its suffix."""
    table = pd.DataFrame({"word": words, "onset_s": onsets_s, **columns})
    if Path(path).suffix == ".xlsx":
        table.to_excel(path, index=False)
    else:
        table.to_csv(path, sep="," if Path(path).suffix == ".csv" else "\t", index=False)


def write_events(path, words, onsets_s):
    """Write BIDS events, the first of which is not a word."""
    events = pd.DataFrame({"onset": onsets_s, "duration": 0.1, "trial_type": "word", "word": words})
    fixation = pd.DataFrame({"onset": [0], "duration": [1], "trial_type": ["fixation"]})
    pd.concat([fixation, events]).to_csv(path, sep="\t", index=False, na_rep="n/a")


def write_textgrid(path, tiers, form="long", encoding="utf-8"):
    """Write `tiers`, which maps each name to a list of (start_s, end_s, label)."""
    quoted_tiers = {
        name: [(float(start_s), float(end_s), _quote(label)) for start_s, end_s, label in intervals]
        for name, intervals in tiers.items()
    }
    duration_s = max(end_s for intervals in quoted_tiers.values() for _, end_s, _ in intervals)
    if form == "chronological":
        lines = _format_chronological_textgrid(quoted_tiers, duration_s)
    else:
        lines = _format_long_textgrid(quoted_tiers, duration_s)
        if form == "short":
            lines = [line for line in lines if not line.endswith("]:")]
            lines = [re.sub(r"^(.*? =|tiers\?) ", "", line) for line in lines]
        lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *lines]
    Path(path).write_text("\n".join(lines) + "\n", encoding)


def _quote(label):
    return '"' + label.replace('"', '""') + '"'


def _format_chronological_textgrid(tiers, duration_s):
    lines = [
        '"Praat chronological TextGrid text file"',
        f"0 {duration_s}   ! Time domain.",
        f"{len(tiers)}   ! Number of tiers.",
        *(f'"IntervalTier" "{name}" 0 {duration_s}' for name in tiers),
    ]
    entries = [
        (*interval, tier_number, name)
        for tier_number, (name, intervals) in enumerate(tiers.items(), 1)
        for interval in intervals
    ]
    for start_s, end_s, label, tier_number, name in sorted(entries):
        lines.append(f"\n! {name}:\n{tier_number} {start_s} {end_s}\n{label}")
    return lines


def _format_long_textgrid(tiers, duration_s):
    time_domain = ["xmin = 0", f"xmax = {duration_s}"]
    lines = [*time_domain, "tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for tier_number, (name, intervals) in enumerate(tiers.items(), 1):
        lines += [f"item [{tier_number}]:", 'class = "IntervalTier"', f'name = "{name}"']
        lines += [*time_domain, f"intervals: size = {len(intervals)}"]
        for i, (start_s, end_s, label) in enumerate(intervals, 1):
            lines += [f"intervals [{i}]:", f"xmin = {start_s}", f"xmax = {end_s}"]
            lines.append(f"text = {label}")
    return lines


def write_aligned_textgrid(path, words, onsets_s, form="long", encoding="utf-8"):
    """Write a TextGrid as a forced aligner does, with a tier of phones and with pauses."""
    intervals = []
    next_onsets_s = [*onsets_s[1:], onsets_s[-1] + 1]
    for word, onset_s, next_onset_s in zip(words, onsets_s, next_onsets_s, strict=True):
        offset_s = (onset_s + next_onset_s) / 2
        pause_label = "sp" if len(word) % 2 else ""
        intervals += [(onset_s, offset_s, word), (offset_s, next_onset_s, pause_label)]
    write_textgrid(path, {"words": intervals, "phones": [(0, 1, "AH0")]}, form, encoding)


def write_gentle(path, words, onsets_s, unaligned_indices=()):
    """Write Gentle's JSON, in which the words at `unaligned_indices` have no times."""
    entries, position = [], 0
    for i, (word, onset_s) in enumerate(zip(words, onsets_s, strict=True)):
        match = re.search(r"\w(.*\w)?", word)
        entry = {
            "word": match[0],
            "startOffset": position + match.start(),
            "endOffset": position + match.end(),
        }
        if i in unaligned_indices:
            entry["case"] = "not-found-in-audio"
        else:
            entry |= {"case": "success", "start": onset_s, "end": onset_s + 0.1}
        entries.append(entry)
        position += len(word) + 1
    Path(path).write_text(json.dumps({"transcript": " ".join(words) + "\n", "words": entries}))


def write_whisper(path, words, onsets_s):
    """Write Whisper's JSON with word timestamps."""
    entries = [
        {"word": f" {word}", "start": onset_s, "end": onset_s + 0.1, "probability": 0.9}
        for word, onset_s in zip(words, onsets_s, strict=True)
    ]
    segments = [{"id": i, "words": entries[i : i + 20]} for i in range(0, len(entries), 20)]
    Path(path).write_text(json.dumps({"text": " ".join(words), "segments": segments}))


def write_nifti(path, values, affine=AFFINE, tr_s=2.0, unit="sec", dtype=None):
    """Write `values`, of shape (x, y, z) or (x, y, z, scan_count)."""
    image = nib.Nifti1Image(values, affine, dtype=dtype or values.dtype)
    image.header.set_xyzt_units("mm", unit)
    if values.ndim == 4:
        image.header.set_zooms((*image.header.get_zooms()[:3], tr_s))
    image.to_filename(path)


def write_gifti(path, values, label_names=None, tr_s=None):
    """Write `values`, of shape (scan_count, vertex_count). With `label_names`, it is an atlas."""
    metadata = nib.gifti.GiftiMetaData({"TimeStep": f"{1000 * tr_s:f}"} if tr_s else {})
    rows = np.asarray(values, "i4" if label_names else "f4")
    image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row, meta=metadata) for row in rows])
    for key, name in (label_names or {}).items():
        label = nib.gifti.GiftiLabel(key)
        label.label = name
        image.labeltable.labels.append(label)
    image.to_filename(path)


def write_responses(stem, values, file_format):
    """Write `values`, of shape (scan_count, an even voxel_count). Return the path's suffix."""
    suffix = {"mat73": ".mat", "gii": "_hemi-{hemi}.func.gii"}.get(file_format, f".{file_format}")
    path = Path(f"{stem}{suffix}")
    match file_format:
        case "npy":
            np.save(path, values)
        case "npz":
            np.savez_compressed(path, bold=values, tr=2.0)
        case "csv":
            pd.DataFrame(values).to_csv(path)
        case "tsv":
            pd.DataFrame(values).to_csv(path, sep="\t", index=False)
        case "txt":
            np.savetxt(path, values)
        case "mat":
            savemat(path, {"bold": values, "tr": 2.0, "note": "text"})
        case "mat73" | "h5":
            with h5py.File(path, "w", userblock_size=512) as file:
                file["func/bold"] = values.T if file_format == "mat73" else values
        case "gii":
            for hemisphere, half in zip("LR", np.hsplit(values, 2), strict=True):
                write_gifti(str(path).replace("{hemi}", hemisphere), half, tr_s=2.0)
        case _:
            write_nifti(path, values.T.reshape(2, -1, 1, len(values)))
    return suffix


def write_confounds(path, scan_count, seed=0):
    """Write and return a table like fMRIPrep's, with many more columns than should be used."""
    names = [*FMRIPREP_CONFOUNDS, "global_signal", *(f"a_comp_cor_{i:02}" for i in range(60))]
    values = np.random.default_rng(seed).normal(size=(scan_count, len(names)))
    table = pd.DataFrame(values, columns=names)
    table["trans_x_derivative1"] = table["trans_x"].diff()
    table.to_csv(path, sep="\t", index=False, na_rep="n/a")
    return table


def write_fmriprep_study(directory, subject_count=3):
    """Write the demo's simulated responses as fMRIPrep's output, with a TextGrid per story."""
    demo, directory = load_dataset(find_dataset("demo")), Path(directory)
    (directory / "stimuli").mkdir(parents=True)
    labels = np.zeros((10, 8, 6), np.int16)
    labels[1:9, 1:7, 1:5] = np.arange(1, 9)[:, None, None]
    write_nifti(directory / "atlas.nii.gz", labels)
    region_names = pd.DataFrame({"index": range(1, 9), "name": demo.regions})
    region_names.to_csv(directory / "atlas.tsv", sep="\t", index=False)
    for run in demo.runs:
        write_aligned_textgrid(
            directory / f"stimuli/{run.name}.TextGrid", run.words, run.sampling.onsets_s
        )
        for i, subject in enumerate(demo.subjects[:subject_count], 1):
            stem = directory / f"fmriprep/sub-0{i}/func/sub-0{i}_task-{run.name}"
            _write_fmriprep_run(stem, demo.load_responses(subject, run, "mean"), labels, seed=i)
    return directory


def _write_fmriprep_run(stem, responses, labels, seed):
    stem.parent.mkdir(parents=True, exist_ok=True)
    confounds = write_confounds(f"{stem}_desc-confounds_timeseries.tsv", len(responses), seed)
    bold = np.random.default_rng(seed).standard_normal((*labels.shape, len(responses)), "f4")
    bold[labels > 0] = 500 + responses.T
    bold += 3 * confounds["trans_x"].to_numpy("f4")
    for space in ("MNI152NLin2009cAsym", "T1w"):
        prefix = f"{stem}_space-{space}"
        write_nifti(f"{prefix}_desc-preproc_bold.nii.gz", bold)
        write_nifti(f"{prefix}_desc-brain_mask.nii.gz", labels.clip(0, 1))
        write_nifti(f"{prefix}_boldref.nii.gz", bold[..., 0])
        Path(f"{prefix}_desc-preproc_bold.json").write_text('{"RepetitionTime": 2}')
