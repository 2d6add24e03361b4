"""Limiting `help()` of a model's class to what users call."""

from inspect import Signature
from typing import Any


class PublicApi(type):
    """A metaclass whose `public` keyword lists the members that `help()` shows.

    The other members are shared with training, tracking and experiments, so they cannot be private. Users
    call `load`, so the constructor's parameters are hidden too.
    """

    __signature__ = Signature()

    def __new__(cls, *arguments: Any, public: tuple[str, ...] = ()) -> PublicApi:
        return super().__new__(cls, *arguments)

    def __init__(cls, *arguments: Any, public: tuple[str, ...] = ()) -> None:
        super().__init__(*arguments)
        if public:
            cls._public_names = public

    def __dir__(cls) -> list[str]:
        return list(cls._public_names)
