"""`python -m rtrl_ros` is `rtrl`."""

import sys

from rtrl_ros.cli import main

sys.exit(main())
