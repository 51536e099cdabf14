"""What an operator can set, from GRADSAFE_* environment variables."""

import os
import re
from typing import Annotated

import platformdirs
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from evaluators.errors import BoardError
from evaluators.support.disk import APP_NAME

Names = Annotated[
    frozenset[str],
    NoDecode,
    BeforeValidator(lambda value: value.lower().replace(",", " ").split() if isinstance(value, str) else value),
]


def _check_key(key: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[\w-]{16,}", key.get_secret_value(), re.ASCII):
        raise ValueError("It needs at least 16 characters, and only letters, digits, hyphens and underscores")
    return key


class Settings(BaseSettings):
    """The operator's settings, each read from GRADSAFE_ and its name in capitals, such as GRADSAFE_DAILY_QUOTA."""

    model_config = SettingsConfigDict(env_prefix="GRADSAFE_", env_ignore_empty=True, frozen=True, allow_inf_nan=False)

    store: str = Field(default_factory=lambda: str(platformdirs.user_data_path(APP_NAME) / "store"))
    operators: Names = frozenset()
    daily_quota: PositiveInt = 20
    max_queue: PositiveInt = 100
    max_model_gb: PositiveFloat = 4
    gated_models: Names = frozenset()
    job_minutes: PositiveFloat = 120
    job_memory_gb: PositiveFloat = 12
    hub_timeout: PositiveFloat = 30
    worker: bool = True
    own_tables: bool = True
    live_guards: bool = True
    owner_key: Annotated[SecretStr, AfterValidator(_check_key)] | None = None
    proxy_url: HttpUrl | None = None
    public_results: bool = False


def load_settings() -> Settings:
    """Returns the settings from the environment, or raises BoardError naming the first one that is not valid."""
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        raise BoardError(f"GRADSAFE_{str(problem['loc'][0]).upper()} is not valid. {reason}.") from None


def on_a_space() -> bool:
    return bool(os.environ.get("SPACE_ID"))
