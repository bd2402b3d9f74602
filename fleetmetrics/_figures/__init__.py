"""Figures that know their metric, slice and name, and the choice of some of them by `only=`."""
