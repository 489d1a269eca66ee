"""A value that can be read as it was at any seq."""

from __future__ import annotations

from bisect import bisect_right
from typing import Generic, TypeVar

T = TypeVar("T")


class Timeline(Generic[T]):
    def __init__(self, first: T) -> None:
        self._seqs, self._values = [0], [first]

    @property
    def now(self) -> T:
        return self._values[-1]

    def at(self, seq: int) -> T:
        return self._values[bisect_right(self._seqs, seq) - 1]

    def set(self, seq: int, value: T) -> None:
        self._seqs.append(seq)
        self._values.append(value)
