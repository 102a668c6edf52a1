import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("statement", "forbidden_modules"),
    [
        ("import restabench; restabench.influence", {"numpy", "pandas", "torch"}),
        ("import restabench.influence.specs", {"numpy", "pandas", "torch"}),
        ("from restabench.influence import explain, load", {"pandas", "matplotlib", "torch"}),
        (
            "import restabench.influence.ratings.training, restabench.influence.views.pages",
            {"torch"},
        ),
    ],
)
def test_import_avoids_heavy_modules(statement, forbidden_modules):
    code = f"{statement}; import sys; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "restabench.influence" in loaded_modules
    assert forbidden_modules.isdisjoint(loaded_modules)
