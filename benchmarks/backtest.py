"""How a backtest's time and memory grow with the number of verdicts: make bench-backtest"""

import tempfile
import time
import tracemalloc

from pydantic import BaseModel

from blackboard import Agent, Approved, Authority, Principal, Promote, Reject, Remembered, Runtime, Verdict

from .common import least, table, verdict


class Invoice(BaseModel):
    supplier: str
    cents: int


class Paid(BaseModel): ...


class RememberedLimit(Remembered):
    cents: int


class ApprovedPayment(Approved): ...


agent = Agent("payer")


def supplier(invoice: Invoice) -> str:
    return invoice.supplier


@agent.promotion(key=supplier)
def within_limit(limit: RememberedLimit, invoice: Invoice) -> Verdict[ApprovedPayment]:
    return Promote(ApprovedPayment()) if invoice.cents <= limit.cents else Reject("over the limit")


@agent.goal
def pay(invoice: Invoice, approved: ApprovedPayment) -> Paid:
    return Paid()


def main() -> None:
    """Each run has a memory of its own, so memory grows with the runs."""
    owner, taken = Principal("owner", Authority.OWNER), []
    with tempfile.TemporaryDirectory() as folder, Runtime(f"{folder}/a.db") as rt:
        for start, end in ((0, 2000), (2000, 10_000)):
            for n in range(start, end):
                said = rt.memory.observe(f"Supplier {n} may bill 50", by=owner, source="mail")
                rt.memory.remember(
                    RememberedLimit(statement=said.text, cents=50), evidence=[said], key=str(n)
                )
                rt.run(agent, Invoice(supplier=str(n), cents=n % 100))
            seconds = least(lambda: rt.backtest(agent), 2, time.process_time)
            tracemalloc.start()
            assert rt.backtest(agent).total == end
            taken.append((seconds / end, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
    (few_time, few_bytes), (many_time, many_bytes) = taken
    rows = [
        [
            "CPU per verdict",
            f"{1000 * few_time:.2f} ms",
            f"{1000 * many_time:.2f} ms",
            verdict(many_time < 1.5 * few_time),
        ],
        [
            "Peak Python memory",
            f"{few_bytes / 1e6:.2f} MB",
            f"{many_bytes / 1e6:.2f} MB",
            verdict(many_bytes < 1.5 * few_bytes),
        ],
    ]
    table(["Measure", "2,000 verdicts", "10,000 verdicts", "Under 1.5 times"], rows)


if __name__ == "__main__":
    main()
