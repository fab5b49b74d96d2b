"""Compares the size of Parquet files with that of pyarrow's for the same rows."""

import io
import os
import sys

import pyarrow
import pyarrow.parquet


def size_with_pyarrow(paths: list[str]) -> int:
    rows = pyarrow.concat_tables(pyarrow.parquet.read_table(path) for path in paths)
    written = io.BytesIO()
    pyarrow.parquet.write_table(rows, written, compression="zstd")
    return written.tell()


def report(paths: list[str]) -> None:
    ours = sum(os.path.getsize(path) for path in paths)
    theirs = size_with_pyarrow(paths)
    print(
        f"\nThe files have {ours / 1e6:.2f} MB, {ours / theirs:.2f} times"
        f" the {theirs / 1e6:.2f} MB of pyarrow {pyarrow.__version__} with zstd"
    )


report(sys.argv[1:])
