"""An activity on a node that stays up, and the checks of its stock, so that a fast wrong answer never counts."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass

from .load import Buyers
from .stack import BenchError, Stack

BASKET = {"lines": [{"item": "hot"}]}


@dataclass(frozen=True)
class Run:
    """One scenario's turn: for how long, with how many requests ready, and on which new activity."""

    stack: Stack
    buyers: Buyers
    seconds: int
    supply: int
    activity: str

    @property
    def path(self) -> str:
        return f"/v1/activities/{self.activity}"

    def open_sale(self, stock: int, **settings: object) -> None:
        items = [{"id": "hot", "price": 9900, "stock": stock}]
        sale = {"id": self.activity, "currency": "USD", "items": items, "limit_per_buyer": 1, **settings}
        self.stack.expect(201, "/v1/activities", sale)

    def sell_out(self) -> None:
        self.open_sale(stock=1)
        path = f"{self.path}/reservations"
        hold = self.stack.expect(201, path, BASKET, self.buyers.token("winner"))
        self.stack.expect(200, f"{path}/{hold['id']}/confirm", {"payment_ref": self.activity})

    def expect_sold_out(self) -> None:
        code = self.stack.expect(409, f"{self.path}/reservations", BASKET, self.buyers.token("loser"))["code"]
        if code != "sold_out":
            raise BenchError(f"{self.activity} refuses with {code}, not sold_out")
        self.expect_units("sold", 1, 1)

    def expect_units(self, state: str, least: int, most: int) -> None:
        units = self.stack.expect(200, self.path)["items"][0][state]
        if not least <= units <= most:
            raise BenchError(f"{self.activity} has {units} units {state}, but its answers allow {least} to {most}")

    def reservations(self) -> Iterator[bytes]:
        path, body = f"{self.path}/reservations", json.dumps(BASKET)
        return iter(lambda: self.buyers.request("POST", path, body), None)
