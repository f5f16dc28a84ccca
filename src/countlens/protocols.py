"""The papers' fixed rules for testing. One replaces a model's own settings whole."""

from countlens.config import Settings
from countlens.errors import UsageError

_GROUNDING = Settings(resize="short_side", side=800, max_side=1333, tile="off", queries=900)

# Name -> the method that it is for, and its settings.
PROTOCOLS = {
    "iiao": ("iiao", Settings(resize="iiao", tile="off")),
    "rec8k": ("w2net", _GROUNDING.replace(rule="every_token", threshold=0.35)),
    "grounding-dino": ("w2net", _GROUNDING.replace(rule="max_word", threshold=0.35)),
    "fsc147": ("w2net", _GROUNDING.replace(rule="max_word", threshold=0.3, quarter_above=600)),
    "carpk": ("w2net", _GROUNDING.replace(resize="native", rule="max_word", threshold=0.15)),
}


def protocol_settings(name: str, method: str) -> Settings:
    fitting = [known for known, (its_method, _) in PROTOCOLS.items() if its_method == method]
    if name not in fitting:
        raise UsageError(f"no protocol '{name}' for this model; use {' or '.join(fitting)}")
    return PROTOCOLS[name][1].replace(protocol=name)


def protocol_in_force(settings: Settings) -> str | None:
    """Figures must not pass for a paper's when one of its rules was changed."""
    name = settings.protocol
    if name not in PROTOCOLS or settings.replace(protocol=None) == PROTOCOLS[name][1]:
        return name
    return f"{name} (changed)"
