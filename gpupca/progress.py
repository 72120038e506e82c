"""A progress bar that costs nothing unless it is shown."""

from typing import Any, Self


class Bar:
    """Counts rows, afresh for each pass over the data."""

    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self.tqdm: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.tqdm is not None:
            self.tqdm.close()

    def start(self, title: str, rows: int | None) -> None:
        if self.tqdm is not None:
            self.tqdm.set_description(title, refresh=False)
            self.tqdm.reset(rows)
        elif self.shown:
            from tqdm import tqdm

            self.tqdm = tqdm(desc=title, total=rows, unit=" rows", unit_scale=True)

    def advance(self, rows: int) -> None:
        if self.tqdm is not None:
            self.tqdm.update(rows)
