"""`python -m tfbridge`, which is the `tfbridge` command."""

import sys

from tfbridge.cli import console_main

sys.exit(console_main())
