"""Doing as a message says must end in the right rows."""

import io
import json
import re
import shlex

import numpy as np
import pytest
from click.testing import CliRunner

from ksharp.cli.main import main
from tests.support.spellings import in_base64, packed

ROWS = (np.random.default_rng(0).normal(size=(30, 4)) * 8).round() / 4 + 0.125
_FLAG = re.compile(r"--header|--reject-bad-rows|--[a-z-]+ (?:[^\s,;]+(?:,[^\s,;]+)*|,)")


def table(header, row, delimiter=","):
    lines = [row.format(v=delimiter.join(map(str, v)), i=i) for i, v in enumerate(ROWS.tolist())]
    return "\n".join([header, *lines]).strip()


def records(make):
    return "\n".join(json.dumps(make(row)) for row in ROWS.tolist())


def bfloat16_npy():
    data = io.BytesIO()
    np.save(data, np.frombuffer(packed("bfloat16", ROWS.ravel()), "V2").reshape(ROWS.shape))
    return data.getvalue()


FILES = {
    "text and ids": table("name,city,id,a,b,c,d", "x,y,7{i},{v}"),
    "an epoch": table("timestamp,a,b,c,d", "17000{i:02}000{i:03},{v}"),
    "an epoch with no name": table("", "17000000{i:02}.5,{v}"),
    "an id and a class": table("user_id,a,b,c,d,class", "{i}1,{v},1"),
    "wavelengths": table("400.5,450.25,500.5,551", "{v}"),
    "a header of numbers": table("0,1,2,3", "{v}"),
    "R's table": table("a b c d", '"r{i}" {v}', " "),
    "words before numbers": table("", "w{i} {v}", " "),
    "decimal commas": table("a;b;c;d", "{v}", ";").replace(".", ","),
    "a key and bare lists": table("", "doc{i}\t{v}"),
    "a bad field": table("a,b,c,d", "{v}") + "\n1,NA,2,3",
    "a short row": table("a,b,c,d", "{v}") + "\n1,2",
    "cp1252": table("é,b,c,d", "{v}").encode("cp1252"),
    "UTF-16": table("a,b,c,d", "{v}").encode("utf-16"),
    "two lists": records(lambda row: {"v": row, "extent": [0.5, 1.5]}),
    "a box beside numbers": table("a,b,c,d,bbox", '{v},"[1,2,{i},4]"'),
    "a place beside numbers": table("a,b,c,d,id,at", '{v},{i},"[59.9,10.7]"'),
    "JSON in a field": table("doc", '"{{""e"": [{v}]}}"'),
    "citations before numbers": table("", "[{i}] Title\t{v}", "\t"),
    "a broken line": records(lambda row: row) + "\n[1,",
    "a word like base64": records(lambda row: {"x": row, "tag": "AACAPwAAIMA="}),
    "Node's Buffer": records(lambda row: {"type": "Buffer", "data": list(packed("<f4", row))}),
    "bfloat16 in base64": records(lambda row: {"embedding": in_base64("bfloat16", row)}),
    "bfloat16 in .npy": bfloat16_npy(),
}


def first_remedy(message):
    flag, *value = shlex.split(_FLAG.findall(message)[0].removesuffix("."))
    return {flag: value}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_the_first_remedy_of_each_message_leads_to_the_right_rows(write, content):
    name, flags = write(content, "rows"), {}
    for _ in range(4):
        given = [word for flag, value in flags.items() for word in (flag, *value)]
        result = CliRunner().invoke(main, ["fit", name, "-k1", "--json", *given])
        if not result.exit_code:
            break
        flags |= first_remedy(result.stderr)
    assert not result.exit_code, result.stderr
    document = json.loads(result.stdout)
    assert document["count"] == len(ROWS)
    assert document["clusters"][0]["center"] == pytest.approx(ROWS.mean(axis=0))
