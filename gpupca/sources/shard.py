"""One opened file: its numbers, its other columns, and what its reader has to say."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .. import memory
from .inputs import as_matrix, naming
from .matrix import Matrix
from .options import INDEX, ROW_LABEL, TEXT, distinct, require_features
from .parts import Parts
from .stored import single_part


@dataclass(frozen=True)
class Shard:
    matrix: Parts
    columns: list[str] = field(default_factory=list)
    """Those that are used, if it is a table."""
    set_aside: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    labels: Callable[[], Iterator[Any]] | None = None
    """Gives Arrow tables, which together have a row for each of the matrix's."""

    def transposed(self) -> Self:
        """In memory. A column of labels names the features, and the names label the rows."""
        matrix = self.matrix
        way_out = "Store it with a sample in each row."
        memory.require(
            2 * matrix.nbytes, memory.host_bytes(), f"Transposing {matrix.label}", way_out
        )
        names, notes = self._row_names(), list(self.notes)
        if names and len(set(names)) < len(names):
            names = distinct(names)
            notes.append("Some rows share a name, so those features are told apart by their order.")

        def labels() -> Iterator[Any]:
            import pyarrow

            yield pyarrow.table({"id": self.columns})

        turned = replace(
            as_matrix(matrix.host_data().T), names=names, label=f"{matrix.label} (transposed)"
        )
        is_named = len(self.columns) == matrix.shape[1]
        return replace(
            self,
            matrix=single_part(lambda: turned),
            columns=names or [],
            notes=notes,
            labels=labels if is_named else None,
        )

    def _row_names(self) -> list[str] | None:
        """The caller's index, or else the first labels that are distinct, with text before ids."""
        tables = list(self.labels()) if self.labels else []
        found = {
            name: [str(cell) for table in tables for cell in table[name].to_pylist()]
            for name, why in self.set_aside.items()
            if why in (INDEX, ROW_LABEL, TEXT) and tables and name in tables[0].column_names
        }

        def rank(name: str) -> tuple[bool, ...]:
            cells = found[name]
            return self.set_aside[name] != INDEX, len(set(cells)) < len(cells), cells[0].isdecimal()

        return found[min(found, key=rank)] if found else None

    def arranged(self, features: Sequence[str]) -> Self:
        """With just these features in this order, if it has names for its own."""
        own = self.matrix.names
        if own is None or list(own) == list(features):
            return self
        places = {name: at for at, name in enumerate(own)}
        with naming(self.matrix.label):
            require_features(features, own)
        order = np.array([places[name] for name in features])

        def read(length: int) -> Iterator[Matrix]:
            for block in self.matrix.blocks(length):
                picked = as_matrix(block.host_data()[:, order])
                yield replace(picked, names=features, label=block.label, first_row=block.first_row)

        shape = self.matrix.shape[0], len(order)
        return replace(
            self,
            matrix=replace(self.matrix, shape=shape, names=features, read=read),
            columns=list(features),
        )
