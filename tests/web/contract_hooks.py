"""Steers Schemathesis: onto things that exist, so that it sees more than 404s, and never off loopback."""

import itertools
import json
import os

import schemathesis

KNOWN = json.loads(os.environ["CONTRACT_KNOWN"])
turns = itertools.count()


@schemathesis.hook
def before_call(context, case, kwargs):
    body, query = (part if isinstance(part, dict) else {} for part in (case.body, case.query))
    # A node would look up and call any other host. Without a colon, text is no URL.
    if isinstance(body.get("url"), str) and ":" in body["url"]:
        body["url"] = KNOWN["receiver"]
    if next(turns) % 4 == 0:
        return

    path = case.path_parameters or {}
    path.update({name: KNOWN[name] for name in path})
    if case.path.endswith(("/pause", "/close", "{activity}", "/release-holds")) and case.method != "GET":
        path["activity"] = "spare"
    elif "/entries" in case.path or case.path.endswith("/draw"):
        path["activity"] = "draw"
    lines = body.get("lines") if isinstance(body.get("lines"), list) else []
    for part in (body, *lines):
        if isinstance(part, dict) and isinstance(part.get("item"), str):
            part["item"] = "shoe"
    if isinstance(body.get("currency"), str):
        body["currency"] = "EUR"
    # With a seq that never comes, each call would wait for 10 s.
    if "activity" in query and "min_seq" not in query:
        query["activity"] = KNOWN["activity"]
