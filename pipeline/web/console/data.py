"""The pages on labelling and datasets."""

from datetime import timedelta

from fastapi import Request, Response

from pipeline.app.trends import DAYS_AVERAGED, labelling_pace
from pipeline.datasets.history import list_versions
from pipeline.labeling.annotators import annotator_figures
from pipeline.labeling.status import open_reviews
from pipeline.store.tables.base import now
from pipeline.web.console import answers
from pipeline.web.console.pages import PageNumber, new_router, render
from pipeline.web.console.tools import tool_links
from pipeline.web.settings import CurrentStore

router = new_router()

VERSIONS_SHOWN = 30


@router.get("/labelling")
def labelling(request: Request, store: CurrentStore) -> Response:
    """The backlog, the pace, and this week's agreement."""
    pace = labelling_pace(store)
    return render(
        request,
        "labelling",
        answer=answers.labelling(pace),
        pace=pace,
        to_review=open_reviews(store),
        annotators=annotator_figures(store, since=now() - timedelta(days=DAYS_AVERAGED)),
        tools=tool_links(request, store),
    )


@router.get("/datasets")
def datasets(request: Request, store: CurrentStore, page: PageNumber = 1) -> Response:
    """Dataset versions, newest first."""
    versions, before = list_versions(store), 0
    for version in versions:
        total = sum(version["frames"].values())
        version.update(total=total, change=total - before)
        before = total
    older = versions[::-1][(page - 1) * VERSIONS_SHOWN :]
    return render(
        request,
        "datasets",
        newest=versions[-1] if versions else None,
        versions=older[:VERSIONS_SHOWN],
        page=page,
        more=len(older) > VERSIONS_SHOWN,
    )
