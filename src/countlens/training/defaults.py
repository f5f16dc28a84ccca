"""Fine-tuning with nothing to choose: the method and its scale follow from the labels."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from countlens import checkpoint, phrases, tiling
from countlens.config import IIAOConfig, Settings
from countlens.data import Sample
from countlens.errors import DataError
from countlens.media import picture_size
from countlens.training.recipe import Recipe, read_recipe
from countlens.training.sizing import object_size
from countlens.training.sources import Part

# Sizes are in working pixels.
_DENSITY_SIZE = 32
_LEAST_DENSITY_SIZE = 4
_POINT_SIZE = 24
_LEAST_POINT_SIZE = 10
_LARGEST_SIDE = 840
_TILE_SCALES = (0.2, 1.0)
_PATCH = 14
_PATCHES_PER_OBJECT = 6
_GROUNDING_DINO = Settings(resize="short_side")
_GROUNDING_DINO_QUERIES = 900

Say = Callable[[str], None]


class Subject(NamedTuple):
    """What the training pictures typically show."""

    picture_wh: tuple[int, int]
    object_size: float
    most_objects: int  # of one label, in a full picture
    tiled: bool  # cut from something far larger, which must be counted at the same scale
    metres_per_pixel: float | None

    def at_scale(self, scale: float | None) -> dict[str, float | None]:
        """As settings. None also clears what the starting model had."""
        metres = scale and self.metres_per_pixel and round(self.metres_per_pixel / scale, 6)
        return {"scale": scale, "metres_per_pixel": metres}

    @classmethod
    def of(cls, parts: list[Part]) -> Subject:
        samples = [sample for part in parts for sample in part.training]
        if not any(sample.all_objects for sample in samples):
            raise DataError("no training picture holds an object; label some that do")
        sizes = sorted((picture_size(sample.image) for sample in samples), key=math.prod)
        counts = [max(map(len, sample.objects.values())) for sample in samples]
        return cls(
            sizes[len(sizes) // 2],
            object_size(samples),
            int(np.quantile(counts, 0.9)),
            any(sample.plot for sample in samples),
            parts[0].dataset.metres_per_pixel,
        )


def default_recipe(start: str | None, named: bool) -> Recipe:
    start = start or ("compact" if named else "crowd")
    folder = checkpoint.locate(start)
    if not (folder / checkpoint.INFO).exists():
        name = "fine-tune-open"
    elif isinstance(architecture := checkpoint.read_info(folder).architecture, IIAOConfig):
        name = "fine-tune-crowd"
    else:
        name = "fine-tune-open" if architecture.learned_queries else "fine-tune-compact"
    return read_recipe(name).replace(start=start)


def fitted(recipe: Recipe, parts: list[Part], may_change_method: bool, say: Say) -> Recipe:
    """The recipe at a scale that suits the objects, unless it names its own."""
    settled = recipe.settings.get("scale") or recipe.points.box_size
    if settled or not (recipe.fine_tuning and recipe.start):
        return recipe
    subject = Subject.of(parts)
    labels = sorted({label for part in parts for label in part.dataset.labels})
    if checkpoint.method_of(checkpoint.locate(recipe.start)) == "w2net":
        for_points, misfit = _for_points(recipe, subject)
        if not misfit:
            return for_points
        if not may_change_method or len(labels) > 1:
            say(f"{misfit}; expect misses. --model crowd counts them better, as one total")
            return for_points
        say(f"{misfit}, so a density model is trained instead; --model compact insists")
        recipe = default_recipe(None, named=False)
    elif len(labels) > 1:
        say(f"a density model counts the {len(labels)} labels together, as one total")
    if subject.object_size < _LEAST_DENSITY_SIZE:
        say(f"the objects are very small, about {subject.object_size:.0f} pixels; expect errors")
    return _for_density(recipe, subject, phrases.clean(labels[0]) if len(labels) == 1 else None)


def _for_density(recipe: Recipe, subject: Subject, counts: str | None) -> Recipe:
    """Large objects are shrunk, which saves time. Small ones never are."""
    scale = max(0.05, round(min(1.0, _DENSITY_SIZE / subject.object_size), 2))
    shortest = 16 * max(4, int(scale * min(subject.picture_wh) / 16))
    return recipe.replace(
        settings=recipe.settings | subject.at_scale(scale),
        density=recipe.density.override(crop=min(recipe.density.crop, shortest), counts=counts),
    )


def _for_points(recipe: Recipe, subject: Subject) -> tuple[Recipe, str | None]:
    """The recipe, and why W2-Net does not suit these objects, if it does not."""
    assert recipe.start is not None
    folder, points = checkpoint.locate(recipe.start), recipe.points
    settings, capacity = _GROUNDING_DINO, _GROUNDING_DINO_QUERIES
    if (folder / checkpoint.INFO).exists():
        info = checkpoint.read_info(folder)
        assert not isinstance(info.architecture, IIAOConfig)
        settings, capacity = info.settings, info.architecture.learned_queries
    scale = None
    if subject.tiled:
        scale = float(np.clip(round(_POINT_SIZE / subject.object_size, 2), *_TILE_SCALES))
    recipe = recipe.replace(settings=recipe.settings | subject.at_scale(scale))
    settings = settings.replace(**recipe.settings)
    if scale:
        patches = math.prod(tiling.working_size(subject.picture_wh, scale / _PATCH))
        capacity = capacity or patches // _PATCHES_PER_OBJECT
    elif not capacity:  # its queries follow the picture, so a larger one holds more
        wanted = max(
            _POINT_SIZE / subject.object_size * math.sqrt(math.prod(subject.picture_wh)),
            _PATCH * math.sqrt(2 * _PATCHES_PER_OBJECT * subject.most_objects),
        )
        side = max(settings.side, min(_PATCH * round(wanted / _PATCH), _LARGEST_SIDE))
        growth = side / settings.side
        changes = {"side": side, "max_side": round(growth * settings.max_side)}
        settings = settings.replace(**changes)
        recipe = recipe.replace(settings=recipe.settings | changes)
        if points.sides:
            middle = np.median(points.sides)
            points = points.replace(sides=[round(s * side / middle) for s in points.sides])
        capacity = (side // _PATCH) ** 2 // _PATCHES_PER_OBJECT
    recipe = recipe.replace(points=points.replace(box_size=round(subject.object_size, 1)))
    seen = subject.object_size * tiling.working_scale(subject.picture_wh, settings)
    if subject.most_objects > capacity:
        many = f"{subject.most_objects:,} in a picture, where it can find {capacity:,}"
        return recipe, f"the objects are too many for W2-Net: {many}"
    if seen < _LEAST_POINT_SIZE:
        return recipe, f"the objects are too small for W2-Net: it sees about {seen:.0f} pixels"
    return recipe, None


def mae_of_guessing(parts: list[Part], by_label: bool) -> float:
    """The validation error of always answering the training pictures' mean count."""

    def counts(sample: Sample) -> dict[str, int]:
        each = {label: len(objects) for label, objects in sample.objects.items()}
        return each if by_label else {"": sum(each.values())}

    errors = []
    for part in parts:
        known = [counts(sample) for sample in part.training]
        labels = {label for found in known for label in found}
        means = {n: np.mean([found[n] for found in known if n in found]) for n in labels}
        errors += [abs(n - means.get(k, 0)) for s in part.validation for k, n in counts(s).items()]
    return float(np.mean(errors))
