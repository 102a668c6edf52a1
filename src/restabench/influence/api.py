"""The public functions of word influence on ratings, which the command line also calls."""

from __future__ import annotations  # `inspect.signature` cannot evaluate TYPE_CHECKING names

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from restabench.errors import RestabenchError
from restabench.influence.output_files import check_output_directory, write_training_output
from restabench.influence.ratings.explanation import Explanation, explain_text
from restabench.influence.ratings.model import RatingModel, load
from restabench.influence.specs import parse_training_settings

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Explanation", "RatingModel", "explain", "load", "to_html", "train"]


def train(
    reviews: str | PathLike[str] | pd.DataFrame,
    text: str = "text",
    rating: str = "rating",
    out: str | PathLike[str] | None = None,
    **settings: int,
) -> RatingModel:
    """Train a network that predicts each review's rating from its words and phrases.

    Parameters
    ----------
    reviews : the path of a CSV or TSV file, or a DataFrame, with one review in each row
    text, rating : the names of the columns of texts and of ratings
    out : a directory to write the model, `report.html` and `words.csv` to
    **settings : `hidden_units`, `min_count`, `phrase_passes` and `seed`

    Rows without a text or a rating are skipped, and reported in `model.facts["notes"]`.
    """
    # Reading tables needs pandas, which `load` and `explain` do not.
    from restabench.influence.ratings.reviews import convert_dataframe, read_reviews
    from restabench.influence.ratings.training import train_model

    training_settings = parse_training_settings(settings)
    if isinstance(reviews, str | PathLike):
        input_path = Path(reviews).expanduser()
        parsed_reviews = read_reviews(input_path, text, rating)
    else:
        input_path = None
        parsed_reviews = convert_dataframe(reviews, text, rating)
    if out is None:
        return train_model(parsed_reviews, training_settings).model

    output_directory = Path(out).expanduser()
    check_output_directory(output_directory, input_path)
    output = train_model(parsed_reviews, training_settings)
    input_name = input_path.name if input_path else "reviews"
    write_training_output(output, output_directory, input_name, text, rating)
    return output.model


def explain(model: RatingModel | str | PathLike[str], text: str) -> Explanation:
    """Compute the influence of each term of `text` on the output and on the hidden units.

    `model` is a trained model, or the directory that `train` wrote it to.
    """
    if not isinstance(text, str) or not text.strip():
        raise RestabenchError(f"text must be a non-empty string, got {text!r:.40}.")
    return explain_text(model if isinstance(model, RatingModel) else load(model), text)


def to_html(explanation: Explanation, *others: Explanation) -> str:
    """Render every view of `explanation` and of `others` as one self-contained HTML page."""
    from restabench.influence.views.ratings_page import render_explanation_page

    return render_explanation_page([explanation, *others])
