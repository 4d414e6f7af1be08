"""The emulator's time. A record of an access has a stamp, and stamps are dealt out in pages."""

import numpy as np

from gputool.emulator.engine.abi import Layout
from gputool.emulator.memory import AddressSpace

# A stamp has 32 bits.
MAX_PAGES = 2 ** (32 - Layout.PAGE_BITS)


class Stamps:
    """They go on counting from launch to launch, so that no record needs clearing between two."""

    def __init__(self, memory: AddressSpace) -> None:
        self._memory = memory
        # Page 0 stands for no access.
        self.next_page = 1
        # Those that were used before the count last started again.
        self.earlier_pages = 0
        self._owners = np.empty(0, np.uint32)
        # Of room for the block that each of a launch's pages is given to.
        self.owners_address = 0

    def first_page_for(self, pages: int) -> int:
        """For work that may take so many. Its caller adds those that it took to `next_page`."""
        if self.next_page + pages > MAX_PAGES:
            self._memory.forget_accesses()
            self.earlier_pages, self.next_page = self.earlier_pages + self.next_page, 1
        if self._owners.size < pages:
            self._owners = np.empty(2 * pages, np.uint32)
            self.owners_address = self._owners.ctypes.data
        return self.next_page
