"""The models that a server may use. A request chooses among them, and can load no other."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Unpack

from countlens import checkpoint, vocabulary
from countlens.counter.base import Counter, Options, Prompt, prompt_text
from countlens.counter.loading import choose_model, load
from countlens.errors import ModelError, PromptError, UsageError
from countlens.job import Job


class Served:
    def __init__(self, names: Sequence[str], device: str, warn: Callable[[str], None]) -> None:
        """Without names, the bundled models. `compact` may then be missing, as when offline."""
        self.device = device
        self.counters: dict[str, Counter] = {}
        self._failures: dict[str, str] = {}
        self._chosen = bool(names)
        for name in dict.fromkeys(names or checkpoint.BUNDLED):
            try:
                self.counters[name] = load(name, device)
            except (ModelError, UsageError) as error:
                if names or name == "crowd":
                    raise
                self._failures[name] = str(error)
                warn(f"'{name}' is not served: {error}")

    def named(self, name: str) -> Counter:
        if name not in self.counters:
            raise UsageError(f"the model '{name[:80]}' is not served here; {self._offer()}")
        return self.counters[name]

    def choose(self, prompt: Prompt, exclude: Sequence[str] = ()) -> str:
        """The command line's choice if it is served, or else the first named model that fits."""
        usual = choose_model(prompt, exclude)
        if usual in self.counters:
            return usual
        for name, counter in self.counters.items() if self._chosen else ():
            with suppress(UsageError):
                counter.check([prompt], exclude)
                return name
        cause = f" ({self._failures[usual]})" if usual in self._failures else ""
        raise PromptError(
            f"'{(prompt_text(prompt) or 'person')[:80]}' needs the model '{usual}', which is not "
            f"served here{cause}; {self._offer()}"
        )

    def answers(self, prompt: str) -> bool:
        """Whether it needs no model to be named beside it."""
        return self._chosen or choose_model(prompt) in self.counters

    def _offer(self) -> str:
        models = (f"'{name}'{vocabulary.listing(c.info)}" for name, c in self.counters.items())
        return "this server has " + ". And it has ".join(models)


class ServedJob(Job):
    def __init__(
        self,
        served: Served,
        prompts: Sequence[Prompt],
        model: str | None,
        exclude: Sequence[str],
        **options: Unpack[Options],
    ) -> None:
        self._served = served
        super().__init__(prompts, model, served.device, exclude, **options)

    def _choose(self, prompt: Prompt) -> str:
        return self._served.choose(prompt, self.exclude)

    def _load(self, name: str) -> Counter:
        return self._served.named(name)
