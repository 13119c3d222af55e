"""What the HTML pages share. Each needs no other file, and may run no script but its own."""

import base64
import hashlib
from collections.abc import Iterable
from html import escape
from importlib import resources

from .explanation import printable


def as_text(words: str) -> str:
    """Return anything as HTML that only shows it."""
    return escape(printable(words))


def resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def page(title: str, style: str, body: Iterable[str], script: str = "") -> str:
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = "default-src 'none'; style-src 'unsafe-inline'" + f"; script-src 'sha256-{digest}'" * bool(script)
    parts = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{as_text(title)}</title>",
        f"<style>{style}</style></head><body>",
        *body,
        f"<script>{script}</script>" * bool(script) + "</body></html>\n",
    ]
    return "\n".join(parts)
