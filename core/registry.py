"""A table of the classes that implement one interface."""

from collections.abc import Callable
from typing import TypeVar

from widedeep.core.errors import WideDeepError, suggest

T = TypeVar("T")


class UnknownName(WideDeepError, ValueError):
    """Also a ValueError, so that the config's validation can say which key holds the name."""


class Registry(dict[str, type[T]]):
    """Classes by the name that a config calls them. `what` is how messages call one."""

    def __init__(self, what: str) -> None:
        self._what = what

    def register(self, name: str) -> Callable[[type[T]], type[T]]:
        """A class decorator."""

        def add(implementation: type[T]) -> type[T]:
            if self.setdefault(name, implementation) is not implementation:
                raise ValueError(f"There is a {self._what} named {name!r} already.")
            return implementation

        return add

    def __missing__(self, name: str) -> type[T]:
        raise UnknownName(f"There is no {self._what} {name!r}. {suggest(name, self)}")
