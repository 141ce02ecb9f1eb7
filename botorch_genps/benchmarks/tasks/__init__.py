"""The design tasks. Each is imported on demand, since the airfoils need heavy packages."""

from .base import Task

AIRFOILS = ("airfoil", "airfoil-unchecked", "airfoil-constrained", "airfoil-pareto")
DESIGN_TASKS = (*AIRFOILS, "curved", "blend")


def load_task(name: str) -> Task:
    if name in AIRFOILS:
        from .airfoil import airfoil_task

        return airfoil_task(name)
    from .blend import blend_task
    from .curved import curved_task

    return {"curved": curved_task, "blend": blend_task}[name](name)
