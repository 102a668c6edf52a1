"""Finding the files of words and responses in a study's directory, for a draft of its card.

Every path here is a POSIX string, relative to that directory.
"""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from restabench.datasets.file_patterns import HEMISPHERE, SUBJECT
from restabench.datasets.formats import images
from restabench.datasets.formats.arrays import BINARY_SUFFIXES, TABLE_SUFFIXES
from restabench.datasets.formats.trial_tables import read_trials
from restabench.datasets.words import read_transcript
from restabench.errors import RestabenchError
from restabench.io.files import compute_digest
from restabench.io.text import UnrecognizedFileError
from restabench.paths import DEFAULT_OUTPUT_DIRECTORY, format_path

MAX_FILES = 200_000
IMAGE_SUFFIXES = (*images.VOLUME_SUFFIXES, *images.SURFACE_SUFFIXES)
ATLAS_FILENAME = re.compile(r"atlas|dseg|parc|label|\.annot$", re.IGNORECASE)
SUBJECT_NAME = re.compile(
    r"sub-[A-Za-z0-9]+|(?i:(?<![a-z])(s|sub|subj|subject|p|participant)[-_]?\d+)"
)

_SKIPPED_DIRECTORIES = {
    *("anat", "fmap", "figures", "freesurfer", "log", "logs", "sourcedata"),  # of fMRIPrep
    DEFAULT_OUTPUT_DIRECTORY,
}
_HEMISPHERE_NAME = re.compile(r"(?<=hemi-)[LR]|(?<![a-z])[lr]h(?![a-z])")
_CONFOUNDS_FILENAME = re.compile(r"confound|(?<![a-z])rp_", re.IGNORECASE)
_AUXILIARY_FILENAME = re.compile(
    r"mask|boldref|sbref|(?<!space-)T[12]w|events|participants|mixing|readme|licen", re.IGNORECASE
)
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_WORD_FILE_SUFFIXES = (".textgrid", ".json", ".srt", ".vtt", *_TABLE_SUFFIXES)
_RESPONSE_SUFFIXES = (*IMAGE_SUFFIXES, *BINARY_SUFFIXES, *TABLE_SUFFIXES)
# Raw scans may lie beside their derivatives, which come in several formats and spaces. Each regex
# in turn narrows the candidates, unless it matches none of them.
_RESPONSE_PREFERENCES = (
    r"desc-preproc_bold|\.func\.gii$|\.[dp]tseries\.nii$",
    r"_(space|desc)-[^/]*$",
    r"(^|/)derivatives?/",
    r"(?<!tseries)\.nii(\.gz)?$",
    r"\.gii$",
    r"space-MNI",
    r"(?<!txt)$",
)
_SPACE_ENTITY = re.compile(r"space-[A-Za-z0-9]+_")
# The other BIDS entities, such as res and echo, distinguish versions of one acquisition.
_ACQUISITION_ENTITY = re.compile(r"(?<![A-Za-z])(?:ses|task|acq|dir|run)-[A-Za-z0-9]+")
_PARTIAL_VERSION = re.compile(r"_echo-|_part-(?!mag)")
_SUBJECT_POSITIONS = (
    r"[^/_.]+(?=[^/]*$)",  # the first token of the file name
    r"[^/.]+(?=[^/]*$)",  # the stem
    r"[^/]+(?=/[^/]*$)",  # the parent directory
)


def list_files(directory: Path) -> list[str]:
    """List the files below `directory`, except hidden ones and those in skipped directories."""
    files: list[str] = []
    for parent, subdirectories, filenames in os.walk(directory):
        subdirectories[:] = [
            name
            for name in subdirectories
            if name not in _SKIPPED_DIRECTORIES and not name.startswith(".")
        ]
        relative_parent = Path(parent).relative_to(directory)
        files += [
            (relative_parent / name).as_posix()
            for name in filenames
            if not name.startswith((".", "~$"))
        ]
        if len(files) > MAX_FILES:
            raise RestabenchError(
                f"{format_path(directory)}: it contains over {MAX_FILES:,} files, which is the "
                "limit. Give the directory of one study."
            )
    return sorted(files)


def create_dataset_name(directory: Path) -> str:
    """Name the study in `directory`. Results are stored by name, so the name includes a hash."""
    return f"{directory.name or 'study'}-{compute_digest(str(directory.resolve()))[:4]}"


def convert_to_pattern(file: str) -> str:
    """Replace the subject and the hemisphere in the path `file` with placeholders."""
    if subject := SUBJECT_NAME.search(file):
        file = re.sub(rf"(?<![A-Za-z]){re.escape(subject[0])}(?![A-Za-z0-9])", SUBJECT, file)
    if file.endswith(images.SURFACE_ATLAS_SUFFIXES):
        file = _HEMISPHERE_NAME.sub(HEMISPHERE, file)
    return file


def find_word_files(directory: Path, files: Sequence[str]) -> tuple[str, list[str]]:
    """Return the kind of dataset, and those `files` of `directory` that contain its words."""
    first_file_by_pattern = {convert_to_pattern(file): file for file in reversed(files)}
    timed_files, trial_files, errors = [], [], []
    for file in sorted(first_file_by_pattern.values()):
        if not file.lower().endswith(_WORD_FILE_SUFFIXES) or _CONFOUNDS_FILENAME.search(file):
            continue
        try:
            with suppress(UnrecognizedFileError):
                read_transcript(directory / file)
                timed_files.append(file)
        except RestabenchError as error:
            errors.append(error)
        if not timed_files and file.lower().endswith(_TABLE_SUFFIXES):
            with suppress(RestabenchError):
                read_trials(directory / file, None, passages_in="none")
                trial_files.append(file)
    if timed_files:
        return "timecourse", _drop_duplicate_formats(timed_files)
    if errors:
        raise errors[0]
    if trial_files:
        return "trials", trial_files
    raise RestabenchError(
        f"{format_path(directory)}: found no words. Add a TextGrid, Gentle's or Whisper's JSON, a "
        "table with the columns word and onset_s or, for trials, a table with the column text."
    )


def group_word_versions(
    directory: Path, files: Sequence[str], word_file: str
) -> dict[str, list[str]]:
    """Compare each subject's counterpart of `word_file` among `files` of `directory`.

    Returns one file for each distinct version of the words and times, with its subjects.
    """
    pattern = convert_to_pattern(word_file)
    subjects_by_file: dict[str, list[str]] = {}
    file_by_content: dict[object, str] = {}
    for file in files:
        if (subject := SUBJECT_NAME.search(file)) and convert_to_pattern(file) == pattern:
            try:
                transcript = read_transcript(directory / file)
                content: object = (tuple(transcript.words), tuple(transcript.onsets_s))
            except UnrecognizedFileError:
                trials = read_trials(directory / file, None, passages_in="none")
                content = tuple(trials.texts)
            subjects_by_file.setdefault(file_by_content.setdefault(content, file), []).append(
                subject[0]
            )
    return subjects_by_file


def get_acquisition_entities(file: str) -> tuple[str, ...]:
    """Return the BIDS entities that identify the acquisition of `file`. Without a task, none."""
    entities = _ACQUISITION_ENTITY.findall(PurePosixPath(file).name)
    return tuple(entities) if any(entity.startswith("task-") for entity in entities) else ()


def remove_suffixes(file: str) -> str:
    """Remove every suffix of `file`, as in `.nii.gz`."""
    return re.sub(r"(\.[A-Za-z]\w*)+$", "", file)


def _drop_duplicate_formats(files: Sequence[str]) -> list[str]:
    """Aligners write one transcript in several formats, of which JSON has the most detail."""
    ranked = sorted(files, key=lambda file: _WORD_FILE_SUFFIXES.index(Path(file).suffix.lower()))
    return sorted({remove_suffixes(file): file for file in reversed(ranked)}.values())


def _drop_duplicate_versions(patterns: Sequence[str]) -> list[str]:
    """Keep one pattern for each acquisition: combined echoes, and then the shortest name."""
    ranked = sorted(patterns, key=lambda name: (bool(_PARTIAL_VERSION.search(name)), len(name)))
    by_acquisition = {
        (SUBJECT in pattern and get_acquisition_entities(pattern))
        or remove_suffixes(pattern): pattern
        for pattern in reversed(ranked)
    }
    return sorted(by_acquisition.values())


def find_response_patterns(files: Sequence[str], word_files: Sequence[str]) -> list[str]:
    """Return one pattern per run, for the responses among `files` other than `word_files`."""
    word_patterns = {convert_to_pattern(file) for file in word_files}
    candidates = [
        file
        for file in files
        if _may_contain_responses(file) and convert_to_pattern(file) not in word_patterns
    ]
    patterns = sorted({convert_to_pattern(file) for file in _select_preferred(candidates)})
    patterns = _drop_duplicate_versions(patterns)
    if subject_patterns := [pattern for pattern in patterns if SUBJECT in pattern]:
        return subject_patterns
    if len(word_files) == 1 and len(patterns) > 1:
        # Several files for one story must belong to different subjects.
        guesses = Counter(
            re.sub(position, SUBJECT, pattern, count=1)
            for position in _SUBJECT_POSITIONS
            for pattern in patterns
        )
        return [max(guesses, key=lambda guess: guesses[guess])]
    return patterns


def _may_contain_responses(file: str) -> bool:
    filename = PurePosixPath(file).name
    exclusions = (_AUXILIARY_FILENAME, _CONFOUNDS_FILENAME, ATLAS_FILENAME)
    is_excluded = any(regex.search(filename) for regex in exclusions)
    return filename.lower().endswith(_RESPONSE_SUFFIXES) and not is_excluded


def _select_preferred(files: list[str]) -> list[str]:
    for preference in _RESPONSE_PREFERENCES:
        files = [file for file in files if re.search(preference, file, re.IGNORECASE)] or files
    spaces = [match[0] for file in files if (match := _SPACE_ENTITY.search(file))]
    return [file for file in files if spaces[0] in file] if spaces else files
