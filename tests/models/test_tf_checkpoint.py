import numpy as np
import pytest
from support.tf_checkpoints import save_checkpoint

from restabench.errors import RestabenchError
from restabench.models.pretrained.tf_checkpoint import read_checkpoint


def test_real_checkpoint_with_two_blocks(real_data):
    variables = read_checkpoint(real_data("tf-v1-checkpoint/2LModel.ckpt"))
    assert [array.shape for array in variables.values()] == [(784, 100), (100,), (100, 10), (10,)]
    sums = [array.sum(dtype=float) for array in variables.values()]
    assert sums == pytest.approx([-199.333433, 1.536583, 3.666807, 0.000001], abs=1e-5)
    assert variables["Variable"][0, 1] == pytest.approx(0.09436085)


def test_real_checkpoint_with_scalars_and_optimizer_state(real_data):
    variables = read_checkpoint(real_data("tf-v1-checkpoint/video_weights.ckpt"))
    expected_sums = {
        "mweight": [-1.087727, -0.099746, 1.915837],
        "mbias": [2.150819, -0.052467, 1.222326],
        "mweight2": [3.411297, -0.060153, 11.785153],
        "mbias2": [1.299717, 0.017737, 0.641461],
    }
    assert len(variables) == 14
    for name, expected in expected_sums.items():
        actual = [variables[name + suffix].sum(dtype=float) for suffix in ("", "/Adam", "/Adam_1")]
        assert actual == pytest.approx(expected, abs=1e-5)
    assert variables["beta1_power"].shape == ()
    assert variables["mweight"][0, 1] == pytest.approx(-1.3164392)


@pytest.mark.parametrize("dtype", ["<f4", "<f8", "<i4", "<i8"])
def test_slices_are_joined(tmp_path, dtype):
    matrix = (np.arange(21).reshape(7, 3) * 99 - 500).astype(dtype)
    expected = {"matrix": matrix, "scalar": np.array(-3, dtype)}
    save_checkpoint(tmp_path / "ckpt", expected, slice_count=3)
    actual = read_checkpoint(tmp_path / "ckpt")
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(actual[name], array, strict=True)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-100], "magic number"),
        (lambda data: b"", "magic number"),
        (lambda data: data[:200] + b"?" + data[201:], "wrong checksum"),
    ],
)
def test_damaged_checkpoint_is_rejected(tmp_path, damage, cause):
    path = tmp_path / "ckpt"
    save_checkpoint(path, {"a": np.ones((20, 20), "<f4")})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RestabenchError, match=f"ckpt: .*{cause}.*fetch it again"):
        read_checkpoint(path)
