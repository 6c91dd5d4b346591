"""What a survey found, in words: for its sentence, a terminal, its cell and its report."""

import math
from collections import Counter
from typing import TYPE_CHECKING, Any

from gemmlab.jobs.trial import Trial
from gemmlab.runtime.device import Device
from gemmlab.studies import wording
from gemmlab.studies.findings import Headline, Verdict, noise_caveats, untried_caveats
from gemmlab.studies.noise import Difference, Measurement
from gemmlab.studies.ranking import fault_of
from gemmlab.support.sizes import format_seconds, format_shape
from gemmlab.support.terminal import aligned
from gemmlab.surveys.totals import Total, in_group
from gemmlab.workloads.wording import left_out_sentences

if TYPE_CHECKING:
    from gemmlab.surveys.survey import Survey

_MOST_NAMED, _MOST_ROWS = 3, 60


def heading_of(survey: "Survey") -> str:
    return (
        f"{wording.counted(sum(survey.counts), 'layer')}, {len(survey.layers):,} of them different "
        f"· {wording.tally(survey.trials)}"
    )


def verdict_of(survey: "Survey") -> Verdict:
    if not survey.ranked:
        lead = "No one configuration has been right on every layer."
        return Verdict(None, lead, caveats=_caveats(survey, _without_winner(survey)))
    best = survey.ranked[0]
    own = survey.total(best.device)
    example = next(trial for _, trial in best.weighted if trial.config == best.config)
    taken = sum(layer.record.count for layer in survey.layers if not layer.refusal)
    covered = f"{taken:,} of {sum(survey.counts):,} layers" if survey.refused else "all layers"
    headlines = [
        Headline(format_seconds(best.seconds), f"for {covered}, each by its count"),
        Headline(
            excess(best.seconds, own.seconds),
            f"against each layer's own best ({format_seconds(own.seconds)})",
        ),
    ]
    alike = (each for each in survey.untuned if each.device.id == best.device.id)
    rival = next((each for each in alike if each.is_complete and each.trials != best.trials), None)
    if rival and best.seconds:
        ratio = wording.three_digits(rival.seconds / best.seconds)
        meaning = f"the speed of {rival.name} ({format_seconds(rival.seconds)})"
        if (difference := _difference(best, rival)) not in ("faster", "slower"):
            meaning += f", {difference}"
        headlines.append(Headline(f"{ratio}×", meaning))
    lead = "Best single configuration" + ("" if survey.finished else " so far")
    caveats = _caveats(survey, _about_best(survey, best))
    return Verdict(example, lead, headlines, caveats)


def sentence_of(survey: "Survey") -> str:
    verdict = verdict_of(survey)
    if not verdict.best:
        return " ".join([verdict.lead, *verdict.caveats])
    figures = "; ".join(f"{each.value} {each.meaning}" for each in verdict.headlines)
    lead = f"{verdict.lead}: {verdict.best.config} on {verdict.best.device.id}: {figures}."
    return " ".join([lead, *verdict.caveats])


def text_of(survey: "Survey") -> str:
    devices = [f"on {device}, a {device.kind.upper()}" for device in survey.devices]
    tables = [_layer_table(survey, device) for device in survey.devices]
    parts = [heading_of(survey), *devices, survey.finding], *tables
    return "\n\n".join("\n".join(lines) for lines in parts)


def _layer_table(survey: "Survey", device: Device) -> list[str]:
    own, best = survey.total(device), survey.best_on(device)
    headings = "Layer", "Problem", "Count", "Own best", "Share", "Single", f"Winner, {device.id}"
    rows = []
    for place, share in enumerate(shares(own)[:_MOST_ROWS]):
        layer, winner = own.layers[place], own.trials[place]
        result = "–", "–", "–", layer.why_no_winner(device)
        if winner:
            time = format_seconds(winner.seconds)
            single = excess(best.parts[place], own.parts[place]) if best else "–"
            result = time, wording.percent(share), single, config_text(winner)
        record = layer.record
        rows.append((survey.short_names[record.file], record.title, f"{record.count:,}", *result))
    lines = aligned([headings, *rows], right=range(2, 6))
    if more := len(own.layers) - len(rows):
        lines.append(f"and {more:,} more layers")
    return lines + wording.footnotes([trial for _, trial in own.weighted])


def shares(total: Total) -> list[float]:
    """Each layer's part of the time that the layers with a right trial take."""
    parts = [part if part < math.inf else 0.0 for part in total.parts]
    whole = sum(parts) or 1.0
    return [part / whole for part in parts]


def excess(seconds: float, least: float) -> str:
    """How much longer, as in "+12%"."""
    return f"{seconds / least - 1:+,.0%}" if least else "+0%"


def config_text(trial: Trial) -> str:
    kernel = f"{wording.variant_text(trial)} {format_shape(trial.config.local_size)}"
    return ", ".join(filter(None, (kernel, wording.params_text(trial))))


def _difference(total: Total, other: Total) -> Difference:
    return Measurement.of(total.weighted).against(Measurement.of(other.weighted))


def _about_best(survey: "Survey", best: Total) -> list[str]:
    counts = Counter(_difference(each, best) for each in survey.ranked[1:])
    others = {difference: wording.counted(count, "other") for difference, count in counts.items()}
    caveats = noise_caveats(others.get("within noise", ""), others.get("unsteady", ""))
    if survey.kind == "tune" and any(each.trials == best.trials for each in survey.untuned):
        if survey.ranked[1:]:
            caveats.append("This is the default: the search confirmed nothing faster.")
        else:
            caveats.append("This is the default: no other was tried and right on every layer.")
    warned = [t for _, t in best.weighted if t.check and t.check.status == "warn"]
    if warned:
        reason = wording.shortened(warned[0].reason, 240).rstrip(".")
        caveats.append(f"On {wording.counted(len(warned), 'layer')} its check warns: {reason}.")
    alike = [each for each in survey.untuned if each.device.id == best.device.id]
    if any(each.seconds < best.seconds for each in alike):
        caveats.append(
            "An untuned kernel is no single configuration: it fits itself to each layer."
        )
    for config in survey.choices[best.device.id].values():
        if config != best.config:
            count = sum(n for n, trial in best.weighted if trial.config == config)
            layers = wording.counted(count, "layer")
            caveats.append(f"For {layers} of another kind or precision, the totals use {config}.")
    if packing := [trial.config for _, trial in best.weighted if trial.packs_on_host]:
        is_best = best.config in packing
        which = "The best configuration" if is_best else "The configuration for the other layers"
        caveats.append(f"{which} packs operands on the host, which the times leave out.")
    elif any(trial.packs_on_host for _, trial in survey.total(best.device).weighted):
        caveats.append("Some layers' winners (†) pack on the host, which their times leave out.")
    return caveats


def _without_winner(survey: "Survey") -> list[str]:
    """The layers on which kernels ran and none could win, and why."""
    causes = [
        (survey.short_names[layer.record.file], wording.shortened(trial.reason, 240).rstrip("."))
        for layer in survey.layers
        if not (layer.winners or layer.refusal)
        for trial in [each for each in layer.trials.values() if not each.barred][:1]
    ]
    named = [f"Nothing was right on {name}: {why}." for name, why in causes[:_MOST_NAMED]]
    if rest := causes[_MOST_NAMED:]:
        named.append(f"Nor on {wording.counted(len(rest), 'other layer')}.")
    return named


def _caveats(survey: "Survey", about_result: list[str]) -> list[str]:
    """What is missing from the totals comes first."""
    products, others = left_out_sentences(survey.left_out)
    caveats = [products, _refusals(survey), *about_result, *_partial_kernels(survey)]
    if any(study.cache == "cold" for study in survey.studies):
        caveats.append(wording.COLD)
    if survey.finished:
        caveats += untried_caveats(_untried(survey))
    else:
        caveats.append("The survey stopped before its finalists were timed on every layer.")
    if faulty := survey.faulty:
        configs, first = wording.counted(len(faulty), "configuration"), faulty[0]
        caveats.append(
            f"{configs} cannot win, having gone wrong on some layer, such as "
            f"{config_text(first)} on {first.problem} ({fault_of(first)})."
        )
    if count := sum(trial.barred == "outdated" for trial in survey.trials):
        caveats.append(f"{wording.counted(count, 'trial')} of earlier versions cannot win.")
    for device in survey.devices:
        if device.is_emulation:
            caveats.append(f"{device.id} is an emulation: {wording.EMULATION}.")
    return list(filter(None, (*caveats, *survey.notes, others)))


def _refusals(survey: "Survey") -> str:
    refused = [layer for layer in survey.layers if layer.refusal]
    if not refused:
        return ""
    names = wording.first_few([survey.short_names[layer.record.file] for layer in refused], "other")
    reason = wording.shortened(refused[0].refusal or "", 240).rstrip(".")
    return f"No kernel would take {names}, which the totals leave out: {reason}."


def _partial_kernels(survey: "Survey") -> list[str]:
    """An answer for each kernel that was right wherever it ran, and could not take the rest."""
    sentences = []
    for total in survey.untuned if survey.kind == "compare" and survey.finished else ():
        own = survey.total(total.device)
        is_right = all(not t or t.ranks or t.status == "refused" for t in total.trials)
        taken = [place for place, part in enumerate(total.parts) if part < math.inf]
        if taken and is_right and not total.is_complete:
            seconds, least = (sum(each.parts[place] for place in taken) for each in (total, own))
            missed = sum(survey.counts) - sum(count for count, _ in total.weighted)
            sentences.append(
                f"{total.name}, cannot take {wording.counted(missed, 'layer')}; on the rest it "
                f"takes {format_seconds(seconds)}, {excess(seconds, least)} against their bests."
            )
    return sentences[:_MOST_NAMED]


def _untried(survey: "Survey") -> dict[str, list[Any]]:
    """The listed values that no layer's search came to."""
    layers = in_group(survey.layers, survey.subject)
    on_each = [layer.study.untried for layer in layers if layer.study]
    return {
        name: [v for v in values if all(v in other.get(name, ()) for other in on_each)]
        for first in on_each[:1]
        for name, values in first.items()
    }
