"""How a suite names a model."""

_PROVIDERS = ("openai", "anthropic")


def is_model_name(text: str) -> bool:
    provider, _, name = text.partition(":")
    return provider in _PROVIDERS and bool(name)


def check_model_name(text: str) -> None:
    if not is_model_name(text):
        raise ValueError(f"write the model {text!r} as openai:MODEL or anthropic:MODEL")
