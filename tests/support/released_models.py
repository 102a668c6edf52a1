"""Tiny random models in the file formats of the released ones."""

import json

import h5py
import numpy as np
from support.models import write_card
from support.tf_checkpoints import save_checkpoint


def save_word_vectors(path, words, feature_count=8):
    """Write a GloVe text file, and return each word's vector."""
    vectors = np.random.RandomState(0).randn(len(words), feature_count).astype(np.float32)
    lines = [" ".join([word, *map(str, row)]) for word, row in zip(words, vectors, strict=True)]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return dict(zip(words, vectors, strict=True))


def _draw_weights(shapes):
    random_state = np.random.RandomState(0)
    return {
        name: (0.4 * random_state.randn(*shape)).astype("<f4") for name, shape in shapes.items()
    }


def save_elmo(directory):
    cnn = {"embedding": {"dim": 4}, "filters": [[1, 4], [3, 8]], "n_highway": 1}
    cnn |= {"activation": "relu", "max_characters_per_token": 50}
    lstm = {"dim": 10, "projection_dim": 6, "n_layers": 2, "use_skip_connections": True}
    shapes = {"char_embed": (261, 4), "CNN_proj/W_proj": (12, 6), "CNN_proj/b_proj": (6,)}
    for index, (width, count) in enumerate(cnn["filters"]):
        shapes |= {f"CNN/W_cnn_{index}": (1, width, 4, count), f"CNN/b_cnn_{index}": (count,)}
    for suffix in ("carry", "transform"):
        shapes |= {f"CNN_high_0/W_{suffix}": (12, 12), f"CNN_high_0/b_{suffix}": (12,)}
    for direction, index in np.ndindex(2, 2):
        group = f"RNN_{direction}/RNN/MultiRNNCell/Cell{index}/LSTMCell"
        shapes |= {f"{group}/W_0": (12, 40), f"{group}/B": (40,), f"{group}/W_P_0": (10, 6)}
    directory.mkdir(parents=True)
    (directory / "options.json").write_text(json.dumps({"char_cnn": cnn, "lstm": lstm}))
    with h5py.File(directory / "weights.hdf5", "w") as file:
        file.update(_draw_weights(shapes))
    return directory


def save_googlelm(directory):
    """Write a model with 8 features, 16 filters and 16 cells, and return its variables."""
    shapes = {"char_embedding/W": (256, 3)}
    for index, width in enumerate([1, 2, 3, 4, 5, 6, 7, 7]):
        group = f"char_embedding/cnn_{index}"
        shapes |= {f"{group}/kernel": (width, 3, 1, 2), f"{group}/b": (1, 1, 1, 2)}
    output_sizes = {f"dense_{index}/{name}": 16 for index in (0, 1) for name in ("gate", "tr")}
    for group, size in (output_sizes | {"proj": 8}).items():
        shapes |= {f"char_embedding/{group}/W_{shard}": (2, size) for shard in range(8)}
        shapes[f"char_embedding/{group}/b"] = (1, size)
    for group in ("lstm/lstm_0", "lstm/lstm_1"):
        shapes |= {f"{group}/W_{shard}": (2, 64) for shard in range(8)} | {f"{group}/B": (64,)}
        shapes |= {f"{group}/W_P_{shard}": (2, 8) for shard in range(8)}
        shapes |= {f"{group}/W_{gate}_diag": (16,) for gate in "IFO"}
    variables = _draw_weights(shapes)
    directory.mkdir(parents=True)
    for filename, prefix in (("ckpt-char-embedding", "char"), ("ckpt-lstm", "lstm")):
        selected = {name: array for name, array in variables.items() if name.startswith(prefix)}
        save_checkpoint(directory / filename, selected)
    save_checkpoint(directory / "ckpt-base", {"global_step": np.array(14108582)})
    return variables


def save_use_lite(directory):
    pieces = ["?"] * 6 + ["\u2581", "\u2581the", *map(chr, range(33, 127))]
    pieces += [f"\u2581{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    head = "module/Encoder_en/hidden_layers/tanh_layer_0"
    shapes = {"module/Embeddings_en": (len(pieces), 8)}
    shapes |= {f"{head}/weights": (16, 16), f"{head}/bias": (16,)}
    for index, input_size in enumerate([8, 16]):
        shapes |= _list_use_lite_block_shapes(index, input_size)
    weights = [{"name": name, "shape": shape, "dtype": "float32"} for name, shape in shapes.items()]
    manifest = {"weightsManifest": [{"paths": ["shard"], "weights": weights}]}
    directory.mkdir(parents=True)
    (directory / "model.json").write_text(json.dumps(manifest))
    (directory / "vocab.json").write_text(json.dumps([[piece, -1.0] for piece in pieces]))
    arrays = _draw_weights(shapes).values()
    (directory / "shard").write_bytes(b"".join(array.tobytes() for array in arrays))
    return directory


def _list_use_lite_block_shapes(index, input_size):
    encoder, layer = "Encoder_en/KonaTransformer/Encode", f"Layer_{index}/TransformerLayer"
    shapes, partitioned = {}, {}
    for prefix, size in (("", input_size), ("FFN/", 16)):
        norm = f"{prefix}layer_prepostprocess/layer_norm/layer_norm"
        partitioned |= {f"{norm}_scale": (size,), f"{norm}_bias": (size,)}
    for name, size in (("qkv", 3 * input_size), ("output", 16)):
        group = f"MultiheadAttention/{name}_transform_single"
        shapes[f"module/{encoder}/{layer}/{group}/kernel/part_0"] = (1, 1, input_size, size)
        partitioned[f"{group}/bias"] = (size,)
    for group, shape in (("FFN/conv1", (16, 24)), ("FFN/conv2", (24, 16))):
        scope = f"module_apply_default/{encoder}/TransformerStack/{layer}"
        shapes[f"{scope}/{group}/Tensordot/Reshape_1"] = shape
        partitioned[f"{group}/bias"] = shape[1:]
    if input_size != 16:
        partitioned |= {"dense/kernel": (input_size, 16), "dense/bias": (16,)}
    for name, shape in partitioned.items():
        shapes[f"module_apply_default/{encoder}/{layer}/{name}/ConcatPartitions/concat"] = shape
    return shapes


def save_stand_ins(directory, words):
    """Write a model of each file-based family except `use`, and return the cards by family."""
    save_word_vectors(directory / "static", sorted({word.lower().strip(".,") for word in words}))
    save_elmo(directory / "elmo")
    save_googlelm(directory / "googlelm")
    save_use_lite(directory / "use-lite")
    return {
        family: write_card(directory, f"tiny-{family}", family=family, source=family)
        for family in ("static", "elmo", "googlelm", "use-lite")
    }
