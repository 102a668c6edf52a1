"""The files that `train` and `explain` write outside a results directory."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from restabench.errors import RestabenchError
from restabench.influence.ratings.model import MODEL_FILE
from restabench.io.files import atomic_write
from restabench.paths import format_path

if TYPE_CHECKING:
    from restabench.influence.ratings.training import TrainingOutput

REPORT_FILE = "report.html"
WORDS_FILE = "words.csv"


def check_output_directory(output_directory: Path, input_path: Path | None) -> None:
    """Check, before training, that `output_directory` is writable and that no user file is lost.

    A report or a word list may be replaced only if a model lies beside it, and never if it is
    `input_path`, the file of reviews.
    """
    with _wrap_write_errors(output_directory):
        has_model = (output_directory / MODEL_FILE).exists()
        for path in (output_directory / WORDS_FILE, output_directory / REPORT_FILE):
            if path.exists() and (not has_model or (input_path and path.samefile(input_path))):
                raise RestabenchError(
                    f"{format_path(path)}: training would overwrite this file, which it did not "
                    "write. Move the file, or choose another output directory."
                )
        ancestors = [output_directory, *output_directory.parents]
        TemporaryFile(dir=next(path for path in ancestors if path.exists())).close()


def write_training_output(
    output: TrainingOutput,
    output_directory: Path,
    input_name: str,
    text_column: str,
    rating_column: str,
) -> None:
    """Write the model, the report and the word list of `output` to `output_directory`.

    `input_name`, `text_column` and `rating_column` appear in the command that the report quotes.
    """
    from restabench.influence.views.ratings_page import render_training_report
    from restabench.reports.exports import format_csv

    # File names only: a report may be published, and a full path can reveal a home directory.
    options = [
        f"--text={text_column}",
        f"--rating={rating_column}",
        f"--out={output_directory.name or '.'}",
    ]
    report = render_training_report(output, input_name, options)
    words = output.model.influence().astype({"influence": float})
    contents = {
        REPORT_FILE: report.encode(errors="replace"),
        WORDS_FILE: format_csv([list(words.columns), *words.itertuples(index=False)]).encode(),
        MODEL_FILE: output.model.to_bytes(),
    }
    write_files(output_directory, contents)


def write_files(output_directory: Path, contents: Mapping[str, bytes]) -> None:
    """Write `contents`, by file name, to `output_directory`.

    No file is replaced until all are complete, so a failure cannot mix the files of two runs.
    """
    with ExitStack() as stack:
        for file_name, content in contents.items():
            path = output_directory / file_name
            stack.enter_context(_wrap_write_errors(path))
            file = stack.enter_context(atomic_write(path))
            file.write(content)
            file.flush()


@contextmanager
def _wrap_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RestabenchError(
            f"cannot write to {format_path(path)}: {error.strerror or error}."
        ) from error
