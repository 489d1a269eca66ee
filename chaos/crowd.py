"""The clients. Every attempt goes to a node of the seed's choosing, and into the history."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Coroutine
from datetime import datetime, timezone
from random import Random
from typing import Any

from .history import Call, Request
from .stack import Node

RETRY_SECONDS = 0.25
# Longer than any outage that the engine is allowed.
INSIST_SECONDS = 15


class Crowd:
    def __init__(self, nodes: list[Node], dice: Random, opening: float) -> None:
        self.nodes, self._dice, self._opening = nodes, dice, opening
        # In the order in which they ended.
        self.calls: list[Call] = []
        self._began, self._numbers = time.monotonic(), itertools.count(1)
        self.began_at = datetime.now(timezone.utc)
        self._tasks: set[asyncio.Task[object]] = set()

    def now(self) -> float:
        return time.monotonic() - self._began

    def until_opening(self) -> float:
        """The seconds that are left before the draw."""
        return max(0, self._opening - self.now())

    def name(self, kind: str) -> str:
        return f"{kind}-{next(self._numbers)}"

    def any_node(self, but: Node | None = None) -> Node:
        return self._dice.choice([node for node in self.nodes if node.is_listed and node is not but])

    async def call(self, request: Request, node: Node | None = None) -> Call:
        node, started = node or self.any_node(), self.now()
        path, body = (
            f"/v1/activities/{request.activity}{request.path}",
            request.body if request.method == "POST" else None,
        )
        status, reply = await node.client.json(path, body, request.key, request.method)
        self.calls.append(Call(request, node.name, started, self.now(), status, reply))
        return self.calls[-1]

    async def insist(self, request: Request, first: Node | None = None, seconds: float = INSIST_SECONDS) -> Call:
        """Sends the same request until it has an answer, as the manual tells clients to."""
        deadline = self.now() + seconds
        call = await self.call(request, first)
        while not call.is_final and self.now() < deadline:
            await asyncio.sleep(RETRY_SECONDS * self._dice.uniform(1, 3))
            call = await self.call(request)
        return call

    def begin(self, story: Coroutine[Any, Any, object]) -> None:
        """Runs a story beside the others. One that fails is kept, for `finish` to raise."""
        task = asyncio.create_task(story)
        self._tasks.add(task)
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[object]) -> None:
        if task.cancelled() or task.exception() is None:
            self._tasks.discard(task)

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks)
