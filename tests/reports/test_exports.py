import csv
import io

import pytest

from restabench.reports.components import Column, Table
from restabench.reports.exports import export_csv, export_latex, export_markdown

COLUMNS = [Column("Model"), Column("Score", 2)]


def make_table(name, value=-0.5):
    return Table("T", COLUMNS, [[name, value]])


@pytest.mark.parametrize("name", ["=1+1", "+1", "-x", "@SUM(A1)", " =1", "\t=1"])
def test_csv_escapes_formulas_but_not_negative_numbers(name):
    _, row = csv.reader(io.StringIO(export_csv(make_table(name))))
    assert row == [f"'{name}", "-0.5"]


@pytest.mark.parametrize(
    ("name", "latex", "markdown"),
    [
        ("a_b&c", r"a\_b\&c", r"a\_b&amp;c"),
        ("<b>|", r"\textless{}b\textgreater{}\textbar{}", r"&lt;b&gt;\|"),
        (r"\input{x}", r"\textbackslash{}input\{x\}", r"\\input{x}"),
        ("[a](b)\n100%", r"{[}a](b) 100\%", r"\[a\](b) 100%"),
    ],
)
def test_latex_and_markdown_escape_names(name, latex, markdown):
    assert rf"{latex} & -0.50 \\" in export_latex(make_table(name)).splitlines()
    assert export_markdown(make_table(name)).splitlines()[2] == f"| {markdown} | -0.50 |"


def test_latex_has_caption_rules_and_alignment():
    table = Table("rsa_lag", COLUMNS, [["m", 0.126]], "95% intervals.", simulated=True)
    assert export_latex(table).splitlines() == [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}",
        r"\centering",
        r"\caption{rsa\_lag. 95\% intervals.}",
        r"\begin{tabular}{lrl}",
        r"\toprule",
        r"Model & Score & Data \\",
        r"\midrule",
        r"m & 0.13 & simulated \\",
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]


def test_latex_without_rows_keeps_header():
    assert r"Model & Score \\" in export_latex(Table("T", COLUMNS, [])).splitlines()


def test_missing_score_is_empty_cell():
    assert export_csv(make_table("m", float("nan"))).splitlines()[1] == "m,"
    assert export_markdown(make_table("m", None)).splitlines()[2] == "| m |  |"
