import shutil

import pytest
from support.boards import write_index_results
from support.reports import (
    HOSTILE_NAMES,
    limit_permutations,
    run_specs,
    write_planted_study,
    write_vectors_card,
    write_yaml,
)

from restabench.reports.site import build_site
from restabench.results.failures import Failure, write_failures
from restabench.results.serialization import compress_result, list_result_paths

ALL_MODEL_SPECS = ["headline", "cross-model", "delay", "regions"]
SINGLE_MODEL_SPECS = [
    *("describe", "brain-brain", "stability", "stability-rowwise", "perturbation"),
    *("context", "segments", "probe", "encoding-regions"),
]


@pytest.fixture(scope="session")
def full_results(tmp_path_factory, tiny_model):
    """Results of every kind, with hostile names for the dataset, the regions and most models."""
    directory = tmp_path_factory.mktemp("study")
    dataset, features = write_planted_study(directory, "<b>my & study</b>", HOSTILE_NAMES)
    tiny_card = write_yaml(directory / "tiny.yaml", name="tiny", source=str(tiny_model))
    cards = [
        write_vectors_card(
            directory / f"m{index}.yaml", name, features, 0.1 + index, description=name
        )
        for index, name in enumerate(HOSTILE_NAMES)
    ]
    with limit_permutations():
        run_specs(ALL_MODEL_SPECS, [tiny_card, *cards], dataset, directory / "out")
    return run_specs(SINGLE_MODEL_SPECS, [tiny_card], dataset, directory / "out")


@pytest.fixture(scope="session")
def full_site(full_results, tmp_path_factory):
    return build_site(full_results, tmp_path_factory.mktemp("report") / "site").parent


@pytest.fixture(scope="session")
def overall_results(tmp_path_factory):
    """Generated results on the overall index: the user's, and a directory of references."""
    directory = tmp_path_factory.mktemp("overall")
    write_index_results(directory / "out", {"mine": 90, "weak": 21}, "model")
    write_index_results(directory / "out", {"weak-untrained": 20}, "twin")
    write_index_results(directory / "out", {"white-noise": 0}, "control")
    write_index_results(directory / "references", {"gpt2": 100, "bert": 89}, "model")
    for path in list_result_paths(directory / "references"):
        compress_result(path)
    write_failures(directory / "out", [Failure("headline", "alice2016", "broken", "out of memory")])
    return directory / "out", directory / "references"


@pytest.fixture(scope="session")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A page that fails its test on a console message, a dialog or a remote request."""
    page, problems = browser.new_page(), []

    def record_dialog(dialog):
        problems.append(dialog.message)
        dialog.dismiss()

    def record_request(request):
        if not request.url.startswith(("file:", "data:", "blob:", "http://127.0.0.1:")):
            problems.append(request.url)

    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("dialog", record_dialog)
    page.on("request", record_request)
    yield page
    page.close()
    assert not problems
