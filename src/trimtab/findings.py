"""What a finished piece of work returns: figures, tables and vectors, with no presentation."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

    from trimtab.vectors.vector import Vector


@dataclass(frozen=True, repr=False, eq=False)
class Findings:
    """Each key of `summary`, `tables` and `rows` is also an attribute."""

    kind: str
    summary: dict[str, Any]
    tables: dict[str, "DataFrame"]
    rows: dict[str, "DataFrame"] = field(default_factory=dict)  # long tables, saved beside the JSON
    vector: "Vector | None" = None

    def __getattr__(self, name: str) -> Any:
        for part in ("summary", "tables", "rows"):
            if name in vars(self).get(part, ()):
                return vars(self)[part][name]
        raise AttributeError(name)
