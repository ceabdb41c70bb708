"""Print the lowest versions that pyproject.toml allows, as constraints for pip."""

import re
import tomllib
from itertools import chain
from pathlib import Path


def constraints() -> list[str]:
    text = (Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8")
    project = tomllib.loads(text)["project"]
    required = chain(project["dependencies"], *project["optional-dependencies"].values())
    bounds = (re.match(r"([\w-]+)>=([\d.]+)", requirement) for requirement in required)
    return [f"{bound[1]}=={bound[2]}" for bound in bounds if bound]


if __name__ == "__main__":
    print(*constraints(), sep="\n")
