"""A pytest plugin for the tests of release 0.1, one file of which imports a private module that has moved."""

import sys

from fleetmetrics._inputs import arrays

sys.modules["fleetmetrics._arrays"] = arrays
