import hashlib
import io
import tarfile

import yaml
from support.reviews import make_review_rows, write_rows
from support.server import serve

from restabench.influence.ratings.sources import load_reviews
from restabench.specs.catalog import find_any_dataset


def test_synthetic_reviews_keep_released_digest():
    digest = load_reviews(find_any_dataset("demo-reviews")).digest
    assert digest == "ec28688a47a8fc8f8ac5e224dd03a07e96b145ae3e1d0c2a658bac2275755772"


def test_digest_is_independent_of_table_format(tmp_path):
    def load_table(file, **dialect):
        write_rows(tmp_path / file, make_review_rows(40), ["Review", "Stars"], **dialect)
        card = {"name": "x", "kind": "reviews", "file": file, "text": "review", "rating": "stars"}
        (tmp_path / "card.yaml").write_text(yaml.safe_dump(card))
        return load_reviews(find_any_dataset(tmp_path / "card.yaml"))

    assert len(load_table("a.csv").texts) == 40
    assert load_table("a.csv").digest == load_table("b.tsv", delimiter="\t").digest


def test_imdb_archive_is_downloaded_once_and_parsed(tmp_path, empty_cache, monkeypatch):
    monkeypatch.delenv("RESTABENCH_DATA", raising=False)
    files = {
        "train/pos/10_9.txt": "fine",
        "train/pos/2_7.txt": "très bon",
        "train/unsup/0_0.txt": "unrated",
        "train/urls_pos.txt": "no review",
        "test/neg/0_1.txt": "poor",
    }
    archive = tmp_path / "aclImdb_v1.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        for name, text in files.items():
            info = tarfile.TarInfo(f"aclImdb/{name}")
            info.size = len(text.encode())
            tar.addfile(info, io.BytesIO(text.encode()))
    card = yaml.safe_load(find_any_dataset("imdb").path.read_text("utf-8"))
    with serve(tmp_path) as server:
        checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
        card["downloads"] = {"url": server.url, "files": {archive.name: checksum}}
        (tmp_path / "card.yaml").write_text(yaml.safe_dump(card))
        reviews = load_reviews(find_any_dataset(tmp_path / "card.yaml"))
        assert load_reviews(find_any_dataset(tmp_path / "card.yaml")).digest == reviews.digest
    assert server.downloaded == [archive.name]
    assert list(reviews.texts) == ["poor", "très bon", "fine"]
    assert reviews.ratings.tolist() == [1, 7, 9]
    assert reviews.held_out.tolist() == [True, False, False]
