"""The clients. Every attempt goes to a node of the seed's choosing, and into the history."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Coroutine
from datetime import datetime, timezone
from random import Random
from typing import Any

from .history import Call, Json, Request
from .host import ChaosError
from .stack import Node, Stack

RETRY_SECONDS = 0.25
# Longer than any outage that the engine is allowed.
INSIST_SECONDS = 15


def results_of(status: int, reply: Json, count: int) -> list[tuple[int, Json]]:
    """Each element's status and body. What befalls a whole batch befalls each of its elements."""
    if status != 200:
        return [(status, reply)] * count
    if len(reply.get("results", [])) != count:
        # The checker reports this as it does any other error of a node.
        return [(500, {"code": "wrong_number_of_results", "reply": reply})] * count
    return [(result["status"], result["body"]) for result in reply["results"]]


class Crowd:
    def __init__(self, stack: Stack, dice: Random, opening: float) -> None:
        self._stack, self.nodes, self._dice, self._opening = stack, stack.nodes, dice, opening
        # How many batches were decided, by their route: "direct" or "forwarded".
        self.batches = Counter[str]()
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
            request.body if request.method in ("POST", "PATCH") else None,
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

    async def call_batch(self, requests: list[Request], is_direct: bool) -> list[Call]:
        """Sends reservations of one activity to its owner, or to another node."""
        activity, name = requests[0].activity, self.name("batch")
        owner = await self._owner(activity)
        others = [node for node in self.nodes if node.is_listed and node is not owner]
        node = owner if owner and owner.is_listed and (is_direct or not others) else self._dice.choice(others)
        elements = [request.body | {"idempotency_key": request.key} for request in requests]
        started = self.now()
        status, reply = await node.client.json(f"/v1/activities/{activity}/batch", {"reservations": elements})
        ended, results = self.now(), results_of(status, reply, len(requests))
        calls = [
            Call(request, node.name, started, ended, *results[position], name, position)
            for position, request in enumerate(requests)
        ]
        self.calls += calls
        # If the owner changed meanwhile, nobody can tell which route the batch took.
        is_decided = any(call.is_final and call.request.kind == "reserve" for call in calls)
        if is_decided and owner and owner is await self._owner(activity):
            self.batches["direct" if node is owner else "forwarded"] += 1
        return calls

    async def insist_on_batch(self, requests: list[Request], is_direct: bool) -> list[Call]:
        """Sends the elements that have no answer again, in a batch and under their keys. Returns the answers."""
        deadline = self.now() + INSIST_SECONDS
        answers: list[Call] = []
        while True:
            calls = await self.call_batch(requests, is_direct)
            answers += [call for call in calls if call.is_final]
            requests = [call.request for call in calls if not call.is_final]
            if not requests or self.now() >= deadline:
                return answers
            await asyncio.sleep(RETRY_SECONDS * self._dice.uniform(1, 3))
            is_direct = self._dice.random() < 0.5

    async def _owner(self, activity: str) -> Node | None:
        try:
            return await self._stack.owner(activity)
        except ChaosError:
            # A fault has taken Postgres down.
            return None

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
