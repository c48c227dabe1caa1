import re

import pytest

from ksharp.errors import KsharpError
from tests.support.spellings import in_base64

ROWS = [[1200.5, -2.25, 3], [4, 5.5, 6], [-7, 8, 0.125]]
BODY = "1200.5,-2.25,3\n4,5.5,6\n-7,8,0.125\n"
CLEAN = "a,b,c\n" + BODY
COMMAS = CLEAN.replace(",", ";").replace(".", ",")
COUNTED = "".join(f"{row},{row * 7 % 5}.5\n" for row in range(1, 30))


def beside(texts, delimiter=","):
    """The rows, each after a field of text."""
    rows = BODY.replace(",", delimiter).splitlines(keepends=True)
    return "".join(text + delimiter + row for text, row in zip(texts, rows, strict=True))


SAME = {
    "clean": (CLEAN, {}),
    "no header": (BODY, {}),
    "byte-order mark": ("\ufeff" + BODY, {}),
    "CRLF": (CLEAN.replace("\n", "\r\n"), {}),
    "CR": (CLEAN.replace("\n", "\r"), {}),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 2), {}),
    "no last line end": (CLEAN.strip(), {}),
    "semicolons": (CLEAN.replace(",", ";"), {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "bars": (BODY.replace(",", "|"), {}),
    "spaces after commas": (CLEAN.replace(",", ", "), {}),
    "quotes": (re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN), {}),
    "empty rows": ("\n" + CLEAN.replace("\n", "\n\n,,\n  \n"), {}),
    "title": ("Readings of 2024\n\n" + CLEAN, {}),
    "title with a comma": ("Readings, all sites\n" + CLEAN, {}),
    "padded title": ("Readings,,\n,,\n" + CLEAN, {}),
    "title and no header": ("Readings\n" + BODY, {}),
    "delimiter at each end": (CLEAN.replace("\n", ",\n"), {}),
    "delimiter at some ends": (CLEAN.replace("\n", ",\n", 2), {}),
    "empty first column": (re.sub(r"(?m)^(?=.)", ",", CLEAN), {}),
    "typographic minus": (CLEAN.replace("-", "−"), {}),
    "a column called Na": (CLEAN.replace("a", "Na"), {}),
    "decimal commas": (COMMAS, {"decimal": ","}),
    "grouped by dots": (COMMAS.replace("1200", "1.200"), {"decimal": ",", "thousands": "."}),
    "grouped by commas": (BODY.replace(",", "\t").replace("1200", "1,200"), {"thousands": ","}),
    "aligned by spaces": (BODY.replace(",", "   "), {"delimiter": "space"}),
    "spaces": (BODY.replace(",", " "), {}),
    "savetxt's header": ("# " + CLEAN, {"columns": ("a", "b", "c")}),
    "savetxt's default": (("# " + CLEAN).replace(",", " "), {"columns": ("a", "b", "c")}),
    "pandas' index": (",a,b,c\n" + beside(["7", "3", "5"]), {}),
    "pandas' default names": (",0,1,2\n" + beside("012"), {}),
    "R's row names": ('"","a","b","c"\n' + beside(['"x"', '"y"', '"z"']), {}),
    "bars in a text": ("t,a,b,c\n" + beside(["x|y", "x|y", "y|z"]), {"exclude": ("t",)}),
    "a pair of stray quotes": (beside(['"so', "it", '27"']), {"exclude": ("1",)}),
    "stray quotes and tabs": (beside(['"a', '"', '"c'], "\t"), {"exclude": ("1",)}),
    "stray quotes in one line": (beside(["a\tb", '"a\t27"', "a\tb"], "\t"), {"exclude": ("1-2",)}),
    "a stray quote before a bracket": (
        beside(['"[1] cited', '"(1999 on', '27"'], "\t"),
        {"exclude": ("1",)},
    ),
    "stray quotes beside base64": (
        "".join(
            f"{t}\t{in_base64('<f4', v)}\n" for t, v in zip(['"a', "b", 'c"'], ROWS, strict=True)
        ),
        {},
    ),
    "a stray quote before an open bracket": (
        BODY.replace("\n", '\t" (2\n').replace(",", "\t"),
        {"exclude": ("4",)},
    ),
    "base64 with no text in the first row": (
        "".join(f"{'a' * at}\t{in_base64('<f4', row)}\n" for at, row in enumerate(ROWS)),
        {},
    ),
    "doubled quotes in lines of text": (beside(['"27""\n "" \n"'] * 3, ";"), {"exclude": ("1",)}),
    "stray quotes around the first row": (
        f'"a\t{ROWS[0]}\t27"\n' + "".join(f"a\t{row}\tb\n" for row in ROWS[1:]),
        {},
    ),
    "savetxt's header in prose": ("# run 7\n# 3 readings, by hand\n" + BODY, {}),
    "savetxt's prose above names": (
        ("# Run\n# " + CLEAN).replace(",", " "),
        {"columns": ("a", "b", "c")},
    ),
    "a path into JSON text": (
        "doc\n" + re.sub(r".+", r'"{""v"": [\g<0>]}"', BODY),
        {"columns": ("doc.v",)},
    ),
    "lines of text like rows": ("i;t;v\n" + re.sub(r".+", r'1;"x\ny";[\g<0>]', BODY), {}),
    "base64 with no header": ("\n".join(in_base64("<f4", row) for row in ROWS), {}),
    "a quote for a word": (beside(["the", '"', ","], " "), {"exclude": ("1",)}),
    "text of two lines last": (CLEAN.replace("\n", ',"x\ny, z"\n'), {"exclude": ("4",)}),
    "lists after a tab": ("t\tv\n" + re.sub(r".+", r"x y\t[\g<0>]", BODY), {}),
    "bare lists after a tab": (re.sub(r".+", r"x\t\g<0>", BODY), {"exclude": ("1",)}),
    "ids beside the lists": ("input_ids,v\n" + re.sub(r".+", r'"[1,2,3,4]","[\g<0>]"', BODY), {}),
    "UTF-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "numbered header": ("0,1,2\n" + BODY, {"header": True}),
    "numbers above": ("rows,3\n" + CLEAN, {"skip_rows": 1}),
    "text left out": (re.sub(r"(?m)^(?=.)", '"x\n, ""y""",', CLEAN), {"exclude": ("1",)}),
    "stray quote": (re.sub(r"(?m)^(?=.)", '5" pipe,', CLEAN), {"columns": ("2-4",)}),
    "names in another case": (CLEAN.upper(), {"columns": ("a", "b", "c")}),
    "lists as text": ("t,v\n" + re.sub(r".+", r'x,"[\g<0>]"', BODY), {}),
}


@pytest.mark.parametrize(("content", "settings"), SAME.values(), ids=SAME)
def test_a_table_as_people_save_it_gives_the_clean_rows(write, read, content, settings):
    assert read(write(content), **settings) == ROWS


AMBIGUOUS = {
    "extra field at the end": (BODY * 100 + "1,2,3,4\n", "line 301: expected 3 fields, found 4"),
    "short first row": ("1,2\n" + BODY, "line 1: expected 3 fields, found 2"),
    "short row after empty ones": (CLEAN + "\n\n1,2\n", "line 7: expected 3 fields, found 2"),
    "NA in the first row": ("NA,2,3\n" + BODY, "line 1, column 1: .*'NA'.*--reject-bad-rows"),
    "only NA in the first row": ("NA,NA,NA\n" + BODY, "line 1, column 1: .*'NA'"),
    "words in the first row": ("a,b,c\nx,y,z\n" + BODY, "line 2, column 1 .*'x'.*--skip-rows"),
    "empty field": (CLEAN + "1,,3\n", r"line 5, column 2 \('b'\): .*empty field"),
    "pandas' header": ("0,1,2\n" + BODY, "line 1: .*--header"),
    "years as header": ("2021,2022,2023\n" + BODY, "line 1: .*--header"),
    "wavelengths as header": ("sample,400,410,420\nleaf,1,5,2\n", "line 1: .*--header"),
    "LIBSVM": ("1 1:0.5 4:2\n0 2:1 3:1 4:1\n", "LIBSVM's format, which is not read"),
    "shortened by numpy": ('t,e\na,"[0.1 0.2 ... 0.3]"\n', "shortened with '...'"),
    "lists with no quotes": ("[1.5,2.5,3.5],a\n" * 3, "whole and in quotes"),
    "R's row names": ("b,c\n" + BODY, "line 1: the header has 2 fields"),
    "id column": ("a,user_id\n1.5,77\n2.5,12\n", "column 2 .*an id.*--exclude user_id"),
    "row counter": (COUNTED, "column 1: .*an id.*--exclude 1"),
    "a filtered frame's index": (COUNTED.replace("7,4.5\n", "", 1), "column 1: .*an id"),
    "a timestamp from any start": ("timestamp,a\n0.5,1\n9.5,2\n", "a time.*--exclude timestamp"),
    "a missing time as 0": ("unix,a\n1700000900,1\n0,2\n1700000100,1\n", "a time.*--exclude unix"),
    "class column": ("a,class\n1.5,0\n2.5,1\n", "--label-column class"),
    "text column": ("site name,a\nOslo,1\nLima,2\n", "line 2, column 1 .*--exclude 'site name'"),
    "decimal commas": (COMMAS, "line 2, column 1 .*'1200,5'.*--decimal ,"),
    "either kind of comma": ("a;b\n1,200;2\n", "--decimal , if .* or --thousands ,"),
    "numbers above": ("rows,3\n" + CLEAN, "line 1: .*--skip-rows"),
    "late value in an empty column": (BODY.replace("\n", ",\n") * 99 + "1,2,3,4", "line 298, col"),
    "open quote": (CLEAN + '"1,2\n' + BODY, "line 5: a quoted field is not closed"),
    "quotes around rows": (CLEAN + '1,2,"\n,\n' + BODY + '"', "line 5: .*take in 3 rows"),
    "cp1252": ((CLEAN + "é").encode("cp1252"), "line 5 is not utf-8 .*--encoding"),
    "UTF-16": (CLEAN.encode("utf-16"), "need --encoding utf-16"),
    "NUL": (CLEAN + BODY * 9 + "1,2,\0\n", "line 32 holds a NUL character. Remove it.$"),
    "header alone": ("a,b\n", "no rows"),
    "white space alone": ("\n \n", "no rows"),
    "nothing": ("", "is empty"),
}


@pytest.mark.parametrize(("content", "message"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_an_ambiguous_table_names_the_place_and_the_remedy(write, read, content, message):
    with pytest.raises(KsharpError, match=message):
        read(write(content))


def test_a_late_fraction_is_not_rounded(write, read):
    rows = read(write("5,3,1\n" * 30_000 + "0.4,1.4,2.4\n"))
    assert (len(rows), rows[-1]) == (30_001, [0.4, 1.4, 2.4])


def test_flags_keep_what_was_in_doubt(write, read):
    assert read(write("0,1,2\n" + BODY), header=False) == [[0, 1, 2], *ROWS]
    assert read(write(COUNTED), columns=("2", "1"))[0] == [2.5, 1]
    assert read(write("1,2,3\n" + BODY + "4,4,4"))[0] == [1, 2, 3]
    assert read(write("1,5\n2,25\n"), decimal=",") == [[1.5], [2.25]]


def test_a_dot_is_no_number_under_decimal_commas(write, read):
    with pytest.raises(KsharpError, match=r"'1\.200'.*--thousands \."):
        read(write("a;b\n1.200;2,5\n"), decimal=",")


def test_a_row_of_totals_is_not_clustered(write, read):
    with pytest.raises(KsharpError, match="line 4: the last row says 'Total'"):
        read(write("site,a\nOslo,1\nLima,2\nTotal,3\n"), exclude=("site",))


@pytest.mark.usefixtures("small_blocks")
def test_bad_rows_are_rejected_on_request_and_every_row_keeps_its_line(write, blocks):
    lines = {number: f"{number}.5,1" for number in range(2, 900, 2)}
    lines |= {10: "x,1", 400: "1,", 600: "1", 800: "1,2,3"}
    text = "".join(f"{lines.get(number, '')}\n" for number in range(1, 900))
    found = blocks(write(text), reject_bad_rows=True)
    faults = {reject.index: reject.reason for block in found for reject in block.rejects}
    good = [pair for b in found for pair in zip(b.indices, b.vectors[:, 0], strict=True)]
    assert len(found) > 3
    assert faults == {10: "not_numeric", 400: "not_numeric"} | dict.fromkeys(
        (600, 800), "wrong_dimension"
    )
    assert good == [(number, number + 0.5) for number in lines if number not in faults]


def test_an_endless_line_is_refused(write, read, monkeypatch):
    monkeypatch.setattr("ksharp.files.lines.MAX_RECORD_BYTES", 100)
    with pytest.raises(KsharpError, match="line 4 is longer than the limit"):
        read(write(BODY + "1" * 101))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"columns": ("speeed",)}, "Did you mean 'speed'"),
        ({"columns": ("0",)}, "no column '0'"),
        ({"columns": ("a",)}, "columns 2 and 3 are both called 'a'"),
        ({"exclude": ("1-3",)}, "no column is left"),
        ({"weight_column": "1-2"}, "takes one column"),
        ({"time_column": "speed"}, "--time-column-unit"),
        ({"encoding": "hex"}, "--encoding 'hex' is unknown"),
        ({"delimiter": "::"}, "--delimiter takes one"),
        ({"thousands": "."}, "must differ"),
    ],
)
def test_a_wrong_flag_is_explained(write, read, settings, message):
    with pytest.raises(KsharpError, match=message):
        read(write("speed,a,a\n" + BODY), **settings)


@pytest.mark.parametrize("first", ["Oslo,NA,NA", "Oslo,inf,", "Oslo,?,nan"])
def test_a_first_row_of_gaps_is_not_lost_as_a_header(write, read, first):
    path = write(f"{first}\nLima,1.5,2\nPune,3,4\n")
    with pytest.raises(KsharpError, match=r"line 1.*--header or --no-header"):
        read(path, exclude=("1",))
    assert len(read(path, exclude=("1",), header=False, reject_bad_rows=True)) == 2


def test_a_column_may_be_called_na(write, read):
    assert read(write("NA,EU\n1.5,2\n")) == [[1.5, 2]]


@pytest.mark.parametrize("settings", [{}, {"decimal": ","}])
def test_a_code_with_an_underscore_is_no_number(write, read, settings):
    with pytest.raises(KsharpError, match="found '2024_01'"):
        read(write("month;x\n2024_01;1\n2024_02;3\n"), **settings)


def test_arrays_as_numpy_prints_them_are_lists(write, blocks):
    [block] = blocks(write('id,e\na,"[ 1.  -2.5e+00\n  3. ]"\nb,[4 5 6]\nc,[1. ... 3.]\n'))
    assert block.vectors[:2].tolist() == [[1, -2.5, 3], [4, 5, 6]]
    assert [(bad.index, bad.reason) for bad in block.rejects] == [(5, "not_numeric")]


def test_nan_among_dates_costs_only_its_row(write, ksharp):
    path = write("t,x\n2024-03-05 10:00:00,1\nNaN,2\ninfinity,3\n")
    [document] = ksharp("fit", path, "-k1", "--json", "--time-column=t", "--window=1h").documents
    assert (document["count"], document["rejected"]) == (1, 2)


def test_a_long_printed_list_may_outlast_the_sample(write, read):
    printed = '"[' + " 0.5  1.5\n" * 300 + ']"'
    assert read(write("t,e\n" + f"a,{printed}\n" * 2)) == [[0.5, 1.5] * 300] * 2


def test_lists_with_text_after_them_are_not_taken_for_json(write, read):
    assert read(write(re.sub(r".+", r"[\g<0>]\ttext", BODY), "t.txt")) == ROWS


def test_flags_are_numbers(write, read):
    assert read(write("a,b\n1.5,True\n2,FALSE\n")) == [[1.5, 1], [2, 0]]
