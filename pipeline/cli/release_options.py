"""What the `release` and `fleet` commands share."""

from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.core.errors import UserError

if TYPE_CHECKING:
    from pipeline.store.store import Store

ModelArgument = Annotated[str, typer.Argument(help="An MLflow version, or the start of a model's id.")]
FleetOption = Annotated[str | None, typer.Option(help="Needed when site.yaml has several fleets.")]
ByOption = Annotated[str | None, typer.Option(help="Who decides, for the audit log; by default your login.")]
ReasonOption = Annotated[str, typer.Option(help="Why, for the audit log.")]


def choose_fleet(store: "Store", fleet: str | None) -> str:
    """The fleet that was named, or the only one."""
    fleets = store.workspace.site.fleets
    if fleet is None and len(fleets) > 1:
        raise UserError(f"Say which fleet with --fleet: {', '.join(fleets)}.")
    return fleet or fleets[0]
