from workbench.cli import console
from workbench.support.text import wrap


def command() -> None:
    """List the runtimes that work here, and how to get the rest."""
    from workbench.runtimes.survey import survey

    offers = survey()
    room = max(len(offer.runtime) for offer in offers)
    for offer in offers:
        state = "ready" if offer.ready else "missing"
        console.show(wrap(offer.remark, f"{offer.runtime:{room}}  {state:7}  "))
