import io
import tarfile
import zipfile

import pytest

from restabench.errors import RestabenchError, format_cause
from restabench.io import archives
from restabench.io.archives import unpack_archive

CONTENT = b"content"


def write_zip(path, names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, CONTENT)


def write_tar(path, names):
    """The archive also has a symbolic link, `in`, to the directory that contains it."""
    with tarfile.open(path, "w:gz") as archive:
        link = tarfile.TarInfo("in")
        link.type, link.linkname = tarfile.SYMTYPE, str(path.parent)
        archive.addfile(link)
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(CONTENT)
            archive.addfile(member, io.BytesIO(CONTENT))


@pytest.fixture(params=[("a.zip", write_zip), ("a.tar.gz", write_tar)], ids=["zip", "tar"])
def create_archive(request, tmp_path, empty_cache):
    filename, write_members = request.param

    def write_archive(*names):
        write_members(tmp_path / filename, names)
        return tmp_path / filename

    return write_archive


def list_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return sorted(path.relative_to(directory).as_posix() for path in paths)


def test_only_matching_regular_files_are_extracted(create_archive, tmp_path):
    directory = unpack_archive(create_archive("in/a.txt", "in/b.bin"), ["in", "*.txt"])
    assert list_files(directory) == ["in/a.txt"]
    assert (directory / "in/a.txt").read_bytes() == CONTENT
    assert not (tmp_path / "a.txt").exists()


@pytest.mark.parametrize("name", ["../../../../out.txt", "{directory}/out.txt"])
def test_member_outside_the_directory_is_rejected(create_archive, tmp_path, name):
    archive = create_archive("a.txt", name.format(directory=tmp_path))
    with pytest.raises(RestabenchError, match="outside the output directory"):
        unpack_archive(archive)
    assert list_files(tmp_path) == [archive.name]


def test_truncated_archive_reports_its_cause_and_leaves_no_files(create_archive, tmp_path):
    archive = create_archive(*(f"{i}.txt" for i in range(300)))
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 2])
    with pytest.raises(RestabenchError, match="not a valid zip or tar") as raised:
        unpack_archive(archive)
    assert format_cause(raised.value.__cause__) in str(raised.value)
    assert list_files(tmp_path) == [archive.name]


def test_archive_over_the_limit_is_rejected(create_archive, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(RestabenchError, match="over 10 bytes"):
        unpack_archive(create_archive("a", "b"))
