"""The part of `site.yaml` that says where frames are kept, and for how long."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from pipeline.core.settings.base import Settings
from pipeline.core.settings.services import Address


def _bucket_address(url: str) -> str:
    if not re.fullmatch(r"s3://[\w.-]{3,63}(/[\w.-]+)*/?", url, re.ASCII):
        raise ValueError("write an address such as s3://BUCKET or s3://BUCKET/FOLDER")
    return url.rstrip("/")


class Storage(Settings):
    """Where frames are kept, and for how long."""

    bucket: Annotated[str, AfterValidator(_bucket_address)] | None = Field(
        None, description="Keeps frames and models in S3, for this workspace alone; by default they are in a folder."
    )
    endpoint: Address | None = Field(None, description="The S3 server, unless it is Amazon's.")
    keep_unlabelled_days: int | None = Field(
        30, ge=1, le=36_500, description="An unlabelled frame is deleted this long after it was added; null keeps it."
    )

    @model_validator(mode="after")
    def _endpoint_has_bucket(self) -> Self:
        if self.endpoint and not self.bucket:
            raise ValueError("`endpoint` needs a `bucket`, such as s3://helmetloop")
        return self
