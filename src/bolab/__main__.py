"""``python -m bolab``."""

import sys

from bolab.cli.main import main

sys.exit(main())
