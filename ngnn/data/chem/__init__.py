"""Reading molecules, and computing their features."""
