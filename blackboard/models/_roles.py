"""Which model serves which role, and what it costs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..board import InputError, ModelError, Settings, is_amount
from ._library import LibraryModel
from ._settings import validate_settings
from ._wire import Provider


@dataclass(frozen=True)
class Endpoint:
    """A `Model`, as the rest of this package sees it."""

    provider: Provider
    price: tuple[float, float] | None
    native: bool
    settings: Settings

    def dollars(self, sent: int, made: int, reported: float | None = None) -> float | None:
        if self.price:
            return (sent * self.price[0] + made * self.price[1]) / 1e6
        if reported is not None:
            return reported
        import genai_prices

        usage = genai_prices.Usage(input_tokens=sent, output_tokens=made)
        try:
            vendor = self.provider.provider.removesuffix("-chat").removesuffix("-responses")
            return float(genai_prices.calc_price(usage, self.provider.name, provider_id=vendor).total_price)
        except (LookupError, ValueError):
            return None


class Model:
    """A model for `Runtime(llm=...)`, with options.

    Args:
        name: `"anthropic:NAME"`, `"openai:NAME"`, `"openai-chat:NAME"`, any other `"provider:NAME"` that
            pydantic-ai knows, or one of its model objects.
        client: Your own client from the `anthropic` or `openai` SDK, sync or async. Either kind serves every step.
        price: Dollars per million input and output tokens, where the model's price is not known.
        native: With False, schemas go in the prompt alone, for a server that mishandles structured output.
        settings: `temperature`, `reasoning`, `cache` and `extra`, for every call. A call's own override them.

    Raises:
        InputError: The name, the price or a setting is not valid.
    """

    def __init__(
        self,
        name: object,
        *,
        client: Any = None,
        price: tuple[float, float] | None = None,
        native: bool = True,
        settings: Settings | None = None,
    ) -> None:
        if price is not None and not (
            isinstance(price, tuple) and len(price) == 2 and all(map(is_amount, price))
        ):
            raise InputError(f"price={price!r} must be (input, output), in dollars per million tokens.")
        price = price or getattr(name, "price", None)
        self._endpoint = Endpoint(_provider(name, client), price, native, validate_settings(settings))


def _provider(name: object, client: Any) -> Provider:
    is_a_name = isinstance(name, str) and all(name.partition(":"))
    if is_a_name or any(
        (cls.__module__, cls.__name__) == ("pydantic_ai.models", "Model") for cls in type(name).__mro__
    ):
        return LibraryModel(name, client)
    if isinstance(name, Provider):
        return name
    raise InputError(
        f"{name!r} is not a model. Write its provider first, as in anthropic:NAME, openai:NAME or openai-chat:NAME. "
        'For your own client, write Model("anthropic:NAME", client=client).'
    )


def _endpoint(given: object) -> Endpoint:
    return (given if isinstance(given, Model) else Model(given))._endpoint  # noqa: SLF001


class Models:
    """A model, a list of one and its fallbacks, or a mapping from roles to either."""

    def __init__(self, config: Any) -> None:
        if isinstance(config, Mapping):
            roles = config
        elif config is None:
            roles = {}
        else:
            roles = {"default": config}
        self.roles = {
            role: [_endpoint(one) for one in (given if isinstance(given, list | tuple) else [given])]
            for role, given in roles.items()
        }
        if not all(self.roles.values()):
            raise InputError("A role has an empty list of models. Give it one, or drop the role.")

    def serving(self, role: str) -> list[Endpoint]:
        """A lone model serves every role. Once roles are named, a misspelt one is an error."""
        if not self.roles:
            raise ModelError('No model is configured. Pass Runtime(llm="anthropic:NAME"), or --model.')
        if role in self.roles or list(self.roles) == ["default"]:
            return self.roles.get(role) or self.roles["default"]
        raise ModelError(
            f"No model has the role {role!r}. Add it to llm=, or ask for {' or '.join(self.roles)}."
        )

    def require_prices(self) -> None:
        for model in (model for chain in self.roles.values() for model in chain):
            if model.dollars(1, 1) is None:
                raise InputError(
                    f"The run has a dollar budget, and the price of {model.provider.name} is unknown. "
                    "Give it as Model(name, price=(input, output)), or budget in tokens."
                )
