"""Run ngnn from a checkout. `python train.py --help` explains the arguments."""

from ngnn.cli import main

if __name__ == "__main__":
    main()
