"""The editor's settings, as the fields of a query."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

FORMS = {
    "arch": (str, 'a string such as "sm_90a"'),
    "defines": (dict, 'an object such as {"T": "f16"}'),
    "includeDirs": (list, "a list of folders"),
    "link": (list, "a list of files"),
    "stats": (bool, "true or false"),
}


@dataclass(frozen=True)
class Settings:
    options: list[str] = field(default_factory=list)
    wants_statistics: bool = True


def read_settings(given: Any, root: Path) -> Settings:
    """Raises ValueError for a wrong one. Paths start from `root`."""
    if not isinstance(given, dict):
        raise ValueError("the settings of tilec must be an object")
    # Lua cannot tell an empty list from an empty object.
    given = {name: value for name, value in given.items() if value not in (None, "", [], {})}
    for name, value in given.items():
        if name not in FORMS:
            raise ValueError(f"tilec has no setting `{name}`; it has {', '.join(FORMS)}")
        if not isinstance(value, FORMS[name][0]):
            raise ValueError(f"the setting `{name}` must be {FORMS[name][1]}")
    options = ["arch", given["arch"]] if "arch" in given else []
    for name, value in given.get("defines", {}).items():
        options += ["define", name, str(value).lower() if isinstance(value, bool) else str(value)]
    for name, word in ("includeDirs", "include"), ("link", "link"):
        for path in given.get(name, []):
            options += [word, str(root / str(path))]
    return Settings(options, given.get("stats", True))
