"""Tools that are run from a checkout, and are not part of the package."""
