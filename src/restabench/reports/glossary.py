"""The metrics and regions that pages spell out where they first appear."""

import re
from collections.abc import Iterable

from restabench.reports.components import Figure, Panel

_METRICS = {
    "RSA": "representational similarity analysis, which asks whether the stretches of text that "
    "are alike in one space, such as a model's layer, are also alike in another, such as the brain",
    "rsa": "the correlation between the pairwise distances of two spaces, with no correction",
    "rsa_residual": "RSA between the model and the recordings, after word rate, word length, word "
    "frequency and position have been removed from both",
    "rsa_lag": "RSA between the model and the recordings, without what closeness in time explains",
    "rsa_partial": "rsa_lag with the word rate regressed out",
    "rsa_rowwise": "RSA as the paper's code computes it, row by row",
    "cka": "centered kernel alignment, a similarity between two spaces",
    "r": "the correlation between predicted and recorded responses, on held-out data",
    "r_nuisance": "the r of a regression on word rate alone",
    "r_partial": "the held-out r that remains once word rate, word length, word frequency and "
    "position are controlled for",
    "gain": "the held-out correlation that a model adds to a regression on word rate",
    "explained_variance": "the fraction of the held-out responses' variance that a layer predicts",
    "unique_variance": "the variance that a layer explains beyond the spaces controlled for",
    "context_sensitivity": "RSA between a layer with c and with c + 1 earlier sentences",
    "content_sensitivity": "RSA between a layer with c and with c + 1 earlier sentences, with the "
    "tokens' positions held fixed",
    "delta_log_likelihood": "the held-out log likelihood that surprisal adds for each word",
    "emb": "the embedding layer, which precedes the layers L0, L1 and so on",
}
_REGIONS = {
    "LATL": "left anterior temporal lobe",
    "RATL": "right anterior temporal lobe",
    "LPTL": "left posterior temporal lobe",
    "RPTL": "right posterior temporal lobe",
    "LIPL": "left inferior parietal lobule",
    "LPreM": "left premotor cortex",
    "LIFG": "left inferior frontal gyrus",
    "lang_LH_netw": "the language network of the left hemisphere",
    "lang_LH_IFG": "left inferior frontal gyrus",
    "lang_LH_IFGorb": "orbital part of the left inferior frontal gyrus",
    "lang_LH_MFG": "left middle frontal gyrus",
    "lang_LH_AntTemp": "left anterior temporal cortex",
    "lang_LH_PostTemp": "left posterior temporal cortex",
    "N400": "the EEG response about 400 ms after a word",
    "MNI": "the Montreal Neurological Institute's standard brain",
}
_DEFINITIONS = _METRICS | _REGIONS


class Glossary:
    """The definitions for one page. Each term is defined once."""

    def __init__(self) -> None:
        self._defined_terms: set[str] = set()

    def define_terms(self, *texts: object) -> list[tuple[str, str]]:
        """Return each term in `texts` that the page has not defined yet, with its definition."""
        definitions = []
        for term in re.findall(r"\w+", " ".join(map(str, texts))):
            if term in _DEFINITIONS and term not in self._defined_terms:
                self._defined_terms.add(term)
                # A definition can use other terms.
                definitions += [(term, _DEFINITIONS[term]), *self.define_terms(_DEFINITIONS[term])]
        return definitions

    def define_panel_terms(self, panel: Panel) -> list[tuple[str, str]]:
        """Like `define_terms`, for the title, the caption and the labels of `panel`."""
        return self.define_terms(*_list_texts(panel))


def _list_texts(panel: Panel) -> Iterable[object]:
    yield from (panel.title, panel.caption)
    if isinstance(panel, Figure):
        yield panel.chart.title
    if table := panel.data if isinstance(panel, Figure) else panel:
        yield from (column.title for column in table.columns)
        yield from (row[0] for row in table.rows if isinstance(row[0], str))
