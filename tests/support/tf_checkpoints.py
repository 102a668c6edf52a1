"""Writing TensorFlow V1 checkpoints."""

import struct

import google_crc32c
import numpy as np

# TensorFlow's type number, and the field of a tensor message that has the values.
_DATA_TYPES = {"f4": (1, 5), "f8": (2, 6), "i4": (3, 7), "i8": (9, 10)}


def save_checkpoint(path, variables, slice_count=1):
    """Write `variables`, each split into `slice_count` slices along its first axis."""
    metadata, slices = b"", []
    for name, array in variables.items():
        type_number, value_field = _DATA_TYPES[array.dtype.str[1:]]
        name_field = _encode_field(1, name.encode())
        shape = b"".join(_encode_field(2, _encode_field(1, size)) for size in array.shape)
        variable = name_field + _encode_field(2, shape) + _encode_field(3, type_number)
        metadata += _encode_field(1, variable)
        for extents, values in _split_array(array, slice_count):
            tensor = _encode_field(value_field, _pack_values(values))
            saved_slice = name_field + _encode_field(2, extents) + _encode_field(3, tensor)
            slices.append(_encode_field(2, saved_slice))
    path.write_bytes(_encode_table([_encode_field(1, metadata), *slices]))


def _split_array(array, slice_count):
    if array.ndim == 0:
        yield b"", array
        return
    for rows in np.array_split(range(len(array)), slice_count):
        row_extent = _encode_field(1, _encode_field(1, int(rows[0])) + _encode_field(2, len(rows)))
        yield row_extent + _encode_field(1, b"") * (array.ndim - 1), array[rows]


def _pack_values(values):
    if values.dtype.kind == "f":
        return values.tobytes()
    return b"".join(map(_encode_varint, values.ravel().tolist()))


def _encode_varint(number):
    number %= 2**64
    if number < 128:
        return bytes([number])
    return bytes([number & 127 | 128]) + _encode_varint(number >> 7)


def _encode_field(number, value):
    if isinstance(value, int):
        return _encode_varint(number * 8) + _encode_varint(value)
    return _encode_varint(number * 8 + 2) + _encode_varint(len(value)) + value


def _encode_table(entries):
    """Encode a LevelDB table with one block for each of `entries`."""
    data = bytearray()

    def append_block(values):
        content = b"".join(b"\0\1" + _encode_varint(len(value)) + b"k" + value for value in values)
        content += struct.pack("<2I", 0, 1)
        handle = _encode_varint(len(data)) + _encode_varint(len(content))
        crc = google_crc32c.value(content + b"\0")
        data.extend(content + struct.pack("<BI", 0, ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32))
        return handle

    handles = [append_block([entry]) for entry in entries]
    footer = (append_block([]) + append_block(handles)).ljust(40, b"\0")
    return data + footer + bytes.fromhex("57fb808b247547db")
