"""What training leaves in `model.summary` for later reports, with types."""

from typing import Any, Self

import msgspec

from tuyere.errors import ModelError
from tuyere.model import Model


class Summary(msgspec.Struct, omit_defaults=True):
    """A task declares its keys as the fields of a subclass. Their names are part of the model's file.

    A key that some models lack needs a default. A NaN comes back from a file as None.
    """

    @classmethod
    def of(cls, model: Model) -> Self:
        try:
            return msgspec.convert(plain(model.summary), cls)
        except msgspec.ValidationError as error:
            raise ModelError(f"the model's summary is damaged ({error}); copy or train it again") from None

    def store(self, model: Model) -> None:
        """Keys that it does not declare stay as they are."""
        model.summary |= plain(self)


def plain(value: Any) -> Any:
    """With Python's own types in place of structs, and of NumPy's numbers and arrays."""
    return msgspec.to_builtins(value, enc_hook=lambda array: array.tolist())
