"""The columns of a word or trial table that define segments."""

from collections.abc import Collection

from restabench.io.tables import Table, parse_number

_UNLABELED_CELLS = {"", "0", "0.0", "0,0", "n/a", "na", "nan", "none"}
_FALSE_CELLS = {*_UNLABELED_CELLS, "false", "f", "no", "n", "-"}
_TRUE_CELLS = {"1", "1.0", "1,0", "true", "t", "yes", "y", "x"}


def find_annotations(table: Table, reserved_columns: Collection[str]) -> dict[str, list[bool]]:
    """Convert the boolean columns of `table`, and those with a label in only some rows, to flags.

    The columns `reserved_columns` are skipped.
    """
    annotations = {}
    for name, raw_cells in table.columns.items():
        if name in reserved_columns:
            continue
        cells = [cell.lower() for cell in raw_cells]
        has_label = [cell not in _UNLABELED_CELLS for cell in cells]
        numeric_values = {parse_number(cell) for cell in set(cells)}
        if set(cells) <= _TRUE_CELLS | _FALSE_CELLS:
            annotations[name] = [cell in _TRUE_CELLS for cell in cells]
        elif numeric_values == {0, 1}:  # in another notation, such as 1.0e+00
            annotations[name] = [parse_number(cell) == 1 for cell in cells]
        elif has_label.count(False) > 1 and not any(numeric_values):
            annotations[name] = has_label
    return annotations
