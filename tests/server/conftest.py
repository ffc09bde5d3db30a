import http.client
import json
import signal
import subprocess
from contextlib import closing

import pytest
import tritonclient.http as triton


class Server:
    def __init__(self, program, *arguments):
        self.process = subprocess.Popen([program, "--port=0", *arguments], stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().strip().removeprefix("listening on http://")

    def client(self):
        return closing(triton.InferenceServerClient(self.address))

    def connection(self):
        return closing(http.client.HTTPConnection(self.address, timeout=60))

    def call(self, path, body=None, method=None, **headers):
        with self.connection() as connection:
            text = json.dumps(body) if isinstance(body, dict) else body
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method or ("GET" if body is None else "POST"), path, text, named)
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def infer(self, model, *inputs):
        return self.call(f"/v2/models/{model}/infer", {"inputs": inputs})

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0


@pytest.fixture
def serve(build):
    servers = []

    def start(*arguments):
        servers.append(Server(build / "bin/kiln-server", *arguments))
        return servers[-1]

    yield start
    for server in servers:
        if server.process.returncode is None:
            server.stop()
