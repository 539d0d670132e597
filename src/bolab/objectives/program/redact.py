"""A filter from standard input to standard output, which replaces secrets on their way to a log.

It is a process of its own, so that it goes on while a trial holds the interpreter lock, and after
one has crashed. It imports nothing of bolab, since it is started for each trial.

The first line of the input holds, in hexadecimal, a marker and then each secret and its stand-in.
A marker in the rest is answered with one byte on standard error, once all before it is written.
"""

import re
import signal
import sys


def _undecided(data: bytes, start: int, secrets: list[bytes]) -> int:
    """The place from which ``data`` may be the beginning of a secret. The longest is first."""
    for place in range(max(start, len(data) - len(secrets[0]) + 1), len(data)):
        rest = data[place:]
        if any(secret.startswith(rest) and secret != rest for secret in secrets):
            return place
    return len(data)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it ends with its input, and loses none of it
    with open(0, "rb") as source, open(1, "wb") as log:
        marker, *pairs = (bytes.fromhex(word.decode()) for word in source.readline().split())
        stand_ins = dict(zip(pairs[::2], pairs[1::2], strict=True)) | {marker: b""}
        secrets = sorted(stand_ins, key=len, reverse=True)
        pattern, data = re.compile(b"|".join(map(re.escape, secrets))), b""
        while chunk := source.read1():
            data, done = data + chunk, 0
            end = _undecided(data, done, secrets)
            while (found := pattern.search(data, done)) and found.start() < end:
                log.write(data[done : found.start()] + stand_ins[found[0]])
                done = found.end()
                end = end if done <= end else _undecided(data, done, secrets)
                if found[0] == marker:
                    log.flush()
                    print(end=".", file=sys.stderr, flush=True)
            log.write(data[done:end])
            log.flush()
            data = data[end:]
        log.write(pattern.sub(lambda found: stand_ins[found[0]], data))


if __name__ == "__main__":
    main()
