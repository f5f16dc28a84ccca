"""Every error that a user can cause. Messages are one line: what is wrong, then what to do."""

from importlib.util import find_spec


class CountlensError(Exception):
    """Base of all errors that countlens raises on purpose."""


class UsageError(CountlensError):
    """The call itself is wrong, whatever the pictures hold."""


class PromptError(UsageError):
    """A phrase that the chosen model cannot count."""


class PictureError(CountlensError):
    """A picture that cannot be read or counted."""


class ModelError(CountlensError):
    """A model that cannot be found, downloaded or loaded whole."""


class UnknownModelError(ModelError, UsageError):
    """A name that is no model at all."""


class DataError(CountlensError):
    """Labels that cannot be read, or that do not fit their pictures."""


class OutputError(CountlensError):
    """A file that cannot be written."""


class TrainingError(CountlensError):
    """A training run that cannot start or go on."""


def one_line(error: BaseException) -> str:
    """The cause of another library's error, fit to stand inside one of our messages."""
    from pydantic_core import ValidationError

    if isinstance(error, ValidationError):
        return "; ".join(
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
            for problem in error.errors()[:3]
        )
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return " ".join(str(error).split())[:300] or type(error).__name__


def require_extra(extra: str, *modules: str) -> None:
    """Refuse early when an optional part of the install is absent."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise UsageError(
            f"this needs the '{extra}' extra ({', '.join(missing)} not installed): "
            f'run pip install ".[{extra}]" in the countlens folder'
        )
