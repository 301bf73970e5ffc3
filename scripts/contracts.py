"""A contract for import-linter. Its own `acyclic_siblings` takes a folder as one unit; our rule is about modules."""

import graphlib

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, output


class NoCircles(Contract):
    """No module imports itself by way of others."""

    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        imports = {module: graph.find_modules_directly_imported_by(module) for module in sorted(graph.modules)}
        circles = []
        while circle := _a_circle(imports):
            circles.append(circle)
            imports[circle[0]].discard(circle[1])  # so that the search goes on to the next one
        return ContractCheck(kept=not circles, metadata={"circles": circles})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for circle in check.metadata["circles"]:
            output.print_error(" -> ".join(circle), bold=False)


def _a_circle(imports: dict[str, set[str]]) -> list[str]:
    """Modules of which each imports the next, the last being the first again; or nothing."""
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return []
