"""Excel workbooks, converted to tab-separated text so that one parser reads every table."""

import csv
import io
import zipfile
from pathlib import Path

from restabench.errors import RestabenchError, format_cause, format_names
from restabench.io.text import check_character_count
from restabench.paths import format_path

WORKBOOK_SUFFIX = ".xlsx"


def is_workbook(path: Path) -> bool:
    """Return whether `path` has the suffix of a supported workbook."""
    return path.suffix.lower() == WORKBOOK_SUFFIX


def convert_workbook_to_tsv(path: Path, max_characters: int, multiline: bool) -> str:
    """Return the only sheet of a workbook as TSV, with one record for each of its rows.

    Parameters
    ----------
    path : an .xlsx file. Empty and hidden sheets are ignored.
    max_characters : the size limit, both of the workbook's XML and of the text
    multiline : whether to keep line breaks inside cells. Otherwise they become spaces.
    """
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with zipfile.ZipFile(path) as archive:
            xml_size = sum(member.file_size for member in archive.infolist())
        check_character_count(xml_size, max_characters, path)
        with CalamineWorkbook.from_path(path) as workbook:
            visible_sheets = [
                workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
                for metadata in workbook.sheets_metadata
                if metadata.visible == SheetVisibleEnum.Visible
            ]
    except (OSError, zipfile.BadZipFile, CalamineError) as error:
        raise RestabenchError(
            f"{format_path(path)}: cannot read it as a workbook ({format_cause(error)})."
        ) from error
    sheets = [sheet for sheet in visible_sheets if sheet.height]
    if len(sheets) != 1:
        names = format_names([sheet.name for sheet in sheets]) or "none"
        raise RestabenchError(
            f"{format_path(path)}: expected one sheet with data, found: {names}. "
            "Save the table in a file by itself."
        )
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    for row in sheets[0].to_python(skip_empty_area=False, preserve_errors=True):
        writer.writerow(_format_cell(cell, multiline) for cell in row)
        check_character_count(text.tell(), max_characters, path)
    return text.getvalue()


def _format_cell(cell: object, multiline: bool) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")  # Excel stores integers as floats
    text = str(getattr(cell, "value", cell))  # an error cell has a value such as #N/A
    return ("\n" if multiline else " ").join(text.splitlines())
