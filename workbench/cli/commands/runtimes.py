from workbench.cli import console
from workbench.support.text import wrap


def command() -> None:
    """List the runtimes that work here, and how to get the rest."""
    from workbench.runtimes.survey import survey

    availabilities = survey()
    room = max(len(availability.runtime) for availability in availabilities)
    for availability in availabilities:
        state = "ready" if availability.ready else "missing"
        console.show(wrap(availability.remark, f"{availability.runtime:{room}}  {state:7}  "))
