"""The step of a `std.learn` op that ranks the labels, before its Python picks from them."""

from functools import partial

from swarmlang.diagnostics import RunError
from swarmlang.ir.graph import Op
from swarmlang.ir.overlay import Tuning
from swarmlang.runtime.results import NodeResult
from swarmlang.runtime.services import Services
from swarmlang.runtime.threads import in_thread
from swarmlang.semantics.classifiers import MOST_CHARACTERS, SHORTLIST, text_of
from swarmlang.semantics.templates import Variables


def text_to_classify(variables: Variables, private: frozenset[str]) -> str:
    if (query := variables["query"]) is not None:
        return str(query).strip()[:MOST_CHARACTERS]
    return text_of(variables["input"], private)


class ClassifierCall:
    def __init__(self, op: Op, services: Services, private: frozenset[str]) -> None:
        self._op, self._services, self._private = op, services, private

    async def call(
        self, name: str, variables: Variables, tuning: Tuning, result: NodeResult
    ) -> Variables:
        """Returns the variables with a `ranking`, and gives `result` its confidence."""
        op, classifier = self._op, tuning.classifier
        text = text_to_classify(variables, self._private)
        if classifier is None or not text:
            problem = f"{name}: " + (
                "the row has no text to classify"
                if classifier
                else "it is not trained; `swarm optimize` trains the classifiers among a swarm's "
                "own nodes, and none in a tool, a score or a teacher"
            )
            if op.python != SHORTLIST or not (options := list(op.result.options)):
                raise RunError(problem)
            result.warnings.append(f"{problem}, so it lists every option")
            return {**variables, "ranking": options, "top": len(options)}
        from swarmlang.runtime.learned.features import Embedder  # these import numpy and scipy
        from swarmlang.runtime.learned.ranking import rank

        embedder = Embedder(classifier.embedder, self._services.folder, self._services.offline)
        ranking, confidence = await in_thread(partial(rank, classifier, embedder, text))
        result.confidence = None if op.many else confidence
        return {**variables, "ranking": ranking}
