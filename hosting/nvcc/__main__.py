"""The toolkit's `bin/nvcc` starts this, with the toolkit's folder before its own arguments."""

import signal
import sys
from pathlib import Path

from gputool.hosting.layout import Toolkit
from gputool.hosting.nvcc.driver import main

# So that its temporary files go too.
signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    sys.exit(main(Toolkit(Path(sys.argv[1])), sys.argv[2:]))
except KeyboardInterrupt:
    sys.exit(128 + signal.SIGINT)
