"""Ordinary widgets as they last stood, since nbconvert's own export of them needs a network."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

from nbformat import from_dict

_VIEW = "application/vnd.jupyter.widget-view+json"
_STATE = "application/vnd.jupyter.widget-state+json"


def freeze_widgets(notebook: Any) -> None:
    """Replace each widget in an executed notebook with plain outputs."""
    models = notebook.metadata.pop("widgets", {}).get(_STATE, {}).get("state", {})
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [from_dict(s) for each in cell.outputs for s in _stills(each, models)]


def _stills(output: Mapping[str, Any], models: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    data = output.get("data", {})
    if _VIEW not in data:
        yield output
    elif data.keys() - {_VIEW, "text/plain"}:  # it brings a fallback of its own
        yield {**output, "data": {kind: data[kind] for kind in data if kind != _VIEW}}
    else:
        yield from _widget(data[_VIEW]["model_id"], models)


def _widget(reference: str, models: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    state = _state(reference, models)
    kind, children = state.get("_model_name", ""), state.get("children", ())
    if any("Progress" in _state(child, models).get("_model_name", "") for child in children):
        return  # a progress bar and its captions say nothing afterwards
    for child in children:
        yield from _widget(child, models)
    for output in state.get("outputs", ()):
        yield from _stills(output, models)
    labels, index = state.get("_options_labels"), state.get("index")
    value = labels[index] if labels and isinstance(index, int) else state.get("value")
    if kind in ("HTMLModel", "HTMLMathModel"):
        yield _html(str(value))
    elif kind == "AnyModel":
        yield _html('<p class="still">This view needs a running notebook.</p>')
    elif value is not None:
        name = state.get("description")
        yield _html(f'<p class="still">{escape(f"{name} = {value}" if name else str(value))}</p>')


def _state(reference: str, models: Mapping[str, Any]) -> Mapping[str, Any]:
    state: Mapping[str, Any] = models.get(reference.removeprefix("IPY_MODEL_"), {}).get("state", {})
    return state


def _html(text: str) -> Mapping[str, Any]:
    return {"output_type": "display_data", "data": {"text/html": text}, "metadata": {}}
