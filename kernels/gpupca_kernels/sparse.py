"""Products of compressed sparse rows."""

from typing import NamedTuple

import numpy as np

from .centre import Array
from .simd import fma, lanes_of, load, prefetch, splat, store
from .target import inlined, kernel

# Memory is asked for this many entries, or tails of rows, before it is needed.
ENTRIES_AHEAD, TAILS_AHEAD = 24, 3
# A Gram matrix's row is added up apart, so many terms at a time, unless it has very few.
DEPTH, FEWEST_APART = 256, 32


class Rows(NamedTuple):
    """Row i has the entries from starts[i] to starts[i + 1], with their columns rising."""

    values: Array
    columns: Array
    starts: Array


class Table(NamedTuple):
    """Float rows that are `pitch` apart and padded to whole vectors."""

    origin: Array
    pitch: int
    width: int


class Block(NamedTuple):
    """Scaled entries, and an index of them by column."""

    values: Array
    columns: Array
    heads: Array
    """Where each column's share of `tails` starts."""
    tails: Array
    """For each entry, where it and the rest of its row start and stop."""
    line: Array


def rows_of(values: Array, columns: Array, starts: Array) -> Rows:
    """Unsigned indices spare each access a test for counting from the end."""
    values = values.view(np.uint8) if values.dtype == bool else values
    arrays = [values.view(), columns.view(f"u{columns.itemsize}"), starts.astype(np.uint64)]
    for array in arrays:
        array.flags.writeable = False  # One compiled form serves writable and read-only data.
    return Rows(*arrays)


def new_block(entries: int, width: int) -> Block:
    """With room for so many entries of rows this wide."""
    columns, heads = np.empty(entries, np.uint32), np.empty(width + 2, np.uint32)
    tails = np.zeros((entries + TAILS_AHEAD, 2), np.uint32)
    return Block(np.empty(entries), columns, heads, tails, np.zeros(width))


@inlined
def _multiply_row(
    x: Rows, row: int, by_row: Table, by_column: Table, j: int, transposed: bool, paired: bool
) -> None:
    """For the vector of the tables that starts at column j and, if `paired`, the next."""
    dtype, last = by_row.origin.dtype, np.intp(x.starts[-1]) - 1
    lanes = lanes_of(dtype)
    own, table = row * by_row.pitch + j, by_column.origin
    first = second = load(by_row.origin, own, dtype)
    if paired:
        second = load(by_row.origin, own + lanes, dtype)
    for entry in range(x.starts[row], x.starts[row + 1]):
        coming = np.intp(x.columns[np.uint64(min(np.intp(entry) + ENTRIES_AHEAD, last))])
        at, value = np.intp(x.columns[entry]) * by_column.pitch + j, splat(x.values[entry], dtype)
        prefetch(table, coming * by_column.pitch + j)
        if paired:
            prefetch(table, coming * by_column.pitch + j + lanes)
        if transposed:
            store(table, at, fma(value, first, load(table, at, dtype)))
            if paired:
                store(table, at + lanes, fma(value, second, load(table, at + lanes, dtype)))
        else:
            first = fma(value, load(table, at, dtype), first)
            if paired:
                second = fma(value, load(table, at + lanes, dtype), second)
    store(by_row.origin, own, first)
    if paired:
        store(by_row.origin, own + lanes, second)


@kernel
def multiply(x: Rows, by_row: Table, by_column: Table, transposed: bool) -> None:
    """by_row += x · by_column or, if `transposed`, by_column += xᵀ · by_row."""
    lanes = lanes_of(by_row.origin.dtype)
    for j in range(0, by_row.width, 2 * lanes):
        paired = j + lanes < by_row.width
        for row in range(len(x.starts) - 1):
            _multiply_row(x, row, by_row, by_column, j, transposed, paired)


@kernel
def measure(x: Rows, across: Array, down: Array, pulls: Array, totals: Array, out: Array) -> None:
    """Scale each entry by its column's and row's factor, into `out`, and add up each column.

    A row of `totals` has the sum weighted by `pulls`, the sum of squares, and the sum of sizes.
    """
    base = x.starts[0]
    for row in range(len(x.starts) - 1):
        factor, pull = down[row], pulls[row]
        for entry in range(x.starts[row], x.starts[row + 1]):
            column = x.columns[entry]
            value = out[entry - base] = x.values[entry] * across[column] * factor
            totals[column, 0] += value * pull
            totals[column, 1] += value * value
            totals[column, 2] += abs(value)


@inlined
def _index_by_column(x: Rows, block: Block) -> None:
    base, heads = x.starts[0], block.heads
    for column in range(len(heads)):
        heads[column] = 0
    for entry in range(base, x.starts[-1]):
        block.columns[entry - base] = x.columns[entry]
        heads[x.columns[entry] + np.uint64(2)] += 1
    for column in range(2, len(heads)):
        heads[column] += heads[column - 1]
    for row in range(len(x.starts) - 1):
        stop = x.starts[row + 1] - base
        for entry in range(x.starts[row] - base, stop):
            slot = block.columns[entry] + np.uint64(1)
            block.tails[heads[slot], 0], block.tails[heads[slot], 1] = entry, stop
            heads[slot] += 1


@inlined
def _add_tails(block: Block, first: int, last: int, line: Array) -> None:
    values, columns, tails = block.values, block.columns, block.tails
    for at in range(np.uint64(first), np.uint64(last)):
        ahead = at + np.uint64(TAILS_AHEAD)
        for entry in range(np.intp(tails[ahead, 0]), np.intp(tails[ahead, 1]), 16):
            prefetch(columns, entry)
            prefetch(values, entry)
            prefetch(values, entry + 8)
        start, stop = np.uint64(tails[at, 0]), np.uint64(tails[at, 1])
        factor = values[start]
        for each in range(start, stop):
            line[columns[each]] += factor * values[each]


@kernel
def add_gram(x: Rows, block: Block, first: int, step: int, out: Array) -> None:
    """Add the upper triangle of the block's Gram matrix to every `step`-th row of `out`.

    It goes column by column (Gustavson 1978), so that the row being added to stays in the cache.
    """
    _index_by_column(x, block)
    line = block.line
    for column in range(first, len(line), step):
        start, stop = np.intp(block.heads[column]), np.intp(block.heads[column + 1])
        target = out[column]
        if stop - start < FEWEST_APART:
            _add_tails(block, start, stop, target)
            continue
        for at in range(start, stop, DEPTH):
            _add_tails(block, at, min(at + DEPTH, stop), line)
            for j in range(np.uint64(column), np.uint64(len(line))):
                target[j] += line[j]
                line[j] = 0
