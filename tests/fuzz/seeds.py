"""seeds.py FOLDER GPUCTL: writes FOLDER/TARGET/, with first inputs, and FOLDER/TARGET.dict."""

import io
import json
import random
import re
import struct
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).parents[2]

# The rows of `kinds` in files.c, and `enum kind` of stored.c.
(ANY, NPY, NPY_FRAMED, NPZ, NPZ_FRAMED, TENSORS, TENSORS_FRAMED, JSON, CSV, TSV, TXT) = range(11)
SETTINGS, NAME_AS_IT_IS, NAME_WITH_LENGTH, NAME_WITH_CHECKSUM = range(4)

PROGRAMS = [
    "y = x[::-1, None, ..., 1:] * 2.5e-1j; y.real.T @ x, -n ** 2 // 3 % 2 << 1",
    "x[x < 0] = 0; x[:, v] += 1\na, b = x.shape # rows\n(a, b), x.reshape(-1)[m.sum()]",
    "w = sliding_window_view(x, 2, axis=1)[:, ::2]; w[0] = 1; x.T[::-1].reshape(-1)[v] -= n; x",
    "p = broadcast_to(v, (2, 3))[:, 1:]; p[0, m[1:]] = 7; diagonal(x)[...] *= 2; v, x",
    "x[:, m].astype(float16).mean(axis=(0, 1), keepdims=True) >= pi",
    "concat([x, [[1, 2, 3]]], axis=0), where(~m & True, inf, nan), 0x1f | 0b1 ^ 1_000",
    "einsum('ij,kj->ik', x, x), pad(x, ((1, 1), (0, 2)), mode=\"edge\"), top_k(v, 2).values",
]
TABLES = [
    'name,a,"b ""c"""\r\n1,2.5,-3e2\r\n# note\r\n4,nan,inf\r\n',
    "sep=;\n1,5;2,25\n1.000,5;\n",
    "\ufeff1\t2\n3\t4\n",
    "  1  2+3j\n (4-1j) 9223372036854775808\n",
    "true,false\nFALSE,True\n",
]
# With the options that make a file long, by repeating its middle.
LONG_FILES = [
    (JSON, 64, "[[true, 1],\0[2, 3],\n\0[4.5, NaN]]"),
    (CSV, 64, "a;b\n\x001;2\n\x003,5;4"),
    (CSV, 128, 'a,b\n\0"1.0000000000000000000000000000",2\n# a note that is long\n\x003,4'),
]
DOCUMENTS = [
    "[[1, 2.5], [NaN, -Infinity]]",
    "[true, false]",
    "[[], []]",
    "-1e400",
    '["1+2j", null]',
]


def noise():
    generator = random.Random(0)
    return [generator.randbytes(size) for size in [16, 32, 64, 128, 256] * 20]


def functions(gpuctl):
    listing = subprocess.run([gpuctl, "functions"], check=True, capture_output=True, text=True)
    return re.findall(r"^ *(\w+)\((.*?)\)(?:  |$)", listing.stdout, re.MULTILINE)


def programs(listed):
    yield from PROGRAMS
    for name, parameters in listed:
        needed = [word for word in parameters.split(",") if word.strip(" */") and "=" not in word]
        for words in [["x"] * 4, ["x", "1", "0", "n"], ["n", "v", "v", "n"], ["(2, 3)", "1"]]:
            yield f"{name}({', '.join(words[: len(needed)])})"


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def header_and_data(metadata, **tensors):
    header, size = {"__metadata__": metadata}, 0
    for name, (code, shape, length) in tensors.items():
        header[name] = {"dtype": code, "shape": shape, "data_offsets": [size, size + length]}
        size += length
    return json.dumps(header, separators=(",", ":")).encode(), bytes(range(size))


def tensor_files(metadata):
    yield header_and_data(metadata, a=("F32", [2, 2], 16))
    yield header_and_data(metadata, a=("BOOL", [3], 3), b=("F8_E4M3", [], 1), c=("I64", [0, 2], 0))
    yield header_and_data(metadata | {"gpuc.dtype.a": "complex128"}, a=("F64", [1, 2], 16))


def with_length(header, data):
    return struct.pack("<Q", len(header)) + header + data


def files():
    matrix = np.arange(6).reshape(2, 3)
    arrays = [matrix.astype(code) for code in ["?", "<f2", ">i4", ">c8", ml_dtypes.bfloat16]]
    for array in [*arrays, matrix.T, np.float64(1), np.zeros((0, 2)), np.zeros(1, "i2,f4")]:
        whole = saved(np.save, array)
        header, data = whole[10:].split(b"\n", 1)
        yield from [(ANY, whole), (NPY, whole)]
        yield from [(kind, header.rstrip() + b"\n\0" + data) for kind in [NPY_FRAMED, NPZ_FRAMED]]
    for save in [np.savez, np.savez_compressed]:
        yield from [(ANY, saved(save, a=matrix)), (NPZ, saved(save, a=matrix, b=matrix.T))]
    for header, data in tensor_files({}):
        yield from [(kind, with_length(header, data)) for kind in [ANY, TENSORS]]
        yield TENSORS_FRAMED, header + b"\0" + data
    yield from [(kind, text.encode()) for kind in [ANY, JSON] for text in DOCUMENTS]
    yield from [(kind, text.encode()) for kind in [CSV, TSV, TXT] for text in TABLES]
    yield from [(CSV, TABLES[0].encode(encoding)) for encoding in ["utf-16", "utf-32"]]


def stored():
    text = (ROOT / "etc/gpucd.conf").read_text()
    for section in re.findall(r"^#?(\[.*?)(?=^#?\[|\Z)", text, re.MULTILINE | re.DOTALL):
        title, settings = section.partition("\n")[0], re.findall(r"^#(\w+ =.*)", section, re.M)
        yield SETTINGS, "\n".join([title, *settings]).encode()
    yield SETTINGS, b"[user 0]\nweight = 2\nkey = " + b"0f" * 32 + b"\n[group root]\njobs = 5\n"
    for kind in ["tensor", "group"]:
        values = {"checksum": "0" * 16, "format": "1", "kind": kind, "version": "7", "readers": "5"}
        for header, data in tensor_files({f"gpuc.{key}": value for key, value in values.items()}):
            yield NAME_AS_IT_IS, with_length(header, data)
            yield from [(k, header + b"\0" + data) for k in [NAME_WITH_LENGTH, NAME_WITH_CHECKSUM]]


def quoted_words(*patterns):
    """The short strings of some sources: what their parsers compare the input with."""
    texts = [path.read_text() for pattern in patterns for path in ROOT.glob(pattern)]
    return [word for text in texts for word in re.findall(r'"([^"\\%\s/]{1,24})"', text)]


def write(folder, inputs, words=()):
    folder.mkdir(parents=True)
    for number, contents in enumerate(inputs):
        (folder / str(number)).write_bytes(contents)
    extremes = [
        str(sign * 2**bits - less)
        for bits in [31, 32, 56, 63, 64]
        for sign in [1, -1]
        for less in [0, 1]
    ]
    lines = sorted({f'"{word}"\n' for word in [*words, *extremes, "1e308"] if word.isascii()})
    folder.with_suffix(".dict").write_text("".join(lines))


def main(folder, gpuctl):
    for target in ["graph", "requests", "ring"]:
        write(folder / target, noise())
    listed = functions(gpuctl)
    write(
        folder / "language",
        (text.encode() for text in programs(listed)),
        [f"{name}(" for name, _ in listed]
        + [f", {word}" for _, words in listed for word in re.findall(r"\w+=", words)]
        + quoted_words(
            *(f"client/gpuctl/{name}.c" for name in ["lexer", "members", "operators", "scope"]),
            "proto/dtype.c",
        ),
    )
    write(
        folder / "files",
        [bytes([kind, options]) + contents for kind, contents in files() for options in [0, 3]]
        + [bytes([kind, options]) + text.encode() for kind, options, text in LONG_FILES],
        quoted_words("base/formats/*.c", "client/gpuctl/np*.c", "client/gpuctl/numeral.c"),
    )
    write(
        folder / "stored",
        (bytes([kind]) + contents for kind, contents in stored()),
        quoted_words("base/formats/*.c", "daemon/config.c", "daemon/setting.c"),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
