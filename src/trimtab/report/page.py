"""report.html: one file, with its figures inside it and no scripts."""

import base64
import html
import io
import re
import shlex

import jinja2
from matplotlib.figure import Figure

from trimtab.findings import Findings
from trimtab.report.words import as_cell, headline

CAPTIONS = {
    "effect_cost": "Effect against cost. Open circles were tried in the search, and show their layer. "
    "Controls come from shuffled labels and have the chosen vector's KL.",
    "spread": "A mean can hide examples that move the wrong way.",
    "forecast": "Each layer's slope at strength 0, with its 95% interval. It takes no account of cost.",
    "slope": "Each layer's least-squares slope on held-out pairs, with its 95% interval.",
    "snr": "How far apart the two sides are, against their spread.",
    "geometry": "How well single pairs agree with the vector, and how easily the sides separate.",
    "sparsity": "Only the signs of the largest coordinates, at the same length; the last point is the "
    "dense vector. Distilled signs (trimtab compress) usually keep more.",
    "propensity": "Propensity against strength at the steepest layers.",
    "figure1_contrast": "Figure 1. The size of the contrast at each layer.",
    "figure2_effect": "Figure 2. Effect by layer and strength, with bootstrap errors.",
    "figure2_cost": "Figure 2. Cost by layer and strength.",
    "figure3_layer": "Figure 3. Effect against coordinates kept, with one bootstrap error each way.",
    "figure4_cosine": "Figure 4. On the dashed line, a sparse vector is worth its cosine.",
    "figure5_energy": "Figure 5. How concentrated each layer's vector is.",
    "figure5_overlap": "Figure 5. Whether layers use the same coordinates.",
    "figure1_snr": "Figure 1. One point for each model, data set and layer.",
    "figure1_forecast": "The same points against the forecast, which sees no test example.",
    "recovery_snr": "One point a run.",
    "recovery_capacity": "One point a run.",
}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("trimtab.report"), autoescape=True, undefined=jinja2.StrictUndefined
)
_templates.filters.update(cell=as_cell, shell=shlex.quote)


def page(found: Findings, figures: dict[str, Figure]) -> str:
    pictures = [(_embedded(figure), CAPTIONS[re.sub(r"\d+$", "", name)]) for name, figure in figures.items()]
    template = _templates.get_template("fit.html" if found.kind == "fit" else "base.html")
    return template.render(r=found, headline=headline(found), pictures=pictures)


def framed(document: str) -> str:
    """The page inside a notebook, where its styles must not leak out."""
    return (
        f'<iframe sandbox srcdoc="{html.escape(document)}" style="width:100%;height:720px;border:0"></iframe>'
    )


def _embedded(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=170)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
