"""Which model serves which role, and what it costs."""

from collections.abc import Mapping
from typing import Any

from ..board import InputError, ModelError, is_amount
from ._anthropic import Messages
from ._openai import Chat, Responses
from ._wire import Provider

_PROVIDERS = {cls.provider: cls for cls in (Messages, Responses, Chat)}


class Model:
    """`"anthropic:NAME"`, `"openai:NAME"` or `"openai-chat:NAME"`, with your own SDK client if you like.

    `price` is dollars per million input and output tokens. `native=False` puts schemas in the prompt
    alone, for a server that refuses structured output.
    """

    def __init__(
        self,
        name: str | Provider,
        *,
        client: Any = None,
        price: tuple[float, float] | None = None,
        native: bool = True,
    ) -> None:
        if isinstance(name, Provider):
            self._provider = name
        elif isinstance(name, str) and (parts := name.partition(":"))[0] in _PROVIDERS and parts[2]:
            self._provider = _PROVIDERS[parts[0]](parts[2], client)
        else:
            raise InputError(
                f"{name!r} is not a model. Write anthropic:NAME, openai:NAME or openai-chat:NAME; "
                'for your own client, Model("anthropic:NAME", client=client).'
            )
        if price is not None and not (
            isinstance(price, tuple) and len(price) == 2 and all(map(is_amount, price))
        ):
            raise InputError(f"price={price!r} must be (input, output), in dollars per million tokens.")
        self._price = price or getattr(name, "price", None)
        self._native = native

    def _dollars(self, sent: int, made: int, cached: Mapping[str, int]) -> float | None:
        if self._price:
            return (sent * self._price[0] + made * self._price[1]) / 1e6
        import genai_prices

        usage = genai_prices.Usage(
            input_tokens=sent, output_tokens=made, **{k: n for k, n in cached.items() if n}
        )
        try:
            vendor = self._provider.provider.removesuffix("-chat")
            return float(genai_prices.calc_price(usage, self._provider.name, provider_id=vendor).total_price)
        except (LookupError, ValueError):
            return None


class Models:
    """A model, a list of one and its fallbacks, or a mapping from roles to either."""

    def __init__(self, config: Any) -> None:
        roles = config if isinstance(config, Mapping) else {} if config is None else {"default": config}
        self.roles = {
            role: [
                m if isinstance(m, Model) else Model(m)
                for m in (given if isinstance(given, list | tuple) else [given])
            ]
            for role, given in roles.items()
        }
        if not all(self.roles.values()):
            raise InputError("A role has an empty list of models. Give it one, or drop the role.")

    def serving(self, role: str) -> list[Model]:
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
            if model._dollars(1, 1, {}) is None:
                raise InputError(
                    f"The run has a dollar budget, and the price of {model._provider.name} is unknown. "
                    "Give it as Model(name, price=(input, output)), or budget in tokens."
                )
