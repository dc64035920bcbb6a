"""Scores a spec on mock models in this process, with no server and no files."""

from collections.abc import Mapping

from swarmlang.api.loading import Loaded
from swarmlang.contracts import Provider
from swarmlang.evaluate.evaluator import Evaluator
from swarmlang.ir.target import Target
from swarmlang.runtime.calls.breaker import CircuitBreaker
from swarmlang.runtime.calls.budget import Budget
from swarmlang.runtime.calls.gateway import Gateway
from swarmlang.runtime.calls.ledger import Ledger
from swarmlang.runtime.calls.store import Memo, Store
from swarmlang.runtime.scheduler import Runner
from swarmlang.runtime.services import Services


def evaluator_on(
    models: Mapping[str, Provider], loaded: Loaded, target: Target, max_calls: int | None = None
) -> Evaluator:
    breaker, memo, budget = CircuitBreaker(True), Memo(Store(None)), Budget(max_calls)
    gateway = Gateway(models, Ledger(), breaker, memo=memo, budget=budget, concurrency=1000)
    traits = {name: model.traits for name, model in models.items()}
    services = Services(
        loaded.folder,
        traits,
        gateway.call,
        concurrency=1000,
        max_calls_per_row=2000,
        rate=gateway.rate,
    )
    return Evaluator(Runner(loaded.wiring, services), gateway, target)
