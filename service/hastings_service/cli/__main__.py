"""`python -m hastings_service.cli` is the `hastings` command."""

import sys

from hastings_service.cli import main

sys.exit(main())
