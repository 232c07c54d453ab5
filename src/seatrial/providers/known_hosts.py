"""Well-known hosts that are compatible with OpenAI. Each is a provider without being listed in a suite."""

from typing import NamedTuple


class Host(NamedTuple):
    url: str
    base_url_variables: tuple[str, ...]
    """Those of LiteLLM, of the host's own SDK and of other frameworks."""
    key_variables: tuple[str, ...]
    price_name: str | None = None
    workarounds: frozenset[str] = frozenset()
    """What Seatrial's own requests need there. See `Prompt.workarounds`."""
    base_path: str = "/v1"
    other_paths: tuple[str, ...] = ()
    """Further base paths under which the host serves the same API."""
    root_variables: tuple[str, ...] = ()
    """Base URL variables to which the SDK adds `base_path` itself."""
    borrowed_variables: tuple[str, ...] = ()
    """Base URL variables that are meant for another service, but are an SDK's only way to redirect this one."""


_OLDER_LIMIT = frozenset({"max_tokens"})

KNOWN_HOSTS = {
    "cerebras": Host("https://api.cerebras.ai/v1", ("CEREBRAS_API_BASE",), ("CEREBRAS_API_KEY",), "cerebras"),
    "deepseek": Host(
        "https://api.deepseek.com",
        ("DEEPSEEK_API_BASE", "DEEPSEEK_BASE_URL"),
        ("DEEPSEEK_API_KEY",),
        "deepseek",
        _OLDER_LIMIT | {"json_object"},
        other_paths=("/v1", "/beta"),
    ),
    "fireworks": Host(
        "https://api.fireworks.ai/inference/v1",
        ("FIREWORKS_API_BASE",),
        ("FIREWORKS_API_KEY", "FIREWORKS_AI_API_KEY"),
        "fireworks",
        _OLDER_LIMIT,
    ),
    "groq": Host(
        "https://api.groq.com/openai/v1",
        ("GROQ_API_BASE", "GROQ_BASE_URL"),
        ("GROQ_API_KEY",),
        "groq",
        base_path="/openai/v1",
        root_variables=("GROQ_BASE_URL",),
    ),
    "litellm_proxy": Host("", ("LITELLM_PROXY_API_BASE",), ("LITELLM_PROXY_API_KEY",)),
    "mistral": Host(
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_BASE", "MISTRAL_BASE_URL"),
        ("MISTRAL_API_KEY",),
        "mistral",
        _OLDER_LIMIT,
        borrowed_variables=("MISTRAL_AZURE_API_BASE",),  # LiteLLM's Chat calls ignore MISTRAL_API_BASE.
    ),
    "ollama": Host("https://ollama.com/v1", ("OLLAMA_BASE_URL",), ("OLLAMA_API_KEY",), None, _OLDER_LIMIT),
    "openrouter": Host(
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_BASE", "OPENROUTER_BASE_URL"),
        ("OPENROUTER_API_KEY",),
        "openrouter",
    ),
    "together": Host(
        "https://api.together.xyz/v1",
        ("TOGETHER_AI_API_BASE", "TOGETHER_BASE_URL"),
        ("TOGETHER_API_KEY", "TOGETHERAI_API_KEY"),
        "together",
        _OLDER_LIMIT,
    ),
    "vllm": Host("", ("HOSTED_VLLM_API_BASE",), ("HOSTED_VLLM_API_KEY",)),
    "xai": Host("https://api.x.ai/v1", ("XAI_API_BASE",), ("XAI_API_KEY",), "x-ai"),
}
