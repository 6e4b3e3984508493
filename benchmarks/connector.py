"""The connector with an agent that does nothing. `python -m benchmarks.connector` is the long memory run."""

import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import psutil

from benchmarks.market import Market, open_market
from benchmarks.rows import Row

CONCURRENCY = 16
AGENT = """\
input_schema = output_schema = {"type": "object"}
sample_input = sample_output = {}

def execute(job, *, signal):
    return {}
"""


@asynccontextmanager
async def _warm_market() -> AsyncIterator[tuple[Market, dict[str, psutil.Process]]]:
    with tempfile.TemporaryDirectory() as directory:
        agent = Path(directory, "idle_agent.py")
        agent.write_text(AGENT, encoding="utf-8")
        async with open_market(Path(directory)) as market:
            await market.publish({"type": "object"}, {"type": "object"})
            connector = market.start_connector(THESIO_AGENT_MODULE=agent, CONNECTOR_CONCURRENCY=CONCURRENCY)
            await _seconds_for(market, 200)
            yield (
                market,
                {"connector": psutil.Process(connector.pid), "inbox": psutil.Process(market.inbox.pid)},
            )


async def _seconds_for(market: Market, jobs: int) -> float:
    """From the first submit to the last result."""
    numbers = iter(range(jobs))

    async def buy() -> None:
        for _ in numbers:
            if (status := await market.run({}))["state"] != "completed":
                raise RuntimeError(f"a job ended as {status}")

    began = time.perf_counter()
    async with anyio.create_task_group() as buyers:
        for _ in range(min(jobs, 2 * CONCURRENCY)):
            buyers.start_soon(buy)
    return time.perf_counter() - began


async def _rows(unit: float) -> list[Row]:
    async with _warm_market() as (market, processes):
        latency = statistics.median([await _seconds_for(market, 1) for _ in range(41)])
        few = await _seconds_for(market, 150)
        processes["requester"] = psutil.Process()
        before = {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}
        many = await _seconds_for(market, 1500)
        cpu = {name: sum(process.cpu_times()[:2]) - before[name] for name, process in processes.items()}
    return [
        Row("Connector, submit to result", latency / unit, "units", at_most=1),
        Row(
            f"Connector, throughput at concurrency {CONCURRENCY}",
            1500 * unit / many,
            "jobs a unit",
            at_least=5,
        ),
        Row("Connector, 1,500 jobs against 150", many / few, "times the time", at_most=12),
        *(Row(f"CPU time of the {name}", seconds / 1.5, "ms a job") for name, seconds in cpu.items()),
    ]


def measure(unit: float) -> Iterator[Row]:
    yield from anyio.run(_rows, unit)


async def _watch_memory() -> None:
    async with _warm_market() as (market, processes):
        for thousands in range(1, 11):
            await _seconds_for(market, 1000)
            sizes = (
                f"{name} {process.memory_info().rss / 2**20:.1f} MB" for name, process in processes.items()
            )
            print(f"{thousands * 1000:>6} jobs: {', '.join(sizes)}", flush=True)


if __name__ == "__main__":
    anyio.run(_watch_memory)
