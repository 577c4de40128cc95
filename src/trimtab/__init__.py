"""Find, confirm and ship activation steering vectors for language models.

Names load on first use, so that importing trimtab does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trimtab.api import compress, fit, generate, study_signatures, study_sparsity, study_superposition
    from trimtab.data import Pair, Pairs, read_pairs, read_prompts
    from trimtab.engine.record import record
    from trimtab.engine.steer import steer
    from trimtab.errors import InputError
    from trimtab.measure.diagnosis import diagnose
    from trimtab.measure.slope import forecast, sweep
    from trimtab.models.model import Model, load
    from trimtab.report.result import Result
    from trimtab.vectors.extraction import extract
    from trimtab.vectors.gguf import export
    from trimtab.vectors.vector import Vector

_HOMES = {
    "api": ["compress", "fit", "generate", "study_signatures", "study_sparsity", "study_superposition"],
    "data": ["Pair", "Pairs", "read_pairs", "read_prompts"],
    "engine.record": ["record"],
    "engine.steer": ["steer"],
    "errors": ["InputError"],
    "measure.diagnosis": ["diagnose"],
    "measure.slope": ["forecast", "sweep"],
    "models.model": ["Model", "load"],
    "report.result": ["Result"],
    "vectors.extraction": ["extract"],
    "vectors.gguf": ["export"],
    "vectors.vector": ["Vector"],
}

__all__ = [
    "InputError",
    "Model",
    "Pair",
    "Pairs",
    "Result",
    "Vector",
    "compress",
    "diagnose",
    "export",
    "extract",
    "fit",
    "forecast",
    "generate",
    "load",
    "read_pairs",
    "read_prompts",
    "record",
    "steer",
    "study_signatures",
    "study_sparsity",
    "study_superposition",
    "sweep",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"trimtab.{home}"), name)
    raise AttributeError(f"module 'trimtab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
