"""A package whose kernels were compiled when it was installed."""

from pathlib import Path

import tilec

hypot = tilec.load(Path(__file__).with_name("hypot.ptx")).hypot
