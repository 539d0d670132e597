"""Python's garbage collector, in the processes that are bolab's own."""

import atexit
import gc


def collect_rarely() -> None:
    """Nearly all that PyTorch, pandas and matplotlib make on import lives until the end.

    Looking through it as often as Python does, and again on the way out, would take a third of
    a short command's time.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
