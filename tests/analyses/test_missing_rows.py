"""RSA with rows that subjects lack, against a plain implementation on the rows that they have."""

from functools import partial
from itertools import combinations, product

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import zscore
from support.simulated import compute_mean, get_score, load_card, select_rows, write_timecourse

import restabench
from restabench.results.table import build_score_table

# s0 is complete. Only s0 has rows 20 to 24, and s1 and s2 lack the same rows.
MISSING_ROWS = {
    "s1": [*range(20, 25), 50, 71],
    "s2": [*range(20, 25), 50, 71],
    "s3": [*range(10, 45)],
}
REGION_COLUMNS = {"A": slice(5), "B": slice(5, 80)}

approx = partial(pytest.approx, abs=3e-5)


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    directory = tmp_path_factory.mktemp("missing-rows")
    sizes = {"subject_count": 4, "scan_count": 100, "voxel_count": 80, "source_count": 768}
    regions = ["A"] * 5 + ["B"] * 75
    card = write_timecourse(directory, **sizes, regions=regions, columns_correspond=True)
    for subject, rows in MISSING_ROWS.items():
        responses = np.load(directory / f"{subject}-run0.npy")
        responses[rows] = np.nan
        np.save(directory / f"{subject}-run0.npy", responses)
    return card


class Reference:
    """Square RDMs over the valid units, with NaN for a unit that a subject lacks."""

    def __init__(self, card):
        self._card, dataset = card, load_card(card)
        (run,) = dataset.runs
        self.responses = [dataset.load_responses(s, run, "cosine") for s in dataset.subjects]
        self.scans = np.array([unit.row for unit in run.units])
        self.sentence_ends = np.array(run.segments["sentence-end"])

    def load_responses(self, subject, region="B", delay_s=4):
        rows, values = self.scans + delay_s / 2, self.responses[subject][:, REGION_COLUMNS[region]]
        return (values[np.floor(rows).astype(int)] + values[np.ceil(rows).astype(int)]) / 2

    def load_features(self, model, like):
        """Return the features of `model`, with NaN in the rows where `like` has it."""
        return restabench.represent(model, self._card)["run0"]["L0"] + 0 * like[:, :1]

    def compute_rdm(self, space, zscored=True):
        is_present = ~np.isnan(space[:, 0])
        present = space[is_present].astype(float)
        rdm = np.full((len(space),) * 2, np.nan)
        rdm[np.ix_(is_present, is_present)] = squareform(
            pdist(zscore(present) if zscored else present, "cosine")
        )
        return rdm

    def center_by_lag(self, *rdms):
        """Return the pairs that all of `rdms` have, minus the mean of each lag."""
        pairs = np.array([squareform(rdm, checks=False) for rdm in rdms])
        is_shared = ~np.isnan(pairs).any(0)
        lags = pdist(self.scans[:, None]).astype(int)[is_shared]
        counts = np.bincount(lags).clip(1)
        return [rdm - (np.bincount(lags, rdm) / counts)[lags] for rdm in pairs[:, is_shared]]

    def compute_rsa_lag(self, left, right):
        return np.corrcoef(self.center_by_lag(left, right))[0, 1]


@pytest.fixture(scope="module")
def reference(card):
    return Reference(card)


@pytest.fixture(scope="module")
def alignment(score, card):
    settings = {"delays_s": [3, 4], "regions": ["each"], "random_subsets": 2}
    return score("white-noise", card, "alignment", segments=["all", "sentence-end"], **settings)


def test_alignment_equals_rsa_of_present_units(alignment, reference):
    for subject, region, delay_s in product([0, 2, 3], REGION_COLUMNS, [3, 4]):
        responses = reference.load_responses(subject, region, delay_s)
        is_present = ~np.isnan(responses[:, 0])
        spaces = (
            reference.load_features("white-noise", responses)[is_present],
            responses[is_present],
        )
        rows = select_rows(alignment, subject=f"s{subject}", region=region, delay_s=delay_s)
        for metric in ("rsa_lag", "rsa", "rsa_rowwise"):
            expected = restabench.rsa(*spaces, metric=metric, scans=reference.scans[is_present])
            assert get_score(rows, metric=metric, segment="all") == approx(expected)


def test_rsa_partial_and_segments_use_present_units(alignment, reference):
    responses = reference.load_responses(3)
    spaces = [reference.load_features(name, responses) for name in ("white-noise", "word-rate")]
    model, control, brain = map(reference.compute_rdm, [*spaces, responses])
    (_, ab, ac), (*_, bc), _ = np.corrcoef(reference.center_by_lag(model, brain, control))
    rows = select_rows(alignment, subject="s3", region="B", delay_s=4)
    expected = (ab - ac * bc) / np.sqrt((1 - ac**2) * (1 - bc**2))
    assert get_score(rows, metric="rsa_partial", segment="all") == approx(expected)
    model[~reference.sentence_ends] = model[:, ~reference.sentence_ends] = np.nan
    expected = reference.compute_rsa_lag(model, brain)
    assert get_score(rows, metric="rsa_lag", segment="sentence-end") == approx(expected)


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_ceiling_averages_other_subjects_who_have_each_pair(alignment, reference):
    rdms = np.array([reference.compute_rdm(reference.load_responses(i)) for i in range(4)])
    rows = select_rows(alignment, metric="rsa_lag_ceiling", region="B", delay_s=4, segment="all")
    for i, rdm in enumerate(rdms):
        expected = reference.compute_rsa_lag(rdm, np.nanmean(np.delete(rdms, i, 0), 0))
        assert get_score(rows, subject=f"s{i}") == approx(expected)


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_brain_brain_uses_shared_rows(score, card, reference):
    table = score("word-rate", card, "brain-brain", regions=["each"], metrics=["rsa_lag"])
    rdms = [reference.compute_rdm(reference.load_responses(i)) for i in range(4)]
    rows = select_rows(table, metric="rsa_lag", region="B")
    for i, j in combinations(range(4), 2):
        expected = reference.compute_rsa_lag(rdms[i], rdms[j])
        assert get_score(rows, subject=f"s{i}", other_subject=f"s{j}") == approx(expected)
    expected = reference.compute_rsa_lag(
        rdms[3], reference.compute_rdm(reference.load_responses(3, "A"))
    )
    assert get_score(rows, subject="s3", other_region="A") == approx(expected)

    own, others = reference.responses[0], np.nanmean(reference.responses[1:], 0)
    is_shared = ~np.isnan(others[:, 0])
    expected = (zscore(own[is_shared]) * zscore(others[is_shared]))[:, :5].mean()
    assert get_score(table, metric="r_ceiling", subject="s0", region="A") == approx(expected)


def test_headline_matches_alignment_and_finds_planted_model(score, card):
    expected = score("white-noise", card, "alignment", metrics=["rsa_lag", "rsa_partial"])
    result = score.compute_result("white-noise", card, "headline")
    actual = build_score_table([result])
    for metric in ("rsa_lag", "rsa_partial", "rsa_lag_ceiling"):
        means = (compute_mean(table, metric, "subject") for table in (actual, expected))
        np.testing.assert_allclose(*means, atol=2e-5)
    assert result.details["tables"]["rsa_lag"]["p_value"] < 0.05


def test_region_selection_ignores_shared_missing_rows(score, tmp_path):
    regions = ["shared"] * 20 + ["noise"] * 2
    card = write_timecourse(tmp_path, scan_count=60, voxel_count=22, regions=regions)
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(60, 20))
    for file in sorted(tmp_path.glob("s*.npy")):
        responses = rng.normal(size=(60, 22))
        responses[:, :20] += 0.7 * signal
        responses[rng.choice(60, 3)] = responses[10:40:2] = np.nan
        np.save(file, responses)
    result = score.compute_result("word-rate", card, "brain-brain", regions=["top-1"])
    assert result.details["selected_regions"] == {"top-1": ["shared"]}
