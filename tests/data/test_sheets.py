import openpyxl
import pandas as pd
import pytest

from bolab.core.errors import InputError
from bolab.data import reader
from bolab.data.reader import read_sheet

CLEAN = "rate,kind,yield\n0.125,é µ,1250.5\n2,NA,-3\n"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "t.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_sheet(path)

    return save


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("0.125", "０．１２５℃").replace("1250", "$1250"),
        CLEAN.replace("é", "e\u0301"),
        "\ufeffRate;KIND;Yield\r\n\r\n0,125;é µ;1.250,5\r\n;;\r\n2;NA;−3\r\n",
        'rate,kind,yield\n"0,125",é µ,"1 250,5"\n2,NA,-3\n',
        "rate,kind,yield,\n0.125,é µ,1250.5,cloudy\n2,NA,-3,clear\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Results,,\nExported,today,\n\n" + CLEAN + "Total,,1247.5\n",
        "# from the lab\n" + CLEAN + "rate,kind,yield\n",
        ',rate,kind,yield,\n0,0.125,é µ,"1,250.5",\n1,2,NA,-3,\n',
    ],
)
def test_every_way_of_saving_gives_the_same_table(saved, content):
    sheet = saved(content)
    rate, kind, result = (sheet.column(name, "here") for name in ("rate", "kind", "yield"))
    assert list(sheet.cells.columns) == [rate, kind, result]
    assert sheet.numbers(rate).tolist() == [0.125, 2]
    assert sheet.cells[kind].tolist() == ["é µ", "NA"]
    assert sheet.numbers(result).tolist() == [1250.5, -3]


def test_rows_keep_the_numbers_that_a_spreadsheet_shows(saved):
    assert saved("a,b\n\n1,2\n,\n3,4\n").cells.index.tolist() == [3, 5]


def test_a_last_row_that_says_mean_may_be_data(saved):
    assert len(saved("fill,y\nzero,1\nmedian,2\nmean,3\n").cells) == 3


def test_a_doubtful_separator_is_settled_by_the_file_or_refused(saved):
    assert saved("a;b\n1.250;0,5\n").numbers("a").tolist() == [1250]
    assert saved('a,b\n"1,250",0.5\n').numbers("a").tolist() == [1250]
    assert saved("a;b\n1,250;5\n").numbers("a").tolist() == [1.25]
    with pytest.raises(InputError, match="column a: 1,250 may hold"):
        saved("a\tb\n1,250\t5\n").numbers("a")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_floats_come_back_to_the_last_digit(tmp_path, suffix):
    values = [0.1 + 0.2, 1e-300, 0.0031638891011015764, 1.234]
    getattr(pd.DataFrame({"x": [*values, None], "y": 1}), f"to_{suffix}")(tmp_path / "t")
    numbers = read_sheet(tmp_path / "t").numbers("x")
    assert numbers.tolist()[:4] == values
    assert numbers.isna().tolist()[4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b,note\n1,2,\n3,4,odd\0 smell\n", "line 3, character 8: an invisible NUL"),
        (",\n,\n", "no rows"),
        (b"PK\x03\x04...", "workbook"),
        (b"PAR1...", "damaged"),
        ("a,a\n1,2\n", "two columns are named 'a'"),
        ("a,b\n1,2\n3,4\n0,5,6\n", "row 4: more cells"),
        ("a,b\n0,5,6\n0,7,8\n", "row 2: more cells"),
        ('a,b\n1,"2\n', "quotes"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(saved, content, message):
    with pytest.raises(InputError, match=message):
        saved(content)


@pytest.mark.parametrize("limit", ["TABLE_ROWS", "TABLE_BYTES"])
def test_a_table_past_a_limit_is_refused(saved, monkeypatch, limit):
    monkeypatch.setattr(reader, limit, 1)
    with pytest.raises(InputError, match="past the limit"):
        saved(CLEAN)


def test_utf_8_is_not_taken_for_windows_1252(saved):
    rows = [f"{n},0 days 00:00:00.000{n},adam,COMPLETE,−{n}.286526051243413" for n in range(1, 9)]
    sheet = saved("\n".join(["number,duration,params_solver,state,value", *rows]))
    assert sheet.numbers("value").tolist() == pytest.approx([-n - 0.286526 for n in range(1, 9)])


@pytest.mark.parametrize(
    ("encoding", "first", "second"),
    [
        ("cp932", "水", "油"),
        ("cp932", "温度", "収率"),
        ("cp932", "トルエン", "a"),
        ("gbk", "乙醇溶液", "水"),
        ("cp1251", "вода", "этанол"),
    ],
)
def test_another_script_s_encoding_is_refused_and_not_garbled(saved, encoding, first, second):
    with pytest.raises(InputError, match="encoding is not UTF-8"):
        saved(f"solvent,y\n{first},1\n{second},2\n".encode(encoding))


@pytest.mark.parametrize("word", ["°C", "µL", "Größe", "l’été", "10 €", "a–b", "solução"])
def test_western_text_is_read_from_windows_1252(saved, word):
    assert saved(f"kind,y\n{word},1\nb,2\n".encode("cp1252")).cells["kind"][2] == word


def test_mean_and_sum_may_be_the_last_values_of_a_conditional_column(saved):
    sheet = saved("model,pool,y\nmlp,,1\nmlp,,2\ngnn,mean,3\ngnn,sum,4\n")
    assert (sheet.cells["pool"].tolist(), sheet.notes) == (["", "", "mean", "sum"], ())


def test_a_row_of_totals_is_left_out_with_a_note(saved):
    sheet = saved("x,y\n1,2\n3,4\nMean,3\n")
    assert (len(sheet.cells), sheet.notes) == (
        2,
        ("t.csv, row 4: 'Mean' marks a summary; left out",),
    )


def test_a_workbook_gives_the_same_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    tab = book.create_sheet("runs")
    for row in [["Results"], [], ["rate", "kind", "yield"], [1.234, "é µ", "0,5"], [2, "NA", 0.71]]:
        tab.append(row)
    tab["C5"].number_format = "0%"
    book.save(tmp_path / "t.xlsx")
    sheet = read_sheet(tmp_path / "t.xlsx")
    assert sheet.numbers("rate").to_dict() == {4: 1.234, 5: 2}
    assert sheet.cells["kind"].tolist() == ["é µ", "NA"]
    assert sheet.cells["yield"].tolist() == ["0,5", "71%"]


def test_of_several_worksheets_the_one_with_a_column_is_read_or_none(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"item": ["a"], "price": [3]}).to_excel(book, sheet_name="stock", index=False)
        pd.DataFrame({"lr": [0.1], "loss": [5]}).to_excel(book, sheet_name="runs", index=False)
    assert list(read_sheet(tmp_path / "t.xlsx", having="lr").cells) == ["lr", "loss"]
    with pytest.raises(InputError, match=r"several worksheets \(stock, runs\)"):
        read_sheet(tmp_path / "t.xlsx")


def test_a_cell_that_is_merged_downwards_holds_for_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Week 1"], ["y", "base"], [1, "K"], [2], [3], [4]]:
        book.active.append(row)
    for span in ("A1:B1", "B3:B5"):
        book.active.merge_cells(span)
    book.save(tmp_path / "t.xlsx")
    assert read_sheet(tmp_path / "t.xlsx").cells["base"].tolist() == ["K", "K", "K", ""]


@pytest.mark.parametrize(
    ("declared", "numbers"),
    [
        ({"low": 0, "high": 1}, [0.1, 0.123, 0.5]),
        ({"low": 0, "high": 100}, [10, 12.3, 0.5]),
        ({"choices": [0.1, 0.5]}, [0.1, 0.123, 0.5]),
        ({"choices": [10, 20]}, [10, 12.3, 0.5]),
        ({}, [10, 12.3, 0.5]),
    ],
)
def test_a_parameter_s_percentages_are_read_in_its_own_units(saved, declared, numbers):
    sheet = saved("x,y\n10%,1\n12.3 %,1\n0.5,1\n").with_percentages("x", declared)
    assert sheet.numbers("x").tolist() == numbers
