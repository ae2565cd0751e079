"""Finds or makes the token that guards /v1."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from scd.errors import ScdError


def checked_token(token: str, source: str) -> str:
    if not re.fullmatch("[!-~]+", token := token.strip()):
        raise ScdError(f"{source} must hold a token of printable ASCII characters, without spaces")
    return token


def token_in(file: Path) -> str:
    """The token in a file. If there is no such file, it is made with a new token, for its owner's eyes only."""
    try:
        if not file.exists():
            _generate(file)
        return checked_token(file.read_text(errors="replace"), str(file))
    except OSError as error:
        raise ScdError(f"cannot use the token file {file}: {error.strerror}") from None


def _generate(file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft:
        print(secrets.token_urlsafe(32), file=draft, flush=True)
        os.fsync(draft.fileno())
        # A link appears whole and replaces nothing, so servers that start together agree on one token.
        with suppress(FileExistsError):
            os.link(draft.name, file)
