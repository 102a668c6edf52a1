"""Generated results on the datasets of the overall index, and stand-ins for pages."""

import zlib

from support.reports import make_headline_result, make_stored_table, write_results

from restabench.ranking.indices import load_index_suite
from restabench.reports.components import StandalonePage


def write_index_results(output_directory, index_by_model, role):
    """Write results that give each model, of `role`, its index with a margin of about 3."""
    for dataset, scale in load_index_suite("overall").index.scales.items():
        for model, index in index_by_model.items():
            seed = zlib.crc32(f"{model} {dataset}".encode())
            table = make_stored_table(
                scale * index / 100, scale / 400, seed, subject_count=1, p_value=None
            )
            result = make_headline_result(
                model, table, role, dataset=dataset, spec="headline-residual", metric="rsa_residual"
            )
            result.provenance["models"]["model"]["n_parameters"] = 1_000_000 * index
            write_results(output_directory, result)


def build_empty_pages(stored):
    """Build a standalone page without content for each (path, result) in `stored`."""
    return [StandalonePage(r.model, f"{r.model}.html", "base.html", {}) for _, r in stored]
