"""Real nodes for the pages to talk to. Each has a private stack, listens on loopback, and ends with its test."""

import json
import os
import subprocess
import tempfile
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
CLEAN_ENV = {name: value for name, value in os.environ.items() if not name.startswith("DOORBUSTER_")}


class Api:
    """Calls a node, by default as its admin."""

    def __init__(self, url, admin_key):
        self.url, self.admin_key = url, admin_key

    def call(self, path, body=None, key=None, method=None, headers=None):
        """A GET, or with a body a POST. Gives the status and the JSON."""
        headers = {"Authorization": f"Bearer {key or self.admin_key}", **(headers or {})}
        data = None if body is None else json.dumps(body).encode()
        try:
            with DIRECT.open(urllib.request.Request(self.url + path, data, headers, method=method), timeout=60) as got:
                return got.status, json.load(got)
        except urllib.error.HTTPError as problem:
            return problem.code, json.load(problem)

    def ok(self, *arguments, **options):
        status, answer = self.call(*arguments, **options)
        assert status < 300, answer
        return answer


class Node(Api):
    def __init__(self, process, settings):
        super().__init__(settings["DOORBUSTER_URL"], settings["DOORBUSTER_ADMIN_KEY"])
        self.shop_key, self.auditor_key = settings["DOORBUSTER_SHOP_KEY"], settings["DOORBUSTER_AUDITOR_KEY"]
        self.process, self.settings = process, settings

    def stop(self):
        self.process.terminate()
        self.process.wait(60)


@contextmanager
def child(*command):
    with subprocess.Popen(command, env=CLEAN_ENV, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def serving(binary, *flags):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        # Under root, Postgres runs as another user, who must be able to pass through.
        Path(folder).chmod(0o711)
        data_dir = f"--data-dir={folder}/data"
        with child(binary, "serve", "--listen=127.0.0.1:0", "--log=warn", data_dir, *flags) as process:
            assert process.stdout.readline().startswith("listening on"), "the node did not start"
            yield Node(process, json.loads(subprocess.check_output([binary, "env", "--json", data_dir], env=CLEAN_ENV)))
