import re

from restabench.datasets.readers import lebel
from restabench.specs.catalog import find_dataset


def test_lebel_uses_the_renamed_directory_and_has_ten_subjects():
    assert find_dataset("lebel2023").card.downloads.url.endswith("/ds003020/derivatives")
    assert lebel.SUBJECTS[-2:] == ["UTS09", "UTS10"]


def test_narratives_metadata_is_pinned_to_commits():
    urls = find_dataset("narratives").card.downloads.other_urls
    for file in ("code/task_meta.json", "code/scan_exclude.json"):
        assert re.search(r"/snastase/narratives/[0-9a-f]{40}$", urls[file])
