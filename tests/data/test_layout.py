"""Finding the table in a text file."""

import gzip
import io
import random

import pandas as pd
import pytest

from fitd.data.layout.rows import Block
from fitd.errors import InvalidInput
from tests.data.files import workbook, zipped

TABLE = {"name": ["Ann", "Bob", "Cy"], "size": [1.5, 2, 30], "count": [4, 5, 6]}
HEADER, BODY = "name,size,count\n", "Ann,1.5,4\nBob,2,5\nCy,30,6\n"
CLEAN = HEADER + BODY


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (CLEAN.replace("\n", "\r"), None),
        (CLEAN.replace("\n", "\r\r\n"), "empty_rows"),
        (CLEAN.rstrip(), None),
        (CLEAN + ",,\n\n  \n\x1a", None),
        (CLEAN.replace("\n", ",\n"), None),
        (HEADER + BODY.replace("\n", ",\n"), None),
        (CLEAN.replace(",", " , "), None),
        ('"name", "size", "count"\n"Ann", "1.5", "4"\n"Bob", 2, 5\nCy, 30, 6\n', None),
        ("\ufeff" + CLEAN, None),
        (gzip.compress(CLEAN.encode()), None),
        (zipped({"__MACOSX/._t.csv": "x", "t.csv": CLEAN}), None),
        (CLEAN.encode("utf-16"), "dialect"),
        (CLEAN.encode("utf-16-le"), "dialect"),
        (CLEAN.replace(",", "|"), "dialect"),
        (CLEAN.replace(",", "   "), "dialect"),
        ("# " + CLEAN.replace(",", " "), "dialect"),
        ("# made by Ann\n# " + CLEAN.replace(",", " "), "title_rows"),
        ("sep=^\n" + CLEAN.replace(",", "^"), "dialect"),
        (CLEAN.replace(",", ";").replace(".", ","), "decimal_comma"),
        ("Sales report\n\n" + CLEAN, "title_rows"),
        ("Sales report,,\n,,\n" + CLEAN, "title_rows"),
        ("Exported by,Ann\nDate,2024-01-05\nRows,3\n" + CLEAN, "title_rows"),
        ("Station,Ulm\nLatitude,48.4\nLongitude,10\nHeight,478\n\n" + CLEAN, "title_rows"),
        ("latitude,longitude,zone\n48.4,10,GMT\n\n" + CLEAN, "title_rows"),
        *(
            (facts.replace("|", "\n") + "\n\n" + CLEAN, "title_rows")
            for facts in (
                "School,Lincoln High|Teacher,Mrs Green|Subject,Biology",
                "Name,Ann Lee|Age,34|Height,170",
                "Description,,Summary Amt.|Beginning balance,,1200.00|Total credits,,500.00",
                "Customer,Acme Ltd|Haulier,Speedy|Driver,Bob",
                "Symbol,AAPL|Bid,187.2|Ask,187.4",
                "Teacher,Green,Room,North|Subject,Biology,Term,Autumn|School,Lincoln,Level,Advanced",
                "From,To|2024-01-01,2024-01-31",
                "Société,Acme|Ville,Lyon|Responsable,Anne",
            )
        ),
        ("Parameter,Value\nalpha,3\nbeta,4\n\n" + CLEAN, "title_rows"),
        ("Survey,Towns\nAuthor,Ann\nLand,Chad\n\n" + CLEAN, "title_rows"),
        ("Bank,Giro\nKunde,Ann\nZeitraum,Mai bis Juni 2024\n\n" + CLEAN, "title_rows"),
        ("Kunde,Ann\nSaldo,12\nStand,2024-01-05\n\n" + CLEAN, "title_rows"),
        *(
            (f"{title}\n{CLEAN}", "title_rows")
            for title in (
                "Enquête,mars,2024",
                "Survey,2024,03",
                "Survey,31/03/2024,Lyon",
                "2024,Survey,Lyon",
                "Q1,Q1,Q1",
            )
        ),
        ("Region,Sales\nNorth,10\nSouth,20\n\n" + CLEAN, "title_rows"),
        ("# made by a, b, c\n" + CLEAN, "title_rows"),
        (",Measured,\n" + CLEAN, "title_rows"),
        (HEADER + ",kg,pcs\n" + BODY, "units_row"),
        (HEADER + ",-,-\n" + BODY, "empty_rows"),
        (HEADER + "----,----,----\n" + BODY, "units_row"),
        (HEADER + "----+----+----\n" + BODY, "units_row"),
        (HEADER + ",kg,pcs\n,Avg,Tot\n" + BODY, "units_row"),
        (HEADER + "(text),[tonnes],(pieces)\n" + BODY, "units_row"),
        (CLEAN.replace("Bob", "\n,,\nBob"), "empty_rows"),
        (CLEAN.replace("Bob", HEADER + "Bob"), "repeated_header"),
        (CLEAN + "Total,33.5,15\nMean,11.2,5\n", "footer"),
        (CLEAN + "\nSource: a survey, wave 2, page 3, table 1\nSee also\n", "footer"),
        (CLEAN + "Mean,11.2,5\nİcmal,33.5,15\n", "footer"),
        (CLEAN + ",33.5,15\n\nNotes,,\nSource: a survey,,\n", "footer"),
        (CLEAN + "\nRows:,3,\n", "footer"),
        (CLEAN + "(3 rows)\n", "footer"),
        (f"```csv\n{CLEAN}```\n", "footer"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(upload, content, note):
    read = upload(content)
    assert read.cells == TABLE
    assert note in read.notes if note else not read.notes


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1251", "Москва"),
        ("cp1252", "Málaga España"),
        *(("cp1252", word) for word in ("£12", "µg/m³")),
        *(("cp1252", word) for word in ("Zürich", "São Paulo", "€", "Tromsø", "Perú", "¥100", "Thái Nguyên")),
        ("cp1252", "España Sancti Spíritus San José Hawái Nepalés"),
        *(("cp1250", word) for word in ("Wrocław", "Łódź")),
        ("cp1254", "Ağrı Muğla Şanlıurfa"),
        ("cp932", "東京 大阪"),
        ("gb18030", "北京市朝阳区 上海市浦东新区 㐀"),
    ],
)
def test_the_encoding_is_found_from_one_late_cell(upload, encoding, word):
    content = "place,n\n" + "plain,1\n" * 20_000 + f"{word},2\n"
    assert upload(content.encode(encoding)).table.rows(20_000, 1) == [{"place": word, "n": 2}]


def test_prices_do_not_drown_the_words_that_tell_the_encoding(upload):
    cities = ["Zürich", "São Paulo", "London"] * 100
    content = "city;price\n" + "".join(f"{city};{at}\xa0{at + 100},50 €\n" for at, city in enumerate(cities, 1))
    assert upload(content.encode("cp1252")).cells["city"] == cities


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ("1.5,a\n2.5,b\n", {"column_1": [1.5, 2.5], "column_2": ["a", "b"]}),
        ("1,5;2,5\n3,5;4\n", {"column_1": [1.5, 3.5], "column_2": [2.5, 4]}),
        ("p,x\ne,x\np,y\ne,y\n", {"column_1": ["p", "e", "p", "e"], "column_2": ["x", "x", "y", "y"]}),
        ("land,2019,2020\nA,1.5,2\nB,3,4\n", {"land": ["A", "B"], "2019": [1.5, 3], "2020": [2, 4]}),
        ("0,1\n0.5,0.25\n0.75,0.5\n", {"0": [0.5, 0.75], "1": [0.25, 0.5]}),
        ("a,,a, a\n1,2,3,4\n", {"a": [1], "column_2": [2], "a_2": [3], "a_3": [4]}),
        ("a\tb\nr1\t1\t2\nr2\t3\t4\n", {"column_1": ["r1", "r2"], "a": [1, 3], "b": [2, 4]}),
        ("x\n1,5\n2,5\n", {"x": [1.5, 2.5]}),
        ("city\nNew York\nParis, TX\nRome\n", {"city": ["New York", "Paris, TX", "Rome"]}),
        ('a,b\n1,5" disk\n2,"x\r\ny"\n', {"a": [1, 2], "b": ['5" disk', "x\ny"]}),
        ("a,b\n1\n2,3\n", {"a": [1, 2], "b": [None, 3]}),
        ("q,x\nGood,1\nAverage,2\n", {"q": ["Good", "Average"], "x": [1, 2]}),
        ("land,x,y\nChad,1,2\nZambia,,\n", {"land": ["Chad", "Zambia"], "x": [1, None], "y": [2, None]}),
        (",x,y\nA,1,2\nB,,\nC,3,4\n", {"column_1": ["A", "B", "C"], "x": [1, None, 3], "y": [2, None, 4]}),
        ("q,x\na,oops\nb,2\nc,3\n", {"q": ["a", "b", "c"], "x": [None, 2, 3]}),
    ],
)
def test_headers_and_data_that_look_like_something_else(upload, content, cells):
    assert upload(content).cells == cells


def test_options_override_what_would_be_detected(upload):
    assert upload("1,2\n3,4\n", header=True).cells == {"1": [3], "2": [4]}
    assert upload("a,b\nc,d\n", header=False).cells == {"column_1": ["a", "c"], "column_2": ["b", "d"]}
    assert upload("a,b\n\nc,d\n1,2\n", skip_rows=2).cells == {"c": [1], "d": [2]}
    assert upload("a~b\n\x8e~2\n".encode("latin-1"), delimiter="~", encoding="cp850").cells == {"a": ["Ä"], "b": [2]}


@pytest.mark.parametrize(
    ("line_end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "utf-8"), ("\r\n", "utf-16")]
)
def test_blocks_may_end_anywhere(upload, small_batches, line_end, encoding):
    texts = [f"līne {at}\n" * (at % 4) + "end" for at in range(300)]
    content = "n,text\n" + "".join(f'{at},"{text}"\n' for at, text in enumerate(texts)) + "\n" * 700 + "Source: mine\n"
    assert upload(content.replace("\n", line_end).encode(encoding)).cells == {"n": list(range(300)), "text": texts}


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        ("x,y\n1,2\n1,5,2\n3,4\n", {}, "Line 3 has 3 cells"),
        ("x,y\nAnn,1,5\nBob,2,5\n", {}, "Line 2 has 3 cells"),
        ('a,b\n1,2\n3,"x\n4,y\n', {}, "opens in line 3 never closes"),
        ('a,b\n1,2\n3,"x\n4,y\n5,"z\n6,w\n', {}, "opens in line 3 never closes"),
        ('a,b\n1,2\n3,"x\n4,y\n5,"z, z"\n6,w\n', {}, "opens in line 3 never closes"),
        (b"a,b\n\xe9,1\n", {"encoding": "utf-8"}, "`encoding`"),
        pytest.param(b"a,b\n" + b"x,1\n" * 9999 + b"\xe9,1\n", {"encoding": "utf-8"}, "`encoding`", id="late byte"),
        ("a\n1\n", {"encoding": "zip"}, "no known encoding"),
        ("a\n1\n", {"sheet": "x"}, "`sheet` does not apply"),
    ],
)
def test_refusals_name_the_cause(upload, content, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        upload(content, **options)


@pytest.mark.parametrize("sensors", [1, 2, 5, 6, 7, 20])
@pytest.mark.parametrize("station", ["North field", "1234"])
def test_a_loggers_title_and_units_are_skipped_at_any_width(upload, sensors, station):
    title = f'"TOA5","{station}","CR1000","1234","CR1000.Std.32","CPU:met.CR1","5678","Hourly"\n'
    header = "TIMESTAMP,RECORD" + "".join(f",T{at}_Avg" for at in range(sensors)) + "\n"
    units = "TS,RN" + ",Deg C" * sensors + '\n"",""' + ",Avg" * sensors + "\n"
    body = "".join(f'"2024-03-01 0{at}:00:00",{at}' + f",{at}.5" * sensors + "\n" for at in range(9))
    clean = upload(header + body)
    assert upload(title + header + units + body).cells == clean.cells
    assert upload(title + header + units + body, like=clean).cells == clean.cells


def _lines(header, row, count):
    return [header, *(row.format(at) for at in range(count))]


@pytest.mark.parametrize(("first_rows", "second_rows"), [(3, 3), (4, 40), (40, 3), (400, 5)])
@pytest.mark.parametrize(
    ("between", "header", "row"),
    [
        ([], "price,item,stock", "{0}.25,i{0},7"),
        ([], "name,count,size", "i{0},7,{0}.25"),
        ([""], "item,price,stock", "i{0},{0}.25,7"),
        (["", "Table 2"], "item,price", "i{0},{0}.25"),
        ([""], "year,item,shop,price,stock", "19{0}0,i{0},s,{0}.25,7"),
    ],
)
def test_a_second_table_is_refused_until_options_choose_one(upload, first_rows, second_rows, between, header, row):
    first, second = _lines("name,size,count", "n{0},{0}.5,4", first_rows), _lines(header, row, second_rows)
    assert_two_tables(upload, first, between, second)


def assert_two_tables(upload, first, between, second):
    lines, above = [*first, *between, *second], len(first) + len(between)
    for content in ("\n".join(lines), workbook(a=[line.split(",") for line in lines])):
        with pytest.raises(InvalidInput, match=f"Line {above + 1} .* second table .*`last_line`"):
            upload(content)
        assert upload(content, last_line=len(first)).cells == upload("\n".join(first)).cells
        assert upload(content, skip_rows=above).cells == upload("\n".join(second)).cells


PEOPLE = ["Name,Town", "Ann,Ulm", "Bob,Rom", "Cy,Pau"]
GOODS = ["Product,Wood", "Chair,Oak", "Desk,Ash", "Bed,Oak"]
STOCK = _lines("item,price,stock", "i{0},{0}.25,7", 40)


def _numbered(lines):
    return [f"{at or ''},{line}" for at, line in enumerate(lines)]


@pytest.mark.parametrize("between", [[""], ["", "Table 2"]])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (PEOPLE, GOODS),
        (PEOPLE + PEOPLE[1:] * 200, GOODS[:2]),
        (PEOPLE[:2], GOODS + GOODS[1:] * 20),
        (_numbered(PEOPLE), _numbered(GOODS)),
        (PEOPLE + PEOPLE[1:] * 3, STOCK),
        (_lines("Region,Sales", "r{0},1{0}", 10), STOCK),
        (["name,size,count", "Ann,1.5,4", "Bob,2,5"], STOCK),
        (["a,b", "1,2", "3,4"], STOCK),
    ],
)
def test_tables_of_words_and_short_tables_count_too(upload, first, between, second):
    assert_two_tables(upload, first, between, second)


@pytest.mark.parametrize("row", ["Di,Oslo,,", "Team B,Coach Ray,,"])
def test_a_row_below_an_empty_line_may_lack_its_numbers(upload, row):
    above, below = "name,town,age,score\nAnn,Ulm,31,2.5\nBob,Rom,45,3.5\n", f"{row}\nEd,Bern,33,4.5\nFlo,Graz,29,3\n"
    assert upload(above + "\n" + below).cells == upload(above + below).cells


def test_a_wider_table_of_words_is_no_footer(upload):
    with pytest.raises(InvalidInput, match=r"Line 6 .* second table"):
        upload("\n".join([*PEOPLE, "", "product,wood,shop", "Chair,Oak,x", "Desk,Ash,y"]))


@pytest.mark.parametrize(
    "rows",
    [
        ["Ann,red", "Bob,blue", "Cy,red", "", "Di,blue", "Ed,red"],
        ["Ann,red", "Bob,red", "Cy,red", "", "Di,blue", "Ed,blue", "Flo,blue"],
        ["Ann, red", "Bob, blue", "Cy, red", "", "Di, blue", "Ed, red"],
        ["Ann,ann@example.org", "Bob,bob@example.org", "", "Cy,cy@example.org", "Di,di@example.org"],
        ["Ann,red", "Bob,red", "Cy,blue", "", "Di,green", "Ed,red"],
        ["Ann,red", "Bob,red", "Cy,red", "", "Di,blue", "", "Ed,blue", "Flo,blue", "Gus,blue"],
        ["Ann,K-204", "Bob,K-371", "", "Cy,L-118", "Di,M-950"],
    ],
)
def test_an_empty_line_among_rows_of_words_starts_no_table(upload, rows):
    assert upload("\n".join(["Name,Mark", *rows])).profile.rows == len(rows) - rows.count("")


@pytest.mark.parametrize(
    "parts",
    [
        (CLEAN, "\n" + CLEAN),
        (CLEAN, HEADER.upper() + BODY),
        ("\ufeff" + CLEAN, "\ufeff" + CLEAN),
        (CLEAN, '\ufeff"name","size","count"\n' + BODY),
        ("Sales in May\n\n" + CLEAN, "Sales in June\n\n" + CLEAN),
        (f"TOA5,hut,CR1000,12,Std.32\n{HEADER},kg,pcs\n,Avg,Tot\n{BODY}",) * 2,
    ],
)
def test_joined_files_are_one_table(upload, parts):
    read = upload("".join(parts))
    assert read.cells == {name: cells * 2 for name, cells in TABLE.items()}
    assert "repeated_header" in read.notes


def test_rows_of_words_are_not_always_a_second_header(upload):
    assert upload(CLEAN + "Di,absent,sick\nEd,absent,sick\n" + BODY * 20).profile.rows == 65
    assert upload(CLEAN + "Di,absent,sick\n" + BODY * 20).profile.rows == 64
    assert upload("name,town\nAnn,Ulm\n\nBob,Rom\nname,town\nCy,Pau\n").cells["name"] == TABLE["name"]


SALES = pd.DataFrame(
    {"city": list("aabbccdd"), "shop": list("xyxyxyxy"), "year": [2019, 2020] * 4, "price": [1.5, 2, 3, 4, 5, 6, 7, 9]}
).assign(units=range(8))


@pytest.mark.parametrize(
    ("table", "formats"),
    [
        (SALES.groupby("city").agg({"price": ["mean", "max"], "units": "sum"}), ("csv", "excel")),
        (SALES.groupby("city").agg({"price": ["mean"], "units": ["sum"]}), ("csv", "excel")),
        (SALES.groupby(["city", "shop"]).agg({"price": ["mean", "max"]}), ("csv",)),
        (SALES.pivot_table(["price", "units"], "city", "year"), ("csv", "excel")),
        (SALES.pivot_table(["price", "units"], "city", "shop"), ("csv", "excel")),
        (SALES.pivot_table(["price"], "city", ["shop", "year"]), ("csv",)),
    ],
)
def test_the_levels_of_a_pandas_header_are_joined(upload, table, formats):
    flat = table.set_axis(["_".join(map(str, parts)) for parts in table.columns], axis=1).reset_index()
    for kind in formats:
        getattr(table, f"to_{kind}")(file := io.BytesIO())
        read = upload(file.getvalue())
        assert read.cells == flat.to_dict("list")
        assert "header_levels" in read.notes


@pytest.mark.parametrize("second", ["land,2019,2020\nChad,1,2\nPeru,3,4\n", "1.5,x\n2.5,y\n"])
def test_a_second_table_need_not_have_words_for_a_header(upload, second):
    with pytest.raises(InvalidInput, match=r"Line 33 .* second table"):
        upload(HEADER + BODY * 10 + "\n" + second)


@pytest.mark.parametrize(("town", "line_end"), [("Ulm", "\n\n"), ('"Ulm\nWest"', "\n")])
def test_a_gap_that_is_no_empty_line_between_tables_starts_none(upload, town, line_end):
    rows = [f"Ann,{town},{age}" for age in (*range(12), "unclear", *range(12))]
    assert upload(line_end.join(["name,town,age", *rows])).profile.rows == 25


PLAYERS = [f"P{at % 7},{at % 5 + 0.5},{20 + at % 9}" for at in range(30)]


@pytest.mark.parametrize("at", [0, 1, 15, 29, 30])
@pytest.mark.parametrize(
    "row",
    [
        *("Max,,34", "Total,2.5,31", "Mean,2.5,24", "Count,30,30", "Alien: Covenant,,", "#1 Crush,,", "Note: new,1,"),
        *("Zambia,,", ",refused,skipped", "Di,absent,sick", "Di,TBD,tba", "Di,refused,"),
    ],
)
def test_a_row_that_could_be_data_is_data(upload, row, at):
    lines = ["name,size,age", *PLAYERS[:at], row, *PLAYERS[at:]]
    for content in ("\n".join(lines), workbook(a=[[cell or None for cell in line.split(",")] for line in lines])):
        assert upload(content).cells["name"] == [line.split(",")[0] or None for line in lines[1:]]


@pytest.mark.parametrize("at", [0, 35, 70])
@pytest.mark.parametrize("row", ["refused,skipped,", "refused,skipped,unknown", "refused,,"])
def test_a_row_of_words_among_numbers_is_data(upload, row, at):
    rows = [f"{n % 5},{n % 4},{n % 9}" for n in range(70)]
    read = upload("\n".join(["q1,q2,score", *rows[:at], row, *rows[at:]]))
    assert (list(read.types), read.profile.rows) == (["q1", "q2", "score"], 71)


@pytest.mark.parametrize("first", [0, 40])
def test_sentences_without_their_last_cell_are_data(upload, first):
    rows = [f"Review {at}: a fine film" + (",good" if at < first else "") for at in range(45)]
    assert upload("\n".join(["text,label", *rows[:-2], "", *rows[-2:]]), delimiter=",").profile.rows == 45


def test_numbers_that_add_up_by_chance_are_data(upload):
    draw = random.Random(0)
    for _ in range(60):
        cells = [draw.choice([draw.randint(-2, 2), 0, 1]) for _ in range(draw.randint(3, 40))]
        assert upload("name,n\n" + "".join(f"p{at},{n}\n" for at, n in enumerate(cells))).cells["n"] == cells
    assert upload("name,town,n\nAnn,Ulm,17\nBob,Rom,6\nCy,Pau,5\nDi,Bern,28\n").profile.rows == 4
    assert upload("n\n" + "".join(f"{2**at}\n" for at in range(20))).profile.rows == 20


@pytest.mark.parametrize("written", ["{:.2f}".format, "${:,.2f}".format, lambda x: f"{x:.1f}".replace(".", ",")])
def test_a_total_is_known_by_its_sum_across_blocks(upload, small_batches, written):
    prices = [at * 7.31 for at in range(400)]
    table = "item\tprice\n" + "".join(f"i{at}\t{written(price)}\n" for at, price in enumerate(prices))
    assert upload(f"{table}All items\t{written(sum(prices))}\n").profile.rows == 400
    assert upload(f"{table}Total\t{written(sum(prices) * 0.9)}\n").profile.rows == 401


def test_a_title_that_fills_every_column_of_a_table_of_words(upload):
    table = "nom;ville;avis\nAnne;Lyon;bon\nLuc;Nice;bon\nZoé;Lyon;nul\n"
    assert upload("Enquête;mars;2024\n" + table).cells == upload(table).cells
    assert list(upload(table.replace("avis", "2024")).cells) == ["nom", "ville", "2024"]


@pytest.mark.parametrize(
    "top",
    [
        [",size,age", "Di,absent,sick"],
        ["name,size,age", "", "Di,absent,sick"],
        ["name,size,age", "Ed,2,30", "", "Di,absent,"],
    ],
)
def test_a_row_whose_words_recur_in_their_columns_does_not_take_the_headers_place(upload, top):
    lines = [*top, *PLAYERS[:9], "Flo,absent,31", *PLAYERS[9:]]
    read = upload("\n".join(lines))
    assert (list(read.types)[1:], read.profile.rows) == (["size", "age"], len(lines) - lines.count("") - 1)


def test_first_rows_with_many_gaps_are_no_titles(upload):
    sparse, full = _lines("name,age,score,rank", "n{0},2{0},,", 12), [f"m{at},3{at},1.5,{at}" for at in range(30)]
    read = upload("\n".join([*sparse, "", "Di,unknown,,tied", *full]))
    assert (list(read.types), read.profile.rows) == (["name", "age", "score", "rank"], 43)


def test_names_may_end_in_a_colon(upload):
    assert upload("Question:,Answer:\nWhy,Because\nWho,Ann\nWhen,Now\n").cells["Answer:"] == ["Because", "Ann", "Now"]


@pytest.mark.parametrize("count", [11, 12, 16, 20])
def test_a_series_that_doubles_has_no_total(upload, count):
    assert upload("name,bytes\n" + "".join(f"n{at},{2**at}\n" for at in range(count))).profile.rows == count


def test_the_first_row_without_a_header_may_have_gaps(upload):
    assert upload("Zambia,,\n" + BODY * 3).profile.rows == 10


def test_the_dialect_note_shows_how_accents_were_read(upload):
    content = "city,n\n" + "plain,1\n" * 5000 + "Poznań,2\nŁódź,3\n"
    assert "'Poznañ', '£ódŸ'" in upload(content.encode("cp1250"), encoding="cp1252").notes["dialect"]
    assert "'Größe'" in upload("Größe,n\n1,2\n".encode("cp1252")).notes["dialect"]


@pytest.mark.parametrize("odd", ['7,"x\n', "7\n", '7,5" disk\n', '7,"' + "long\n" * 9000 + '"\n'], ids=len)
def test_one_odd_line_leaves_the_others_to_arrow(upload, monkeypatch, odd):
    monkeypatch.setattr("fitd.data.readers.delimited._BLOCK_BYTES", 1 << 18)
    slow_rows, of = [], Block.of
    monkeypatch.setattr(Block, "of", lambda rows, width: slow_rows.extend(rows) or of(rows, width))
    rows = [f"{at},w\n" for at in range(80_000)]
    content = "".join(["n,word\n", *rows[:31_000], odd, *rows[31_000:]])
    if odd == '7,"x\n':
        with pytest.raises(InvalidInput, match="line 31002 never closes"):
            upload(content)
    else:
        assert upload(content).cells["n"] == [*range(31_000), 7, *range(31_000, 80_000)]
    assert len(slow_rows) < 8000
