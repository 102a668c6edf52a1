"""Reading TensorFlow V1 checkpoints, which are LevelDB tables of protocol buffers.

TensorFlow reads them too, but GoogleLM would then need that large extra only to load its weights.
The messages are those of TensorFlow's saved_tensor_slice.proto.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
import numpy as np

from restabench.errors import RestabenchError, format_cause
from restabench.models.weight_files import DAMAGED_FILE_HINT
from restabench.paths import format_path

_MAGIC = bytes.fromhex("57fb808b247547db")
_FOOTER_BYTES = 48
_CRC_MASK_DELTA = 0xA282EAD8
_VARINT, _LENGTH_DELIMITED = 0, 2  # wire types
_FIXED_WIRE_TYPE_BYTES = {1: 8, 5: 4}

# Field numbers, by message.
_ENTRY_METADATA, _ENTRY_SLICE = 1, 2
_METADATA_VARIABLES = 1
_VARIABLE_NAME, _VARIABLE_SHAPE, _VARIABLE_TYPE = 1, 2, 3
_SHAPE_DIMENSIONS, _DIMENSION_SIZE = 2, 1
_SLICE_NAME, _SLICE_BOUNDS, _SLICE_TENSOR = 1, 2, 3
_BOUNDS_EXTENTS, _EXTENT_START, _EXTENT_LENGTH = 1, 1, 2


class _DataType(NamedTuple):
    numpy_type: str
    value_field: int  # the field of a tensor message that has the values


_DATA_TYPES = {
    1: _DataType("<f4", 5),
    2: _DataType("<f8", 6),
    3: _DataType("<i4", 7),
    9: _DataType("<i8", 10),
}


def read_checkpoint(path: Path) -> dict[str, np.ndarray]:
    """Read every float and integer variable of the checkpoint at `path`, by name."""
    try:
        return _read_variables(memoryview(path.read_bytes()))
    except (ValueError, IndexError, KeyError, TypeError, StopIteration) as error:
        raise RestabenchError(
            f"{format_path(path)}: not a valid TensorFlow V1 checkpoint ({format_cause(error)}). "
            f"{DAMAGED_FILE_HINT}"
        ) from error


class _ByteReader:
    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._offset = 0

    @property
    def has_data(self) -> bool:
        return self._offset < len(self._data)

    def read_bytes(self, byte_count: int) -> memoryview:
        self._offset += byte_count
        return self._data[self._offset - byte_count : self._offset]

    def read_varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.read_bytes(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    def read_block_handle(self) -> tuple[int, int]:
        """Read the offset and the size of a block."""
        return self.read_varint(), self.read_varint()


class _Message:
    """A parsed protocol buffer. `fields` has the list of values of each field number."""

    def __init__(self, data: memoryview) -> None:
        self.fields: dict[int, list[Any]] = defaultdict(list)
        reader = _ByteReader(data)
        while reader.has_data:
            number, wire_type = divmod(reader.read_varint(), 8)
            value: int | memoryview
            if wire_type == _VARINT:
                value = reader.read_varint()
            elif wire_type == _LENGTH_DELIMITED:
                value = reader.read_bytes(reader.read_varint())
            else:
                value = reader.read_bytes(_FIXED_WIRE_TYPE_BYTES[wire_type])
            self.fields[number].append(value)

    def get_integer(self, number: int) -> int:
        return self.fields[number][0] if self.fields[number] else 0

    def get_bytes(self, number: int) -> memoryview:
        return self.fields[number][0] if self.fields[number] else memoryview(b"")

    def get_string(self, number: int) -> str:
        return str(self.fields[number][0], "utf-8")

    def get_message(self, number: int) -> _Message:
        return _Message(self.get_bytes(number))

    def get_messages(self, number: int) -> list[_Message]:
        return [_Message(value) for value in self.fields[number]]


def _read_variables(data: memoryview) -> dict[str, np.ndarray]:
    entries = map(_Message, _read_table_values(data))
    # The first entry describes the variables, and each later one has a slice of a variable.
    metadata = _Message(next(entries).fields[_ENTRY_METADATA][0])
    arrays, value_fields, missing_counts = {}, {}, {}
    for variable in metadata.get_messages(_METADATA_VARIABLES):
        if data_type := _DATA_TYPES.get(variable.get_integer(_VARIABLE_TYPE)):
            name = variable.get_string(_VARIABLE_NAME)
            dimensions = variable.get_message(_VARIABLE_SHAPE).get_messages(_SHAPE_DIMENSIONS)
            shape = [dimension.get_integer(_DIMENSION_SIZE) for dimension in dimensions]
            arrays[name] = np.empty(shape, data_type.numpy_type)
            value_fields[name] = data_type.value_field
            missing_counts[name] = arrays[name].size
    for entry in entries:
        saved_slice = entry.get_message(_ENTRY_SLICE)
        if (name := saved_slice.get_string(_SLICE_NAME)) in arrays:
            missing_counts[name] -= _copy_slice(saved_slice, value_fields[name], arrays[name])
    for name, missing_count in missing_counts.items():
        if missing_count:
            raise ValueError(f"{missing_count} values of {name!r} are missing")
    return arrays


def _copy_slice(saved_slice: _Message, value_field: int, array: np.ndarray) -> int:
    """Copy the values of `saved_slice` into `array`, and return their count."""
    extents = saved_slice.get_message(_SLICE_BOUNDS).get_messages(_BOUNDS_EXTENTS)
    index: Any = (*map(_parse_extent, extents), ...)  # with the ellipsis, a scalar gives a view
    view = array[index]
    packed = saved_slice.get_message(_SLICE_TENSOR).get_bytes(value_field)
    view[...] = _unpack_numbers(packed, view.dtype).reshape(view.shape)
    return view.size


def _parse_extent(extent: _Message) -> slice:
    if not extent.fields[_EXTENT_LENGTH]:
        return slice(None)
    start = extent.get_integer(_EXTENT_START)
    return slice(start, start + extent.get_integer(_EXTENT_LENGTH))


def _unpack_numbers(packed: memoryview, dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "f":
        return np.frombuffer(packed, dtype)
    reader, values = _ByteReader(packed), []
    while reader.has_data:
        values.append(reader.read_varint())
    return np.array(values, np.uint64).view(np.int64)


def _read_table_values(data: memoryview) -> Iterator[memoryview]:
    """Yield the values of the LevelDB table `data`. The keys only repeat what the values say."""
    if data[-len(_MAGIC) :] != _MAGIC:
        raise ValueError("the magic number at the end of the file is missing")
    footer = _ByteReader(data[-_FOOTER_BYTES:])
    footer.read_block_handle()  # the meta-index, which is not needed
    for handle in _read_block_values(data, *footer.read_block_handle()):
        yield from _read_block_values(data, *_ByteReader(handle).read_block_handle())


def _read_block_values(data: memoryview, offset: int, size: int) -> Iterator[memoryview]:
    # A block is followed by one byte for its compression type, and four for its checksum.
    end = offset + size
    crc = google_crc32c.value(bytes(data[offset : end + 1]))
    masked_crc = ((crc >> 15 | crc << 17) + _CRC_MASK_DELTA) % 2**32
    if masked_crc != int.from_bytes(data[end + 1 : end + 5], "little"):
        raise ValueError(f"the block at byte {offset} has a wrong checksum")
    if data[end]:
        raise ValueError("compressed blocks are not supported")
    restart_count = int.from_bytes(data[end - 4 : end], "little")
    reader = _ByteReader(data[offset : end - 4 * (restart_count + 1)])
    while reader.has_data:
        reader.read_varint()  # the length of the prefix that the key shares with the previous key
        key_size, value_size = reader.read_varint(), reader.read_varint()
        reader.read_bytes(key_size)
        yield reader.read_bytes(value_size)
