"""Reading files: what steps they give, and what is said of those that give none."""

import bz2
import gzip
import json
import lzma
import zipfile
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from scd import ScdError
from scd_client.files import source
from tests.client.recorded import scan

MOVES = {
    "states": [1, 2, 1],
    "actions": ["left", "right", "left"],
    "next_states": [2, 1, 2],
    "rewards": [-1.5, 1234.25, 0],
    "terminated": [False, True, False],
}
CLEAN = """time,state,action,next_state,reward,terminated
10:00,1,left,2,-1.5,false
10:01,2,right,1,1234.25,true
10:02,1,left,2,0,false
"""
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SENSOR = {"states": [[0], [0.5], [2]]}
CHANNELS = {"states": [[0.5, 1], [1.5, 2], [0.25, 3]]}


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", encoding="utf-8", **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return scan(path, encoding, **options)[None].detector.columns()

    return read


SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r").rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "decimal comma": EUROPEAN,
    "thousands points": "sep=;\n" + EUROPEAN.replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.25", '"1,234.25"').replace("-", "\u2212"),
    "percentages": CLEAN.replace("-1.5", "-150%").replace("1234.25", "123425.0 %"),
    "title": "My run,,,,,\n,,,,,\n" + CLEAN,
    "export details": "Exported,2024\nRows,3\n\n" + CLEAN,
    "units": f"{HEADER}\ns,-,-,-,points,-\n{BODY}",
    "dashes for units": f"{HEADER}\n,-,,-,-,\n{BODY}",
    "currency": CLEAN.replace("-1.5", "-$1.50").replace("1234.25", "1234.25 €"),
    "R's row names": HEADER + "\n" + "".join(f'"{row}",{line}\n' for row, line in enumerate(BODY.splitlines(), 1)),
    "semicolons in notes": f"{HEADER},note\n" + BODY.replace("\n", ",a; b; c; d; e; f; g; h\n"),
    "other names": "Time (s),States,ACTION,Next State,Rewards,Done\n" + BODY.replace("true", "1").replace("false", ""),
    "gaps": CLEAN.replace("\n10:01", "\n  \n,,,,,\n\n10:01") + ",,,,,\n\n",
    "totals": CLEAN + "Total,4,,5,1232.75,\n",
    "trailing separators": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "whole floats": CLEAN.replace(",1,", ",1.0,").replace(",2,", ",2e0,"),
    "notes": f"{HEADER},note\n" + BODY.replace("\n", ',"two,\nlines"\n'),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("block", [7, 2**20])
def test_a_table_reads_the_same_however_it_was_saved(read, monkeypatch, content, block):
    monkeypatch.setattr(source, "BLOCK_BYTES", block)
    assert read(content) == MOVES


def test_rows_may_span_blocks(read, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 37)
    content = "step,action\r\n" + "".join(f'{step},"é,\r\n{step % 3}"\r\n' for step in range(200))
    assert read(content) == {"actions": [f"é,\n{step % 3}" for step in range(200)]}
    with pytest.raises(ScdError, match="row 202, column action: is empty"):
        read(content + "200,\r\n")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "start\nb\nb\n", {"actions": ["start", "b", "b"]}),
        ("a.csv", "start\nb\nb\n", {"actions": ["start", "b", "b"]}),
        ("a.txt", "a\n1\n2\n3\nb\n4\n5\n", {"actions": ["a", 1, 2, 3, "b", 4, 5]}),
        ("a.txt", "Action\nb\n\n b \n", {"actions": ["b", "b"]}),
        ("a.txt", "login\naction\nlogout\n", {"actions": ["login", "action", "logout"]}),
        ("a.log", 'GET /a, b\nsay "hi\nGET /a, b\n', {"actions": ["GET /a, b", 'say "hi', "GET /a, b"]}),
        ("a.txt", "e\u0301\n\u00e9\nNone\n", {"actions": ["é", "é", "None"]}),
        ("a.txt", "".join(f"{n}\n" for n in range(99)), {"actions": list(range(99))}),
        ("a.txt", "(1, 2)\n(2, 3)\n", {"actions": [[1, 2], [2, 3]]}),
        ("a.csv", "move\n1\n2\n1\n", {"actions": [1, 2, 1]}),
        ("a.csv", "episode,step,action,reward\n0,0,a,1\n0,1,b,1\n", {"actions": ["a", "b"]}),
        ("a.csv", "time,user,event\n1,ann,in\n2,ann,out\n", {"actions": ["in", "out"]}),
        ("a.csv", "day,event,ms\n1,in,\n1,out,2.5\n1,in,3\n", {"states": [["in", None], ["out", 2.5], ["in", 3]]}),
        ("a.csv", "x,y\nn/a,#N/A\n1.5,2\n2.5,-\n", {"states": [[None, None], [1.5, 2], [2.5, None]]}),
        ("a.csv", 'value\n""\n0.5\n\nNaN\n1.5\n', {"states": [[None], [0.5], [None], [1.5]]}),
        ("a.csv", "x,open\n0.5,TRUE\n1.5,False\n", {"states": [[0.5, "true"], [1.5, "false"]]}),
        ("a.json", json.dumps([{"cpu": {"a": a, "b": b}} for a, b in CHANNELS["states"]]), CHANNELS),
        ("a.csv", "episode,action,value\n0,1,0.5\n0,2,1.5\n", {"actions": [1, 2]}),
        ("a.csv", "time,101,102\n1,0.5,1\n2,1.5,2\n3,0.25,3\n", CHANNELS),
        ("a.json", "[0, 1, 2]", {"actions": [0, 1, 2]}),
        ("a.json", '{"action": 0}\n{"action": 1}\n', {"actions": [0, 1]}),
        ("a.jsonl", '{"action": 0, "reward": NaN}\n{"action": 1, "reward": 1}\n', {"actions": [0, 1]}),
        ("a.csv", "count\n" + "".join(f"{n}\n" for n in range(99)), {"states": [[n] for n in range(99)]}),
        ("a.txt", "0\n0.5\n2\n", SENSOR),
        ("a.csv", "time,load\n1,0%\n2,50%\n3,200%\n", SENSOR),
        (
            "a.csv",
            "response_time,elapsed_time\n0.5,1\n0.25,2.5\n1,3\n2,7\n",
            {"states": [[0.5], [0.25], [1], [2]]},
        ),
        ("a.csv", "value\n0\n0.5\n2\n", SENSOR),
        ("a.csv", "Druck\n0\n0,5\n2\n", SENSOR),
        ("a.csv", "My run\n\nlevel\n(mm)\n0\n0.5\n2\n", SENSOR),
        ("a.csv", "Zeit,Druck,Notiz\n2024-01-01,0,\n2024-01-02,0.5,\n2024-01-03,2,\n", SENSOR),
        ("a.csv", "Rate,100\n\nwhen,level\n10:00,0\n10:01,0.5\n10:02,2\n", SENSOR),
        ("a.csv", "state\n1\n2\n", {"states": [[1], [2]]}),
        ("a.csv", "0.5,1\n1.5,2\n0.25,3\n", CHANNELS),
        ("a.csv", ",0,1\n0,0.5,1\n1,1.5,2\n2,0.25,3\n", CHANNELS),
        ("a.csv", "0,1\n0.5,1\n1.5,2\n0.25,3\n", {"states": [[0, 1], *CHANNELS["states"]]}),
        ("a.csv", "T,P\n0.5,1\n1.5,2\n0.25,3\n", CHANNELS),
        ("a.txt", "# x y\n 5.0e-01  1\n1.5 2\n0.25\t3\n", CHANNELS),
        ("a.csv", 'obs\n"[0.5, 1]"\n[1.5 2. ]\n[ 0.25  3]\n', CHANNELS),
        ("a.txt", "a\n\nt\no\n", {"actions": ["a", "t", "o"]}),
        ("a.txt", "done\nstart\n", {"actions": ["done", "start"]}),
        ("a.txt", "site,level\nnorth,0\nnorth,0.5\nnorth,2\n", SENSOR),
        ("a.jsonl", "[0.5, 1]\n[1.5, 2]\n\n[0.25, 3]", CHANNELS),
        ("a.jsonl", '{"t": 0, "level": "0"}\n{"t": 1, "level": "0.5"}\n{"t": 2, "level": "2"}\n', SENSOR),
        ("a", '{"action": 1}\n{"action": "up"}\n', {"actions": [1, "up"]}),
        (
            "a.csv",
            "obs_10,obs_2,action,next_obs_2,next_obs_10,action_prob\n1,2,push,3,4.5,0.1\n",
            {"states": [[2, 1]], "actions": ["push"], "next_states": [[3, 4.5]]},
        ),
        (
            "a.csv",
            'state,action,next_state\n"(1, 2)",0,[1 3]\n',
            {"states": [[1, 2]], "actions": [0], "next_states": [[1, 3]]},
        ),
    ],
)
def test_what_is_watched(read, name, content, expected):
    assert read(content, name) == expected


def test_a_fraction_long_after_whole_numbers_makes_a_sensor(read, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 1000)
    for tail in ("0.125", '"0,5"'):
        values = read("value\n" + "0\n1\n" * 3000 + tail)["states"]
        assert (len(values), values[-1]) == (6001, [0.125 if "." in tail else 0.5])


def test_a_flag_may_first_be_written_late(read, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 100)
    steps = read('{"action": 0}\n' * 200 + '{"action": 1, "terminated": true}\n', "a.jsonl")
    assert steps["terminated"] == [False] * 200 + [True]


def test_options_choose_columns_and_forms(read):
    assert read(CLEAN, columns={"actions": "action"}) == {name: MOVES[name] for name in ("actions", "terminated")}
    assert read(CLEAN.replace("action", "move"), columns={"actions": "move"}) == MOVES
    assert read("x,j1,j2\n7,0.5,1\n7,1.5,2\n7,0.25,3\n", columns={"states": "j*"}) == CHANNELS
    assert read("1,0.5\n2,1.5\n3,0.25\n", columns={"states": "2,1"}) == CHANNELS
    assert read("ann,in\nbob,in\n", columns={"actions": "2"}) == {"actions": ["in", "in"]}
    assert read("007\n7\n", kind="discrete") == {"actions": ["007", 7]}
    assert read("1,5\n2,5\n", decimal=",") == {"states": [[1.5], [2.5]]}
    assert read("1,5\n2,6\n", delimiter=",") == {"states": [[1, 5], [2, 6]]}
    assert read("1.5\nnull\n2\n", kind="discrete") == {"actions": ["1.5", "null", 2]}
    assert read(CLEAN.replace(",", "\t"), encoding="utf-16") == MOVES


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text(read, suffix, packer):
    assert read(packer.compress(EUROPEAN.encode()), f"a.csv.{suffix}") == MOVES


def test_an_archive_of_one_file(read, tmp_path):
    records = [dict(zip(MOVES, step, strict=True)) for step in zip(*MOVES.values(), strict=True)]
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("runs/a.json", json.dumps(records, indent=2))
        archive.writestr("__MACOSX/runs/._a.json", "")
    assert read(None, "a.zip") == MOVES
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(ScdError, match="holds 2 files"):
        read(None, "a.zip")


def test_long_decimal_ids_stay_apart(read, tmp_path):
    for first in (10**17, 10**37):
        ids = pa.array([Decimal(first + step % 3) for step in range(6)], pa.decimal128(38, 0))
        parquet.write_table(pa.table({"action": ids}), tmp_path / "a.pq")
        assert list(map(int, read(None, "a.pq")["actions"])) == [first + step % 3 for step in range(6)]


def test_binary_formats(read, tmp_path):
    parquet.write_table(
        pa.table(MOVES | {"actions": pa.array(MOVES["actions"]).dictionary_encode()}), tmp_path / "a.PARQUET"
    )
    assert read(None, "a.PARQUET") == MOVES
    parquet.write_table(
        pa.table({"time": np.arange(3).astype("M8[s]"), "state": CHANNELS["states"]}), tmp_path / "a.pq"
    )
    assert read(None, "a.pq") == CHANNELS
    parquet.write_table(pa.table({"level": [0.5, 1.5, 0.25], "wait": np.array([1, 2, 3], "m8[s]")}), tmp_path / "a.pq")
    assert read(None, "a.pq") == CHANNELS
    parquet.write_table(pa.table({"action": [1, None]}), tmp_path / "a.pq")
    with pytest.raises(ScdError, match="row 2, column action: is empty"):
        read(None, "a.pq")
    for array, expected in [
        (np.array(CHANNELS["states"], ">f4", order="F"), CHANNELS),
        (np.array([0, 0.5, 2]), SENSOR),
        (np.array([3, 1], np.uint8), {"actions": [3, 1]}),
        (np.array([b"a", b"b"]), {"actions": ["a", "b"]}),
        (np.rec.fromarrays(MOVES.values(), names=list(MOVES)), MOVES),
    ]:
        np.save(tmp_path / "a.npy", array)
        assert read(None, "a.npy") == expected
    for array, message in [
        (np.array([[0.5, 1], [2, np.inf]]), "row 2, column 2: must be finite"),
        (np.array([{}]), "not a .npy file of numbers or strings"),
        (np.zeros((2, 2, 2)), "shape"),
        (np.zeros((2, 300)), "too many"),
        (np.zeros(0), "no steps"),
    ]:
        np.save(tmp_path / "a.npy", array)
        with pytest.raises(ScdError, match=message):
            read(None, "a.npy")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN.replace("-1.5", "about 1"), "row 2, column reward: 'about 1' is not a number"),
        ("a.csv", CLEAN.replace("-1.5", "NaN"), "row 2, column reward"),
        ("a.csv", CLEAN.replace("-1.5", "(15)"), "row 2, column reward: '(15)' is not a number"),
        ("a.csv", "Title\n\n" + CLEAN.replace("right", ""), "row 5, column action: is empty"),
        ("a.csv", CLEAN.replace("01,2", "01,#REF!"), "row 3, column state: '#REF!'"),
        ("a.csv", CLEAN.replace("true", "maybe"), "row 3, column terminated"),
        ("a.csv", CLEAN.replace("\n10:01", "\n\n10:01").replace(",true", ""), "row 4 has 5 cells, not 6"),
        ("a.csv", CLEAN.replace("time", "action"), "both look like actions"),
        ("a.csv", "value\n0.5\noops\n1.5\n2.5\n", "row 3, column value: 'oops' is not a number"),
        ("a.csv", "x,y\nbad,0.5\n1.5,2\n2.5,1\n", "row 2, column x"),
        ("a.csv", "t;x\n0;1,234\n1;2,345\n", "row 2, column x: '1,234' could have a decimal or a thousands comma"),
        ("a.csv", "t;x\n0;0,5\n1;0.5\n2;1,5\n", "row 3, column x: '0.5' is not written with ','"),
        ("a.csv", "0,5\n1,25\n", "row 1, column 1: '0,5' could be one number or two"),
        ("a.csv", "state,action\n1,2\n", "no next_state column"),
        ("a.csv", "pid,run\n1,2\n", "choose with --actions or --states (its columns are 'pid', 'run')"),
        ("a.csv", "t;x\n0;987\n1;1.012\n", "row 3, column x: '1.012' could have a decimal or a thousands point"),
        ("a.csv", "x,y\n0.5,1\n1.5,inf\n", "row 3, column y: must be finite"),
        ("a.csv", 'x,y\n0.5,a\n1.5,"b\n2.5,c\n', "has a quote that is never closed"),
        ("a.csv", "obs\n[1 2.5]\n[1 2 3]\n", "row 3, column obs: '[1 2 3]' is not as many numbers"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-20], "a.csv.gz: Compressed file ended"),
        ("a.zip", "text", "a.zip: File is not a zip file"),
        ("a.csv", HEADER, "holds no steps"),
        ("a.csv", "", "holds no steps"),
        ("a.csv", "action\né\n".encode("cp1252"), "--encoding"),
        ("a.txt", "a\n" + "b" * 1001, "row 2, column 1: is over the symbol length limit"),
        ("a.txt", "b" * 2**23, "has a line over the limit"),
        ("a.jsonl", '{"action": 1}\n{"action": }\n', "row 2: each line must be one JSON value"),
        ("a.jsonl", '{"action": 1}\n\n{}\n', "row 3, column action: is empty"),
        ("a.jsonl", '{"action": 1}\n2\n', "row 2 is not a JSON object"),
        ("a.json", '{"x": [0, 1, 2]}', "is not a JSON array"),
        ("a.parquet", "text", "a.parquet: "),
        ("a.xlsx", "", "is not a workbook"),
        ("absent.csv", None, "absent.csv: No such file"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_cannot_be_read_is_named(read, name, content, message):
    with pytest.raises(ScdError) as raised:
        read(content, name)
    assert message in str(raised.value)
