"""Clients that hold connections open, and ask for nothing or next to nothing."""

import resource
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from bench.serving.process import Server


@contextmanager
def crowd(server: Server, model: str, idle: int, slow: int) -> Iterator[None]:
    """`idle` connections to each port, and `slow` uploads that send a byte twice a second."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    is_over = threading.Event()

    def drip(uploads: list[socket.socket]) -> None:
        while not is_over.wait(0.5):
            for upload in uploads:
                with suppress(OSError):
                    upload.send(b" ")

    with ExitStack() as stack:

        def connect(protocol: str, count: int) -> list[socket.socket]:
            return [
                stack.enter_context(socket.create_connection(server.endpoint(protocol))) for _ in range(count)
            ]

        for protocol in server.addresses:
            connect(protocol, idle)
        uploads = connect("http", slow)
        for upload in uploads:
            upload.sendall(
                f"POST /v2/models/{model}/infer HTTP/1.1\r\nContent-Length: 100000\r\n\r\n".encode()
            )
        dripping = threading.Thread(target=drip, args=[uploads])
        dripping.start()
        stack.callback(dripping.join)
        stack.callback(is_over.set)
        yield
