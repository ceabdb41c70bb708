"""Devices, processes, signals and progress bars."""
