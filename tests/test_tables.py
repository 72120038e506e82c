"""Tables as people save them give the clean table's numbers, or a message with the cause."""

import csv
import gzip
import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import gpupca
from gpupca import PCA

from .promise import assert_promise

B = [[12.5, 10.5], [8.5, 10.5], [10.5, 11.5], [10.5, 9.5]]
ROWS = "12.5,10.5\n8.5,10.5\n10.5,11.5\n10.5,9.5\n"


def values(shards):
    return np.concatenate(list(shards))


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return gpupca.read(tmp_path / name, **options)

    return read


@pytest.fixture(params=["narrow", "as if wide"])
def small_blocks(request, monkeypatch):
    """A test's table is then far longer than its head, in many blocks, and mostly on disk."""
    if request.param != "narrow":
        monkeypatch.setattr("gpupca.sources.text.wide.LEAST_WIDTH", 1)
    monkeypatch.setattr("gpupca.sources.text.lines.HEAD_CHARACTERS", 300)
    monkeypatch.setattr("gpupca.sources.text.table.BLOCK_CHARACTERS", 400)
    monkeypatch.setattr("gpupca.sources.text.table.COLUMN_CHARACTERS", 1)
    monkeypatch.setattr("gpupca.sources.spill.HELD_BYTES", 2000)


def saved_somehow(random):
    """A table's numbers, names and labels, and its text in a form chosen at random."""

    def maybe(chance=0.3):
        return random.random() < chance

    rows, columns = random.choice([4, 9, 120]), random.choice([2, 3, 7])
    X = np.round(
        random.standard_normal((rows, columns)) * 10.0 ** random.integers(4, size=columns), 2
    )
    sep, has_header = random.choice(list(",;\t| ")), maybe(0.8)
    decimal, grouped = random.choice(list(".,")), maybe(0.2)
    marks = str.maketrans(".,", ",." if decimal == "," else ".,")
    table = [[format(x, ",.2f" if grouped else ".2f").translate(marks) for x in row] for row in X]
    names = [f"Größe {at}" if maybe() else f"x{at}" for at in range(columns)]
    header, labels = list(names), {}
    texts = [
        "NA",
        "site 12",
        "a, b; c",
        '5" disk',
        "#7 b",
        "two\nlines",
        "=1+1",
        "日本",
        "2024-01-05",
    ]
    if maybe(0.6):
        labels["kind"], at = (
            ["oak", "elm", *random.choice(texts, rows - 2)],
            random.integers(columns + 1),
        )
        table = [
            [*row[:at], label, *row[at:]] for row, label in zip(table, labels["kind"], strict=True)
        ]
        header.insert(at, "kind")
    if has_header and maybe():
        labels["id"] = (1000 + random.permutation(rows)).tolist()
        table = [[str(label), *row] for row, label in zip(table, labels["id"], strict=True)]
        header = [[], [""], ["id"]][random.integers(3)] + header
    table, file = [header] * has_header + table, io.StringIO()
    if sep != " " and len(header) == len(table[-1]) and maybe():
        table = [[""] * 1 + row + [""] * 2 for row in table]
    quoting, gap = csv.QUOTE_ALL if maybe() else csv.QUOTE_MINIMAL, " " * maybe()
    if maybe():
        file.write(random.choice(["Survey of 2020\n\n", "# one, two\n# three\n\n", "Results\n"]))
    for number, row in enumerate(table):
        cells = []
        for cell in row:
            needs_quotes = (
                quoting == csv.QUOTE_ALL
                or set(cell) & {sep, '"', "\n", "#"}
                or (sep == " " and not cell)
            )
            cells.append('"' + cell.replace('"', '""') + '"' if needs_quotes else cell)
        file.write((sep + gap).join(cells) + "\n")
        if number and maybe(0.05):
            file.write(random.choice(["\n", sep * (len(row) - 1) + "\n", '# a "note", 1\n']))
    text = "\ufeff" * maybe() + file.getvalue()[: -1 if maybe() else None]
    return (
        X,
        names if has_header else None,
        labels,
        text.replace("\n", random.choice(["\n", "\r\n", "\r"])),
    )


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(300))
def test_any_usual_form(seed, read):
    X, names, labels, text = saved_somehow(np.random.default_rng(seed))
    shards = read(gzip.compress(text.encode()), "table.TSV.gz") if seed % 5 == 0 else read(text)
    assert_allclose(values(shards), X, rtol=1e-15)
    assert shards.matrix.names == names
    assert sorted(map(str, shards.labels().to_dict("list").values())) == sorted(
        str([each if isinstance(each, int) else str(each) for each in column])
        for column in labels.values()
    )


def labelled(*labels):
    return "".join(f"{label},{row}\n" for label, row in zip(labels, ROWS.split(), strict=True))


@pytest.mark.parametrize(
    ("text", "columns", "aside", "note"),
    [
        (ROWS, ["column 1", "column 2"], [], "line 1 as data.*header=True"),
        ("# x,y\n" + ROWS, ["x", "y"], [], None),
        ("sep=,\nx,y\n" + ROWS, ["x", "y"], [], "Skipped line 1"),
        ("x,x\n" + ROWS, ["x", "x.1"], [], "skip"),
        ("x,2020\n" + ROWS, ["x", "2020"], [], "line 1 as the header.*header=False"),
        (",0,1\n" + labelled(0, 1, 2, 3), ["0", "1"], ["id"], "as the header"),
        ("land,2019,2020\n" + labelled(*"abcd"), ["2019", "2020"], ["land"], "as the header"),
        (
            "Plot survey,,\n,,\nID,x,y\n" + labelled(1, 2, 3, 4) + ",,\n",
            ["x", "y"],
            ["ID"],
            "Skipped",
        ),
        ("Year,2020,\nNo.,x,y\n" + labelled(1, 2, 3, 4), ["x", "y"], ["No."], "Skipped"),
        ("id,x,y\n" + labelled("1.0", "2.0", "3.0", "4.0"), ["x", "y"], ["id"], None),
        ("id,x,y\n" + labelled("#1", "#2", "#3", "#4"), ["x", "y"], ["id"], None),
        ("id,x,y\n" + labelled("#1", "b", "#3", "d"), ["x", "y"], ["id"], "2 row.*as data"),
        (
            "id,x,y\n" + labelled(1, 2, 3, 4).replace("\n3", "\n#9,700,1\n3"),
            ["x", "y"],
            ["id"],
            "Skipped 1",
        ),
        ("id,x,y\n# 1,5,5\n" + labelled(*"abcd"), ["x", "y"], ["id"], "Skipped 1"),
        ("x,y\n" + labelled(70, 50, 90, 80), ["x", "y"], ["id"], "one name short"),
        (
            "Wavenumber,4000,3998,3996\n" + labelled(*"abcd").replace("\n", ",\n"),
            ["4000", "3998"],
            ["Wavenumber", "3996"],
            "skip",
        ),
        ("x,y\n" + ROWS.replace("11.5", "11.5,,"), ["x", "y"], [], None),
        ("#id,x,y\n" + labelled(*"abcd"), ["x", "y"], ["id"], None),
        ("on,x,y\n" + labelled("TRUE", "FALSE", "TRUE", "TRUE"), ["x", "y"], ["on"], None),
        (
            "day,x,y\n" + labelled("1.2.2024", "2.2.2024", "3.2.2024", "4.2.2024"),
            ["x", "y"],
            ["day"],
            None,
        ),
        ("word,x,y\n" + labelled("a", "b", "c", "total"), ["x", "y"], ["word"], None),
        ("x,y,note\n" + ROWS.replace("9.5", "9.5,odd"), ["x", "y"], ["note"], None),
        ("x,y,z\n" + ROWS.replace("\n", ",NA\n"), ["x", "y"], ["z"], None),
        ("x,y\n" + ROWS.replace("\n", ",\n"), ["x", "y"], [], None),
        ("x,y\n#1.5,2.5\n" + ROWS + "#3.5,1\n", ["x", "y"], [], "skip"),
        ("x,y\n" + ROWS.replace("8.5", "\u00a0+85e−1 "), ["x", "y"], [], None),
        ("  x\t  y\n" + ROWS.replace(",", "   "), ["x", "y"], [], None),
    ],
)
def test_forms_of_one_table(text, columns, aside, note, read):
    shards = read(text)
    assert_array_equal(values(shards), B)
    assert (shards.columns, shards.set_aside) == (columns, aside)
    if note is None:
        assert not shards.notes
    elif note != "skip":
        assert pd.Series(shards.notes).str.contains(note).any()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "x,y\n" + ROWS.replace("8.5", "8.S"),
            r"line 3, column 1 \('x'\) is '8.S', which is not a",
        ),
        ("x,y\n" + ROWS.replace("12.5", "about"), r"line 2, column 1 \('x'\) is 'about'"),
        ("x,y\n" + ROWS.replace("12.5", "a").replace("8.5", "b"), "line 2, column 1"),
        ("x,y\nn.d.,n.d.\n" + ROWS, "line 2, column 1"),
        ("x,y\ncm,kg\n" + ROWS, "Lines 1 and 2 both look like a header"),
        (ROWS.replace("12.5", "about 12"), "line 1, column 1 is 'about 12'"),
        (ROWS.replace("12.5", "12..5"), r"line 1, column 1 is '12\.\.5'"),
        ("x,y\n" + ROWS.replace(".5,", "%,"), "line 2, column 1 .* is '12%'"),
        ("x,y\n" + ROWS.replace("8.5", "#DIV/0!"), "line 3, column 1 .* is '#DIV/0!'"),
        ("x,y\n" + ROWS.replace("8.5", "#N/A"), "line 3, column 1 .* is missing"),
        ("x,y\n" + ROWS.replace("8.5", "-inf"), "line 3, column 1 .* is infinite"),
        ("x,y\n\nNA,NA\n" + ROWS, "line 3, column 1 .* is missing.*missing='drop'"),
        ("k,x,y\na,,\n" + labelled(*"bcde"), r"line 2, column 2 \('x'\) is missing"),
        ("x,y\n" + ROWS + "7\n", r"line 6, column 2 \('y'\) is missing"),
        ("x,y\n" + ROWS + "1,2,3\n", "Line 6 has 3 cells, but the table has 2"),
        ("x,y\n1,2,3,4,5\n" + ROWS, "Line 2 has 5 cells"),
        ("x,y\n" + ROWS.replace(".", ","), "Line 1 has 2 names, but the rows have 4 cells"),
        ("x,y\n" + ROWS.replace(".5,", ",5,"), "2 names for 3 columns"),
        ("x,y\n" + ROWS + "x,y\n" + ROWS, "line 6, column 1"),
        ("k,x,y\n" + labelled("a", '"b', "c", 'd"'), "Line 3 opens a quote"),
        ("k,x,y\n" + labelled("a", "b", '"c', "d"), "Line 4 opens a quote"),
        ("k,x,y\n" + labelled(*"abcd") + "Total,42,42\n", "Line 6, 'Total', sums up"),
        ("k,x,y\n" + labelled(*"abcd") + "Mean,10.5,10.5\nSD,1.6,0.8\n", "Line 6, 'Mean'"),
        ("x;y\n1,500;2,250\n3,125;4\n", "Line 2 has '1,500'.*decimal=','"),
        ("x;y\n1.500;2\n3.125;4\n", "Line 2 has '1.500'"),
        ("x;y\n1,5;2,25\n1.234;4,5\n2,5;1\n", "line 3, column 1 .* another decimal mark"),
        ("x;y\n1.5;2.25\n1,2;4.5\n2.5;1\n", "line 3, column 1 .* another decimal mark"),
        ("a,b,c\n170,65,30,m\n182,80,41,f\n165,59,25,m\n", "3 names for 4 columns"),
        ("a,b,c\n1,2,3,ok\n2,6,5,\n3,1,2,\n", "3 names for 4 columns"),
        ("a,b,note\n10,2,ok\n1,234,6,\n7,1,\n3,3,ok\n", "Line 3 has 4 cells"),
        ("x,y\n" + ROWS + "1,234,NA\n", "Line 6 has 3 cells"),
        ("x;y\n#NV;4\n3;7\n1;2\n5;1\n", "line 2, column 1 .* is '#NV'"),
        ("a\tb\n950\t1.234\n12.500\t2\n", "Line 3 has '12.500'"),
        ("a b c\n1 2 3\n2   4\n3 5 1\n4 2 2\n", "Line 3 has 2 cells.*Write NA"),
        ("a b c d e\n1 2\n2 3 4 5 6\n1 1 2 3 5\n", "Line 2 has 2 cells"),
        ("k,x,y\n" + labelled(*"abcd") + "All,42,42\n", "Line 6, 'All'"),
        ("n,2001,2002\nA,1.5,2\nB,2,7\nn,2001,2002\nC,1,2\n", "Line 4 repeats the header"),
        ("x,y\n", "no rows of numbers"),
        ("\n\n", "no rows"),
        ("Höhe,y\n".encode("latin-1") + ROWS.encode(), "not utf-8 text.*encoding="),
        (("x,y\n" + ROWS).encode("utf-16-le"), "not utf-8 text.*utf-16"),
    ],
)
def test_what_cannot_be_known_is_named(text, message, read):
    with pytest.raises(ValueError, match=rf"table\.csv: .*{message}"):
        read(text)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(40))
def test_one_bad_cell_is_found_wherever_it_is(seed, read):
    random = np.random.default_rng(seed)
    lines = [
        f'"a\nb",{row},{row % 7}' if row % 9 == 0 else f"c,{row},{row % 7}" for row in range(200)
    ]
    row = random.integers(200)
    bad = random.choice(["1O", "", '"1,234"', "1,2", "1,2,3,4,5,6", "1e999", "true"])
    lines[row] = f"c,{row},{bad}"
    line = 3 + "".join(each + "\n" for each in lines[:row]).count("\n")
    with pytest.raises(ValueError, match=rf"[Ll]ine {line}\b"):
        read("k,x,y\n\n" + "\n".join(lines))


@pytest.mark.usefixtures("small_blocks")
def test_columns_that_show_their_kind_late(read):
    def table(early, late):
        return "x,y,z\n" + "".join(f"{n},{n % 7},{late if n > 60 else early}\n" for n in range(900))

    assert read(table("", "oak")).reasons == {"z": "text"}
    assert read(table("NA", "oak")).reasons == {"z": "text"}
    assert read(table("", "4"), missing="drop").shape == (839, 3)
    for early, late, message in [
        ("", "4", "line 2, column 3"),
        ("nd", "4", "mostly numbers"),
        ("4", "oak", "line 63"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(table(early, late))


@pytest.mark.usefixtures("small_blocks")
def test_what_whole_numbers_leave_open_is_settled_later(read):
    start = "id;x;y\n" + "".join(f"{n};{n % 5};{n % 7}\n" for n in range(300))
    for sep in ";\t":
        late = read((start + "007;1,5;2\n").replace(";", sep))
        assert values(late)[-1].tolist() == [1.5, 2]
        assert late.labels()["id"].tolist()[-2:] == ["299", "007"]
    with pytest.raises(ValueError, match=r"Line 302 has '1\.234'"):
        read(start + "300;1.234;2\n")


def test_other_judgements(read):
    assert "sum of the others" in read("k,x,y\n" + labelled(*"abcd") + ",42,42\n").notes[0]
    lists = "pos\tx\ty\n" + labelled(*["c(11869;12227;13221;14000)"] * 4).replace(",", "\t")
    assert_array_equal(values(read(lists, "table.tsv")), B)
    genes = "id,kind,gene,len,s1,s2\n1,a,A,5,1,2\n2,a,B,6,3,5\n3,b,C,9,0,1\n"
    assert read(genes, transpose=True, exclude="len").columns == ["A", "B", "C"]
    assert read(genes, transpose=True, index="len").columns == ["5", "6", "9"]
    assert "share a name" in read(genes, transpose=True, index="kind").notes[0]
    assert read("len,s1,s2\n5,1,2\n6,3,5\n", transpose=True, exclude="len").columns == []


def test_ids(read):
    frame = pd.DataFrame(
        {"id": [3, 1, 2], "x": [1, 5, 2], "refractive index": [4, 6, 5], "plot_id": [7, 8, 9]}
    )
    assert read(frame.to_csv(index=False)).set_aside == ["id", "plot_id"]
    assert read(frame.to_csv(index=False), columns="id:x").columns == ["id", "x"]
    assert PCA().fit(frame).n_features_in_ == 4
    repeated = read(frame.assign(id=[1, 1, 2]).to_csv(index=False))
    assert (repeated.columns[0], "index=1" in repeated.notes[0]) == ("id", True)
    for ids in (["007", "08", "9"], [str(2**63 + n) for n in range(3)]):
        assert read(frame.assign(id=ids).to_csv(index=False)).labels()["id"].tolist() == ids


def test_options(read):
    text = "400,500,600,700\n1,2,4,8\n3,9,27,81\n"
    assert read(text).shape == (3, 4)
    assert read(text, header=True, columns=["700", 1]).columns == ["700", "400"]
    assert read(text, header=True, exclude="2:3").labels().to_dict("list") == {
        "500": [2, 9],
        "600": [4, 27],
    }
    turned = read(text, index=1, transpose=True)
    assert_array_equal(values(turned), [[500, 2, 9], [600, 4, 27], [700, 8, 81]])
    assert (turned.columns, turned.labels()["id"][0]) == (["400", "1", "3"], "column 2")
    assert read("a,1,2\nb,3,5\nc,0,1\n", header=False).shape == (3, 2)
    assert_array_equal(
        values(read("x:y\n1,500:2\n3:4\n", sep=":", decimal=",")), [[1.5, 2], [3, 4]]
    )
    assert_array_equal(values(read("x;y\n1,500;2\n3;4\n", decimal=".")), [[1500, 2], [3, 4]])
    for encoding in ("latin-1", "utf-16"):
        assert read(("ö,y\n" + ROWS).encode(encoding), encoding=encoding).columns == ["ö", "y"]
    bad = {"columns": "z", "index": 0, "sep": "ab", "missing": "zero", "encoding": "x9", "key": "a"}
    for name, value in bad.items():
        with pytest.raises(ValueError, match=f"{name}=|no column {value!r}"):
            read(text, **{name: value})


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.astype({"a": "Int64"}).to_parquet(path),
    "npy": lambda frame, path: np.save(path, frame[list("abc")].to_numpy()),
    "npz": lambda frame, path: scipy.sparse.save_npz(
        path, scipy.sparse.csc_array(frame[list("abc")].to_numpy())
    ),
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_missing_values_in_any_format(suffix, missing, tmp_path, random):
    frame = pd.DataFrame(random.integers(9, size=(300, 3)), columns=list("abc")).mask(
        random.random((300, 3)) < 0.1
    )
    frame.loc[100:180, "b"] = np.nan
    expected = frame.dropna() if missing == "drop" else frame.fillna(frame.mean())
    frame["name"] = [f"n{row}" for row in range(300)]
    for number, rows in enumerate([slice(0, 120), slice(120, 150), slice(150, 300)]):
        WRITERS[suffix](frame[rows], tmp_path / f"{number}.{suffix}")
    shards = gpupca.read(tmp_path, missing=missing)
    assert_promise(PCA(2).fit(shards), expected)
    assert "missing value" in shards.notes[-1]
    if suffix in ("csv", "parquet"):
        assert shards.labels()["name"].tolist() == frame["name"][expected.index].tolist()
    with pytest.raises(ValueError, match=rf"0\.{suffix}.*(missing|NaN)"):
        PCA(2).fit(gpupca.read(tmp_path))


def test_shards_are_matched_by_name(tmp_path):
    (tmp_path / "1.csv").write_text("id,x,y\n1,12.5,10.5\n2,8.5,10.5\n")
    (tmp_path / "2.csv").write_text("y;kind;x;id\n11,5;oak;10,5;a\n9,5;elm;10,5;b\n")
    shards = pickle.loads(pickle.dumps(gpupca.read(tmp_path)))
    assert_array_equal(values(shards), B)
    assert shards.labels().fillna("").to_dict("list") == {
        "id": list("12ab"),
        "kind": ["", "", "oak", "elm"],
    }
    (tmp_path / "3.csv").write_text("x,y,z\n1,2,3\n")
    with pytest.raises(ValueError, match=r"3\.csv differs from .*1\.csv in whether 'z'"):
        gpupca.read(tmp_path)
    np.save(tmp_path / "4.npy", B)
    assert gpupca.read(tmp_path).paths == [tmp_path / "4.npy"]


def test_npz_and_gzip(read, tmp_path):
    np.savez(tmp_path / "dense.npz", X=B, y=np.arange(4))
    assert_array_equal(values(gpupca.read(tmp_path / "dense.npz")), B)
    scipy.sparse.save_npz(tmp_path / "sparse.npz", scipy.sparse.coo_array(np.array(B).T))
    (batch,) = gpupca.read(tmp_path / "sparse.npz", transpose=True)
    assert_array_equal(batch.toarray(), B)
    PCA().fit(B).save(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="a model, not data"):
        gpupca.read(tmp_path / "model.npz")
    for content in (gzip.compress(ROWS.encode())[:-9], ROWS):
        with pytest.raises(ValueError, match="cut short, or is not gzipped"):
            read(content, "table.csv.gz")


def test_a_long_file_takes_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("gpupca.sources.text.table.BLOCK_CHARACTERS", 2**16)
    monkeypatch.setattr("gpupca.sources.text.table.MOST_THREADS", 2)
    monkeypatch.setattr("gpupca.sources.text.lines.HEAD_CHARACTERS", 2**10)
    monkeypatch.setattr("gpupca.sources.spill.HELD_BYTES", 2**16)
    (tmp_path / "long.csv").write_text("k,x,y\n" + labelled(*"abcd") * 250_000)
    gpupca.read(tmp_path / "long.csv")
    tracemalloc.start()
    shards = gpupca.read(tmp_path / "long.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < shards.matrix.nbytes / 3
    assert_allclose(PCA().fit(shards).explained_variance_, [2, 0.5], rtol=2e-6)
