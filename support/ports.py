"""Jupyter announces its address a moment before it listens there."""

import socket
from urllib.parse import urlsplit


def is_listening(url: str) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0
