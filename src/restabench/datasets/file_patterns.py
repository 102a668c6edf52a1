"""Expansion of a card's path patterns, which may contain `{subject}`, `{hemi}` and `*`."""

import glob
import os
import re
from pathlib import Path

from restabench.errors import RestabenchError
from restabench.paths import format_path

SUBJECT = "{subject}"
HEMISPHERE = "{hemi}"

_WILDCARD = re.compile(r"(\{subject\}|\{hemi\}|\*)")
_NAME_CHARACTER = rf"[^{re.escape(os.sep)}]"
_PLACEHOLDER_REGEXES = {SUBJECT: f"{_NAME_CHARACTER}+?", HEMISPHERE: "L|R|lh|rh|left|right"}
_SUMMARY_WORD = "mean|avg|average|averaged|median|group|template|all|std|sem"
_SUMMARY_NAME = re.compile(
    rf"(?<![a-z])(sub|subj|grand|group)?({_SUMMARY_WORD})(sub|subs|subjects)?(?![a-z])"
)

# One file per hemisphere, under "L" and then "R". Without {hemi}, one file under "".
type Files = dict[str, Path]


def get_first_path(files: Files) -> Path:
    """Return the only path of `files`, or that of the left hemisphere."""
    return next(iter(files.values()))


def is_group_summary(subject: str) -> bool:
    """Return whether `subject` is named like a statistic over subjects, such as `sub-mean`."""
    # In `sub-01_mean` or `group1_s3`, the word qualifies an individual.
    is_numbered = re.search(r"(?<![a-z])(s|sub|subj|subject|p)[-_]?\d|\d[-_]?$", subject.lower())
    return not is_numbered and bool(_SUMMARY_NAME.search(subject.lower()))


def find_files(directory: Path, pattern: str) -> dict[str, Files]:
    """Find the files that match `pattern`, relative to `directory`.

    Returns them by subject, or under "" if `pattern` has no `{subject}`.
    """
    pattern = os.path.expanduser(pattern)
    glob_pattern, regex = _translate_pattern(pattern)
    files_by_subject: dict[str, Files] = {}
    # With `root_dir`, special characters in the directory's name are not wildcards.
    for name in sorted(glob.glob(glob_pattern, root_dir=directory)):
        match = regex.fullmatch(name)
        if not match:
            continue
        files = files_by_subject.setdefault(match.groupdict().get("subject", ""), {})
        hemisphere = match.groupdict().get("hemi", "")[:1].upper()
        path = Path(os.path.normpath(directory / name))
        if files.setdefault(hemisphere, path) != path:
            raise RestabenchError(
                f"{format_path(path)}: both this file and {format_path(files[hemisphere])} match "
                f"{pattern!r}. Make the path in the card more specific."
            )
    return {
        subject: dict(sorted(files.items())) for subject, files in sorted(files_by_subject.items())
    }


def _translate_pattern(pattern: str) -> tuple[str, re.Pattern[str]]:
    """Return a glob that lists candidates, and a regex that captures their placeholders."""
    glob_pattern, regex, seen_placeholders = "", "", set()
    for part in _WILDCARD.split(pattern.replace("/", os.sep)):
        glob_pattern += "*" if _WILDCARD.fullmatch(part) else glob.escape(part)
        if part in seen_placeholders:
            regex += f"(?P={part.strip('{}')})"  # a repeated placeholder must have the same value
        elif part in _PLACEHOLDER_REGEXES:
            regex += f"(?P<{part.strip('{}')}>{_PLACEHOLDER_REGEXES[part]})"
            seen_placeholders.add(part)
        else:
            regex += f"{_NAME_CHARACTER}*" if part == "*" else re.escape(part)
    return glob_pattern, re.compile(regex)
