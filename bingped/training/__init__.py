"""Training the proposers, and the parts that all training shares."""

from bingped.runtime.extras import check_installed

check_installed("sklearn")
