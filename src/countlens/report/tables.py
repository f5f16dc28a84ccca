"""Evaluation figures as a table, for the terminal and the report alike."""

from typing import Any

_COLUMNS = {
    "items": ("items", "d"),
    "mean_true": ("mean count", ".1f"),
    "mae": ("MAE", ".2f"),
    "mae_of_mean": ("MAE of guessing", ".2f"),
    "rmse": ("RMSE", ".2f"),
    "bias": ("bias", "+.2f"),
    "precision": ("precision", ".3f"),
    "recall": ("recall", ".3f"),
    "f1": ("F1", ".3f"),
    "f1_paper": ("paper F1", ".3f"),
    "range_coverage": ("in range", ".0%"),
}


def figure_table(figures: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """The header, a row for the whole, and one for each group in `by`."""
    groups = {"all": figures}
    for grouping, by_value in figures.get("by", {}).items():
        for value, found in by_value.items():
            groups[value if grouping == "prompt" else f"{grouping} {value}"] = found
    shown = {key: column for key, column in _COLUMNS.items() if figures.get(key) is not None}
    rows = [
        [
            name,
            *(format(found[key], form) if key in found else "" for key, (_, form) in shown.items()),
        ]
        for name, found in groups.items()
    ]
    return ["", *(title for title, _ in shown.values())], rows


def comparison_table(training: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """A fine-tuned model beside its start and a guess, on the same validation pictures."""
    rivals = {
        "this model": training["validation"],
        f"{training['recipe']['start']}, before training": training["start_validation"],
        "guessing the mean": {"mae": training["mae_of_guessing"]},
    }
    keys = [key for key in ("mae", "f1") if key in training["validation"]]
    rows = [
        [name, *(format(found[key], _COLUMNS[key][1]) if key in found else "" for key in keys)]
        for name, found in rivals.items()
    ]
    return ["", *(_COLUMNS[key][0] for key in keys)], rows


def training_tables(training: dict[str, Any]) -> list[tuple[list[str], list[list[str]]]]:
    if "mae_of_guessing" not in training:
        return [figure_table(training["validation"])]
    # Its own "guess" knows the validation counts, and would contradict the comparison.
    return [
        figure_table(training["validation"] | {"mae_of_mean": None}),
        comparison_table(training),
    ]
