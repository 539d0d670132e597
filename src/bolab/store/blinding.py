"""Text for a blind review: without this machine's paths, user name, host name or secrets."""

import getpass
import json
import os
import re
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bolab.core.errors import InputError
from bolab.store.journal import seal
from bolab.store.sharing import SECRET_NAME, Secrets

#: Names that tell nothing of an author, and are everyday words in code.
_COMMON = {"root", "user", "admin", "test", "data", "runner", "ubuntu", "localhost", "python"}
#: Folders that every machine has.
SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib/", "/etc/", "/dev/", "/proc/", "/sys/")
_ABSOLUTE = re.compile(r"(?<![\w.:/~}*)\]-])(?:[A-Z]:)?(?:[/\\][\w.@+-]+){2,}")
#: As in ``API_KEY = "..."`` and ``--token ...``, where the value mixes letters and digits.
_SPELT_SECRET = re.compile(
    r"""(?ix) (?: \b(\w*(?:key|token|secret|password)) ["']? \s*[=:]\s* ["']
    | --([\w-]*(?:key|token|secret|password)) [=\ ] ["']? )
    ((?=[\w+/.-]*\d) (?=[\w+/.-]*[a-z]) [\w+/.-]{8,})"""
)


class Blinder:
    """``places`` gives each of the author's folders its place in a bundle, such as ``project``.

    ``env`` holds the variables that the study names. Their values are secrets, except a path, and
    a plain word under a harmless name: code and data may hold those for other reasons.
    """

    def __init__(self, places: Mapping[Path, str], env: Mapping[str, str]) -> None:
        self._places = sorted(places.items(), key=lambda pair: -len(pair[0].parts))
        shell = {n: v for n, v in os.environ.items() if SECRET_NAME.search(n) and len(v) >= 8}
        given = {n: v for n, v in env.items() if SECRET_NAME.search(n) or not v.isalpha()}
        self._secrets = Secrets({n: v for n, v in (shell | given).items() if not os.path.exists(v)})  # noqa: PTH110
        host = socket.gethostname()
        names = {getpass.getuser(), Path.home().name, host, host.partition(".")[0]}
        # A shorter name, such as max, is more often a word of the code.
        telling = [name for name in names if len(name) > 3 and name.lower() not in _COMMON]
        either = "|".join(map(re.escape, sorted(telling, key=len, reverse=True))) or "(?!)"
        self._names = re.compile(rf"(?i)(?<![a-z])(?:{either})(?![a-z])")

    def text(self, text: str, start: str = "project") -> str:
        """Paths within the author's folders become relative to ``start``, a place in the bundle."""
        text = _SPELT_SECRET.sub(_variable, self._secrets.hidden_text(text))
        for folder, place in self._places:

            def relative(match: re.Match[str], place: str = place) -> str:
                return Path(os.path.relpath(place + match[1], start)).as_posix()

            path = rf"(?<![\w.]){re.escape(str(folder))}((?:[/\\][\w.@+-]+)*)(?![\w.@+-])"
            text = re.sub(path, relative, text)
        text = _ABSOLUTE.sub(_file_name, text)
        return self._names.sub(lambda m: "Anonymous" if m[0][0].isupper() else "anonymous", text)

    def data(self, value: Any, start: str = "project") -> Any:
        """Of anything that JSON or YAML can hold."""
        if isinstance(value, dict):
            return {self.data(key, start): self.data(item, start) for key, item in value.items()}
        if isinstance(value, list):
            return [self.data(item, start) for item in value]
        return self.text(value, start) if isinstance(value, str) else value

    def file(self, path: Path) -> bytes:
        """Its contents. A journal's lines are sealed again; a binary file cannot be changed."""
        contents = path.read_bytes()
        if path.suffix == ".jsonl" and contents.startswith(b'{"event":"run"'):
            return b"".join(map(self._record, contents.splitlines(keepends=True)))
        if b"\0" not in contents:
            try:
                return self.text(contents.decode()).encode()
            except UnicodeDecodeError:
                return self.text(contents.decode("latin-1")).encode("latin-1")
        folders = [Path.home(), *(folder for folder, _ in self._places)]
        paths = [os.fsencode(folder) + b"/" for folder in folders if len(folder.parts) > 1]
        if any(private in contents for private in (*paths, *self._secrets.stand_ins)):
            raise InputError(
                f"{path} holds one of your paths or secrets, which cannot be taken out of a binary "
                "file; save it without them, and run the study again"
            )
        return contents

    def _record(self, line: bytes) -> bytes:
        if b"\\" not in line and self.text(line.decode()) == line.decode():
            return line
        return seal(self.data({k: v for k, v in json.loads(line).items() if k != "crc"}))


def _variable(match: re.Match[str]) -> str:
    name = (match[1] or match[2]).upper().replace("-", "_")
    return f"{match[0].removesuffix(match[3])}${{{name}}}"


def _file_name(match: re.Match[str]) -> str:
    """Only the last part is kept of a path that begins in a folder of this machine."""
    path = Path(match[0])
    # Code may hold a piece such as "/data/train.csv", which it joins to a folder.
    exists = len(path.parts) > 2 and os.path.exists(Path(*path.parts[:3]))  # noqa: PTH110
    is_private = exists or match[0].startswith(("/tmp/", "/home/", "/Users/"))
    return path.name if is_private and not match[0].startswith(SYSTEM) else match[0]
