"""``python -m bolab``."""

import os
import sys

# As under the bolab command, no library may be taken from the working folder.
if not sys.flags.safe_path and sys.path[0] == os.getcwd():  # noqa: PTH109
    del sys.path[0]

from bolab.cli.main import main

sys.exit(main())
