"""Building HTML, SVG and XML as trees, so that text can only ever be text."""

import re
from xml.etree.ElementTree import Element

from evals.engine.text import printable

_NONCHARACTERS = re.compile("[\ufffe\uffff]")


def element(tag: str, /, *children: Element | str | None, **attributes: object) -> Element:
    """Children that are None are left out. `class_` is `class`, and `aria_label` `aria-label`."""
    made = Element(
        tag,
        {name.strip("_").replace("_", "-"): _legal(str(v)) for name, v in attributes.items()},
    )
    for child in children:
        if isinstance(child, Element):
            made.append(child)
        elif child and len(made):
            made[-1].tail = (made[-1].tail or "") + _legal(child)
        elif child:
            made.text = (made.text or "") + _legal(child)
    return made


def _legal(text: str) -> str:
    return _NONCHARACTERS.sub("\ufffd", printable(text))
