"""Fuzz the file readers with seeded mutations of valid files, under time and memory limits.

Run as ``python -m ci.fuzz FIRST_SEED LAST_SEED``. Each file must load or raise ValueError.
"""

import faulthandler
import gzip
import json
import random
import resource
import struct
import sys
import tempfile
import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np

import pds_fast

TIMEOUT_SECONDS = 20
MEMORY_LIMIT_BYTES = 2**32
MODEL_PATHS = sorted((Path(__file__).parents[1] / "tests").glob("version-*.pds"))
CSV = b'Title\na,b,c,y\n1.5,2,"r,s",no\n-3,4e1,t,yes\n\n5,NA,t,no\n,,,\n7,8,u,yes\n'
SVMLIGHT = b"# note\n+1 qid:1 1:0.5 3:2\n-1 2:1e-3 # more\n\n1 1:1 2:2 3:3\n-1\n"
TOKENS = [
    *(bytes([byte]) for byte in b"\0\r\n\t ,;|\"'#:.-+e019\xff"),
    *[
        b"\xef\xbb\xbf",
        b"nan",
        b"inf",
        b"1e999",
        b"9" * 30,
        b"y",
        b"true",
        b"PAR1",
        b'""',
        b"\xc3\xa9",
    ],
]
JSON_VALUES = [
    *(None, True, -1, 0, 2, 10**30, 1.5, float("nan"), "", "nan", "O", "T", "<U99999999", "M8[s]"),
    *(
        [],
        [[]],
        [0, 0],
        [-1, 3],
        [[1], [2]],
        ["a", None],
        [[0, [1]]],
        [["city", "ab"]],
        {},
        {"a": 1},
    ),
]


def mutate_bytes(data: bytes, rng: random.Random) -> bytes:
    """Delete, repeat or replace up to five random byte ranges."""
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(len(data) + 1)
        stop = start + rng.choice([0, 0, 1, 1, 4, 30])
        replacement = rng.choice(
            [b"", rng.randbytes(1), data[start:stop] * 3, *rng.sample(TOKENS, 4)]
        )
        data = data[:start] + replacement + data[stop:]
    return data


def mutate_json(tree: Any, rng: random.Random) -> Any:
    """Replace one random node of a parsed JSON document."""
    if not isinstance(tree, dict | list) or not tree or rng.random() < 0.15:
        return rng.choice(JSON_VALUES)
    key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    tree[key] = mutate_json(tree[key], rng)
    return tree


def fuzz_model_file(path: Path, rng: random.Random) -> None:
    """Load a mutated model file. Most keep valid sizes and checksums, to reach the decoder."""
    contents = rng.choice(MODEL_PATHS).read_bytes()
    magic, version, header_size, _ = struct.unpack_from("<8sIQQ", contents)
    header, payload = contents[28 : 28 + header_size], contents[28 + header_size : -4]
    if (choice := rng.random()) < 0.6:
        header = json.dumps(mutate_json(json.loads(header), rng)).encode()
    elif choice < 0.8:
        header = mutate_bytes(header, rng)
    elif choice < 0.9:
        payload = mutate_bytes(payload, rng)
    body = struct.pack("<8sIQQ", magic, version, len(header), len(payload)) + header + payload
    body += struct.pack("<I", zlib.crc32(body))
    path.write_bytes(body if choice < 0.9 else mutate_bytes(body, rng))
    model = pds_fast.load(path)
    model.predict(np.ones((2, model.encoder.schema.n_inputs)))
    model.save(path)


def fuzz_csv(path: Path, rng: random.Random) -> None:
    text = rng.choice([CSV, CSV.replace(b",", b";").replace(b".", b",")])
    options: dict[str, Any] = rng.choice(
        [{}, {}, {"thousands": "."}, {"missing": ["-3", "u"]}, {"encoding": "cp1252"}]
    )
    if rng.random() < 0.2:
        text = gzip.compress(text, mtime=0)
    if rng.random() < 0.2:
        text, options = text.replace(b"Title\na,b,c,y\n", b""), options | {"header": False}
    target, categorical = ("y", "c") if options.get("header", True) else ("x3", "x2")
    path.write_bytes(mutate_bytes(text, rng))
    scan = pds_fast.scan(
        path, target, categorical=categorical, drop_missing=rng.random() < 0.8, **options
    )
    pds_fast.fit(scan).predict(scan)


def fuzz_svmlight(path: Path, rng: random.Random) -> None:
    path.write_bytes(mutate_bytes(SVMLIGHT, rng))
    pds_fast.fit(scan := pds_fast.scan(path)).predict(scan)


def main(seeds: range) -> int:
    """Run one case per seed, and return the number that raise an unexpected exception."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    warnings.simplefilter("ignore", UserWarning)
    fuzzers = [fuzz_csv, *[fuzz_svmlight] * 3, *[fuzz_model_file] * 6]
    outcomes = {"read": 0, "rejected": 0, "failed": 0}
    with tempfile.TemporaryDirectory() as directory:
        for seed in seeds:
            fuzzer = fuzzers[seed % len(fuzzers)]
            faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
            try:
                fuzzer(Path(directory, "file"), random.Random(seed))
                outcomes["read"] += 1
            except ValueError:
                outcomes["rejected"] += 1
            except Exception as error:
                outcomes["failed"] += 1
                print(f"seed {seed}, {fuzzer.__name__}: {error!r:.200}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
    return outcomes["failed"]


if __name__ == "__main__":
    faulthandler.enable()
    sys.exit(main(range(int(sys.argv[1]), int(sys.argv[2]) + 1)) > 0)
