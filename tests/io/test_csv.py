"""Each CSV variant gives the same model as a clean file, or an error that names the cause."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pds_fast as pds

CLEAN_TEXT = """\
size,weight,color,ripe
1.5,20,red,yes
2.25,31,green,no
3.5,18,red,yes
0.75,44,green,no
2.5,27,green,yes
1.25,39,red,no
"""
HEADER, *LINES = CLEAN_TEXT.splitlines()


def fit_text(directory, text, target="ripe", encoding="utf-8", **options):
    (directory / "it's.csv").write_bytes(text.encode(encoding))
    options = {"categorical": "color", "encoding": encoding} | options
    return pds.fit(pds.scan(directory / "it's.csv", target, **options))


def transform_lines(transform):
    return "".join(f"{transform(line)}\n" for line in CLEAN_TEXT.splitlines())


EQUIVALENT_FILES = {
    "semicolons": CLEAN_TEXT.replace(",", ";"),
    "tabs": CLEAN_TEXT.replace(",", "\t"),
    "pipes": CLEAN_TEXT.replace(",", "|"),
    "BOM": "\ufeff" + CLEAN_TEXT,
    "BOM and quotes": "\ufeff" + transform_lines(lambda line: '"' + line.replace(",", '","') + '"'),
    "CRLF": CLEAN_TEXT.replace("\n", "\r\n"),
    "CR": CLEAN_TEXT.replace("\n", "\r"),
    "mixed line endings": CLEAN_TEXT.replace("no\n", "no\r\n"),
    "title with another line ending": "Fruit\r\n" + CLEAN_TEXT,
    "LF in a CRLF header": CLEAN_TEXT.replace("\n", "\r\n").replace("size", '"size\n"'),
    "line of spaces": CLEAN_TEXT.replace("no\n", "no\n   \n", 1),
    "empty rows around the data": CLEAN_TEXT.replace("ripe\n", "ripe\n,,,\n") + ",,,\n",
    "no last line ending": CLEAN_TEXT.rstrip(),
    "blank rows": "\n\n" + CLEAN_TEXT.replace("no\n", "no\n\n"),
    "empty rows": ",,,\n" + CLEAN_TEXT + ",,,\n",
    "trailing separator": transform_lines(lambda line: line + ","),
    "trailing separator on the header": CLEAN_TEXT.replace("ripe", "ripe,"),
    "trailing separator in the data rows": CLEAN_TEXT.replace("yes", "yes,"),
    "title": "Fruit, as weighed in May\n\n" + CLEAN_TEXT,
    "padded title": "Fruit,,,\n,,,\n" + CLEAN_TEXT,
    "title that names the target": "Ripe\n" + CLEAN_TEXT,
    "title with the target in a cell": "Target:,ripe\n" + CLEAN_TEXT,
    "title with a time": "2024 10:30 export\n" + CLEAN_TEXT,
    "tabs and quotes around labels": CLEAN_TEXT.replace("no", "no\t", 1).replace(
        "yes", '  "yes"', 1
    ),
    "sep line": "sep=;\n" + CLEAN_TEXT.replace(",", ";"),
    "decimal commas": CLEAN_TEXT.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d)\.(\d+)", r'"\1,\2"', CLEAN_TEXT),
    "spaces": transform_lines(lambda line: " " + line.replace(",", " , ") + " "),
    "index column": "\n".join(
        f"{n or ''},{line}" for n, line in enumerate(CLEAN_TEXT.splitlines())
    ),
    "target in upper case": CLEAN_TEXT.replace("ripe", "RIPE"),
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_csv_variant_gives_same_model(tmp_path, variant):
    model, clean = fit_text(tmp_path, EQUIVALENT_FILES[variant]), fit_text(tmp_path, CLEAN_TEXT)
    assert_array_equal(model.coef, clean.coef)
    assert model.coef_names == ("size", "weight", "color=green", "color=red")
    assert model.classes.tolist() == ["no", "yes"]
    (tmp_path / "new.csv").write_bytes(EQUIVALENT_FILES[variant].encode())
    scores = [
        clean.decision_function(pds.scan(tmp_path / name)) for name in ("new.csv", "it's.csv")
    ]
    assert_array_equal(*scores)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN_TEXT.replace("red", "röd"), {"encoding": "latin-1"}),
        (CLEAN_TEXT, {"encoding": "utf-16"}),
        ("\ufeff" + CLEAN_TEXT, {"encoding": "UTF-16BE"}),
        (CLEAN_TEXT.replace("red", "r\u20acd"), {"encoding": "cp1252"}),
        (CLEAN_TEXT.replace("red", "\u8d64"), {"encoding": "shift_jis"}),
        (CLEAN_TEXT.replace(",", " "), {"separator": " "}),
        (CLEAN_TEXT + "1,NA,red,yes\n1,,red,no\n1,2,red,?\n", {"drop_missing": True}),
        (CLEAN_TEXT + "1, NA,red,yes\n1,  ,red,no\n", {"drop_missing": True}),
        (CLEAN_TEXT.replace("red", "re\u0301d", 1).replace("red", "r\xe9d"), {}),
        (
            CLEAN_TEXT + "1,-99,red,yes\n1, -99.0,red,no\n",
            {"drop_missing": True, "missing": ["-99"]},
        ),
        (transform_lines(lambda line: "note," + line), {"ignore": "note"}),
        (transform_lines(lambda line: "note," + line), {"features": ["size", "WEIGHT", "color"]}),
    ],
)
def test_csv_variant_with_option_gives_same_model(tmp_path, text, options):
    assert_array_equal(
        fit_text(tmp_path, text, **options).coef, fit_text(tmp_path, CLEAN_TEXT).coef
    )


LONG_TEXT = CLEAN_TEXT + "\n".join(LINES * 10_000) + "\n"
ERROR_PATTERNS = {
    "": "is empty",
    HEADER: "no rows",
    "\n".join(LINES): "no header line .*header=False",
    CLEAN_TEXT.replace("ripe", "done"): "no column 'ripe'; its header has 'size', .* 'done'",
    CLEAN_TEXT.replace("weight", "size"): "more than one column named 'size'",
    CLEAN_TEXT.replace("weight", ""): "column 2 .* no name",
    CLEAN_TEXT + "1,2,red,Yes\n": "both 'Yes' and 'yes'.*keep_case",
    CLEAN_TEXT + "1,2,RED,no\n": "'color' .* both 'RED' and 'red'",
    CLEAN_TEXT + "1,2,red\n": "line 8 .* fewer cells",
    CLEAN_TEXT + ",\n": "line 8 .* blank",
    '"Best" fruit\n' + CLEAN_TEXT: "quotation mark above its header",
    "size\tweight\tcolor\tripe\n1.500\t2\tred\tno\n950\t2\tred\tyes\n": "decimals or thousands",
    CLEAN_TEXT.replace(",", ";").replace(".", ",").replace("ripe", "done"): "header has 'size'",
    CLEAN_TEXT + "1,5,2,red,yes\n": "line 8 ",
    CLEAN_TEXT + '1,2,"red,yes\n': "line 8 .* quotation mark",
    CLEAN_TEXT + "1,2,red,NA\n1,NA,red,no\n": "data row 7, column 'ripe', the first of 2 missing",
    CLEAN_TEXT + "1,inf,red,no\n": "infinity at data row 7, column 'weight'",
    "@relation fruit\n@attribute ripe {yes,no}\n@data\nyes\n": "ARFF",
    CLEAN_TEXT.replace(",", " "): "separator option",
    CLEAN_TEXT.replace("yes", "1").replace("no", "0") + "1,2,red,l\n": "numbers, but also 'l'",
    'size,weight,color,ripe\n"1,500",2,red,no\n': "1,500.*decimals or thousands",
    "size;weight;color;ripe\n1.500;2;red;no\n": r"1\.500.*decimals or thousands",
    LONG_TEXT
    + "1,heavy,red,no\n": "column 'weight' .* 'heavy' on line 60008 .* categorical option",
    LONG_TEXT + '1,"2,5",red,no\n': "'2,5' on line 60008 .* decimal or thousands option",
    LONG_TEXT + "1,NA,red,no\n": "data row 60007, column 'weight', the only missing",
}


@pytest.mark.parametrize("text", ERROR_PATTERNS, ids=ERROR_PATTERNS.values())
def test_invalid_csv_error_names_cause(tmp_path, text):
    with pytest.raises(ValueError, match=ERROR_PATTERNS[text]):
        fit_text(tmp_path, text)


def test_wrong_encoding_error_names_option(tmp_path):
    (tmp_path / "t").write_text(CLEAN_TEXT.replace("red", "röd"), "latin-1")
    with pytest.raises(ValueError, match="encoding option"):
        pds.fit(pds.scan(tmp_path / "t", "ripe"))


@pytest.mark.parametrize(
    ("yes", "no", "classes"),
    [
        ("true", "false", ["false", "true"]),
        ("+1", "-1.0", [-1, 1]),
        ("01", "1", ["01", "1"]),
        ("2020-01-01", "None", ["2020-01-01", "None"]),
    ],
)
def test_labels_are_text_unless_all_are_numeric(tmp_path, yes, no, classes):
    actual = fit_text(tmp_path, CLEAN_TEXT.replace("yes", yes).replace("no", no)).classes.tolist()
    assert list(map(repr, actual)) == list(map(repr, classes))


def test_column_types_are_not_inferred_from_first_rows(tmp_path, small_streaming_buffers):
    text = LONG_TEXT.replace("yes", "1").replace("no", "0") + "1,2.6,007,2\n1,2.6,7,1.0\n"
    with pytest.warns(UserWarning, match="'2' on line 60008"):
        model = fit_text(tmp_path, text)
    assert (model.classes.tolist(), model.levels["color"][:2]) == ([0, 1, 2], ("007", "7"))
    scores = model.decision_function(pds.scan(tmp_path / "it's.csv"))
    np.testing.assert_allclose(scores[-1], model.decision_function([[1, 2.6, "7"]])[0])


def test_options_resolve_ambiguous_numbers_and_case(tmp_path):
    text = 'a,b,ripe\n"1,500",True,A\n"2,250",false,a\n'
    for option, values in (("decimal", [1.5, 2.25]), ("thousands", [1500, 2250])):
        model = fit_text(tmp_path, text, categorical=(), keep_case=True, **{option: ","})
        assert_array_equal(model.coef, pds.fit(np.c_[values, [1, 0]], ["A", "a"]).coef)


def test_misplaced_thousands_separator_is_rejected(tmp_path):
    with pytest.raises(
        ValueError, match=r"'1\.5' on line 2 .* where '\.' does not separate thousands"
    ):
        fit_text(tmp_path, CLEAN_TEXT.replace(",", ";"), thousands=".")


@pytest.mark.parametrize("classes", [[False, True], [0, 1], ["0,0", "1,0"]])
def test_labels_are_matched_to_fitted_classes(tmp_path, classes):
    X, y = pd.DataFrame({"a": [1.0, 2, 3, 4]}), np.take(classes, [0, 1, 0, 1])
    X.assign(y=y).to_csv(tmp_path / "t", index=False)
    model = pds.fit(X, y)
    assert_array_equal(
        model.summary(pds.scan(tmp_path / "t", "y")).params, model.summary(X, y).params
    )


def test_column_names_are_not_interpreted_as_sql(tmp_path):
    name = """a'); SELECT error("x") --"""
    quoted = '"' + name.replace('"', '""') + '"'
    model = fit_text(
        tmp_path, CLEAN_TEXT.replace("ripe", quoted).replace("size", "c1"), name, missing=name
    )
    assert_array_equal(model.coef, fit_text(tmp_path, CLEAN_TEXT).coef)


def test_prediction_rejects_row_of_missing_tokens(tmp_path):
    (tmp_path / "t").write_text("a,b\n1,2\nNA,NA\n3,4\n")
    with pytest.raises(ValueError, match="'NA' on line 3"):
        pds.Model.from_weights([0, 1, 1]).predict(pds.scan(tmp_path / "t"))
