import json
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from countlens.cli import console, options

Complete = Annotated[
    bool, Option("--complete", help="A mosaic without plots is labelled all over.")
]

_SHEET = "contact-sheet.jpg"


def check(
    data: options.Data,
    out: Annotated[
        Path | None, Option(help="A folder for the contact sheet. By default it is the cache.")
    ] = None,
    complete: Complete = False,
    form: options.TableOrJson = "table",
) -> None:
    """Show what is read from labelled pictures, and every problem in them."""
    from countlens.cache import cache_root
    from countlens.data import read_dataset
    from countlens.data.audit import audited, summary
    from countlens.output import save_picture
    from countlens.report.contact_sheet import contact_sheet

    dataset = audited(read_dataset(data, complete=complete))
    found = summary(dataset)
    if form == "json":
        print(json.dumps(found, indent=1))
    else:
        _print(found)
    if dataset.samples:
        sheet = (out or cache_root()) / _SHEET
        save_picture(contact_sheet(dataset), sheet)
        console.say(f"See that the dots lie on their objects: {sheet}")
    if dataset.problems:
        raise Exit(1)


def _print(found: dict[str, Any]) -> None:
    details = [f"{number:,} {split}" for split, number in found["splits"].items()]
    details.append(f"{found['empty_pictures']:,} empty")
    if found["tiles_of_plots"]:
        details.append(f"{found['tiles_of_plots']:,} cut from plots")
    print(f"{found['kind']}, pictures: {found['pictures']:,} ({', '.join(details)})")
    rows = [
        (label or "(no label)", f"{held['points']:,}", f"{held['pictures']:,}")
        for label, held in found["labels"].items()
    ]
    console.print_table(("label", "points", "in pictures"), rows)
    print(f"problems: {len(found['problems']) or 'none'}")
    for problem in found["problems"]:
        print(console.plain(problem))
