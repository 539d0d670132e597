"""The switches of the GP searcher. ``conf/optimizer/searcher/gp.yaml`` explains each."""

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ModelSettings(_Settings):
    noise: PositiveFloat | None = None
    outputscale: PositiveFloat | None = None
    mean: float | None = None
    standardize: bool = True
    cap: PositiveFloat | None = 1.5
    lengthscale: PositiveFloat = 0.25
    joint_lengthscale: PositiveFloat = 0.75
    scale_rows: NonNegativeInt | None = 25
    # A search that was stored without these has none of them.
    main_effects: PositiveFloat | None = None
    outliers: PositiveFloat | None = None
    margin: NonNegativeFloat = 0.0
    caution: PositiveFloat = 1.0
    fit_steps: NonNegativeInt = 4
    fit_rows: int = Field(128, ge=8, le=5000)
    rows: int = Field(1000, ge=8, le=5000)


class SearchSettings(_Settings):
    uniform: PositiveInt = Field(128, le=100_000)
    local: NonNegativeInt = Field(256, le=100_000)
    rounds: NonNegativeInt = 3
    trust_region: PositiveFloat | None = None
    quadratic: bool = False
    gradient_steps: NonNegativeInt | None = None
    grid: int | None = Field(None, ge=2)
