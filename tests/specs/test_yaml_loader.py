import subprocess
import sys

import pytest
import yaml
from pydantic import ValidationError

from restabench.errors import RestabenchError
from restabench.evaluate.spec_files import find_spec


@pytest.fixture
def load_spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "a.resta.yaml").write_bytes(data)
        return find_spec("a.resta.yaml").spec

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: alignment\ndelay_s: 4", "2: unknown key 'delay_s'. Did you mean 'delays_s'?"),
        ("kind: alignmnet", "1: unknown kind 'alignmnet'. Did you mean 'alignment'?"),
        ("kind: delay", "1: unknown kind 'delay'. That is a spec's name. Did you mean 'alignment'"),
        ("context: 3", "1: the key 'kind' is missing"),
        ("kind: alignment\nmetrics:\n- rsa\n- rsa-lag", "4: unknown value 'rsa-lag'"),
        (
            "kind: alignment\ncontext: 1\ncontext: 2",
            "3: duplicate key 'context', first given on line 2",
        ),
        (
            "kind: alignment\ncontext: -1",
            "2: context must be a non-negative integer or 'all', got -1",
        ),
        (
            "kind: alignment\ncontext: true",
            "2: context must be a non-negative integer or 'all', got True",
        ),
        ("kind: alignment\ndelays_s: [4, 4]", "2: delays_s: 4.0 is listed twice"),
        ("kind: alignment\ndelays_s: [.nan]", "2: 'delays_s' should"),
        ("kind: alignment\nlayers: [layer7]", "2: layers: unknown layer 'layer7'"),
        ("kind: alignment\nexpect:\n- {metric: rsa}", "3: expect: this entry asserts nothing"),
        ("kind: alignment\nexpect:\n- {metric: gain, above: 0}", "3: this spec gives no metric"),
        ("kind: alignment\n\tcontext: 3", "2: not valid YAML"),
        ("kind: !!python/object/apply:os.getcwd []", "1: not valid YAML"),
        ("", "1: expected lines of the form 'key: value'"),
    ],
)
def test_error_names_file_and_line(load_spec, text, message):
    with pytest.raises(RestabenchError) as error:
        load_spec(text)
    assert str(error.value).startswith(f"a.resta.yaml:{message}")


@pytest.mark.parametrize(
    ("text", "cause_type", "message"),
    [
        ("kind: alignment\n\tcontext: 3", yaml.YAMLError, "cannot start any token"),
        ("kind: alignment\n---\ncontext: 3", yaml.YAMLError, "expected a single document"),
        ("kind: alignment\ndescription: 2020-13-01", ValueError, "month must be in 1..12"),
        ("kind: alignment\ndelays_s: 61", ValidationError, "less than or equal to 60"),
    ],
)
def test_error_keeps_cause(load_spec, text, cause_type, message):
    with pytest.raises(RestabenchError, match=message) as error:
        load_spec(text)
    assert isinstance(error.value.__cause__, cause_type)


def test_crlf_and_byte_order_mark_are_accepted(load_spec):
    text = "kind: alignment\ndescription: café\ndelays_s: [2e0, 4]\n"
    assert load_spec(text.replace("\n", "\r\n").encode("utf-8-sig")) == load_spec(text)
    assert load_spec(text).delays_s == [2, 4]
    with pytest.raises(RestabenchError, match="Save it as UTF-8"):
        load_spec(text.encode("utf-16"))


def build_nested_aliases(first_value, template):
    """Return 15 anchors. Each after the first fills `template` with 9 aliases of the previous."""
    lines = [f"a0: &a0 {first_value}"]
    for level in range(1, 15):
        aliases = ", ".join([f"*a{level - 1}"] * 9)
        lines.append(f"a{level}: &a{level} {template % aliases}")
    return "\n".join(lines) + "\n"


OVERSIZED_DOCUMENTS = {
    "aliases": build_nested_aliases("[x, x]", "[%s]"),
    "merges": build_nested_aliases("{x: 1}", "{<<: [%s]}"),
    "cycle": "a: &a [*a]\n",
    "depth": "a: " + "[" * 50_000 + "]" * 50_000,
    "size": "description: " + "x" * 2_000_000,
}


@pytest.mark.parametrize("name", OVERSIZED_DOCUMENTS)
def test_oversized_document_is_rejected_within_memory_limit(name, tmp_path):
    (tmp_path / "large.resta.yaml").write_text("kind: alignment\n" + OVERSIZED_DOCUMENTS[name])
    code = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (500_000_000,) * 2)\n"
        "from restabench.cli import main; sys.exit(main(['validate', 'large.resta.yaml']))"
    )
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert process.returncode == 1
    assert process.stderr.startswith("large.resta.yaml:")
    assert "unknown key" not in process.stderr
    assert len(process.stderr) < 300
