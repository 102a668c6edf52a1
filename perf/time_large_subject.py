"""One very large simulated subject, and one very long run, against one layer of 768 features."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from support.simulated import PLANTED_DELAY_S, write_timecourse

from perf.scoring import SpecSummary, time_scoring
from perf.timing import Row, build_usage_row

RUN_COUNT = 25
SCANS_PER_RUN = 400
VOXEL_COUNT = 80_000
MIN_ENCODING_GAIN = 0.3
LONG_RUN_SCAN_COUNT = 20_000


def run_timings() -> Iterator[Row]:
    """Yield the rows of the large subject, and that of the long run."""
    yield from _time_large_subject()
    yield _time_long_run()


def _time_long_run() -> Row:
    with TemporaryDirectory() as directory:
        card_path = write_timecourse(
            directory, subject_count=2, scan_count=LONG_RUN_SCAN_COUNT, voxel_count=200
        )
        usage, summaries = time_scoring(Path(directory), "white-noise", card_path, ["headline"])
    _check_gain(summaries["headline"])
    return build_usage_row(
        f"`headline`, 2 subjects, {LONG_RUN_SCAN_COUNT:,} scans in one run", usage
    )


def _check_gain(summary: SpecSummary) -> None:
    gain = summary.metric_means["gain"]
    assert gain > MIN_ENCODING_GAIN, f"the gain is {gain:.3f}, not above {MIN_ENCODING_GAIN}"


def _time_large_subject() -> Iterator[Row]:
    """Yield the rows of `delay`, which also reads and cleans the data, and of `encoding`."""
    size = f"{VOXEL_COUNT:,} voxels, {RUN_COUNT * SCANS_PER_RUN:,} scans in {RUN_COUNT} runs"
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        card_path = write_timecourse(
            directory,
            subject_count=1,
            run_count=RUN_COUNT,
            scan_count=SCANS_PER_RUN,
            voxel_count=VOXEL_COUNT,
        )

        usage, summaries = time_scoring(directory, "white-noise", card_path, ["delay"])
        delay_s = summaries["delay"].peak_delay_s
        assert delay_s == PLANTED_DELAY_S, f"the peak is at {delay_s} s, not {PLANTED_DELAY_S} s"
        yield build_usage_row(f"`delay`, with reading and cleaning: {size}", usage, "12 GiB")

        usage, summaries = time_scoring(directory, "white-noise", card_path, ["encoding"])
        _check_gain(summaries["encoding"])
        yield build_usage_row(f"`encoding`, one layer: {size}", usage, "1200 s, 12 GiB")
