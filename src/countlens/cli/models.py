import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from countlens.cli import console, options

app = Typer(invoke_without_command=True)
NewFolder = Annotated[Path, Option(help="A new folder for the model.")]


@app.callback()
def models(context: Context, form: options.TableOrJson = "table") -> None:
    """List the built-in models and the phrases that they know; fetch or import a model."""
    if context.invoked_subcommand:
        return
    from countlens import checkpoint
    from countlens.counter.loading import choose_model

    infos = {name: checkpoint.read_info(folder) for name, folder in checkpoint.BUNDLED.items()}
    descriptions = {name: info.description for name, info in infos.items()}
    descriptions["open"] = f"Any phrase: W2-Net on {checkpoint.OPEN_MODEL}, untuned"
    phrases = [(name, phrase) for name, info in infos.items() for phrase in info.vocabulary]
    if form == "json":
        listed = [
            {
                "name": name,
                "description": description,
                "vocabulary": [phrase.model_dump() for of, phrase in phrases if of == name],
            }
            for name, description in descriptions.items()
        ]
        print(json.dumps(listed, indent=1))
        return
    console.print_table(("model", "what it counts"), descriptions.items())
    print()
    console.print_table(
        ("phrase", "model", "validation F1", "measured on"),
        [
            (
                p.text,
                name if choose_model(p) == name else f"--model {name}",
                p.validation_f1 and f"{p.validation_f1:.2f}",
                p.photos,
            )
            for name, p in phrases
        ],
    )


@app.command()
def fetch(name: Annotated[str, Argument(help="Any model.")], out: NewFolder) -> None:
    """Write a model and all that it needs into one folder, for a machine without a network."""
    from countlens.fetch import fetch_model

    fetch_model(name, out)
    console.say_how_to_use(out)


@app.command("import")
def import_(
    file: Annotated[Path, Argument(help="Overall-val.pth or Overall-test.pth.")], out: NewFolder
) -> None:
    """Turn a checkpoint of the IIAO authors into a model folder. Only its tensors are read."""
    from countlens.models.iiao.authors import import_checkpoint

    import_checkpoint(file, out)
    console.say_how_to_use(out)
