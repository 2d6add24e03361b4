"""Whole experiments, for `bingped sweep` and `bingped bench`, and what `ablate` shares with them."""

from bingped.runtime.extras import check_installed

check_installed("matplotlib")
