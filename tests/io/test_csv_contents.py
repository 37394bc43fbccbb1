"""Headers, number formats, missing-value tokens, invalid labels and empty rows in CSV files."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pds_fast as pds


@pytest.fixture
def scan_text(tmp_path):
    def write_and_scan(text, *arguments, **options):
        (tmp_path / "data.csv").write_bytes(text.encode())
        return pds.scan(tmp_path / "data.csv", *arguments, **options)

    return write_and_scan


def read_column(files, name="x"):
    return pds.Model([[1]], [0], [0, 1], (name,)).decision_function(files).tolist()


HEADERLESS_FITS = [
    ("20,70,0\n21,71,1\n22,72,1\n23,70,0\n", "0"),
    ("20,70,0\n21,71,1\n22,72,1\n23,70,0\n", "1"),
    ("0,1,2\n3,4,2\n5,6,1\n7,8,1\n", "2"),
    ("1.5,no\n2.5,yes\n3.5,no\n4.5,yes\n", "no"),
    ("1.5,no\n2.5,no\n3.5,no\n4.5,yes\n", "yes"),
    ("1,5;no\n2,5;yes\n3,5;no\n4,5;yes\n", "no"),
    ("-,no\n2,yes\n3,no\n4,yes\n", "no"),
    ("red,no\nblue,yes\nred,yes\nblue,no\n", "no"),
    ("red,no\nred,no\nblue,yes\n", "no"),
    ("unknown,1\n2,0\n3,1\n4,0\n", "1"),
    ("1,2,cat\n3,4,dog\n5,6,emu\n", "cat"),
    ("1,0\n2,1\nx,y\n", "y"),
    ("1,0\n2,1\nx,z,y\n3,1,0\n4,2,1\n", "y"),
    ("1,0\n2,1\nx,y\n3,0\n4,1\n", "y"),
    ("red,no\nblue,yes\nx,y\nred,yes\nblue,no\n", "y"),
]


@pytest.mark.parametrize(("text", "target"), HEADERLESS_FITS)
def test_fit_rejects_data_row_as_header(scan_text, text, target):
    with pytest.raises(ValueError, match=r"no header line .*header=False"):
        pds.fit(scan_text(text, target))


@pytest.mark.parametrize(
    "text",
    ["1,2\n3,4\n", "0,1\n2,3\n", "1,2\n", "NA,2\n3,4\n", "1,\n3,4\n", "true,false\nfalse,true\n"],
)
def test_unnamed_model_rejects_data_row_as_header(scan_text, text):
    with pytest.raises(ValueError, match="header=False"):
        pds.Model.from_weights([0, 1, 1]).predict(scan_text(text, drop_missing=True))


@pytest.mark.parametrize("text", ["red,big\nblue,small\n", "pink,1\nblue,2\n"])
def test_unnamed_categorical_model_rejects_data_row_as_header(scan_text, text):
    levels = {0: ("blue", "red"), 1: ("big", "small")}
    model = pds.Model([[1, 2, 4, 8]], [0], [0, 1], levels=levels)
    with pytest.raises(ValueError, match="header=False"):
        model.predict(scan_text(text))
    assert len(model.predict(scan_text(text, header=False))) == 2


@pytest.mark.parametrize("header", ["2019,2020,label", "400.5,401,label", "0,1,2"])
def test_numeric_column_names_are_accepted(scan_text, header):
    *features, target = header.split(",")
    model = pds.fit(files := scan_text(f"{header}\n0.5,1,0\n1.5,2,1\n2.5,1,0\n", target))
    assert model.feature_names == tuple(features)
    assert len(model.predict(files)) == 3


def test_repeated_header_is_reported_with_line_number(scan_text):
    with pytest.raises(ValueError, match="has 'x' on line 4"):
        pds.fit(scan_text("x,y\n1,0\n2,1\n" * 2, "y"))


def test_target_equal_to_data_cell_reports_actual_header(scan_text):
    with pytest.raises(ValueError, match="no column 'yes'; its header has 'x', 'y'"):
        pds.fit(scan_text("x,y\n1,no\n2,yes\n3,no\n", "yes"))


@pytest.mark.parametrize(
    "text", ["1.5,2\n3.5,4\n", "\ufeff1,5;2\r\n3,5;4", "\n1.5\t2\t\n3.5\t4\t\n"]
)
@pytest.mark.parametrize("names", [None, ("a", "b"), ("x0", "x1")])
def test_header_false_reads_every_row(scan_text, text, names):
    model = pds.Model([[10, 1]], [0], [0, 1], names)
    assert model.decision_function(scan_text(text, header=False)).tolist() == [17, 39]


NUMBER_FORMATS = [
    # The separator, the other cells, one special cell, options, and its value or the error.
    (";", "900", "1.250", {}, "decimals or thousands"),
    ("\t", "900", "1.250", {}, "decimals or thousands"),
    (";", "900", "1,250", {}, "decimals or thousands"),
    (",", "900", '"1,250"', {}, "decimals or thousands"),
    (",", "900", "1.250", {}, 1.25),
    (";", "900", "2,5", {}, 2.5),
    (",", "900", '"2,5"', {}, 2.5),
    (";", "1.250", "2.5", {}, 2.5),
    (";", "1,250", "2,5", {}, 2.5),
    (";", "2,5", "1.250", {}, "decimal or thousands option"),
    (",", "1.250", '"2,5"', {}, "decimal or thousands option"),
    (";", "900", "1.250,5", {}, "decimal or thousands option"),
    (";", "900", "1.250,5", {"thousands": "."}, 1250.5),
    (";", "900", "2.5", {"thousands": "."}, "does not separate thousands"),
    (";", "900", "0.125", {"thousands": "."}, "does not separate thousands"),
    (",", "900", '"12,34"', {"thousands": ","}, "does not separate thousands"),
    (",", "900", "1'250.5", {"thousands": "'"}, 1250.5),
    (";", "900", "-1\u202f250,5", {"thousands": "\u202f", "decimal": ","}, -1250.5),
    (";", "900", "1.250", {"thousands": " ", "decimal": ","}, "decimal or thousands option"),
    (",", "False", " tRue", {}, 1),
    (",", "False", "y", {}, "must hold .*numbers"),
    (",", "False", "1", {}, "must hold .*numbers"),
    (",", "NA", "true", {"drop_missing": True}, 1),
]


@pytest.mark.parametrize(
    ("separator", "default_cell", "cell", "options", "expected"), NUMBER_FORMATS
)
@pytest.mark.parametrize("row_index", [0, -1])
def test_number_format_is_independent_of_row(
    scan_text, small_streaming_buffers, separator, default_cell, cell, options, expected, row_index
):
    cells = [default_cell] * 5000
    cells[row_index] = cell
    files = scan_text("".join(f"id{separator}{c}\n" for c in ["x", *cells]), **options)
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            read_column(files)
    else:
        values = read_column(files)
        assert (values[row_index], len(values)) == (expected, 1 if default_cell == "NA" else 5000)


def test_earlier_file_resolves_ambiguous_decimal_mark(tmp_path):
    (tmp_path / "1.csv").write_text("id;x\na;2,5\n")
    (tmp_path / "2.csv").write_text("id;x\na;1,250\n")
    assert read_column(pds.scan(tmp_path)) == [2.5, 1.25]
    (tmp_path / "3.csv").write_text("id;x\na;1.250\n")
    with pytest.raises(ValueError, match=r"3\.csv .* decimals or thousands"):
        read_column(pds.scan(tmp_path))


def test_parsing_resumes_at_same_row_after_late_irregularities(scan_text, small_streaming_buffers):
    lines = [f"{value},{'a' * 20}\n" for value in range(200_000)]
    lines[120_000] += ",\n"
    lines[150_000] += "NA,b\n"
    lines[180_000] = lines[180_000].replace("\n", "\r\n")
    with pytest.warns(UserWarning, match="skipped 1 empty row "):
        values = read_column(scan_text("x,id\n" + "".join(lines), drop_missing=True))
    assert_array_equal(values, np.arange(200_000))


@pytest.mark.parametrize(
    "text", ["x,id\n,\n1,a\n,\n , \n2,b\n,\n", 'x\n1\n\n""\n2\n\n', "x,id\n1,a\n,\n,\n2,b\n"]
)
def test_prediction_counts_empty_rows_between_data_rows(scan_text, text):
    with pytest.warns(UserWarning, match="skipped 2 empty rows") as warning_records:
        assert read_column(scan_text(text)) == [1, 2]
    assert [warning.filename for warning in warning_records] == [__file__]


def test_missing_tokens_add_to_defaults_and_apply_to_later_files(scan_text, tmp_path):
    text = "x,y\n1,no\n2,yes\n3,no\n-,no\n5,NA\n-999.0,yes\n6,-999\n"
    model = pds.fit(scan_text(text, "y", missing=["-", -999], drop_missing=True))
    assert_array_equal(model.coef, pds.fit([[1], [2], [3]], ["no", "yes", "no"]).coef)
    assert model.missing_tokens == ("-", "-999")
    pd.DataFrame({"x": [1, -999]}).to_parquet(tmp_path / "data.parquet")
    for files in (scan_text("x\n1\n-999\n"), pds.scan(tmp_path / "data.parquet")):
        with pytest.raises(ValueError, match=r"data row 2, .*'-999' in column 'x'"):
            model.predict(files)


def test_level_na_is_reported_unless_not_missing(scan_text):
    text = "country,x,y\nNA,1,1\nZA,2,0\nBW,3,1\nZA,1,0\n"
    with pytest.raises(ValueError, match=r"'NA' in column 'country'.*not_missing"):
        pds.fit(scan_text(text, "y", categorical="country"))
    with pytest.warns(UserWarning, match="'NA' in column 'country'"):
        pds.fit(scan_text(text + "BW,NA,0\n", "y", categorical="country", drop_missing=True))
    options = {"categorical": "country", "not_missing": "NA", "drop_missing": True}
    model = pds.fit(scan_text(text + "BW,NA,0\n", "y", **options))
    assert model.levels["country"] == ("BW", "NA", "ZA")
    files = scan_text("country,x\nNamibia,NA\nNA,1\n", drop_missing=True)
    assert len(model.predict(files)) == 1
    expected = model.decision_function(pd.DataFrame({"country": ["NA"], "x": [1]}))
    assert_array_equal(model.decision_function(scan_text("country,x\nNA,1\n")), expected)


def format_rows(labels, row_count=60):
    rows = (f"id{i},{i + 1},{labels[i % len(labels)]}\n" for i in range(row_count))
    return "id,x,y\n" + "".join(rows)


@pytest.mark.parametrize("labels", [("0", "1"), ("no", "yes")])
@pytest.mark.parametrize("token", ["-", "None", "\\N", "#VALUE!", "-999"])
def test_placeholder_among_binary_labels_raises(scan_text, labels, token):
    text = format_rows(labels) + f"a,5,{token}\n" * 10
    with pytest.raises(ValueError, match="on line 62 of"):
        pds.fit(scan_text(text, "y", ignore="id"))
    assert len(pds.fit(scan_text(text, "y", ignore="id", categorical="y")).classes) == 3
    files = scan_text(text, "y", ignore="id", missing=token, drop_missing=True)
    assert len(pds.fit(files).classes) == 2


@pytest.mark.parametrize(
    ("labels", "label"),
    [(("0", "1"), "7"), (("no", "yes"), "ye"), (("a", "b", "c"), "\\N"), (("0", "1", "2"), "60")],
)
def test_rare_label_warns(scan_text, labels, label):
    with pytest.warns(UserWarning, match="only 1 of 61 rows: .* on line 62 of"):
        pds.fit(scan_text(format_rows(labels) + f"a,5,{label}\n", "y", ignore="id"))


@pytest.mark.parametrize(
    ("text", "line_number"),
    [
        (format_rows("01") + "Total,1830,30\n", 62),
        (format_rows("01") + ",1830,1\n,,\n", 62),
        (format_rows("01").replace("y\n", "y\nall,1830,0\n"), 2),
        (format_rows("01", 3) + "Grand total,6,1\n", 5),
    ],
    ids=["summed label", "valid label", "first row", "small file"],
)
def test_totals_row_raises(scan_text, text, line_number):
    with pytest.raises(ValueError, match=f"line {line_number} of .* totals row"):
        pds.fit(scan_text(text, "y", ignore="id"))


def test_frequent_none_is_class_and_warns(scan_text):
    with pytest.warns(UserWarning, match="also 'None'"):
        model = pds.fit(scan_text(format_rows(["None", "Mild", "Severe"]), "y", ignore="id"))
    assert model.classes.tolist() == ["Mild", "None", "Severe"]


def test_subtotal_rows_warn(scan_text):
    subtotals = "".join(f"subtotal,{index},{20 + index % 5}\n" for index in range(15))
    with pytest.warns(UserWarning, match="has a class in only 3 of"):
        pds.fit(scan_text(format_rows("01", 1000) + subtotals, "y", ignore="id"))


def test_totals_row_with_blank_label_is_missing_label(scan_text):
    expected = pds.fit(scan_text(format_rows("01"), "y", ignore="id"))
    files = scan_text(format_rows("01") + "Total,1830,\n", "y", ignore="id")
    with pytest.raises(ValueError, match="data row 61, column 'y'"):
        pds.fit(files)
    assert_array_equal(pds.fit(files, drop_missing=True).coef, expected.coef)


def test_coincidental_sum_is_not_totals_row(scan_text):
    model = pds.fit(scan_text(format_rows("01", 3), "y", ignore="id"))
    assert_array_equal(model.coef, pds.fit([[1], [2], [3]], [0, 1, 0]).coef)


@pytest.mark.parametrize("options", [{"encoding": "hex"}, {"encoding": "none"}, {"header": 0}])
def test_invalid_option_is_named(scan_text, options):
    with pytest.raises(ValueError, match=f"{min(options)} must"):
        scan_text("x\n1\n", **options)
