"""`restabench influence`: train a rating model on a file of reviews, and explain texts with it."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from restabench.errors import RestabenchError

if TYPE_CHECKING:
    from restabench.influence.specs import ReviewFile

MAX_PRINTED_TERMS = 8

_STANDARD_STREAM = "-"
_HELP_BY_SETTING = {
    "hidden_units": "The size of the hidden layer (default: 5).",
    "min_count": "The number of occurrences that makes a word or phrase a term (default: 10).",
    "phrase_passes": "Each pass merges bigrams into phrases; 0 keeps single words (default: 2).",
    "seed": "Determines the held-out reviews and the initial weights (default: 0).",
}


def add_commands(commands: Any) -> None:
    """Add `influence train` and `influence explain` to the subparsers `commands`."""
    summary = "Find which words drive the ratings in a file of reviews."
    parser = commands.add_parser("influence", help=summary, description=summary)
    subcommands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    summary = "Train on rated reviews. Writes the model, report.html and words.csv."
    _add_train_arguments(subcommands.add_parser("train", help=summary, description=summary))
    summary = "Highlight the words of a new text by their influence."
    _add_explain_arguments(subcommands.add_parser("explain", help=summary, description=summary))


def validate_reviews(file: ReviewFile) -> int:
    """Load and split the reviews of the card in `file`, print a summary, and return status 0."""
    from restabench.influence.ratings.sources import load_reviews
    from restabench.influence.ratings.training import split_reviews

    reviews = load_reviews(file)
    held_out_count = len(split_reviews(reviews, seed=0).held_out)
    noun = "simulated reviews" if file.card.simulated else "reviews"
    print(
        f"{file.card.name}: {len(reviews.texts):,} {noun}, "
        f"rated from {reviews.ratings.min():g} to {reviews.ratings.max():g}, "
        f"of which {held_out_count:,} are held out.",
        *reviews.notes,
        sep="\n",
    )
    return 0


def _add_train_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="A CSV or TSV file, with a review in each row."
    )
    for column in ("text", "rating"):
        help_text = f"The column of {column}s (default: {column})."
        parser.add_argument(f"--{column}", metavar="COLUMN", default=column, help=help_text)
    parser.add_argument("--out", metavar="DIR", required=True, help="The output directory.")
    for setting, help_text in _HELP_BY_SETTING.items():
        parser.add_argument(f"--{setting.replace('_', '-')}", metavar="N", type=int, help=help_text)
    parser.set_defaults(handler=_run_train)


def _add_explain_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model_directory", metavar="DIR", help="The output directory of `train`.")
    parser.add_argument(
        "texts", metavar="TEXT", nargs="+", help="A text in quotes, or - for standard input."
    )
    parser.add_argument(
        "--html",
        metavar="FILE",
        nargs="?",
        const=_STANDARD_STREAM,
        help="Write a page with every view to FILE (default: standard output).",
    )
    parser.add_argument(
        "--of",
        choices=["output", "hidden"],
        default="output",
        help="Influence on the rating (the default), or on each word's strongest hidden unit.",
    )
    parser.add_argument(
        "--context-independent",
        action="store_true",
        help="Show each word's influence in isolation, and not in this text.",
    )
    parser.set_defaults(handler=_run_explain)


def _run_train(options: Namespace) -> int:
    from restabench.influence.api import train
    from restabench.influence.output_files import REPORT_FILE, WORDS_FILE
    from restabench.influence.ratings.model import MODEL_FILE

    settings = {
        name: value for name in _HELP_BY_SETTING if (value := getattr(options, name)) is not None
    }
    model = train(options.file, options.text, options.rating, options.out, **settings)
    print(*model.facts["notes"], _format_accuracy(model.facts), sep="\n")
    words = model.influence()
    positive_terms = words.loc[words["influence"] > 0, "term"].tolist()
    negative_terms = words.loc[words["influence"] < 0, "term"].tolist()[::-1]
    for verb, terms in (("Raise", positive_terms), ("Lower", negative_terms)):
        print(f"{verb} the rating most: {', '.join(terms[:MAX_PRINTED_TERMS]) or 'none'}")
    for label, name in (("Report", REPORT_FILE), ("Words", WORDS_FILE), ("Model", MODEL_FILE)):
        print(f"{label}: {Path(options.out) / name}")
    return 0


def _format_accuracy(metadata: Mapping[str, Any]) -> str:
    r = "undefined" if metadata["r"] is None else f"{metadata['r']:.3f}"
    return (
        f"Trained on {metadata['n_training']:,} reviews and {metadata['n_terms']:,} terms, and "
        f"validated on {metadata['n_validation']:,}.\n"
        f"On {metadata['n_held_out']:,} held-out reviews: r {r}, mean absolute error "
        f"{metadata['mae']:.3g} (predicting the mean: {metadata['mae_baseline']:.3g})."
    )


def _run_explain(options: Namespace) -> int:
    from restabench.influence.api import explain, load, to_html

    model = load(options.model_directory)
    texts = [_read_stdin() if text == _STANDARD_STREAM else text for text in options.texts]
    explanations = [explain(model, text) for text in texts]
    if options.html is not None:
        _write_page(to_html(*explanations).encode(errors="replace"), options.html)
        return 0
    use_color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    context = not options.context_independent
    outputs = [item.format_text(options.of, context, use_color) for item in explanations]
    print("\n\n".join(outputs))
    return 0


def _write_page(page: bytes, destination: str) -> None:
    from restabench.influence.output_files import write_files

    if destination == _STANDARD_STREAM:
        sys.stdout.buffer.write(page)
        return
    path = Path(destination)
    # Without this check, a TEXT or an input file after `--html` would be taken for the page.
    if path.suffix.lower() not in (".html", ".htm"):
        raise RestabenchError(
            f"--html must be a file name that ends in .html, got {destination!r}."
        )
    write_files(path.parent, {path.name: page})
    print(f"Page: {path}")


def _read_stdin() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise RestabenchError(
            f"standard input is not UTF-8 text ({error}). Convert it to UTF-8."
        ) from error
